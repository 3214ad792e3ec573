package engine

import (
	"cmp"
	"slices"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

// maxPath is how many inboxes a message and what is made from it may pass through.
const maxPath = 8

// Publish publishes a message from within the broker, which access rules do not concern.
// It is safe from a crash once the batch that Publish returns is stored.
func (e *Engine) Publish(m *Message) (batch uint64, refusal *packet.Error) {
	if err := topic.CheckName(m.Topic); err != nil {
		refusal = packet.Errorf(packet.BadTopic, "%v", err)
	} else if len(m.Payload) > e.policy.Limits.PacketBytes {
		refusal = packet.Errorf(packet.TooLarge, "%d bytes for %s, and the limit is %d", len(m.Payload), m.Topic, e.policy.Limits.PacketBytes)
	} else if len(m.Path) > maxPath {
		refusal = packet.Errorf(packet.QuotaExceeded, "a message for %s has passed through over %d rules and bridges", m.Topic, maxPath)
	}
	if refusal != nil {
		e.drop(DropInvalid, m.From.ID, refusal.Error())
		return 0, refusal
	}
	e.gated(&batch, func() { refusal = e.publish(m) })
	return batch, refusal
}

func (e *Engine) publish(m *Message) (refusal *packet.Error) {
	if isSystem(m.Topic) {
		refusal = packet.Errorf(packet.NotAuthorized, "only the broker publishes under $SYS")
	} else if e.policy.Admit != nil {
		refusal = e.policy.Admit(m)
	}
	if refusal.Failed() {
		e.drop(DropInvalid, m.From.ID, refusal.Error())
		return refusal
	}
	e.stats.Received++
	if m.Time = e.now; m.Retain {
		refusal = cmp.Or(e.retain(m), refusal)
	}
	if m.Quiet {
		return refusal
	}
	if taken, refused := e.route(m); refused > 0 && taken == 0 && !refusal.Failed() {
		return packet.Errorf(packet.QuotaExceeded, "the queue of every subscriber is full")
	}
	return refusal
}

// route gives m to its subscribers, and counts those that had room for it and those that had none.
func (e *Engine) route(m *Message) (taken, refused int) {
	tally := func(ok bool) {
		if ok {
			taken++
		} else {
			refused++
		}
	}
	e.matched, e.targets = e.routes.Filters(e.matched[:0], m.Topic), e.targets[:0]
	for _, r := range e.matched {
		e.work += len(r.plain.members)
		for _, sub := range r.plain.members {
			if s := sub.session; e.wants(sub, m) {
				if s.pending.message == nil {
					e.targets = append(e.targets, s)
				}
				s.pending.add(sub, m)
			}
		}
		for _, g := range r.shared {
			tally(e.share(g, m))
		}
	}
	for _, s := range e.targets {
		tally(e.deliver(s, &s.pending))
		s.pending = delivery{}
	}
	return taken, refused
}

func (e *Engine) wants(sub *subscription, m *Message) bool {
	s := sub.session
	if s.Inbox {
		return !slices.Contains(m.Path, s.Client.ID) && !slices.Contains(m.Path, s.inbox.Class)
	}
	own := sub.Options.Has(packet.NoLocal) && m.From.ID == s.Client.ID && m.Path == nil
	return !own && e.allowed(s, Read, m.Topic)
}

// add merges in one matching subscription, so that overlapping ones give a single delivery.
func (d *delivery) add(sub *subscription, m *Message) {
	d.message = m
	d.qos = max(d.qos, min(m.QoS, sub.Options.QoS()))
	d.retain = d.retain || m.Retain && sub.Options.Has(packet.RetainAsPublished)
	if sub.ID != 0 {
		d.subscriptionIDs = append(d.subscriptionIDs, sub.ID)
	}
}

// share gives m to the next member of a group, passing over those that are offline or full while others are not.
func (e *Engine) share(g *group, m *Message) bool {
	var chosen *subscription
	best := -1
	for i := 0; i < len(g.members) && best < 3; i++ {
		sub := g.members[(g.turn+i)%len(g.members)]
		e.work++
		rank := 0
		if e.hasRoom(sub.session, m) {
			rank += 2
		}
		if sub.session.conn != nil {
			rank++
		}
		if rank > best && e.wants(sub, m) {
			chosen, best = sub, rank
		}
	}
	if chosen == nil {
		return true
	}
	g.turn = chosen.index + 1
	d := delivery{group: g}
	d.add(chosen, m)
	return e.deliver(chosen.session, &d)
}
