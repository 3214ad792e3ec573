package tracker

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/opscast/opscast/services/swarm/content"
	"github.com/opscast/opscast/services/swarm/interval"
	"github.com/opscast/opscast/services/swarm/swarmmsg"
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
	channels        map[content.ID]*channel
	edges, maxEdges int
}

// A channel keeps each edge in the roster of its role, and that of a node also in
// the roster of its netblock.
type channel struct{ rosters map[int]roster }

// The rosters that are not a netblock's.
const (
	allNodes   = 0
	allOrigins = -1
)

type roster []*edge

// An edge is one session's part in one channel.
type edge struct {
	session *session
	blocks  interval.Set
	at      [2]int // its places in the session's rosters
}

func (s *session) rosters() []int {
	if s.role == swarmmsg.GreetingRoleOrigin {
		return []int{allOrigins}
	} else if s.netblock == 0 {
		return []int{allNodes}
	}
	return []int{allNodes, s.netblock}
}

func (g *graph) join(s *session, id content.ID) (*edge, error) {
	switch {
	case s.edges[id] != nil:
		return s.edges[id], nil
	case len(s.edges) >= MaxChannels:
		return nil, fmt.Errorf("a session may be in at most %d channels", MaxChannels)
	case g.edges >= g.maxEdges:
		return nil, fmt.Errorf("the tracker is full: its sessions are in %d channels in all", g.edges)
	}
	if g.channels[id] == nil {
		g.channels[id] = &channel{rosters: map[int]roster{}}
	}
	if s.edges == nil {
		s.edges = map[content.ID]*edge{}
	}
	e, rosters := &edge{session: s}, g.channels[id].rosters
	for i, name := range s.rosters() {
		e.at[i], rosters[name] = len(rosters[name]), append(rosters[name], e)
	}
	s.edges[id] = e
	g.edges++
	return e, nil
}

func (g *graph) leave(s *session, id content.ID) {
	e := s.edges[id]
	if e == nil {
		return
	}
	rosters := g.channels[id].rosters
	for i, name := range s.rosters() {
		r := rosters[name]
		last := len(r) - 1
		r[last].at[i] = e.at[i]
		r[e.at[i]] = r[last]
		if r[last], rosters[name] = nil, r[:last]; last == 0 {
			delete(rosters, name)
		}
	}
	if len(rosters) == 0 {
		delete(g.channels, id)
	}
	delete(s.edges, id)
	g.edges--
}

func (g *graph) leaveAll(s *session) {
	for id := range s.edges {
		g.leave(s, id)
	}
}

func (g *graph) report(s *session, r *swarmmsg.Report) error {
	id, err := content.ParseID(r.Channel)
	if err != nil {
		return err
	}
	var blocks interval.Set
	if e := s.edges[id]; e != nil && !r.Reset {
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
	addrs   []string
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
		if has == having && !seen && c.asker.reaches(e.session) {
			c.addrs = append(c.addrs, e.session.addr)
		}
	}
}

// nodes returns those that have a block, and then others, since they soon may.
// Among each, the asker's netblock comes first.
func (g *graph) nodes(id content.ID, asker *session, block int64) []string {
	c := choice{g.channels[id], asker, block, make([]string, 0, nodesInReply)}
	for _, having := range []bool{true, false} {
		if asker.netblock != 0 {
			c.add(asker.netblock, having)
		}
		c.add(allNodes, having)
	}
	return c.addrs
}

func (g *graph) origins(id content.ID, asker *session, block int64) []string {
	c := choice{g.channels[id], asker, block, make([]string, 0, originsInReply)}
	c.add(allOrigins, true)
	c.add(allOrigins, false)
	return c.addrs
}
