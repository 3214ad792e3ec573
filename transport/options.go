package transport

import (
	"log/slog"
	"net/netip"
	"time"
)

// Options configure one Conn.
type Options struct {
	// LocalInterface is an address, a subnet or a host name. If it is empty or
	// 0.0.0.0, the routing table decides. A loopback address confines the Conn
	// to loopback.
	LocalInterface string
	// TimeToLive is the hop limit of multicast datagrams, from 0 to 255.
	TimeToLive int
	// ReceiveBuffer and SendBuffer are the socket buffers wanted, in bytes.
	// Zero or less leaves the system's.
	ReceiveBuffer, SendBuffer int
	// QuietBuffers says that those sizes are the program's wish and not the
	// user's: no warning is due if the system grants less, and tcp keeps the
	// system's own tuning.
	QuietBuffers bool
	// OneWay promises that a Conn which sends to a multicast group will receive
	// nothing. The system can then keep its route.
	OneWay bool
	// HeartbeatPeriod is the time between heartbeats to a tcp peer that speaks
	// version 2, and HeartbeatTimeout the silence after which it is given up. A
	// zero period turns both off.
	HeartbeatPeriod, HeartbeatTimeout time.Duration
	// OnConnection, if set, is called as each tcp connection comes and goes.
	// Calls for different peers may overlap. It must not block or call Close.
	OnConnection func(peer netip.AddrPort, up bool)
}

func (o *Options) notify(peer netip.AddrPort, up bool) {
	if o.OnConnection != nil {
		o.OnConnection(peer, up)
	}
}

// silence is how long a version 2 peer may send nothing; zero is for ever.
func (o *Options) silence() time.Duration {
	if o.HeartbeatPeriod <= 0 {
		return 0
	}
	return max(o.HeartbeatTimeout, 0)
}

// NetworkOptions configure a Network.
type NetworkOptions struct {
	// Logger hears of interface choices, clamped buffers and peers that are cut
	// off. Nil discards them.
	Logger *slog.Logger
	// Portable selects the code that other systems run, also on Linux.
	Portable bool
	// ArrivalTimes has datagrams stamped as they arrive. Only Linux does.
	ArrivalTimes bool
}
