package transport

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

// watchPeriod is the time between looks at the host's interfaces.
const watchPeriod = 250 * time.Millisecond

type linkKey struct {
	localInterface string
	group          netip.Addr // zero unless the choice depends on it
}

// A link is a standing choice of interface.
type link struct {
	selector
	confined bool // loopback was asked for, and is not merely all there is
	state    atomic.Pointer[linkState]
	gone     bool // nothing matches at present; only the watcher uses this
}

type linkState struct {
	Interface
	// returns counts the times that the interface came back. It may do so with
	// its old index, but never with its group memberships.
	returns int
}

// A follower is a Conn that keeps up with its link.
type follower interface {
	Conn
	// follow opens or moves the Conn's socket as the state requires. It is
	// cheap when that is the state in which it last succeeded.
	follow(linkState) error
}

func (n *Network) link(localInterface string, group netip.Addr) (*link, error) {
	key := linkKey{localInterface: localInterface}
	if automatic(localInterface) {
		key = linkKey{group: group}
	}
	n.mu.Lock()
	l := n.links[key]
	n.mu.Unlock()
	if l != nil {
		return l, nil
	}
	s, choice, err := selectInterface(key.localInterface, key.group)
	if err != nil {
		return nil, err
	}
	if n.firstTime(notice{subject: s.text + " " + choice.String()}) {
		n.logChoice(s, choice)
	}
	l = &link{selector: s, confined: !automatic(s.text) && choice.loopback()}
	l.state.Store(&linkState{Interface: choice.Interface})
	return n.remember(key, l), nil
}

// logChoice is quiet about an address that the user spelled out.
func (n *Network) logChoice(s selector, c Choice) {
	log := n.log.Info
	if s.text == c.Addr.Addr().String() {
		log = n.log.Debug
	}
	log("using interface", "interface", c.String(), "mtu", c.MTU, "because", c.Reason)
}

// remember returns the link that key stands for from now on.
func (n *Network) remember(key linkKey, l *link) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	if earlier := n.links[key]; earlier != nil {
		return earlier
	}
	n.links[key] = l
	if !l.confined && !n.watching && !n.closed {
		n.watching = true
		n.watcher.Go(n.watch)
	}
	return l
}

// watch polls, which works alike on every system.
func (n *Network) watch() {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	var host hostView
	for {
		select {
		case <-n.done:
			return
		case <-ticker.C:
		}
		// Links come first, so that none was chosen from a newer view than this.
		n.mu.Lock()
		links, conns := slices.Collect(maps.Values(n.links)), maps.Clone(n.conns)
		n.mu.Unlock()
		if host.refresh() != nil {
			continue
		}
		n.chooseAgain(links, host.interfaces)
		for c, l := range conns {
			if l.gone {
				continue
			}
			state := *l.state.Load()
			if err := c.follow(state); err != nil && n.firstTime(notice{err.Error(), state.returns}) {
				n.log.Warn("cannot move a socket to its interface; still trying", "interface", state.String(), "error", err)
			}
		}
	}
}

func (n *Network) chooseAgain(links []*link, all []Interface) {
	logged := map[Interface]bool{} // many groups tend to move together
	for _, l := range links {
		if l.confined {
			continue
		}
		choice, err := l.choose(all)
		state := *l.state.Load()
		if err != nil {
			if !l.gone && !logged[state.Interface] {
				logged[state.Interface] = true
				n.log.Warn("the interface is gone; waiting for it", "interface", state.Name, "error", err)
			}
			l.gone = true
			continue
		}
		if !l.gone && choice.Interface == state.Interface {
			continue
		}
		if l.gone {
			state.returns++
		}
		l.gone, state.Interface = false, choice.Interface
		l.state.Store(&state)
		if !logged[choice.Interface] {
			logged[choice.Interface] = true
			n.log.Info("the interface changed", "interface", choice.String(), "mtu", choice.MTU, "because", choice.Reason)
		}
	}
}

// A hostView caches Interfaces, which asks the system once for each interface
// and so is too slow to poll on a host with hundreds.
type hostView struct {
	summary    string
	interfaces []Interface
}

func (h *hostView) refresh() error {
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return err
	}
	summary := fmt.Sprint(links, addrs)
	if summary == h.summary {
		return nil
	}
	all, err := Interfaces()
	if err == nil {
		h.summary, h.interfaces = summary, all
	}
	return err
}
