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
	// maxChecks is how many nodes that did answer may then be silent, before it is
	// taken to be our own link that has failed.
	maxChecks = 3
)

// A candidate is a node that a lookup has heard of.
type candidate struct {
	krpc.Node
	rounds int  // times asked
	wanted bool // is to be asked
	// A node that is retried has had its second chance, or is due none.
	answered, retried bool
}

// A lookup closes in on the nodes nearest to one info hash, and gathers their peers.
type lookup struct {
	job
	realm      realm
	candidates []*candidate       // nearest first, without those that failed
	extras     []*candidate       // to be asked wherever they are: bootstrap nodes, and checks of the link
	silent     []*candidate       // those that timed out, and may have a second chance
	alive      []krpc.Node        // those that answered
	asked      map[krpc.Addr]bool // by realm.host
	peers      []krpc.Addr        // sorted

	queries, inFlight, failed int
	checks                    int // of the link, since the last reply
	sinceNews                 int // peers given since the last new one
	usedRouters, inLine       bool
	lastSilent                bool // the query that ended last
}

// rank returns how many candidates are nearer than an id.
func (l *lookup) rank(id krpc.ID) int {
	at, _ := slices.BinarySearchFunc(l.candidates, id, func(c *candidate, id krpc.ID) int { return l.target.Compare(&c.ID, &id) })
	return at
}

// offer adds a node, unless it is known or too far.
func (l *lookup) offer(node krpc.Node) {
	at, host := l.rank(node.ID), l.realm.host(node.Addr)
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
			l.extras = append(l.extras, &candidate{Node: krpc.Node{Addr: addr}, retried: true})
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
	if len(l.extras) > 0 {
		return l.extras[0]
	}
	return nil
}

// ask notes that the node which next returned is being asked.
func (l *lookup) ask(c *candidate) {
	if len(l.extras) > 0 && l.extras[0] == c {
		l.extras = l.extras[1:]
	}
	l.asked[l.realm.host(c.Addr)], c.wanted = true, false
	c.rounds++
	l.queries++
	l.inFlight++
}

// fail drops a node that has refused or is silent.
func (l *lookup) fail(c *candidate, silent bool) {
	l.inFlight--
	l.failed++
	if l.lastSilent = silent; silent && !c.retried {
		l.silent = append(l.silent, c)
	}
	l.candidates = slices.DeleteFunc(l.candidates, func(other *candidate) bool { return other == c })
}

// missed reports whether a silent node is near enough to hold peers.
func (l *lookup) missed(c *candidate) bool { return l.rank(c.ID) < width }

// inDoubt reports whether the count may be short because of our own link.
func (l *lookup) inDoubt() bool {
	return len(l.peers) < maxPeers && slices.ContainsFunc(l.silent, l.missed)
}

// reconsider gives the nodes that were missed a second chance, once a reply has shown
// that the link is up. It reports whether there is anything to ask.
func (l *lookup) reconsider() bool {
	switch {
	case !l.inDoubt() || l.queries >= maxQueries:
		return false
	case !l.lastSilent:
		l.silent = slices.DeleteFunc(l.silent, func(c *candidate) bool {
			if !l.missed(c) {
				return false
			}
			c.wanted, c.retried, l.candidates = true, true, slices.Insert(l.candidates, l.rank(c.ID), c)
			return true
		})
	case l.checks < min(len(l.alive), maxChecks):
		l.checks++
		l.extras = append(l.extras, &candidate{Node: l.alive[len(l.alive)-l.checks], answered: true, retried: true})
	default:
		return false
	}
	return true
}

// witnesses is how many nodes vouch for the result. Routers alone do not, since they
// hold no peers: if all whom they named are silent, the swarm is unknown and not empty.
func (l *lookup) witnesses() int {
	if l.inDoubt() || len(l.peers) == 0 && len(l.candidates) == 0 && l.failed > 0 {
		return 0
	}
	return len(l.alive)
}

// answer takes a node's reply, and returns how many of its addresses were barred.
func (l *lookup) answer(c *candidate, reply *krpc.Message) (barred int64) {
	l.inFlight--
	l.lastSilent, l.checks = false, 0
	if !c.answered {
		c.answered, l.alive = true, append(l.alive, c.Node)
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
