// Package transport moves datagrams in batches over multicast, udp, tcp and
// within a process. It knows nothing of what they hold.
package transport

import (
	"errors"
	"iter"
	"net/netip"
)

// ErrInterrupted is what Receive returns after Interrupt.
var ErrInterrupted = errors.New("receive interrupted")

// A Packet is one datagram, or several that lie back to back in memory and
// have the same peer.
type Packet struct {
	Data []byte
	// Size is the length of each datagram but the last, which may be shorter.
	// Zero means that Data is one datagram.
	Size int
	// Addr is the source of a received packet. In a packet to send it is the
	// destination; the zero value means those that the Conn was given.
	Addr netip.AddrPort
	// Arrived is when the system took in a received packet, in Unix nanoseconds.
	// It is zero without [NetworkOptions.ArrivalTimes].
	Arrived int64
}

// Datagrams yields the datagrams of p in order.
func (p Packet) Datagrams() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		data := p.Data
		for p.Size > 0 && len(data) > p.Size {
			if !yield(data[:p.Size:p.Size]) {
				return
			}
			data = data[p.Size:]
		}
		yield(data)
	}
}

// A Conn is one end of a transport. Its methods may be called at the same time,
// but only one goroutine at a time may call Receive.
type Conn interface {
	// Send sends the packets in order, and keeps none of their memory. A
	// packet may be of any length. Over UDP, a failure for one peer or one
	// datagram does not stop the rest, and the first is returned.
	Send(packets []Packet) error
	// Receive returns the packets that have arrived, which are valid until its
	// next call. If there are none it waits, or with wait false returns none.
	// After Close its error is net.ErrClosed.
	Receive(wait bool) ([]Packet, error)
	// Interrupt makes the current waiting Receive, or else the next one with
	// wait true, return ErrInterrupted.
	Interrupt()
	// SetPeers replaces the destinations of a udp sender, or the servers that a
	// tcp client keeps connected to.
	SetPeers(peers []netip.AddrPort)
	// Info describes the present state. It makes no system call and does not
	// allocate.
	Info() Info
	// Close releases everything within a second. It may be called twice.
	Close() error
}

// Info is the state of a Conn.
type Info struct {
	// Local is the address that the Conn is bound to.
	Local netip.AddrPort
	// MaxDatagram is the longest datagram that travels without IP fragments.
	MaxDatagram int
	// ReceiveBuffer is the room that the system granted for datagrams not yet
	// received, in bytes as the system charges them. Zero means that the
	// transport holds its senders back, and so cannot be overrun.
	ReceiveBuffer int
	// Drops counts what the system discarded for want of that room, up to the
	// last packet received. A batch that was dropped whole may count as one.
	Drops uint64
	// Peers is the number of udp destinations or of live connections.
	Peers int
	// Behind says that even the fastest tcp client has so much still to take
	// that a sender should wait. Send itself waits only at twice as much.
	Behind bool
}
