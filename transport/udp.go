package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"

	"github.com/opscast/opscast/internal/bell"
)

// sendPatience is how long Send waits for room in a UDP socket's full buffer.
const sendPatience = time.Second

var (
	errSendBufferFull = fmt.Errorf("the send buffer stayed full for %v", sendPatience)
	errNoSocket       = errors.New("the socket is being moved to another interface")
)

// A socket is one UDP socket, driven in the way that suits the system. After
// close, send and receive fail with net.ErrClosed.
type socket interface {
	// send goes on after a failure that concerns one datagram or one peer, and
	// returns the first.
	send(packets []Packet, peers []netip.AddrPort, maxDatagram int) error
	receive(wait bool) ([]Packet, error)
	// wake makes the current or next waiting receive return ErrInterrupted,
	// which it may also do unasked.
	wake()
	// newDrops returns what the system discarded since the last call. Only the
	// caller of receive may use it.
	newDrops() uint32
	close()
}

// A udpConn is a multicast or udp Conn. It outlives its sockets, which are
// replaced when the interface changes.
type udpConn struct {
	network *Network
	link    *link
	options Options
	group   netip.Addr // joined, or zero
	port    uint16     // asked for, or zero
	// anywhere binds the wildcard address, for unicast by the routing table.
	anywhere bool
	only     netip.AddrPort // the group of a one-way sender

	bound       atomic.Pointer[binding]
	peers       atomic.Pointer[[]netip.AddrPort]
	drops       atomic.Uint64
	interrupted atomic.Bool
	closed      atomic.Bool
	changed     bell.Bell // wakes a Receive that has no socket to wait on

	mu   sync.Mutex // orders follow and Close
	open bool       // whether bound's socket is
}

// A binding is a socket and where it is. It is replaced, never changed.
type binding struct {
	socket
	state linkState
	info  Info
}

// JoinGroup returns a Conn that receives what is sent to group, and nothing
// else that arrives at that port.
func (n *Network) JoinGroup(group netip.AddrPort, o Options) (Conn, error) {
	addr := group.Addr().Unmap()
	if !addr.Is4() || !addr.IsMulticast() {
		return nil, fmt.Errorf("%s is not an IPv4 multicast group", group)
	}
	l, err := n.link(o.LocalInterface, addr)
	if err != nil {
		return nil, err
	}
	c := &udpConn{network: n, link: l, options: o, group: addr, port: group.Port(), changed: bell.New()}
	c.SetPeers(nil)
	return n.adopt(c, l)
}

// OpenUDP returns a Conn that sends to peers, which are one multicast group or
// any number of unicast addresses, and receives what is sent to local. Where
// local has no address it gets the interface's, and where it has no port, a
// free one.
func (n *Network) OpenUDP(local netip.AddrPort, peers []netip.AddrPort, o Options) (Conn, error) {
	var group netip.Addr
	if len(peers) > 0 && peers[0].Addr().Unmap().Is4() && peers[0].Addr().IsMulticast() {
		group = peers[0].Addr().Unmap()
	}
	l, err := n.linkAt(local, group, &o)
	if err != nil {
		return nil, err
	}
	if peers, err = l.admitAll(peers); err != nil {
		return nil, err
	}
	c := &udpConn{network: n, link: l, options: o, port: local.Port(), changed: bell.New()}
	c.anywhere = automatic(l.text) && !group.IsValid()
	if o.OneWay && group.IsValid() {
		c.only = peers[0]
	}
	c.peers.Store(&peers)
	return n.adopt(c, l)
}

func (c *udpConn) follow(state linkState) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var b binding
	if old := c.bound.Load(); old != nil {
		b = *old
	}
	if c.closed.Load() || c.open && b.state == state {
		return nil
	}
	if c.open && c.address(b.state) == c.address(state) && (c.anywhere || b.state.Index == state.Index && b.state.returns == state.returns) {
		c.publish(b, state)
		return nil
	}
	c.closeSocket() // first, so that its port is free
	b, err := c.bind(state, b.info.Local.Port())
	if err != nil {
		return err
	}
	c.open = true
	c.publish(b, state)
	return nil
}

// address is what the socket is bound to on that interface.
func (c *udpConn) address(state linkState) netip.Addr {
	switch {
	case c.group.IsValid():
		return c.group
	case c.anywhere:
		return netip.IPv4Unspecified()
	}
	return state.Addr.Addr()
}

