// Package engine is the MQTT protocol as a state machine that does no I/O.
//
// Bytes and the time go in. Out come the bytes for each connection, and batches of
// changes to store. Output names the batch that must be on disk before it is sent,
// which is how nothing is acknowledged before it is committed.
//
// An Engine is not safe for concurrent use.
package engine

import (
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

// Limits bound what clients may cost. docs/mqtt.md describes each.
type Limits struct {
	Connections      int `toml:"connections"`
	Sessions         int `toml:"sessions"`
	Subscriptions    int `toml:"subscriptions"`
	AllSubscriptions int `toml:"all_subscriptions"`
	PacketBytes      int `toml:"packet_bytes"`
	Inflight         int `toml:"inflight"`
	QueueMessages    int `toml:"queue_messages"`
	QueueBytes       int `toml:"queue_bytes"`
	AllQueueBytes    int `toml:"all_queue_bytes"`
	RetainedMessages int `toml:"retained_messages"`
	RetainedBytes    int `toml:"retained_bytes"`
	KeepAliveSeconds int `toml:"keep_alive_seconds"` // 0 leaves it to the client
}

// DefaultLimits returns the limits of a broker with no configuration.
func DefaultLimits() Limits {
	return Limits{
		Connections: 50_000, Sessions: 100_000, Subscriptions: 1000, AllSubscriptions: 1_000_000,
		PacketBytes: 4 << 20, Inflight: 256,
		QueueMessages: 250_000, QueueBytes: 128 << 20, AllQueueBytes: 512 << 20,
		RetainedMessages: 100_000, RetainedBytes: 128 << 20,
	}
}

// A Client is who is behind a session. User is empty unless it was verified.
type Client struct{ ID, User string }

// An Action is what a client does with a topic.
type Action string

// The actions. Reading covers both subscribing to a filter and getting a message.
const (
	Read  Action = "subscribe"
	Write Action = "publish"
)

// Policy is what may change while an Engine runs. Its functions may be nil, and must not call the Engine.
type Policy struct {
	Limits Limits
	// Allow says whether a client may use a topic or filter.
	Allow func(Client, Action, string) bool
	// Admit may refuse a message, or set its Retain, before anyone gets it.
	// A reason that is no failure lets the message pass, and is told to its publisher.
	Admit func(*Message) *packet.Error
}

// A Drop is a reason why a message, subscription or connection was not served.
type Drop string

// The reasons.
const (
	DropQueueFull    Drop = "queue_full"
	DropRetainedFull Drop = "retained_full"
	DropExpired      Drop = "expired"
	DropTooLarge     Drop = "too_large"
	DropDenied       Drop = "denied"
	DropInvalid      Drop = "invalid"
	DropConnection   Drop = "connection"
)

// Stats are an Engine's gauges and counters.
type Stats struct {
	Connections   int             `json:"connections"`
	Sessions      int             `json:"sessions"`
	Subscriptions int             `json:"subscriptions"`
	Queued        int             `json:"queued"`
	QueuedBytes   int             `json:"queued_bytes"`
	Retained      int             `json:"retained"`
	RetainedBytes int             `json:"retained_bytes"`
	Received      uint64          `json:"received"`
	Sent          uint64          `json:"sent"`
	Drops         map[Drop]uint64 `json:"drops"`
}

// An Engine holds every session, subscription and retained message of a broker.
type Engine struct {
	policy Policy
	report func(why Drop, who, detail string)
	now    time.Time
	due    time.Time // the earliest deadline, or zero

	sessions map[string]*session // by client id
	inboxes  map[string]*session // by name
	routes   topic.Tree[route]
	retained topic.Tree[Message]
	expiring map[string]*Message // the retained messages that have an expiry
	journal  journal
	stats    Stats
	weight   int  // of all subscriptions
	work     int  // done in this call of Receive
	adopting bool // its bytes are the engine's to keep

	// Scratch, reused from one message to the next.
	matched []*route
	targets []*session
	props   packet.Properties
	buffers [][]byte
}

// New returns an Engine that resumes from a stored state. It calls report for each drop.
func New(policy Policy, stored *State, now time.Time, report func(why Drop, who, detail string)) *Engine {
	e := &Engine{
		policy: policy, report: report, now: now,
		sessions: map[string]*session{}, inboxes: map[string]*session{}, expiring: map[string]*Message{},
		journal: journal{State: NewState(), batch: 1},
		stats:   Stats{Drops: map[Drop]uint64{}},
	}
	e.restore(stored)
	return e
}

// SetPolicy applies a policy from now on. A connection keeps the limits that it was told of.
func (e *Engine) SetPolicy(policy Policy) { e.policy = policy }

// SetTime tells the time, which holds for the calls that follow.
func (e *Engine) SetTime(now time.Time) { e.now = now }

// Expire sends the wills, and ends the sessions and retained messages, whose time has come.
func (e *Engine) Expire() {
	if !e.passed(e.due) {
		return
	}
	e.due = time.Time{}
	for _, s := range e.sessions {
		if s.conn == nil {
			e.age(s)
		}
	}
	for name, m := range e.expiring {
		if e.reached(m.Expires) {
			e.forget(name)
		}
	}
}

func (e *Engine) passed(deadline time.Time) bool {
	return !deadline.IsZero() && !e.now.Before(deadline)
}

// reached is passed, and also has Expire look again at a deadline that is yet to come.
func (e *Engine) reached(deadline time.Time) bool {
	if e.passed(deadline) {
		return true
	}
	if e.due.IsZero() || deadline.Before(e.due) {
		e.due = deadline
	}
	return false
}

func (e *Engine) allowed(s *session, action Action, name string) bool {
	return e.policy.Allow == nil || s.Inbox || e.policy.Allow(s.Client, action, name)
}

func (e *Engine) drop(why Drop, who, detail string) {
	e.stats.Drops[why]++
	e.report(why, who, detail)
}

func seconds(n uint32) time.Duration { return time.Duration(n) * time.Second }
