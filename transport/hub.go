package transport

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"sync"

	"github.com/opscast/opscast/internal/bell"
)

// A Hub connects Conns within one process. It loses nothing: a sender waits
// while a receiver is behind, until either is closed. It uses no system call,
// and so works under testing/synctest.
type Hub struct {
	mu        sync.RWMutex
	opened    uint64
	conns     map[netip.AddrPort]*hubConn
	receivers map[string][]*hubConn // each slice is replaced, never changed
}

// NewHub returns an empty Hub.
func NewHub() *Hub {
	return &Hub{conns: map[netip.AddrPort]*hubConn{}, receivers: map[string][]*hubConn{}}
}

type hubConn struct {
	*inbox
	hub   *Hub
	name  string
	local netip.AddrPort
}

// Open returns a Conn that sends to all the receivers of name, and is one of
// them if receive is set. Every Conn also has a made-up address of its own, and
// receives the packets that name it.
func (h *Hub) Open(name string, receive bool) Conn {
	h.mu.Lock()
	defer h.mu.Unlock()
	const ports, firstHost = 65535, 127<<24 | 1
	var host [4]byte
	binary.BigEndian.PutUint32(host[:], uint32(firstHost+h.opened/ports))
	c := &hubConn{newInbox(), h, name, netip.AddrPortFrom(netip.AddrFrom4(host), uint16(1+h.opened%ports))}
	h.opened++
	h.conns[c.local] = c
	if receive {
		h.receivers[name] = append(slices.Clip(h.receivers[name]), c)
	}
	return c
}

func (h *Hub) find(name string, addr netip.AddrPort) (all []*hubConn, one *hubConn) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if addr.IsValid() {
		return nil, h.conns[addr]
	}
	return h.receivers[name], nil
}

func (c *hubConn) Send(packets []Packet) error {
	for _, p := range packets {
		to, one := c.hub.find(c.name, p.Addr)
		if one != nil {
			to = []*hubConn{one}
		}
		p.Addr = c.local
		for more := true; more && !bell.Fired(c.done); more = len(p.Data) > 0 {
			var head Packet
			head, p = p.cut(maxUDP, maxUDP)
			for _, receiver := range to {
				receiver.put(head, c.done)
			}
		}
	}
	if bell.Fired(c.done) {
		return net.ErrClosed
	}
	return nil
}

func (c *hubConn) SetPeers([]netip.AddrPort) {}

func (c *hubConn) Info() Info {
	receivers, _ := c.hub.find(c.name, netip.AddrPort{})
	return Info{Local: c.local, MaxDatagram: maxUDP, Peers: len(receivers)}
}

func (c *hubConn) Close() error {
	c.close()
	h := c.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.conns, c.local)
	h.receivers[c.name] = slices.DeleteFunc(slices.Clone(h.receivers[c.name]), func(r *hubConn) bool { return r == c })
	if len(h.receivers[c.name]) == 0 {
		delete(h.receivers, c.name)
	}
	return nil
}
