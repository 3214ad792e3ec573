package engine

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// forever is the session expiry that never comes.
const forever = math.MaxUint32

// A session is online while it has a conn, then offline until it is resumed or ended.
// An inbox is a session that is read with Peek, and never has a conn.
type session struct {
	SessionState
	key           uint64 // in the store; 0 if it is not stored
	willOnly      bool   // it ends with its connection, and is stored just so that its will outlasts a crash
	conn          *Conn
	inbox         InboxOptions
	subscriptions map[string]*subscription

	queue    queue               // not yet sent
	inflight map[uint16]delivery // sent, and not yet acknowledged
	receipts map[uint16]bool
	sent     uint64 // counts the deliveries that were given a packet id
	lastID   uint16
	held     int // the deliveries in queue and inflight
	bytes    int
	dropped  uint64

	pending delivery // what route has gathered for this session
}

// A delivery is a message on its way to one session.
type delivery struct {
	message         *Message
	group           *group // of the shared subscription that it came by
	subscriptionIDs []uint32
	key, order      uint64
	packetID        uint16
	qos             byte
	retain          bool
	released        bool
	owed            bool // it was sent on an earlier connection, and not yet on this one
}

// A queue is first in, first out, and holds no memory while it is empty.
type queue []delivery

func (q *queue) push(d delivery) { *q = append(*q, d) }

func (q *queue) pop() delivery {
	d := (*q)[0]
	(*q)[0] = delivery{}
	if *q = (*q)[1:]; len(*q) == 0 {
		*q = nil
	}
	return d
}

func (e *Engine) addSession(state SessionState, key uint64) *session {
	s := &session{SessionState: state, key: key, subscriptions: map[string]*subscription{},
		inflight: map[uint16]delivery{}, receipts: map[uint16]bool{}}
	e.table(s)[s.Client.ID] = s
	return s
}

// durable reports whether what the session holds is stored.
func (s *session) durable() bool { return s.key != 0 && !s.willOnly }

func (e *Engine) table(s *session) map[string]*session {
	if s.Inbox {
		return e.inboxes
	}
	return e.sessions
}

func (s *session) inflightInOrder() []delivery {
	return slices.SortedFunc(maps.Values(s.inflight), func(a, b delivery) int { return cmp.Compare(a.order, b.order) })
}

// age does what is due for a session that is offline.
func (e *Engine) age(s *session) {
	if s.Expiry != forever && e.reached(s.Left.Add(seconds(s.Expiry))) {
		e.end(s)
	} else if s.Will != nil && e.reached(s.Left.Add(seconds(s.Will.Props.Number(packet.WillDelay, 0)))) {
		e.sendWill(s)
		e.saveSession(s)
	}
}

func (e *Engine) sendWill(s *session) {
	if will := s.Will; will != nil {
		s.Will = nil
		_ = e.publishAs(s, will) // a refusal is reported there, and nobody is left to tell
	}
}

// end discards a session that is offline.
func (e *Engine) end(s *session) {
	delete(e.table(s), s.Client.ID)
	for text := range s.subscriptions {
		e.unsubscribe(s, text)
	}
	for _, d := range append(s.inflightInOrder(), s.queue...) {
		e.finish(s, &d)
		// Another member takes over, unless that could deliver a QoS 2 message twice.
		if d.group != nil && (d.qos == 1 || d.packetID == 0) {
			e.share(d.group, d.message)
		}
	}
	s.queue = nil
	for id := range s.receipts {
		e.setReceipt(s, id, false)
	}
	if s.key != 0 {
		erase(&e.journal, e.journal.Sessions, s.key)
	}
	e.sendWill(s)
}

func (e *Engine) setReceipt(s *session, id uint16, open bool) {
	var row *struct{}
	if delete(s.receipts, id); open {
		s.receipts[id], row = true, &struct{}{}
	}
	if s.durable() {
		put(&e.journal, e.journal.Receipts, Key[uint16]{s.key, id}, row)
	}
}

// SessionInfo describes a session.
type SessionInfo struct {
	Client
	Connection       *ConnInfo // nil while it is offline
	Expiry           uint32
	Queued, Inflight int
	Dropped          uint64
	Subscriptions    []packet.Filter
}

// ConnInfo describes a connection.
type ConnInfo struct {
	Address    string
	Version    packet.Version
	KeepAlive  uint16
	CleanStart bool
	Since      time.Time
}

// ClientIDs returns those of all sessions, in no order.
func (e *Engine) ClientIDs() []string { return slices.Collect(maps.Keys(e.sessions)) }

// Session describes a client's session, if it has one.
func (e *Engine) Session(clientID string) (SessionInfo, bool) { return e.sessions[clientID].info() }

func (s *session) info() (SessionInfo, bool) {
	if s == nil {
		return SessionInfo{}, false
	}
	info := SessionInfo{Client: s.Client, Expiry: s.Expiry, Queued: len(s.queue), Inflight: len(s.inflight), Dropped: s.dropped}
	if s.conn != nil {
		info.Connection = new(s.conn.info)
	}
	for _, text := range slices.Sorted(maps.Keys(s.subscriptions)) {
		info.Subscriptions = append(info.Subscriptions, packet.Filter{Text: text, Options: s.subscriptions[text].Options})
	}
	return info, true
}

// Remove disconnects a client and ends its session. It reports whether there was one.
func (e *Engine) Remove(clientID string) bool {
	s := e.sessions[clientID]
	if s == nil {
		return false
	}
	if s.Expiry = 0; s.conn != nil {
		s.conn.Close(&packet.Error{Reason: packet.Administrative})
	} else {
		e.end(s)
	}
	return true
}

// Stats returns the present figures.
func (e *Engine) Stats() Stats {
	stats := e.stats
	stats.Sessions, stats.Drops = len(e.sessions), maps.Clone(stats.Drops)
	return stats
}
