package ops

import (
	"context"
	"errors"

	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/discovery"
	"github.com/opscast/opscast/ops/internal/pace"
)

// stockBuffer is the receive buffer of a socket that asks for none, on Linux.
const stockBuffer = 212992

// A stockRate is what a stock receiver is sent in a second, at most. Each is a
// little under what that implementation was measured to take.
type stockRate struct {
	datagrams int
	bytes     int64 // 0 for no limit
}

func stockRateOf(language string) stockRate {
	switch language {
	case "Python":
		return stockRate{datagrams: 20_000}
	case "Java":
		return stockRate{datagrams: 25_000, bytes: 64 << 20}
	}
	return stockRate{datagrams: 100_000}
}

func (r stockRate) min(other stockRate) stockRate {
	return stockRate{lowerLimit(r.datagrams, other.datagrams), lowerLimit(r.bytes, other.bytes)}
}

// lowerLimit returns the lower of two limits, where zero means none.
func lowerLimit[N int | int64](a, b N) N {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// An audience is what is known of a writer's subscribers.
type audience struct {
	limits pace.Limits
	// stock says that a stock receiver may be among them.
	stock bool
	// subscribers counts those in metadata, participants their owners,
	// answering those that acknowledge, and passive those that only watch.
	subscribers, participants, answering, passive int
	// serials is a sum that changes when one subscriber takes another's place.
	serials int
	// crowded says that the topic has more subscribers and publishers in this process than cores.
	crowded bool
}

// unknownAudience returns the audience of a topic before discovery has a say.
func (p *Participant) unknownAudience(t *topic) *audience {
	a := p.ownAudience(t)
	if !t.Extended() && !t.internal {
		a.expectStock(t)
	}
	return &a
}

// ownAudience returns an audience of our own programs, on hosts like this one.
func (p *Participant) ownAudience(t *topic) audience {
	var a audience
	if !t.streamed() {
		a.limits.Bytes = t.MaxRate
	}
	if !t.lossless() && !t.internal {
		buffer := p.network.ReceiveBufferLimit(p.receiveBuffer(t).size)
		a.limits.StartBuffer, a.limits.Buffer = buffer, buffer
	}
	return a
}

// expectStock starts bursts gently enough for a stock receiver that may be there.
func (a *audience) expectStock(t *topic) {
	if a.stock = !t.lossless(); a.stock && t.InSocketBufferSize <= 0 {
		a.limits.StartBuffer = min(a.limits.StartBuffer, stockBuffer)
	}
}

// hasStock holds the rate to what a stock receiver that is there can take.
func (a *audience) hasStock(t *topic, rate stockRate) {
	if a.expectStock(t); a.stock {
		a.limits.Buffer = a.limits.StartBuffer
		a.limits.Datagrams = lowerLimit(a.limits.Datagrams, rate.datagrams)
		a.limits.Bytes = lowerLimit(a.limits.Bytes, rate.bytes)
	}
}

// include counts a subscriber from metadata.
func (a *audience) include(t *topic, m discovery.Match) {
	if a.subscribers++; m.Passive {
		a.passive++
	}
	ours := m.Peer.Language == discovery.Language
	if !m.Passive && (ours || m.Peer.Language == "C++") {
		a.answering++
	}
	switch {
	case t.internal:
	case !ours:
		a.hasStock(t, stockRateOf(m.Peer.Language))
	case m.Buffer > 0 && !m.Passive && !t.lossless():
		a.limits.StartBuffer = min(a.limits.StartBuffer, m.Buffer)
		a.limits.Buffer = min(a.limits.Buffer, m.Buffer)
	}
}

// share leaves room in the receivers' buffers for the other publishers, where one
// sample can fill them. More than a few are unlikely to send at the same moment.
func (a *audience) share(publishers int) {
	n := min(max(publishers, 1), 4)
	a.limits.StartBuffer /= n
	a.limits.Buffer /= n
}

// subscribers returns how many would get a sample that was written now, and how
// many of those are passive.
func (w *writer) subscribers() (all, passive int) {
	a := w.audience.Load()
	switch {
	case w.topic.reliable():
		return w.members()
	case w.topic.Transport == config.InProcess:
		return w.p.localSubscribers(w.topic)
	case w.topic.Transport == config.TCP:
		all = w.connectedSubscribers(a)
		return all, min(a.passive, all)
	}
	return a.subscribers, a.passive
}

// awaited returns how many subscribers count towards a wait for them. A tool that
// watches must not pass for the program that is expected.
func (w *writer) awaited() int {
	all, passive := w.subscribers()
	if w.opts.CountPassive {
		return all
	}
	return all - passive
}

func (w *writer) members() (all, passive int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.stream.sender.Members() {
		if all++; m.Passive {
			passive++
		}
	}
	return all, passive
}

// connectedSubscribers allows for those of one participant sharing a connection.
func (w *writer) connectedSubscribers(a *audience) int {
	connections := w.conn.Info().Peers
	switch {
	case connections < a.participants:
		return connections
	case w.topic.dynamic:
		return a.subscribers // all announce themselves, and a watcher may connect before it has
	case w.p.discovery != nil && w.p.sharesPort(w.topic):
		return a.subscribers // a connection may be there for another topic
	}
	return max(connections, a.subscribers)
}

func (p *Participant) localSubscribers(t *topic) (all, passive int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for in := range p.inboxes {
		if in.topic.Name != t.Name {
			continue
		}
		if all++; in.opts.Passive {
			passive++
		}
	}
	return all, passive
}

func (w *writer) waitForSubscribers(ctx context.Context, n int) error {
	if t := w.topic; w.p.discovery == nil && !t.reliable() && !t.lossless() {
		return errors.New("its subscribers cannot be counted, as the domain's metaDataMcPort is 0")
	}
	for {
		changed, local := w.changed.next(), w.p.joined.next()
		if err := w.locked(func() error { return nil }); err != nil {
			return err
		}
		if w.awaited() >= n {
			return nil
		}
		select {
		case <-changed:
		case <-local:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
