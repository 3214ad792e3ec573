package exchange

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/plan"
	"github.com/opscast/opscast/services/swarm/internal/store"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	// announceDelay gathers new blocks, so that one Update tells of many.
	announceDelay = 10 * time.Millisecond
	// maxSpans bounds how scattered an offer or a push list may be.
	maxSpans = 4096
	// lookahead is how many blocks are fetched for one reader or push list.
	lookahead = 32
)

// A Channel is one file or live stream at one host, with its connections.
type Channel struct {
	ID content.ID

	host    *Host
	source  store.Source
	store   store.Store // nil, as is goal, if the channel only serves
	goal    plan.Goal
	relay   bool
	failure chan error
	dials   sync.WaitGroup

	mu         sync.Mutex
	plan       plan.Plan
	peers      map[netip.AddrPort]*peer
	book       addressBook
	readers    map[*Reader]struct{}
	offer      interval.Set
	end        int64
	announcing bool
	progress   chan struct{} // closed and replaced when readers may go on
	stats      Stats
}

// Stats is the state of a channel.
type Stats struct {
	// From is the bytes that were fetched, by the role of their sender.
	From [swarmmsg.GreetingRoleOrigin + 1]int64
	Held interval.Set
	// Next is the first block that is still to come. End is the number after that
	// of the last, or 0. Claimed is End, or else what peers say that it is.
	Next, End, Claimed int64
	// Signed is that of the newest live block that has been verified.
	Signed int64
	// Nodes counts the peers that are nodes, and Peers all of them.
	Nodes, Peers int
	// HeldBack says that a reader has blocks to read, so nothing is waited for.
	HeldBack bool
	// Trouble is why the latest connection that this host made has ended.
	Trouble error
}

// Fetched returns the bytes that were fetched.
func (s Stats) Fetched() (n int64) {
	for _, from := range s.From {
		n += from
	}
	return n
}

// Complete reports whether the channel has been fetched to its end.
func (s Stats) Complete() bool { return s.End > 0 && s.Next >= s.End }

// Offer returns a channel that only serves what a source has.
func (h *Host) Offer(id content.ID, source store.Source) *Channel {
	return &Channel{
		ID: id, host: h, source: source, offer: source.Held(), end: source.End(),
		failure: make(chan error, 1), progress: make(chan struct{}),
		plan: plan.Plan{Host: h.number}, peers: map[netip.AddrPort]*peer{}, readers: map[*Reader]struct{}{},
	}
}

// Fetch returns a channel that also fetches, while [Channel.Run] runs. With the
// goal [plan.Relay] it fetches only from hosts that it dialled, and offers the
// others what those offer.
func (h *Host) Fetch(id content.ID, s store.Store, goal plan.Goal) *Channel {
	c := h.Offer(id, s)
	c.store, c.goal = s, goal
	if _, c.relay = goal.(plan.Relay); c.relay && id.Live {
		c.offer = nil
	}
	return c
}

// Run keeps a channel fetching until ctx ends or its store fails. It calls search
// meanwhile, which finds peers with [Channel.Connect] until its context ends.
func (c *Channel) Run(ctx context.Context, search func(context.Context)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer c.dials.Wait()
	defer cancel()
	c.dials.Go(func() { search(ctx) })
	ticker := time.NewTicker(plan.TickPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-c.failure:
			return err
		case <-ticker.C:
			c.tick()
		}
	}
}

func (c *Channel) tick() {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := c.view()
	offered, _ := c.plan.Offered()
	c.goal.Tick(view, offered)
	c.plan.Tick(c.goal.Want(view, &plan.Peer{}))
	c.fillAll()
	c.wakeReaders()
}

// Stats returns the state of a channel that fetches.
func (c *Channel) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	s, view := c.stats, c.view()
	s.Held, s.Next, s.End, s.Claimed, s.Peers = view.Held, c.goal.Next(view), view.End, view.End, len(c.peers)
	s.HeldBack = c.ID.Live && view.Held.Contains(view.Demand.Next(0))
	if s.End == 0 {
		_, s.Claimed = c.plan.Offered()
	}
	for _, p := range c.peers {
		if p.Role == swarmmsg.GreetingRoleNode {
			s.Nodes++
		}
	}
	return s
}

// Await waits until a channel that fetches is in a state that ready accepts.
func (c *Channel) Await(ctx context.Context, ready func(Stats) bool) error {
	for {
		c.mu.Lock()
		progress := c.progress
		c.mu.Unlock()
		if ready(c.Stats()) {
			return nil
		}
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Changed tells peers soon of a change in the channel's source.
func (c *Channel) Changed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.announceSoon()
}

func (c *Channel) announceSoon() {
	if !c.announcing {
		c.announcing = true
		time.AfterFunc(announceDelay, c.announce)
	}
}

func (c *Channel) announce() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.announcing = false
	offer, end := c.source.Held(), c.source.End()
	if c.relay {
		var upstream interval.Set
		upstream, end = c.plan.Offered()
		if offer = offer.Merge(upstream); c.ID.Live {
			offer = upstream // what else the cache holds may be of an earlier broadcast
		}
	}
	c.offer, c.end = offer.Limit(maxSpans), end
	c.fillAll()
	c.wakeReaders()
	for _, p := range c.peers {
		p.wake()
	}
}

func (c *Channel) wakeReaders() {
	close(c.progress)
	c.progress = make(chan struct{})
}

func (c *Channel) view() plan.View {
	v := plan.View{Held: c.source.Held(), End: c.source.End()}
	for r := range c.readers {
		v.Demand = v.Demand.Merge(interval.Range(r.next, r.next+lookahead))
	}
	if c.relay {
		for _, p := range c.peers {
			v.Demand = v.Demand.Merge(p.queue.Lowest(lookahead))
		}
	}
	return v
}

func (c *Channel) fetchesFrom(p *peer) bool { return c.goal != nil && (p.dialled || !c.relay) }

func (c *Channel) fillAll() {
	view := c.view()
	for _, p := range c.peers {
		c.fill(p, view)
	}
}

func (c *Channel) fill(p *peer, view plan.View) {
	if c.fetchesFrom(p) {
		if c.plan.Fill(&p.Peer, c.goal.Want(view, &p.Peer)); !slices.Equal(p.Asked, p.toldAsked) {
			p.wake()
		}
	}
}

// take verifies a block from a peer, and stores it if it is wanted.
func (c *Channel) take(from *peer, b *swarmmsg.Block) error {
	place, err := c.ID.Verify(b)
	if err != nil {
		return err
	}
	c.mu.Lock()
	view := c.view()
	wanted := c.goal.Admit(view, b.Index, place) && !view.Held.Contains(b.Index)
	c.mu.Unlock()
	if wanted {
		if err := c.store.Put(b, place); err != nil {
			c.fail(err)
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if wanted {
		c.stats.From[from.Role] += int64(len(b.Data))
	}
	c.stats.Signed = max(c.stats.Signed, place.Signed)
	from.toldAsked = from.toldAsked.Subtract(interval.Of(b.Index))
	c.plan.Delivered(&from.Peer, b.Index)
	c.fill(from, c.view())
	for _, p := range c.peers {
		if p.queue.Contains(b.Index) {
			p.wake()
		}
	}
	c.announceSoon()
	return nil
}

// fail reports an error of the channel's own storage.
func (c *Channel) fail(err error) {
	select {
	case c.failure <- err:
		if c.goal == nil { // otherwise Run returns it
			c.host.Log.Warn("cannot serve a channel", "channel", c.ID, "error", err)
		}
	default:
	}
}
