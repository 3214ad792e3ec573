package bridge

import (
	"bytes"
	"errors"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// receive publishes a message of the other broker. It may be acknowledged once the batch is stored.
func (b *Bridge) receive(m *engine.Message) (batch uint64) {
	name, ok := b.config.In.rename(m.Topic)
	if !ok {
		return 0 // the session there still has a subscription of an earlier configuration
	}
	m.Topic, m.From, m.Path = name, engine.Client{ID: b.Name}, []string{b.Name}
	if b.config.Protocol == legacy {
		var kept *engine.Message
		b.Broker.Do(func(e *engine.Engine) { kept = e.Retained(name) })
		if !b.replays.news(m, kept) {
			return 0
		}
	} else if mark := b.mark("in"); slices.Contains(m.Props, mark) {
		b.GiveUp(m, errLoop)
		return 0
	} else {
		m.Props = append(m.Props, mark)
	}
	return b.Broker.Submit(m)
}

var errLoop = errors.New("it has crossed this bridge before, so bridges form a loop")

// mark returns the property that a message gets as it crosses in one direction.
func (b *Bridge) mark(direction string) packet.Property {
	return packet.Property{ID: packet.UserProperty, Name: "opsmqtt-via", Text: b.token + direction}
}

// maxRemembered bounds the topics of replays.
const maxRemembered = 100_000

// replays makes up for version 3.1.1, which sends every retained message again at each subscription,
// and leaves the retain flag off the live ones. Subscribing only to a new session would avoid the former,
// but a session whose first Connack was lost would then stay without subscriptions.
type replays struct {
	mu   sync.Mutex
	seed maphash.Seed
	last map[uint64]uint64 // by the hash of a topic with no retained message, that of its last payload
}

// news fits m to the retained message that its topic has here, if any. It reports false if m changes nothing.
func (r *replays) news(m, kept *engine.Message) bool {
	if kept != nil && m.Retain {
		return !bytes.Equal(m.Payload, kept.Payload)
	}
	if kept != nil && slices.Equal(kept.Path, m.Path) {
		m.Retain = true // or the copy that came over this bridge would be out of date
		return true
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil || len(r.last) >= maxRemembered {
		r.seed, r.last = maphash.MakeSeed(), map[uint64]uint64{}
	}
	name, payload := maphash.String(r.seed, m.Topic), maphash.Bytes(r.seed, m.Payload)
	m.Quiet = m.Retain && r.last[name] == payload
	r.last[name] = payload
	return true
}

// An acker acknowledges one connection's messages in order, each once it is stored. So many share a commit.
type acker struct {
	pending chan receipt
	stopped chan struct{}
}

type receipt struct {
	batch uint64
	send  func()
}

func (b *Bridge) startAcker(lost func(error)) acker {
	a := acker{make(chan receipt, window), make(chan struct{})}
	go func() {
		for {
			select {
			case r := <-a.pending:
				if err := b.Broker.Await(r.batch); err != nil {
					lost(err)
				} else {
					r.send()
				}
			case <-a.stopped:
				return
			}
		}
	}()
	return a
}

func (a acker) add(batch uint64, send func()) {
	select {
	case a.pending <- receipt{batch, send}:
	case <-a.stopped:
	}
}

// flush gives what is pending a second to go out, so that it does not come again.
func (a acker) flush() {
	sent := make(chan struct{})
	go a.add(0, func() { close(sent) })
	select {
	case <-sent:
	case <-time.After(time.Second):
	}
}
