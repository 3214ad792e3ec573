package tracker

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	nodesInReply   = 16
	cachesInReply  = 2
	originsInReply = 4
	// maxScan bounds the work of one answer, however large the swarm.
	maxScan = 256
	// maxSpans is how many ranges of one peer's blocks are kept.
	maxSpans = 32

	// MaxChannels is how many channels one session may be in.
	MaxChannels = 10_000
	// edgesPerSession is the average that a full tracker has room for.
	edgesPerSession = 4
)

// A graph joins sessions to channels.
type graph struct {
	channels map[content.ID]*channel
	edges    map[ends]*edge // one map for all, since most sessions have one edge
	maxEdges int
}

type ends struct {
	session *session
	channel *channel
}

// A channel keeps each edge in the roster of its role, and that of a node also in
// the roster of its netblock.
type channel struct {
	id      content.ID
	rosters map[int]roster
}

// The rosters that are not a netblock's.
const (
	allNodes   = 0
	allOrigins = -1
)

type roster []*edge

// An edge is one session's part in one channel.
type edge struct {
	ends
	blocks    interval.Set
	addr      endpoint // the session's, which an answer then need not load
	at        [2]int32 // its places in the channel's rosters
	inSession int32    // and among the session's edges
}

func (s *session) rosters() []int {
	if s.role == swarmmsg.GreetingRoleOrigin {
		return []int{allOrigins}
	} else if s.netblock == 0 {
		return []int{allNodes}
	}
	return []int{allNodes, s.netblock}
}

// find returns a session's edge to a channel, or nil.
func (g *graph) find(s *session, id content.ID) *edge { return g.edges[ends{s, g.channels[id]}] }

func (g *graph) join(s *session, id content.ID) (*edge, error) {
	switch e := g.find(s, id); {
	case e != nil:
		return e, nil
	case len(s.edges) >= MaxChannels:
		return nil, fmt.Errorf("a session may be in at most %d channels", MaxChannels)
	case len(g.edges) >= g.maxEdges:
		return nil, fmt.Errorf("the tracker is full: its sessions are in %d channels in all", len(g.edges))
	}
	if g.channels[id] == nil {
		g.channels[id] = &channel{id: id, rosters: map[int]roster{}}
	}
	e := &edge{ends: ends{s, g.channels[id]}, addr: s.addr, inSession: int32(len(s.edges))}
	rosters := e.channel.rosters
	for i, name := range s.rosters() {
		e.at[i], rosters[name] = int32(len(rosters[name])), append(rosters[name], e)
	}
	g.edges[e.ends], s.edges = e, append(s.edges, e)
	return e, nil
}

// without moves the last edge, which it returns too, into the place of another.
func (r roster) without(at int32) (rest roster, moved *edge) {
	last := len(r) - 1
	moved = r[last]
	r[at] = moved
	r[last] = nil
	return r[:last], moved
}

func (g *graph) leave(e *edge) {
	var moved *edge
	rosters := e.channel.rosters
	for i, name := range e.session.rosters() {
		rosters[name], moved = rosters[name].without(e.at[i])
		if moved.at[i] = e.at[i]; len(rosters[name]) == 0 {
			delete(rosters, name)
		}
	}
	if len(rosters) == 0 {
		delete(g.channels, e.channel.id)
	}
	e.session.edges, moved = e.session.edges.without(e.inSession)
	moved.inSession = e.inSession
	delete(g.edges, e.ends)
}

func (g *graph) leaveAll(s *session) {
	for len(s.edges) > 0 {
		g.leave(s.edges[0])
	}
}

func (g *graph) report(s *session, r *swarmmsg.Report) error {
	id, err := content.ParseID(r.Channel)
	if err != nil {
		return err
	}
	var blocks interval.Set
	if e := g.find(s, id); e != nil && !r.Reset {
		blocks = e.blocks
	}
	if blocks, err = blocks.Apply(r.Add, r.Remove); err != nil {
		return err
	}
	e, err := g.join(s, id)
	if err == nil {
		e.blocks = slices.Clone(blocks.Limit(maxSpans))
	}
	return err
}

func (g *graph) list(s *session, l *swarmmsg.ResourceList) error {
	if l.Reset {
		g.leaveAll(s)
	}
	for _, r := range l.Resources {
		if err := g.report(s, &swarmmsg.Report{Channel: r.Channel, Reset: true, Add: r.Blocks}); err != nil {
			return err
		}
	}
	return nil
}

// A choice gathers the addresses for one reply.
type choice struct {
	channel *channel
	asker   *session
	block   int64
	addrs   []int64
}

// add adds members of a roster that have the block, or that lack it, from a
// random place on.
func (c *choice) add(name int, having bool) {
	if c.channel == nil || len(c.channel.rosters[name]) == 0 {
		return
	}
	r := c.channel.rosters[name]
	start := rand.IntN(len(r))
	for i := 0; i < min(len(r), maxScan) && len(c.addrs) < cap(c.addrs); i++ {
		e := r[(start+i)%len(r)]
		has := e.blocks.Contains(c.block) || c.block < 0 && len(e.blocks) > 0
		seen := name == allNodes && c.asker.netblock != 0 && e.session.netblock == c.asker.netblock
		if has == having && !seen && c.asker.addr.reaches(e.addr) {
			c.addrs = append(c.addrs, int64(e.addr))
		}
	}
}

// nodes returns those that have a block, and then others, since they soon may.
// Among each, the asker's netblock comes first.
func (g *graph) nodes(id content.ID, asker *session, block int64) []int64 {
	c := choice{g.channels[id], asker, block, make([]int64, 0, nodesInReply)}
	for _, having := range []bool{true, false} {
		if asker.netblock != 0 {
			c.add(asker.netblock, having)
		}
		c.add(allNodes, having)
	}
	return c.addrs
}

func (g *graph) origins(id content.ID, asker *session, block int64) []int64 {
	c := choice{g.channels[id], asker, block, make([]int64, 0, originsInReply)}
	c.add(allOrigins, true)
	c.add(allOrigins, false)
	return c.addrs
}
