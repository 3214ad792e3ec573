package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// State is what outlasts a restart, or a batch of changes to it, in which nil deletes.
type State struct {
	Sessions      map[uint64]*SessionState
	Subscriptions map[Key[string]]*SubscriptionState // by filter
	Receipts      map[Key[uint16]]*struct{}          // the QoS 2 packet ids that await a Pubrel
	Messages      map[uint64]*Message
	Deliveries    map[uint64]*DeliveryState // their keys give their order
	Retained      map[string]*Message
}

// NewState returns an empty State.
func NewState() *State {
	return &State{
		map[uint64]*SessionState{}, map[Key[string]]*SubscriptionState{}, map[Key[uint16]]*struct{}{},
		map[uint64]*Message{}, map[uint64]*DeliveryState{}, map[string]*Message{},
	}
}

// A Key names something within a session.
type Key[T comparable] struct {
	Session uint64
	Name    T
}

// SessionState is the stored part of a session.
type SessionState struct {
	Client Client
	Inbox  bool
	Expiry uint32    // in seconds
	Left   time.Time // zero while it is connected
	Will   *packet.Packet
}

// SubscriptionState is the stored part of a subscription.
type SubscriptionState struct {
	Options packet.Options
	ID      uint32
}

// DeliveryState is the stored part of a message's way to one session.
type DeliveryState struct {
	Session, Message uint64
	QoS              byte
	Retain           bool
	Released         bool   // its Pubrec has come
	PacketID         uint16 // 0 until it is sent
	SubscriptionIDs  []uint32
}

// A journal collects the changes of the batch that is yet to be taken.
type journal struct {
	*State
	batch   uint64 // its number
	edits   uint64 // counts the changes that output waits for
	last    uint64 // the batch of the latest change
	backlog int    // roughly the bytes that it holds
	keys    uint64 // the highest key given out
	taken   uint64 // keys above this are new in this batch
}

func (j *journal) newKey() uint64 {
	j.keys++
	return j.keys
}

func put[K comparable, V any](j *journal, table map[K]*V, key K, value *V) {
	table[key] = value
	j.edits++
	j.last = j.batch
	j.backlog += messageOverhead
}

// erase deletes a row. One that came and went within a batch never reaches the disk.
func erase[V any](j *journal, table map[uint64]*V, key uint64) {
	if put(j, table, key, nil); key > j.taken {
		delete(table, key)
	}
}

// Backlog returns roughly how many bytes of changes wait to be taken.
func (e *Engine) Backlog() int { return e.journal.backlog }

// TakeChanges returns the changes since the last call, and the number of their batch.
func (e *Engine) TakeChanges() (*State, uint64) {
	j := &e.journal
	changes := j.State
	j.State, j.backlog, j.taken = NewState(), 0, j.keys
	j.batch++
	return changes, j.batch - 1
}

// gated runs step, and raises gate to the batch of any changes that it made.
func (e *Engine) gated(gate *uint64, step func()) {
	before := e.journal.edits
	if step(); e.journal.edits != before {
		*gate = e.journal.last
	}
}

func (e *Engine) saveSession(s *session) {
	if s.key != 0 {
		put(&e.journal, e.journal.Sessions, s.key, new(s.SessionState))
	}
}

func (e *Engine) saveDelivery(s *session, d *delivery) {
	j, m := &e.journal, d.message
	if d.key == 0 {
		if m.holders++; m.holders == 1 {
			m.id = j.newKey()
			put(j, j.Messages, m.id, m)
			j.backlog += m.size()
		}
		d.key = j.newKey()
	}
	put(j, j.Deliveries, d.key, &DeliveryState{s.key, m.id, d.qos, d.retain, d.released, d.packetID, d.subscriptionIDs})
}

func (e *Engine) eraseDelivery(d *delivery) {
	j, m := &e.journal, d.message
	erase(j, j.Deliveries, d.key)
	if m.holders--; m.holders == 0 {
		erase(j, j.Messages, m.id)
	}
}

func (e *Engine) restore(stored *State) {
	j := &e.journal
	byKey := map[uint64]*session{}
	for key, state := range stored.Sessions {
		byKey[key] = e.addSession(*state, key)
		j.keys = max(j.keys, key)
	}
	for key, state := range stored.Subscriptions {
		e.attach(byKey[key.Session], key.Name, *state)
	}
	for key := range stored.Receipts {
		byKey[key.Session].receipts[key.Name] = true
	}
	for _, key := range slices.Sorted(maps.Keys(stored.Deliveries)) {
		state := stored.Deliveries[key]
		e.restoreDelivery(byKey[state.Session], key, state, stored.Messages[state.Message])
		j.keys = max(j.keys, key)
	}
	for _, m := range stored.Retained {
		e.keep(m)
	}
	j.taken = j.keys
	for _, s := range e.sessions {
		if s.Left.IsZero() { // the broker was killed under it
			s.Left = e.now
			e.saveSession(s)
		}
	}
	e.due = e.now
}

func (e *Engine) restoreDelivery(s *session, key uint64, state *DeliveryState, m *Message) {
	m.id = state.Message
	m.holders++
	d := delivery{message: m, key: key, qos: state.QoS, retain: state.Retain, released: state.Released,
		packetID: state.PacketID, subscriptionIDs: state.SubscriptionIDs}
	e.count(s, m, +1)
	if d.packetID == 0 {
		s.queue.push(d)
		return
	}
	s.sent++
	d.order = s.sent
	s.inflight[d.packetID] = d
}
