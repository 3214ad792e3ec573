package site

import (
	"maps"
	"net"
	"net/netip"
	"sync"
	"time"
)

// A relay says where it publishes from before it does, and again each second while
// it goes on. That is forgotten in time, since another program may get the port.
const (
	announcePeriod = time.Second
	echoMemory     = time.Minute
)

// A voice is one publisher of a link or a replay.
type voice struct {
	Source    netip.AddrPort
	Publisher string
}

// echoes are the publishers whose samples come out of a store, and must not go in again.
type echoes struct {
	mu    sync.Mutex
	until map[voice]time.Time
}

func (e *echoes) add(voices []voice) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.until == nil {
		e.until = map[voice]time.Time{}
	}
	for _, v := range voices {
		e.until[v] = time.Now().Add(echoMemory)
	}
}

// has reports whether a sample that arrived at the given time is an echo.
func (e *echoes) has(v voice, received time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	until, known := e.until[v]
	if known && received.After(until) || len(e.until) > 4*maxPublishers {
		maps.DeleteFunc(e.until, func(_ voice, until time.Time) bool { return received.After(until) })
	}
	return received.Before(until)
}

// voicesOf returns each way in which a publisher's samples may show.
func voicesOf(addr netip.AddrPort, name string) ([]voice, error) {
	if !addr.Addr().IsUnspecified() {
		return []voice{{addr, name}}, nil
	}
	locals, err := net.InterfaceAddrs()
	var voices []voice
	for _, local := range locals {
		if prefix, err := netip.ParsePrefix(local.String()); err == nil && prefix.Addr().Is4() {
			voices = append(voices, voice{netip.AddrPortFrom(prefix.Addr(), addr.Port()), name})
		}
	}
	return voices, err
}