func (c *udpConn) publish(b binding, state linkState) {
	b.state, b.info.MaxDatagram = state, state.maxDatagram()
	addr := c.group
	if !addr.IsValid() {
		addr = state.Addr.Addr()
	}
	b.info.Local = netip.AddrPortFrom(addr, b.info.Local.Port())
	c.bound.Store(&b)
	c.changed.Ring()
}

func (c *udpConn) bind(state linkState, lastPort uint16) (b binding, err error) {
	local := netip.AddrPortFrom(c.address(state), c.port)
	conn, err := listenAgain(local, lastPort, func(local netip.AddrPort) (*net.UDPConn, error) {
		if c.group.IsValid() {
			return listenGroup(local, state.Interface)
		}
		return net.ListenUDP("udp4", net.UDPAddrFromAddrPort(local))
	})
	if err != nil {
		return b, fmt.Errorf("open %s on %s: %w", local, state.Name, err)
	}
	b.info = Info{Local: addrPort(conn.LocalAddr()), ReceiveBuffer: c.network.setBuffers(conn, &c.options)}
	if err := c.setMulticast(ipv4.NewPacketConn(conn), state.Interface); err != nil {
		discard(conn)
		return b, fmt.Errorf("set up multicast for %s on %s: %w", local, state.Name, err)
	}
	if c.network.portable {
		b.socket = newPortableSocket(conn)
	} else {
		b.socket, err = newSystemSocket(conn, c.network, c.only)
	}
	return b, err
}

func (c *udpConn) setMulticast(conn *ipv4.PacketConn, via Interface) error {
	link := &net.Interface{Index: via.Index, Name: via.Name, MTU: via.MTU, Flags: via.Flags}
	// Loopback is the sender's option on Unix and the receiver's on Windows.
	err := errors.Join(conn.SetMulticastLoopback(true), conn.SetMulticastTTL(c.options.TimeToLive), conn.SetMulticastInterface(link))
	if err == nil && c.group.IsValid() {
		err = conn.JoinGroup(link, &net.UDPAddr{IP: c.group.AsSlice()})
	}
	return err
}

func (c *udpConn) Send(packets []Packet) error {
	for i := range packets {
		if to := packets[i].Addr; to.IsValid() {
			if err := c.link.admit(to); err != nil {
				return err
			}
		}
	}
	b := c.bound.Load()
	err := b.send(packets, *c.peers.Load(), b.info.MaxDatagram)
	if err != nil && errors.Is(err, net.ErrClosed) && !c.closed.Load() {
		return errNoSocket
	}
	return err
}

func (c *udpConn) Receive(wait bool) ([]Packet, error) {
	for !c.closed.Load() {
		b := c.bound.Load()
		if wait && c.interrupted.Load() {
			c.interrupted.Store(false)
			return nil, ErrInterrupted
		}
		packets, err := b.receive(wait)
		switch {
		case err == nil:
			if drops := b.newDrops(); drops > 0 {
				c.drops.Add(uint64(drops))
			}
			return packets, nil
		case errors.Is(err, ErrInterrupted):
		case !errors.Is(err, net.ErrClosed):
			return nil, err
		case wait:
			<-c.changed
		case !c.closed.Load():
			return nil, nil
		}
	}
	return nil, net.ErrClosed
}

func (c *udpConn) Interrupt() {
	c.interrupted.Store(true)
	c.bound.Load().wake()
	c.changed.Ring()
}

func (c *udpConn) SetPeers(peers []netip.AddrPort) {
	admitted := c.network.admitSome(c.link, peers)
	c.peers.Store(&admitted)
}

func (c *udpConn) Info() Info {
	info := c.bound.Load().info
	info.Drops, info.Peers = c.drops.Load(), len(*c.peers.Load())
	return info
}

func (c *udpConn) Close() error {
	c.network.forget(c)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed.Store(true)
	c.closeSocket()
	c.changed.Ring()
	return nil
}

func (c *udpConn) closeSocket() {
	if c.open {
		c.open = false
		c.bound.Load().close()
	}
}

func sendError(to netip.AddrPort, err error) error { return fmt.Errorf("send to %s: %w", to, err) }
