package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/internal/bell"
)

const (
	dialTimeout = 2 * time.Second
	// firstReadBuffer doubles, up to batchBytes, whenever a read fills it.
	firstReadBuffer = 4 << 10
)

// A tcpClient is the subscriber's end of the tcp transport.
type tcpClient struct {
	network     *Network
	link        *link
	options     Options
	ctx         context.Context
	stop        context.CancelFunc
	deliveries  chan *delivery
	lent        *delivery // to the caller of Receive
	interrupted bell.Bell
	peers       atomic.Int32
	goroutines  sync.WaitGroup

	mu      sync.Mutex
	address netip.Addr // of the interface
	servers map[netip.AddrPort]context.CancelFunc
}

// A delivery is one read's worth of frames. Each connection has two, so that it
// can fill one while the other is in use.
type delivery struct {
	batch
	home chan *delivery // where it goes after use, if anywhere
}

// DialTCP returns a Conn that receives from servers, and connects to each in
// the background for as long as it is listed. A packet's address is its
// server's. An empty packet says that the connection to that server was lost.
func (n *Network) DialTCP(servers []netip.AddrPort, o Options) (Conn, error) {
	l, err := n.link(o.LocalInterface, netip.Addr{})
	if err != nil {
		return nil, err
	}
	if _, err := l.admitAll(servers); err != nil {
		return nil, err
	}
	c := &tcpClient{
		network: n, link: l, options: o, interrupted: bell.New(),
		deliveries: make(chan *delivery, 16),
		servers:    map[netip.AddrPort]context.CancelFunc{},
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.SetPeers(servers)
	return n.adopt(c, l)
}

// follow connects anew if our address has gone, since nothing would ever tell
// the connections that had it.
func (c *tcpClient) follow(state linkState) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.address
	if c.address = state.Addr.Addr(); old.IsValid() && old != c.address && c.ctx.Err() == nil && !isLocal(old) {
		for server, stop := range c.servers {
			stop()
			c.servers[server] = c.start(server)
		}
	}
	return nil
}

func isLocal(addr netip.Addr) bool {
	all, _ := Interfaces() // if they cannot be listed, connecting anew does no harm
	return slices.ContainsFunc(all, func(i Interface) bool { return i.Addr.Addr() == addr })
}

func (c *tcpClient) SetPeers(servers []netip.AddrPort) {
	servers = c.network.admitSome(c.link, servers)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	before := c.servers
	c.servers = make(map[netip.AddrPort]context.CancelFunc, len(servers))
	for _, server := range servers {
		if c.servers[server] = before[server]; c.servers[server] == nil {
			c.servers[server] = c.start(server)
		}
		delete(before, server)
	}
	for _, stop := range before {
		stop()
	}
}

// start keeps a connection to server until stop is called.
func (c *tcpClient) start(server netip.AddrPort) (stop context.CancelFunc) {
	ctx, stop := context.WithCancel(c.ctx)
	c.goroutines.Go(func() {
		dialer := net.Dialer{Timeout: dialTimeout}
		for ctx.Err() == nil {
			next := time.After(retryPeriod)
			if conn, err := dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, server); err == nil {
				c.serve(ctx, conn, server)
			}
			select {
			case <-next:
			case <-ctx.Done():
			}
		}
	})
	return stop
}

// serve runs one connection to its end.
func (c *tcpClient) serve(ctx context.Context, conn *net.TCPConn, server netip.AddrPort) {
	c.network.setTCPBuffers(conn, &c.options)
	c.peers.Add(1)
	c.options.notify(server, true)
	ctx, end := context.WithCancelCause(ctx)
	version2 := bell.New()
	var halves sync.WaitGroup
	halves.Go(func() { end(readFailure(c.read(ctx, conn, server, version2), &c.options)) })
	halves.Go(func() { c.beat(ctx, conn, version2) })
	<-ctx.Done()
	discard(conn)
	halves.Wait()
	c.peers.Add(-1)
	c.network.logEnd(server, context.Cause(ctx))
	c.options.notify(server, false)
	c.deliver(&delivery{batch: batch{packets: []Packet{{Addr: server}}}})
}

// beat sends the probe and, once the server has shown version 2, heartbeats. A
// failure is left for read to find, after the data that came before it.
func (c *tcpClient) beat(ctx context.Context, conn net.Conn, version2 bell.Bell) {
	var tick <-chan time.Time
	for frame := probeFrame; ; frame = heartbeatFrame {
		if _, err := io.WriteString(conn, frame); err != nil || c.options.HeartbeatPeriod <= 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-version2:
			tick = time.Tick(c.options.HeartbeatPeriod)
		case <-tick:
		}
	}
}

func (c *tcpClient) read(ctx context.Context, conn net.Conn, server netip.AddrPort, version2 bell.Bell) error {
	home := make(chan *delivery, 2)
	home <- &delivery{home: home}
	d := &delivery{home: home}
	size, detected := firstReadBuffer, false
	var rest []byte // the start of a frame, in d or in the delivery before it
	for {
		if cap(d.data) < size {
			d.data = make([]byte, size)
		}
		kept := copy(d.data[:size], rest)
		if detected {
			expectHeartbeat(conn, &c.options)
		}
		n, err := conn.Read(d.data[kept:size])
		if err != nil {
			return err
		}
		d.data, d.packets = d.data[:kept+n], d.packets[:0]
		if len(d.data) == size {
			size = min(2*size, batchBytes)
		}
		var controls int
		rest, controls, err = d.splitFrames(server)
		if controls > 0 && !detected {
			detected = true
			version2.Ring()
		}
		full := len(d.packets) > 0
		if full {
			c.deliver(d)
		}
		if err != nil {
			return err
		}
		if full {
			select {
			case d = <-home:
			case <-ctx.Done():
				return nil
			}
		}
	}
}

func (c *tcpClient) deliver(d *delivery) {
	select {
	case c.deliveries <- d:
	case <-c.ctx.Done():
	}
}

func (c *tcpClient) Receive(wait bool) ([]Packet, error) {
	if c.lent != nil && c.lent.home != nil {
		c.lent.home <- c.lent
	}
	c.lent = nil
	switch {
	case c.ctx.Err() != nil:
		return nil, net.ErrClosed
	case wait && bell.Fired(c.interrupted):
		return nil, ErrInterrupted
	case !wait && len(c.deliveries) == 0:
		return nil, nil
	case !wait:
		c.lent = <-c.deliveries
		return c.lent.packets, nil
	}
	select {
	case c.lent = <-c.deliveries:
		return c.lent.packets, nil
	case <-c.interrupted:
		return nil, ErrInterrupted
	case <-c.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (c *tcpClient) Send([]Packet) error {
	return fmt.Errorf("tcp carries data from publisher to subscriber only: %w", errors.ErrUnsupported)
}

func (c *tcpClient) Interrupt() { c.interrupted.Ring() }

func (c *tcpClient) Info() Info {
	local := netip.AddrPortFrom(c.link.state.Load().Addr.Addr(), 0)
	return Info{Local: local, MaxDatagram: maxFrameData, Peers: int(c.peers.Load())}
}

func (c *tcpClient) Close() error {
	c.network.forget(c)
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.goroutines.Wait()
	return nil
}
