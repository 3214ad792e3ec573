package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

// namePrefix starts the publisher name of every gateway, which is how they know each other's samples.
const namePrefix = "opsmqtt-"

// A Gateway is a participant of a domain, on a broker's behalf.
type Gateway struct {
	plan        *Plan
	name        string
	participant *ops.Participant
	channels    map[string]*channel // by the level after the prefix
	stop        context.CancelFunc
	running     sync.WaitGroup
}

// A channel is one OPS topic.
type channel struct {
	chosen
	g     *Gateway
	root  string // its MQTT topic, less the key
	sub   *ops.Subscriber[*codec.Raw]
	pub   *ops.Publisher[*codec.Raw]
	check *converter // for Admit
	broker.Task
}

// Open joins the domain. Nothing passes until Start.
func Open(plan *Plan, log *slog.Logger) (*Gateway, error) {
	g := &Gateway{plan: plan, name: namePrefix + rand.Text()[:8], channels: map[string]*channel{}}
	var err error
	if g.participant, err = ops.JoinDomain(plan.domain, &ops.Options{ID: "opsmqtt", Logger: log}); err != nil {
		return nil, err
	}
	for _, t := range plan.topics {
		level := topic.Level(t.ops.Name)
		c := &channel{chosen: t, g: g, root: plan.prefix + "/" + level}
		if t.toMQTT() {
			c.sub, err = ops.NewSubscriber[*codec.Raw](g.participant, t.ops.Name, &ops.SubscriberOptions{Name: g.name})
		}
		if t.FromMQTT && err == nil {
			c.pub, err = ops.NewPublisher[*codec.Raw](g.participant, t.ops.Name, &ops.PublisherOptions{Name: g.name})
			c.check = c.newConverter()
		}
		if err != nil {
			return nil, errors.Join(err, g.participant.Close())
		}
		g.channels[level] = c
	}
	for _, why := range plan.skipped {
		log.Warn("the gateway skips a topic", "why", why)
	}
	return g, nil
}

// Start passes samples and messages until Close; later calls do nothing but call admit.
// Admit puts [Gateway.Admit] in force. That comes once messages have somewhere to go, and before the first sample.
func (g *Gateway) Start(b *broker.Broker, admit func()) {
	if g.stop != nil {
		admit()
		return
	}
	for _, c := range g.channels {
		inbox := engine.InboxOptions{Name: c.inboxName()}
		if c.pub != nil {
			inbox.Filters = []string{c.root, c.root + "/+"}
		}
		c.Task = b.NewTask(inbox)
	}
	admit()
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	for _, c := range g.channels {
		if g.running.Go(func() { c.toOPS(ctx) }); c.sub != nil {
			g.running.Go(func() { c.toBroker(ctx) })
		}
	}
}

func (c *channel) inboxName() string { return "gateway/" + c.ops.Name }

// Tasks returns one for each topic, once the gateway has started.
func (g *Gateway) Tasks() (tasks []broker.Task) {
	if g.stop == nil {
		return nil
	}
	for _, c := range g.channels {
		tasks = append(tasks, c.Task)
	}
	return tasks
}

// Stats returns the participant's counters.
func (g *Gateway) Stats() ops.Stats { return g.participant.Stats() }

// Close leaves the domain.
func (g *Gateway) Close() error {
	if g.stop != nil {
		g.stop()
	}
	g.running.Wait()
	return g.participant.Close()
}

// Admit is for an engine's Policy. Under the prefix it refuses all but samples,
// and messages that make valid samples of a topic that is open for them.
func (g *Gateway) Admit(m *engine.Message) *packet.Error {
	rest, ok := strings.CutPrefix(m.Topic, g.plan.prefix)
	if !ok || !strings.HasPrefix(rest, "/") {
		return nil
	}
	level, _, _ := strings.Cut(rest[1:], "/")
	c := g.channels[level]
	switch {
	case c != nil && c.isSample(m):
	case c == nil || c.pub == nil:
		return packet.Errorf(packet.NotAuthorized, "%s is not open to MQTT publishers", m.Topic)
	case !clearsRetained(m):
		if _, err := c.check.sample(m); err != nil {
			return &packet.Error{Reason: packet.BadPayload, Detail: fmt.Sprintf("%s: %v", m.Topic, err)}
		}
		// It stands for its sample, which is not published back, so it must replace the retained one.
		m.Retain = m.Retain || c.Retain && c.sub != nil
		if m.QoS > 0 && c.unheard() {
			return &packet.Error{Reason: packet.NoSubscribers, Detail: fmt.Sprintf("%s: %v", m.Topic, errUnheard)}
		}
	}
	return nil
}

var errUnheard = errors.New("no OPS program subscribes to it now")

// unheard reports whether a sample of a reliable topic would reach only those who watch, now or later.
func (c *channel) unheard() bool {
	return c.ops.Delivery == config.Reliable && c.ops.HistoryDepth == 0 &&
		!slices.ContainsFunc(c.pub.Stats().Members, func(m ops.Member) bool { return !m.Passive && m.Name != c.g.name })
}

func clearsRetained(m *engine.Message) bool { return m.Retain && len(m.Payload) == 0 }

// isSample reports whether m comes straight from this topic's subscriber.
func (c *channel) isSample(m *engine.Message) bool {
	return len(m.Path) > 0 && m.Path[len(m.Path)-1] == c.inboxName()
}
