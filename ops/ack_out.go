package ops

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/ack"
	"github.com/opscast/opscast/ops/internal/builtin"
	"github.com/opscast/opscast/transport"
)

const ackSuffix = "#ack"

type ackData = builtin.SendACKPatternData

// ackTopic returns the topic on which t is acknowledged.
func (t *topic) ackTopic() (*topic, error) {
	if t.Transport == config.UDP && !t.dynamic {
		return nil, errors.New("useAck cannot work on udp with a fixed address, where answers would go to the subscriber itself; use reliable delivery")
	}
	a := *t
	a.Name, a.DataType = t.Name+ackSuffix, new(ackData).OPSType().Name
	a.SampleMaxSize, a.UseAck, a.MaxRate, a.internal = 1024, false, 0, true
	return &a, nil
}

// ackOf returns the acknowledgement of a message.
func ackOf(source netip.AddrPort, id int64) ackData {
	ip := source.Addr().As4()
	return ackData{
		MessageType: builtin.SendACKPatternDataKindACK, PublicationID: id,
		SourceIP: int32(binary.BigEndian.Uint32(ip[:])), SourcePort: int16(source.Port()),
	}
}

// An ackWaiter is the publisher's side of useAck. The writer's lock guards it.
type ackWaiter struct {
	w       *writer
	sub     *Subscriber[*ackData]
	tracker ack.Tracker
	latest  [1]transport.Packet
	alarm   alarm
	failed  int  // samples given up since the last confirm
	gaveUp  bool // on the latest
	reading sync.WaitGroup
}

func (o *classicOut) awaitAcks() error {
	w := o.w
	t, err := w.topic.ackTopic()
	if err != nil {
		return err
	}
	a := &ackWaiter{w: w, tracker: ack.Tracker{Resends: t.ResendNum, Interval: t.ResendTime, Names: w.opts.Expect}}
	if a.sub, err = newSubscriber[*ackData](w.p, t, SubscriberOptions{}, inboxExtras{}); err != nil {
		return err
	}
	a.sub.in.drops.quiet(DropMissing)
	a.alarm.init(w.p, a.tick)
	a.reading.Go(a.read)
	o.acks = a
	return nil
}

func (a *ackWaiter) stop() {
	a.sub.in.close()
	a.reading.Wait()
	a.alarm.stop()
}

// follow keeps a message that has just been sent, until it is acknowledged.
func (a *ackWaiter) follow(id int64, datagram []byte) {
	a.latest[0].Data = append(a.latest[0].Data[:0], datagram...)
	a.tracker.Sent(a.w.p.now(), id)
	a.gaveUp = false
	a.serve()
}

// outstanding reports whether a new sample would abandon one that somebody lacks.
func (a *ackWaiter) outstanding() bool {
	return a.tracker.Due() != 0 && (a.tracker.Missing() || a.tracker.Acked() > 0)
}

func (a *ackWaiter) read() {
	w := a.w
	for s, err := range a.sub.All(context.Background()) {
		if err != nil {
			return
		}
		w.mu.Lock()
		who := ack.Subscriber{Addr: s.Source, Name: s.Publisher}
		switch s.Data.MessageType {
		case builtin.SendACKPatternDataKindRegister:
			if a.tracker.Register(w.p.now(), who) {
				a.resend()
			}
		case builtin.SendACKPatternDataKindUnregister:
			a.tracker.Unregister(who)
		case builtin.SendACKPatternDataKindACK:
			if a.isOurs(s.Data) {
				a.tracker.Ack(w.p.now(), who, s.Data.PublicationID)
			}
		}
		a.serve()
		w.mu.Unlock()
	}
}

// isOurs reports whether an acknowledgement names our socket.
func (a *ackWaiter) isOurs(d *ackData) bool {
	own := ackOf(a.w.conn.Info().Local, 0)
	// Unicast follows the routing table, so its source may be any of our addresses.
	return d.SourcePort == own.SourcePort && (d.SourceIP == own.SourceIP || a.w.topic.dynamic)
}

func (a *ackWaiter) resend() {
	if !a.w.stopped {
		a.w.resent++
		_ = a.w.conn.Send(a.latest[:]) // a failure shows as a missing acknowledgement
	}
}

func (a *ackWaiter) tick() {
	a.w.mu.Lock()
	defer a.w.mu.Unlock()
	a.alarm.rang()
	a.serve()
}

func (a *ackWaiter) serve() {
	w := a.w
	if w.stopped {
		return
	}
	a.tracker.Announced = w.audience.Load().answering
	resend, failed, dead := a.tracker.Poll(w.p.now())
	if resend {
		a.resend()
	}
	for _, who := range dead {
		w.dropSubscriber(who.Name, who.Addr, "it does not answer")
	}
	if failed {
		a.failed, a.gaveUp = a.failed+1, true
		w.events.send(Event{Kind: Unconfirmed})
		w.drops.add(DropUnconfirmed, 1, netip.AddrPort{}, nil)
	}
	if due := a.tracker.Due(); due != 0 {
		a.alarm.set(due)
	}
	w.notify()
}

func (a *ackWaiter) confirm(ctx context.Context) (int, error) {
	err := a.w.until(ctx, func() bool { return a.tracker.Due() == 0 })
	switch {
	case err != nil:
	case a.failed > 0:
		err, a.failed = fmt.Errorf("%d samples were %w", a.failed, ErrUnconfirmed), 0
	case a.gaveUp && len(a.tracker.Names) > 0 && a.tracker.Missing(): // a retry is no way to pass
		err = fmt.Errorf("the last sample is still %w", ErrUnconfirmed)
	}
	return a.tracker.Acked(), err
}
