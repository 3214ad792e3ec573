// Package cache stands between origins and nodes. It joins each channel that it is
// asked for, fetches the blocks that it is asked for, and keeps as many as fit.
package cache

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/plan"
	"github.com/opscast/opscast/services/swarm/internal/store"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

const searchPeriod = 250 * time.Millisecond

// Options are the settings of a [Cache].
type Options struct {
	// Dir is where the store lies, and Size bounds it, in bytes.
	Dir  string
	Size int64
	// Parents are caches or origins to fetch from. While none can be reached, the
	// tracker is asked for origins.
	Parents []netip.AddrPort
}

// A Cache relays channels.
type Cache struct {
	host     *exchange.Host
	parents  []netip.AddrPort
	member   *tracker.Member
	pool     *store.Pool
	channels exchange.Table
}

// New returns a cache with an empty store.
func New(host *exchange.Host, contact tracker.Contact, opts Options) (c *Cache, err error) {
	c = &Cache{host: host, parents: opts.Parents}
	c.channels.Start = c.join
	// The tracker offers a cache for every channel, so it has none to report.
	if c.member, err = tracker.NewMember(contact, host, func() tracker.Holdings { return nil }, host.Log); err != nil {
		return nil, err
	}
	if c.pool, err = store.OpenPool(opts.Dir, opts.Size); err != nil {
		return nil, err
	}
	return c, nil
}

// Run serves until ctx ends, and then frees the store.
func (c *Cache) Run(ctx context.Context) error {
	var reporting sync.WaitGroup
	reporting.Go(func() { c.member.Run(ctx) })
	c.host.Serve(ctx, exchange.Service{Open: c.channels.Open})
	reporting.Wait()
	c.channels.Wait()
	return c.pool.Close()
}

func (c *Cache) join(id content.ID) (*exchange.Channel, func(context.Context), error) {
	channel := c.host.Fetch(id, c.pool.Channel(id), plan.Relay{})
	return channel, func(ctx context.Context) {
		if err := channel.Run(ctx, func(ctx context.Context) { c.search(ctx, channel) }); err != nil {
			c.host.Log.Warn("cannot cache a channel", "channel", id, "error", err)
		}
	}, nil
}

// search keeps a channel connected to one upstream host. It never takes an address
// from those whom it serves.
func (c *Cache) search(ctx context.Context, channel *exchange.Channel) {
	var origins []netip.AddrPort
	connect := func(addr netip.AddrPort) bool { return channel.Connect(ctx, addr) }
	for tick := time.Tick(searchPeriod); ; {
		if !slices.ContainsFunc(slices.Concat(c.parents, origins), connect) {
			if peers, err := c.member.Peers(ctx, channel.ID, -1); err == nil {
				origins = peers.Origins
				_ = slices.ContainsFunc(origins, connect)
			}
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}
