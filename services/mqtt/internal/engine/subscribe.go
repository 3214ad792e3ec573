package engine

import (
	"slices"
	"strings"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

type subscription struct {
	SubscriptionState
	session *session
	group   *group
	index   int // in group.members
}

// A route holds the subscriptions to one filter.
type route struct {
	filter string
	plain  group
	shared map[string]*group
}

// A group is those who each get a message or, if it has a name, take turns.
type group struct {
	route   *route
	name    string
	members []*subscription
	turn    int
}

func (c *Conn) onSubscribe(p *packet.Packet) *packet.Error {
	e, s := c.e, c.session
	if most := max(e.policy.Limits.Subscriptions, 1000); len(p.Filters) > most {
		return packet.Errorf(packet.QuotaExceeded, "over %d filters in one packet", most)
	}
	ack := packet.Packet{Type: packet.Suback, ID: p.ID}
	for _, f := range p.Filters {
		shared := strings.HasPrefix(f.Text, "$share/")
		if shared && f.Options.Has(packet.NoLocal) {
			return packet.Errorf(packet.ProtocolError, "a shared subscription cannot be No Local")
		}
		existed := s.subscriptions[f.Text] != nil
		if refusal := e.checkSubscription(s, f.Text); refusal != nil {
			e.drop(DropDenied, s.Client.ID, refusal.Detail)
			ack.Reasons = append(ack.Reasons, refusal.Reason)
			continue
		}
		e.subscribe(s, f.Text, SubscriptionState{f.Options, p.Props.Number(packet.SubscriptionID, 0)})
		ack.Reasons = append(ack.Reasons, packet.Reason(f.Options.QoS()))
		declined := f.Options.Has(packet.RetainedNever) || existed && f.Options.Has(packet.RetainedIfNew)
		if !shared && !declined {
			c.wantRetained = append(c.wantRetained, f.Text)
		}
	}
	c.write(&ack)
	return nil
}

func (e *Engine) checkSubscription(s *session, text string) *packet.Error {
	limits := e.policy.Limits
	_, filter, err := topic.ParseSubscription(text)
	switch {
	case err != nil:
		return packet.Errorf(packet.BadFilter, "a filter is invalid: %v", err)
	case !e.allowed(s, Read, filter):
		// The one failure code that both versions have, and so the one that clients test for.
		return packet.Errorf(packet.Unspecified, "subscribing to %s is denied", filter)
	case s.subscriptions[text] == nil && (len(s.subscriptions) >= limits.Subscriptions || e.weight+weightOf(text) > limits.AllSubscriptions):
		return packet.Errorf(packet.QuotaExceeded, "the limit of subscriptions is reached")
	}
	return nil
}

// weightOf counts a long or deep filter as several, since it takes the memory of several.
func weightOf(filter string) int { return 1 + len(filter)/512 + strings.Count(filter, "/")/8 }

func (c *Conn) onUnsubscribe(p *packet.Packet) {
	ack := packet.Packet{Type: packet.Unsuback, ID: p.ID, Reasons: make([]packet.Reason, len(p.Filters))}
	for i, f := range p.Filters {
		if c.session.subscriptions[f.Text] == nil {
			ack.Reasons[i] = packet.NoSubscription
		} else {
			c.e.unsubscribe(c.session, f.Text)
		}
	}
	c.write(&ack)
}

func (e *Engine) subscribe(s *session, text string, state SubscriptionState) {
	if e.attach(s, text, state); s.durable() {
		put(&e.journal, e.journal.Subscriptions, Key[string]{s.key, text}, &state)
	}
}

// attach adds or replaces a subscription whose text has been checked.
func (e *Engine) attach(s *session, text string, state SubscriptionState) {
	if old := s.subscriptions[text]; old != nil {
		old.SubscriptionState = state
		return
	}
	name, filter, _ := topic.ParseSubscription(text)
	r := e.routes.Get(filter)
	if r == nil {
		r = &route{filter: filter, shared: map[string]*group{}}
		r.plain.route = r
		e.routes.Put(filter, r)
	}
	g := &r.plain
	if name != "" {
		if g = r.shared[name]; g == nil {
			g = &group{route: r, name: name}
			r.shared[name] = g
		}
	}
	s.subscriptions[text] = &subscription{state, s, g, len(g.members)}
	g.members = append(g.members, s.subscriptions[text])
	e.stats.Subscriptions++
	e.weight += weightOf(text)
}

func (e *Engine) unsubscribe(s *session, text string) {
	sub := s.subscriptions[text]
	delete(s.subscriptions, text)
	e.stats.Subscriptions--
	e.weight -= weightOf(text)
	g, r := sub.group, sub.group.route
	last := len(g.members) - 1
	g.members[sub.index], g.members[last].index = g.members[last], sub.index
	if g.members = slices.Delete(g.members, last, last+1); last == 0 {
		delete(r.shared, g.name)
	}
	if len(r.plain.members) == 0 && len(r.shared) == 0 {
		e.routes.Delete(r.filter)
	}
	if s.durable() {
		put(&e.journal, e.journal.Subscriptions, Key[string]{s.key, text}, nil)
	}
}
