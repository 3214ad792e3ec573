package engine

import (
	"slices"
	"strings"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// levelOverhead is roughly what each level of a retained topic takes in the tree.
const levelOverhead = 256

func retainedSize(m *Message) int { return m.size() + levelOverhead*strings.Count(m.Topic, "/") }

// retain replaces a topic's retained message. If there is no room the old one still goes, as it is out of date.
func (e *Engine) retain(m *Message) *packet.Error {
	if e.forget(m.Topic); len(m.Payload) == 0 {
		return nil
	}
	limits := e.policy.Limits
	if e.stats.Retained >= limits.RetainedMessages || e.stats.RetainedBytes+retainedSize(m) > limits.RetainedBytes {
		e.drop(DropRetainedFull, m.From.ID, m.Topic)
		return packet.Errorf(packet.QuotaExceeded, "there is no room to retain the message")
	}
	e.keep(m)
	put(&e.journal, e.journal.Retained, m.Topic, m)
	e.journal.backlog += m.size()
	return nil
}

// Retained returns a topic's retained message, or nil.
func (e *Engine) Retained(name string) *Message { return e.retained.Get(name) }

func (e *Engine) keep(m *Message) {
	e.retained.Put(m.Topic, m)
	e.stats.Retained++
	e.stats.RetainedBytes += retainedSize(m)
	if !m.Expires.IsZero() {
		if e.expiring[m.Topic] = m; e.reached(m.Expires) {
			e.due = e.now
		}
	}
}

func (e *Engine) forget(name string) {
	if m := e.retained.Get(name); m != nil {
		e.retained.Delete(name)
		delete(e.expiring, name)
		e.stats.Retained--
		e.stats.RetainedBytes -= retainedSize(m)
		put(&e.journal, e.journal.Retained, name, nil)
	}
}

func (e *Engine) sendRetained(sub *subscription, filter string) {
	found := e.retained.Names(nil, filter)
	if e.work += len(found); strings.ContainsAny(filter, "+#") {
		e.work += e.stats.Retained // which it may have had to look through
	}
	slices.SortFunc(found, func(a, b *Message) int { return strings.Compare(a.Topic, b.Topic) })
	for _, m := range found {
		if !e.passed(m.Expires) && e.wants(sub, m) {
			d := delivery{retain: true}
			d.add(sub, m)
			e.deliver(sub.session, &d)
		}
	}
}
