// Package ack is the publisher's side of OPS acknowledgements (useAck). It does
// no I/O and is given the time.
package ack

import (
	"net/netip"
	"slices"
	"time"
)

const (
	// Timeout is how long a subscriber may owe an answer before it is taken
	// for dead.
	Timeout = 3 * time.Second
	// MaxSubscribers bounds those that are followed; more are not waited for.
	MaxSubscribers = 4096
)

// A Subscriber is one that has registered or acknowledged.
type Subscriber struct {
	Addr netip.AddrPort
	Name string
}

type standing struct {
	acked bool
	owing time.Duration // since when it has left messages unanswered
}

// A Tracker follows the latest message of a publisher, the only one that the
// protocol can send again. Set its exported fields before use.
type Tracker struct {
	Resends  int
	Interval time.Duration
	// Names are subscribers that must answer, whether or not they are known.
	Names []string
	// Announced is how many must answer, going by discovery.
	Announced int

	subscribers map[Subscriber]*standing
	sent        bool
	id          int64
	acked       int
	resent      int
	lost        bool          // a subscriber has died without it
	due         time.Duration // zero once the message is settled
}

// Sent starts to follow a new message.
func (t *Tracker) Sent(now time.Duration, id int64) {
	for _, s := range t.subscribers {
		if s.acked || !t.sent {
			s.acked, s.owing = false, now
		}
	}
	t.sent, t.lost, t.id, t.acked, t.resent, t.due = true, false, id, 0, 0, now+t.Interval
}

func (t *Tracker) standingOf(now time.Duration, who Subscriber) *standing {
	s := t.subscribers[who]
	if s == nil {
		if s = new(standing); len(t.subscribers) < MaxSubscribers {
			if t.subscribers == nil {
				t.subscribers = make(map[Subscriber]*standing)
			}
			t.subscribers[who] = s
		} else {
			s.acked = true
		}
	}
	s.owing = now
	return s
}

// Register notes a subscriber, and reports whether it needs the latest message.
func (t *Tracker) Register(now time.Duration, who Subscriber) (resend bool) {
	return !t.standingOf(now, who).acked && t.sent
}

// Ack notes that a subscriber has a message. One that is late for an earlier
// message shows that it lives.
func (t *Tracker) Ack(now time.Duration, who Subscriber, id int64) {
	if s := t.standingOf(now, who); t.sent && id == t.id && !s.acked {
		s.acked = true
		t.acked++
	}
}

// Unregister forgets a subscriber.
func (t *Tracker) Unregister(who Subscriber) { delete(t.subscribers, who) }

// Known returns the number of live subscribers.
func (t *Tracker) Known() int { return len(t.subscribers) }

// Acked returns how many have the latest message.
func (t *Tracker) Acked() int { return t.acked }

// Missing reports whether anyone who should have the latest message has not
// said so.
func (t *Tracker) Missing() bool {
	if !t.sent {
		return false
	}
	named := make([]bool, len(t.Names))
	for who, s := range t.subscribers {
		if !s.acked {
			return true
		}
		for i, name := range t.Names {
			named[i] = named[i] || name == who.Name
		}
	}
	return t.acked < t.Announced || slices.Contains(named, false)
}

// Due returns when Poll is next needed, or zero if the latest message is settled:
// acknowledged by all, or given up.
func (t *Tracker) Due() time.Duration {
	if t.acked > 0 && !t.lost && !t.Missing() {
		t.due = 0
	}
	return t.due
}

// Poll reports whether to send the latest message again or to give it up, and
// which subscribers have been taken for dead.
func (t *Tracker) Poll(now time.Duration) (resend, failed bool, dead []Subscriber) {
	if due := t.Due(); due == 0 || now < due {
		return false, false, nil
	}
	for who, s := range t.subscribers {
		if !s.acked && now-s.owing > Timeout {
			delete(t.subscribers, who)
			dead, t.lost = append(dead, who), true
		}
	}
	missing := t.Missing()
	if missing && t.resent < t.Resends {
		t.resent, t.due = t.resent+1, now+t.Interval
		return true, false, dead
	}
	t.due = 0
	return false, missing || t.lost, dead
}
