package transport

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// A Network opens the sockets of one participant. It remembers which
// interfaces it chose, and moves the sockets when those change.
type Network struct {
	log      *slog.Logger
	arrivals bool
	portable bool
	segments func() int // OffloadSegments, asked once
	done     chan struct{}
	watcher  sync.WaitGroup

	mu       sync.Mutex
	closed   bool
	watching bool
	links    map[linkKey]*link
	conns    map[follower]*link
	granted  map[int]int // receive buffers, by the size wanted
	noticed  map[notice]bool

	lastCutOff time.Time // when one was last logged
}

// A notice identifies something that is logged only once.
type notice struct {
	subject string
	number  int
}

// NewNetwork returns a Network, which must be closed.
func NewNetwork(o NetworkOptions) *Network {
	return &Network{
		log:      cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		portable: o.Portable,
		arrivals: o.ArrivalTimes,
		segments: sync.OnceValue(OffloadSegments),
		done:     make(chan struct{}),
		links:    map[linkKey]*link{},
		conns:    map[follower]*link{},
		granted:  map[int]int{},
		noticed:  map[notice]bool{},
	}
}

// Close closes the Conns that are still open, and stops watching interfaces.
// It may be called twice.
func (n *Network) Close() {
	n.mu.Lock()
	if !n.closed {
		n.closed = true
		close(n.done)
	}
	conns := slices.Collect(maps.Keys(n.conns))
	n.mu.Unlock()
	var closing sync.WaitGroup
	for _, c := range conns {
		closing.Go(func() { discard(c) })
	}
	closing.Wait()
	n.watcher.Wait()
}

// adopt opens c on l, and keeps it there until it calls forget.
func (n *Network) adopt(c follower, l *link) (Conn, error) {
	err := c.follow(*l.state.Load())
	n.mu.Lock()
	if n.closed {
		err = net.ErrClosed
	}
	if err == nil {
		n.conns[c] = l
	}
	n.mu.Unlock()
	if err != nil {
		discard(c)
		return nil, err
	}
	return c, nil
}

func (n *Network) forget(c follower) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.conns, c)
}

func (n *Network) firstTime(what notice) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	seen := n.noticed[what]
	n.noticed[what] = true
	return !seen
}

// linkAt returns the link for a socket to be bound to local: the one with that
// address if it names one, and otherwise the one that o selects.
func (n *Network) linkAt(local netip.AddrPort, group netip.Addr, o *Options) (*link, error) {
	l, err := n.link(o.LocalInterface, group)
	if addr := local.Addr().Unmap(); err == nil && addr.IsValid() && !addr.IsUnspecified() {
		if err := l.admit(local); err != nil {
			return nil, err
		}
		return n.link(addr.String(), group)
	}
	return l, err
}

// admit refuses an address that sockets on l may not talk to.
func (l *link) admit(peer netip.AddrPort) error {
	switch addr := peer.Addr().Unmap(); {
	case !addr.Is4():
		return fmt.Errorf("%s is not an IPv4 address", peer)
	case l.confined && !addr.IsLoopback() && !addr.IsMulticast():
		return fmt.Errorf("%s is out of reach: localInterface %s keeps all traffic on loopback", peer, l.text)
	}
	return nil
}

// maxPeers bounds the destinations of a udp sender, and the connections of a tcp Conn.
const maxPeers = 1024

// admitAll returns the distinct peers that sockets on l may talk to, and why
// the first of the others is left out.
func (l *link) admitAll(peers []netip.AddrPort) (admitted []netip.AddrPort, refusal error) {
	seen := make(map[netip.AddrPort]bool, len(peers))
	for _, peer := range peers {
		peer = unmap(peer)
		if err := l.admit(peer); err != nil {
			refusal = cmp.Or(refusal, err)
		} else if !seen[peer] {
			if len(admitted) == maxPeers {
				return admitted, fmt.Errorf("a topic can have at most %d peers", maxPeers)
			}
			seen[peer] = true
			admitted = append(admitted, peer)
		}
	}
	return admitted, refusal
}

// admitSome is admitAll for peers that discovery found, where one that cannot
// be used must not cost the others.
func (n *Network) admitSome(l *link, peers []netip.AddrPort) []netip.AddrPort {
	admitted, refusal := l.admitAll(peers)
	if refusal != nil && n.firstTime(notice{subject: "peer ignored on " + l.text}) {
		n.log.Warn("ignoring a peer", "error", refusal)
	}
	return admitted
}
