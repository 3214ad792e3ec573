// Package plan decides which blocks to ask of which peer. It does no I/O and reads
// no clock: its owner calls Tick every [TickPeriod].
package plan

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	// TickPeriod is the unit in which a plan counts time.
	TickPeriod = 100 * time.Millisecond
	// Window is how far past its first missing block a node fetches. That keeps
	// its memory, and the work of each choice, the same for any size of file.
	Window = 512

	slowTicks = 20
)

// A Peer is somewhere to fetch from.
type Peer struct {
	Host int64
	// Role orders peers by cost: a block is asked of a cache only if no node
	// offers it, and of an origin only if no cache does.
	Role swarmmsg.GreetingRole
	// Offer and End are what it says of itself, and may be untrue.
	Offer interval.Set
	End   int64
	// Asked is its push list.
	Asked interval.Set

	waited int // ticks for which it has owed a block
}

// slow peers may still deliver, but nothing depends on them.
func (p *Peer) slow() bool { return p.waited >= slowTicks }

func (p *Peer) workingCache() bool {
	return p.Role == swarmmsg.GreetingRoleCache && len(p.Offer) > 0 && !p.slow()
}

// A Want is the blocks that are needed, in order of haste.
type Want struct {
	// Probe tells where the channel ends, and is asked for without delay.
	Probe interval.Set
	// Earliest is fetched in order.
	Earliest interval.Set
	// Rarest is fetched by how few nodes offer it. It lies within one Window.
	Rarest interval.Set
	// Depth is how many blocks one peer may owe.
	Depth int64
}

// A Plan is the state of fetching one channel.
type Plan struct {
	// Host is the owner's number, among those of its peers.
	Host  int64
	peers []*Peer
	// Nodes divide among themselves the blocks that only a cache or origin has,
	// so that it sends each once. What is still wanted a little later is ripe,
	// and then anyone may ask for it.
	ripening [3]interval.Set
	starved  int // ticks for which blocks have been on offer, and none has come
}

// Add adds a peer.
func (pl *Plan) Add(p *Peer) { pl.peers = append(pl.peers, p) }

// Remove forgets a peer, and so frees what was asked of it.
func (pl *Plan) Remove(p *Peer) {
	pl.peers = slices.DeleteFunc(pl.peers, func(q *Peer) bool { return q == p })
}

// Offered returns what any peer offers, and the end that any claims.
func (pl *Plan) Offered() (offered interval.Set, end int64) {
	for _, p := range pl.peers {
		offered, end = offered.Merge(p.Offer), max(end, p.End)
	}
	return offered, end
}

// Delivered takes a block that a peer has sent off every push list.
func (pl *Plan) Delivered(from *Peer, index int64) {
	if from.Asked.Contains(index) {
		from.waited, pl.starved = 0, 0
	}
	for _, p := range pl.peers {
		if p.Asked.Contains(index) {
			p.Asked = p.Asked.Subtract(interval.Of(index))
		}
	}
}

// Tick lets one period pass.
func (pl *Plan) Tick(want Want) {
	for _, p := range pl.peers {
		if len(p.Asked) > 0 {
			p.waited++
		}
	}
	offered, _ := pl.Offered()
	copy(pl.ripening[:], pl.ripening[1:])
	due := want.Earliest.Merge(want.Rarest).Intersect(offered)
	if pl.ripening[len(pl.ripening)-1] = due; len(due) > 0 {
		pl.starved++
	}
}

// Fill adds to a peer's push list, once that is half empty.
func (pl *Plan) Fill(p *Peer, want Want) {
	if p.slow() {
		want.Depth = 1
	}
	if p.Asked.Count() > want.Depth/2 {
		return
	}
	p.ask(want.Depth, slices.Collect(pl.candidates(p, want.Probe).All()))
	mine, spare := pl.divide(p, pl.candidates(p, want.Earliest))
	p.ask(want.Depth, append(mine, spare...))
	mine, spare = pl.divide(p, pl.candidates(p, want.Rarest))
	p.ask(want.Depth, pl.rarest(mine, want.Depth))
	if len(p.Asked) == 0 { // others are likely to be fetching these, so take few
		p.ask(max(1, want.Depth/4), pl.rarest(spare, want.Depth))
	}
}

func (p *Peer) ask(depth int64, blocks []int64) {
	for _, index := range blocks[:min(int64(len(blocks)), max(0, depth-p.Asked.Count()))] {
		p.Asked = p.Asked.Merge(interval.Of(index))
	}
}

// candidates returns the wanted blocks for which p is a right peer to ask.
func (pl *Plan) candidates(p *Peer, wanted interval.Set) interval.Set {
	blocks := wanted.Intersect(p.Offer)
	var elsewhere interval.Set
	for _, q := range pl.peers {
		switch {
		case len(blocks) == 0:
			return nil
		case q.slow() && q != p:
		case q.Role < p.Role && pl.starved > slowTicks: // new peers keep promising, and none delivers
		case q.Role < p.Role:
			blocks = blocks.Subtract(q.Offer)
		default:
			elsewhere = elsewhere.Merge(q.Asked)
		}
	}
	return blocks.Subtract(elsewhere)
}

// divide returns the blocks that are this node's to ask of p, and those of other
// nodes' shares that are ripe.
func (pl *Plan) divide(p *Peer, blocks interval.Set) (mine, spare []int64) {
	nodes, rank := int64(1), int64(0)
	for _, q := range pl.peers {
		if p.Role != swarmmsg.GreetingRoleNode && q.Role == swarmmsg.GreetingRoleNode && !q.slow() {
			if nodes++; q.Host < pl.Host {
				rank++
			}
		}
	}
	// An origin tells of a new block before a cache can, so the cache is given a tick.
	if p.Role == swarmmsg.GreetingRoleOrigin && slices.ContainsFunc(pl.peers, (*Peer).workingCache) {
		blocks = blocks.Intersect(pl.ripening[1])
	}
	for index := range blocks.All() {
		if index%nodes == rank {
			mine = append(mine, index)
		} else if pl.ripening[0].Contains(index) {
			spare = append(spare, index)
		}
	}
	return mine, spare
}

// rarest returns n of the blocks, which are in order and within one Window, those
// that the fewest peers offer first. Ties are broken from a random place.
func (pl *Plan) rarest(blocks []int64, n int64) (best []int64) {
	if len(blocks) == 0 {
		return nil
	}
	base := blocks[0]
	var copies [Window + 1]int16
	for _, q := range pl.peers {
		for _, span := range q.Offer {
			copies[min(max(span.Start-base, 0), Window)]++
			copies[min(max(span.End-base, 0), Window)]--
		}
	}
	for i := range Window {
		copies[i+1] += copies[i]
	}
	start := rand.IntN(len(blocks))
	for _, index := range slices.Concat(blocks[start:], blocks[:start]) {
		count := copies[index-base]
		if int64(len(best)) == n && copies[best[n-1]-base] <= count {
			continue
		}
		at, _ := slices.BinarySearchFunc(best, count+1, func(b int64, limit int16) int { return cmp.Compare(copies[b-base], limit) })
		best = slices.Insert(best[:min(int64(len(best)), n-1)], at, index)
	}
	return best
}
