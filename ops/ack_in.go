package ops

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/opscast/opscast/ops/internal/builtin"
	"github.com/opscast/opscast/ops/internal/classic"
)

// An ackSender is the subscriber's side of useAck. The inbox's lock guards it.
type ackSender struct {
	in      *inbox
	pub     *Publisher[*ackData]
	message ackData
	heard   bool
	unheard []string // publishers that are expected
	timer   *time.Timer
}

func (in *inbox) startAcks() error {
	t, err := in.topic.ackTopic()
	if err != nil {
		return err
	}
	a := &ackSender{in: in, unheard: slices.Clone(in.opts.Expect)}
	if a.pub, err = newPublisher[*ackData](in.p, t, PublisherOptions{Name: in.opts.Name, NoStamps: true}); err != nil {
		return err
	}
	a.timer = time.AfterFunc(never, a.register)
	in.acks = a
	return nil
}

// register repeats until every publisher that we know of has been heard.
func (a *ackSender) register() {
	a.in.mu.Lock()
	defer a.in.mu.Unlock()
	if !a.in.closed && (!a.heard || len(a.unheard) > 0) {
		a.send(ackData{MessageType: builtin.SendACKPatternDataKindRegister})
		a.timer.Reset(max(a.in.topic.RegisterTime, time.Millisecond))
	}
}

func (a *ackSender) send(message ackData) {
	a.message = message
	_ = a.pub.Write(context.Background(), &a.message) // it is counted, and the publisher asks again
}

// acknowledge answers a message of a topic with useAck, and reports whether it
// is new.
func (in *inbox) acknowledge(source netip.AddrPort, e *classic.Envelope, repeat bool) bool {
	if a := in.acks; a != nil {
		a.send(ackOf(source, e.ID))
		a.unheard = slices.DeleteFunc(a.unheard, func(name string) bool { return name == string(e.Publisher) })
		// The sequence is the port's, so a subscriber that has just joined it may
		// lack what an older one has had.
		repeat, a.heard = repeat && a.heard, true
	}
	if repeat && !in.topic.lossless() {
		in.drops.add(DropRepeat, 1, source, nil)
		return false
	}
	return true
}

// stop is called unlocked, once the inbox has closed.
func (a *ackSender) stop() {
	a.timer.Stop()
	a.in.mu.Lock()
	a.send(ackData{MessageType: builtin.SendACKPatternDataKindUnregister})
	a.in.mu.Unlock()
	_ = a.pub.Close() // the publisher times us out if this is lost
}
