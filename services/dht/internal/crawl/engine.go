package crawl

import (
	"crypto/rand"
	"encoding/binary"
	mathrand "math/rand/v2"
	"time"

	"github.com/opscast/opscast/services/dht/internal/krpc"
	"github.com/opscast/opscast/services/dht/internal/pipeline"
)

const (
	queryTimeout = 2 * time.Second
	// maxWait is how long a job may wait for its turn, before it is handed back.
	maxWait    = 30 * time.Second
	maxLookups = 2048
	maxWaiting = 16 * maxLookups
	// burst is how much unused rate may be saved up.
	burst = 20 * time.Millisecond
)

// A job is a server's order.
type job struct {
	target   krpc.ID
	server   string
	received time.Time
}

// An exchange is what a reply must match: where the query went, and its random transaction id.
type exchange struct {
	addr        krpc.Addr
	transaction uint32
}

// A query is one that is to be sent.
type query struct {
	exchange
	target krpc.ID
}

type openQuery struct {
	lookup *lookup
	node   *candidate
}

type expiry struct {
	exchange
	at time.Time
}

// An engine runs many lookups under one rate limit. It does no I/O.
type engine struct {
	self      krpc.ID
	bootstrap []krpc.Addr
	realm     realm
	gap       time.Duration // between queries
	status    pipeline.Status

	table    table
	waiting  []job
	running  int
	line     []*lookup // those with something to ask, which take turns
	open     map[exchange]openQuery
	expiries []expiry // oldest first
	paidTo   time.Time
	finished []*lookup
	message  krpc.Message
}

func newEngine(bootstrap []krpc.Addr, rate int) *engine {
	e := &engine{bootstrap: bootstrap, realm: widestRealm(bootstrap), gap: time.Second / time.Duration(rate), open: map[exchange]openQuery{}}
	// Enough lookups to use the rate while most wait, and few enough that each ends soon.
	e.status.Capacity = int32(min(max(rate/8, 1), maxLookups))
	_, _ = rand.Read(e.self[:]) // it never fails
	return e
}

// add queues a job. Past the limit it is dropped, and its server will order it again.
func (e *engine) add(j job) {
	if len(e.waiting)+len(e.finished) < maxWaiting {
		e.waiting = append(e.waiting, j)
	}
}

// receive takes a datagram.
func (e *engine) receive(from krpc.Addr, datagram []byte) {
	m := &e.message
	if m.Parse(datagram) != nil {
		e.status.Junk++
		return
	}
	var key exchange
	if m.Kind != krpc.Query && len(m.Transaction) == 4 {
		key = exchange{from, binary.BigEndian.Uint32(m.Transaction)}
	}
	q, ok := e.open[key]
	if !ok {
		e.status.Unsolicited++
		return
	}
	delete(e.open, key)
	e.status.Replies++
	if m.Kind == krpc.Refusal {
		e.fail(q, false)
		return
	}
	if m.Sender == q.node.ID { // which leaves out routers, and nodes that change their ids
		e.table.add(q.node.Node)
	}
	e.status.Barred += q.lookup.answer(q.node, m)
	e.advance(q.lookup)
}

func (e *engine) fail(q openQuery, silent bool) {
	e.table.remove(q.node.Node)
	q.lookup.fail(q.node, silent)
	e.advance(q.lookup)
}

// advance puts a lookup in line, or ends it, unless it has to wait for replies.
func (e *engine) advance(l *lookup) {
	switch {
	case l.inLine:
	case l.next() != nil:
		l.inLine, e.line = true, append(e.line, l)
	case l.inFlight > 0:
	case len(l.alive) < width && !l.usedRouters:
		l.fallBack(e.bootstrap)
		e.advance(l)
	case l.reconsider():
		e.advance(l)
	default:
		e.running--
		e.finished = append(e.finished, l)
	}
}

// poll appends the queries to send now, and says how soon to call it again.
func (e *engine) poll(now time.Time, out []query) ([]query, time.Duration) {
	e.expire(now)
	e.start(now)
	if floor := now.Add(-burst); e.paidTo.Before(floor) {
		e.paidTo = floor
	}
	for len(e.line) > 0 && !e.paidTo.After(now) {
		l := e.line[0]
		e.line[0], e.line, l.inLine = nil, e.line[1:], false
		if node := l.next(); node != nil {
			out = append(out, e.ask(now, l, node))
		}
		e.advance(l)
	}
	wait := queryTimeout
	if len(e.expiries) > 0 {
		wait = e.expiries[0].at.Sub(now)
	}
	if len(e.line) > 0 {
		wait = min(wait, e.paidTo.Sub(now))
	}
	return out, wait
}

func (e *engine) ask(now time.Time, l *lookup, node *candidate) query {
	key := exchange{addr: node.Addr}
	for taken := true; taken; _, taken = e.open[key] {
		key.transaction = mathrand.Uint32()
	}
	l.ask(node)
	e.open[key] = openQuery{l, node}
	e.expiries = append(e.expiries, expiry{key, now.Add(queryTimeout)})
	e.paidTo = e.paidTo.Add(e.gap)
	e.status.Queries++
	return query{key, l.target}
}

func (e *engine) expire(now time.Time) {
	for ; len(e.expiries) > 0; e.expiries = e.expiries[1:] {
		oldest := e.expiries[0]
		if q, ok := e.open[oldest.exchange]; ok {
			if oldest.at.After(now) {
				return
			}
			delete(e.open, oldest.exchange)
			e.status.Timeouts++
			e.fail(q, true)
		}
	}
}

// start runs no more lookups than there are known nodes, which spares the bootstrap
// nodes and a small network. Results that the bus has yet to take count as running.
func (e *engine) start(now time.Time) {
	for ; len(e.waiting) > 0; e.waiting = e.waiting[1:] {
		j := e.waiting[0]
		if now.Sub(j.received) > maxWait {
			e.finished = append(e.finished, &lookup{job: j})
			continue
		}
		if e.running+len(e.finished) >= min(max(e.table.known, 1), int(e.status.Capacity)) {
			return
		}
		l := &lookup{job: j, realm: e.realm, asked: map[krpc.Addr]bool{}}
		for _, node := range e.table.closest(j.target, width) {
			l.offer(node)
		}
		e.running++
		e.advance(l)
	}
}

// result takes the oldest lookup that has ended, or returns nil.
func (e *engine) result() *pipeline.Sightings {
	if len(e.finished) == 0 {
		return nil
	}
	l := e.finished[0]
	e.finished[0], e.finished = nil, e.finished[1:]
	s := &pipeline.Sightings{Hash: l.target, Nodes: int32(l.witnesses()), Peers: make([]byte, 0, len(l.peers)*krpc.AddrSize)}
	s.Key = l.server
	for _, peer := range l.peers {
		s.Peers = peer.Append(s.Peers)
	}
	return s
}
