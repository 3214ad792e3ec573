package exchange

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	redialPause = time.Second
	banPeriod   = time.Hour
	maxBook     = 4096
)

// An addressBook remembers the addresses that are not to be dialled just now.
type addressBook struct{ entries map[netip.AddrPort]bookEntry }

type bookEntry struct {
	calling, banned bool
	until           time.Time
}

func (b *addressBook) banned(addr netip.AddrPort) bool {
	entry := b.entries[addr]
	return entry.banned && time.Now().Before(entry.until)
}

func (b *addressBook) ban(addr netip.AddrPort, now time.Time) {
	b.set(addr, bookEntry{banned: true, until: now.Add(banPeriod)}, now)
}

func (b *addressBook) set(addr netip.AddrPort, entry bookEntry, now time.Time) {
	if b.entries == nil {
		b.entries = map[netip.AddrPort]bookEntry{}
	}
	maps.DeleteFunc(b.entries, func(_ netip.AddrPort, e bookEntry) bool {
		return !e.calling && (now.After(e.until) || len(b.entries) >= maxBook)
	})
	b.entries[addr] = entry
}

// Connect makes sure of a connection to a host, without waiting for it. It reports
// false if that host has just failed, or has sent a bad block. It is for the search
// of [Channel.Run], and takes its context.
func (c *Channel) Connect(ctx context.Context, addr netip.AddrPort) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, entry := time.Now(), c.book.entries[addr]
	if c.peers[addr] != nil || entry.calling {
		return true
	}
	if now.Before(entry.until) {
		return false
	}
	c.book.set(addr, bookEntry{calling: true}, now)
	c.dials.Go(func() {
		err := fmt.Errorf("%v: %w", addr, c.call(ctx, addr))
		c.host.Log.Info("a connection ended", "why", err)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.stats.Trouble = err; !c.book.banned(addr) {
			c.book.set(addr, bookEntry{until: time.Now().Add(redialPause)}, time.Now())
		}
	})
	return true
}

func (c *Channel) call(ctx context.Context, addr netip.AddrPort) error {
	h := c.host
	conn, err := dial(ctx, h.Addr().Addr(), addr.String(), &h.buffers)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.Send(&swarmmsg.Hello{Channel: c.ID.String(), Role: h.role, Host: h.number, Port: int32(h.Addr().Port())}); err != nil {
		return err
	}
	return c.serve(newPeer(conn, addr, conn.Greeting.Host, conn.Greeting.Role, true))
}
