package site

import (
	"encoding/json"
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
	mu     sync.Mutex
	until  map[voice]time.Time
	tidied time.Time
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
	// A standby reads nothing, and a keeper's queue may be old, so this forgets late.
	if time.Since(e.tidied) > echoMemory {
		e.tidied = time.Now()
		maps.DeleteFunc(e.until, func(_ voice, until time.Time) bool { return time.Since(until) > time.Hour })
	}
}

// recent returns the voices that have spoken in the last two periods.
func (e *echoes) recent() (voices []voice) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for v, until := range e.until {
		if time.Until(until) > echoMemory-2*announcePeriod {
			voices = append(voices, v)
		}
	}
	return voices
}

func encode(voices []voice) []byte {
	data, _ := json.Marshal(voices) // it has nothing that could fail
	return data
}

// has reports whether a sample that arrived at the given time is an echo.
func (e *echoes) has(v voice, received time.Time) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return received.Before(e.until[v])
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
