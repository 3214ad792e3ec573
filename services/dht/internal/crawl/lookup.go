package crawl

import (
	"slices"

	"github.com/opscast/opscast/services/dht/internal/krpc"
	"github.com/opscast/opscast/services/dht/internal/pipeline"
)

const (
	// width is how many of the closest nodes must answer. Peers announce to 8, but
	// do not all agree on which.
	width         = 16
	maxCandidates = 4 * width
	maxInFlight   = 8
	maxQueries    = 256
	maxPeers      = int(pipeline.SightingsMaxPeers)
	// A node with many peers gives a random sample of them. So one that gives
	// sampleSize or more is asked again, up to maxRounds times, until each known peer
	// has come some repeats times with no new one among them.
	sampleSize = 50
	repeats    = 6
	maxRounds  = 8
)

// A candidate is a node that a lookup has heard of.
type candidate struct {
	krpc.Node
	rounds int  // times asked
	wanted bool // is to be asked
}

// A lookup closes in on the nodes nearest to one info hash, and gathers their peers.
type lookup struct {
	job
	realm      realm
	candidates []*candidate       // nearest first, without those that failed
	routers    []*candidate       // bootstrap nodes yet to be asked, whose ids are unknown
	asked      map[krpc.Addr]bool // by realm.host
	peers      []krpc.Addr        // sorted

	queries, inFlight, answered, failed int
	sinceNews                           int // peers given since the last new one
	usedRouters, inLine                 bool
	lastFailed                          bool // the query that ended last
}

// offer adds a node, unless it is known or too far.
func (l *lookup) offer(node krpc.Node) {
	at, _ := slices.BinarySearchFunc(l.candidates, node.ID, func(c *candidate, id krpc.ID) int { return l.target.Compare(&c.ID, &id) })
	host := l.realm.host(node.Addr)
	if at >= maxCandidates || l.asked[host] ||
		slices.ContainsFunc(l.candidates, func(c *candidate) bool { return l.realm.host(c.Addr) == host }) {
		return
	}
	l.candidates = slices.Insert(l.candidates[:min(len(l.candidates), maxCandidates-1)], at, &candidate{Node: node, wanted: true})
}

// fallBack turns to the bootstrap nodes, once.
func (l *lookup) fallBack(bootstrap []krpc.Addr) {
	l.usedRouters = true
	for _, addr := range bootstrap {
		if !l.asked[l.realm.host(addr)] {
			l.routers = append(l.routers, &candidate{Node: krpc.Node{Addr: addr}})
		}
	}
}

// next returns the node to ask now, or nil.
func (l *lookup) next() *candidate {
	if l.inFlight >= maxInFlight || l.queries >= maxQueries || len(l.peers) >= maxPeers {
		return nil
	}
	for _, c := range l.candidates[:min(len(l.candidates), width)] {
		if c.wanted {
			return c
		}
	}
	if len(l.routers) > 0 {
		return l.routers[0]
	}
	return nil
}

// ask notes that the node which next returned is being asked.
func (l *lookup) ask(c *candidate) {
	if len(l.routers) > 0 && l.routers[0] == c {
		l.routers = l.routers[1:]
	}
	l.asked[l.realm.host(c.Addr)], c.wanted = true, false
	c.rounds++
	l.queries++
	l.inFlight++
}

func (l *lookup) fail(c *candidate) {
	l.inFlight--
	l.failed++
	l.lastFailed = true
	l.candidates = slices.DeleteFunc(l.candidates, func(other *candidate) bool { return other == c })
}

// inDoubt reports whether the lookup would end in silence and with no peers. Then it may
// be our own link that has failed, so a node that did answer must do so again.
func (l *lookup) inDoubt() bool {
	return l.lastFailed && len(l.peers) == 0 && len(l.candidates) > 0 && l.queries < maxQueries
}

// witnesses is how many nodes vouch for the result. Routers alone do not, since they
// hold no peers: if all whom they named are silent, the swarm is unknown and not empty.
func (l *lookup) witnesses() int {
	if len(l.peers) == 0 && len(l.candidates) == 0 && l.failed > 0 {
		return 0
	}
	return l.answered
}

// answer takes a node's reply, and returns how many of its addresses were barred.
func (l *lookup) answer(c *candidate, reply *krpc.Message) (barred int64) {
	l.inFlight--
	l.lastFailed = false
	if c.rounds == 1 {
		l.answered++
	}
	for _, node := range reply.Nodes[:min(len(reply.Nodes), width)] {
		if realmOf(node.Addr) == l.realm {
			l.offer(node)
		} else {
			barred++
		}
	}
	for _, peer := range reply.Peers {
		switch at, known := slices.BinarySearch(l.peers, peer); {
		case known:
			l.sinceNews++
		case !l.realm.counts(peer):
			barred++
		case len(l.peers) < maxPeers:
			l.peers, l.sinceNews = slices.Insert(l.peers, at, peer), 0
		}
	}
	c.wanted = len(reply.Peers) >= sampleSize && l.sinceNews < repeats*len(l.peers) && c.rounds < maxRounds
	return barred
}
