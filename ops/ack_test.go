package ops_test

import (
	"context"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/builtin"
	"github.com/opscast/opscast/transport"
)

func (s *scene) confirmedBy(pub blobPublisher, want int) {
	s.Helper()
	got, err := pub.Confirm(s.ctx)
	s.ok(err)
	same(s, "subscribers that confirmed", got, want)
}

func TestConfirmCountsThoseWhoHaveEverything(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"useAck", "udp-many useAck", "reliable", "udp-many reliable", "reliable keyed", "inprocess reliable"}, func(s *scene) {
		lonely := s.publisher(0, nil)
		s.fails(lonely.Write(s.ctx, blob(0, s.topic.SampleMaxSize+1)), ops.ErrTooLarge)
		s.confirmedBy(lonely, 0) // there is nothing to lose yet
		s.write(lonely, 0, 3, 8)
		s.fails(errorOf(lonely.Confirm(s.ctx)), ops.ErrUnconfirmed, "nobody")
		s.ok(lonely.Close())

		// Nobody reads until the end: answering takes no polling.
		first, second := s.subscriber(nil), s.subscriber(nil)
		pub := s.publisher(2, nil)
		s.write(pub, 0, 50, 8)
		s.confirmedBy(pub, 2)
		s.read(first, 0, 50, 8)

		s.ok(first.Close())
		s.until("one is left", func() bool { return pub.Stats().Subscribers == 1 })
		s.write(pub, 50, 60, 8)
		s.confirmedBy(pub, 1)
		s.read(second, 0, 60, 8)
		same(s, "queued", second.Stats().Queued, 0)
	})
	scenes(t, []string{"classic", "stream", "tcp useAck"}, func(s *scene) {
		s.fails(errorOf(s.publisher(0, nil).Confirm(s.ctx)), nil, "only reliable delivery")
	})
}

func TestAPassiveSubscriberIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	s := newScene(t, "useAck")
	passive := s.subscriber(&ops.SubscriberOptions{Passive: true})
	s.subscriber(nil)
	pub := s.publisher(2, &ops.PublisherOptions{CountPassive: true})
	s.write(pub, 0, 5, 8)
	s.confirmedBy(pub, 1)
	s.read(passive, 0, 5, 8)
}

func TestAWatcherDoesNotPassForAConfirmation(t *testing.T) {
	t.Parallel()
	s := newScene(t, "reliable")
	watcher, pub := s.subscriber(&ops.SubscriberOptions{Passive: true}), s.publisher(0, nil)
	s.write(pub, 0, 5, 8)
	s.read(watcher, 0, 5, 8)
	s.fails(errorOf(pub.Confirm(s.ctx)), ops.ErrUnconfirmed, "nobody")

	s.subscriber(nil)
	s.ok(pub.WaitForSubscribers(s.ctx, 1))
	s.write(pub, 5, 6, 8)
	s.confirmedBy(pub, 1)
}

func TestAReliablePublisherWaitsForAnExpectedSubscriber(t *testing.T) {
	t.Parallel()
	s := newScene(t, "reliable")
	name := strings.Repeat("n", 255)
	s.subscriber(&ops.SubscriberOptions{Name: "logger"})
	pub := s.publisher(1, &ops.PublisherOptions{Expect: []string{name}})
	for n := range 2 {
		s.fails(pub.Write(s.briefly(), blob(9, 8)), context.DeadlineExceeded, name)
		written := s.background(func() error { return pub.Write(s.ctx, blob(n, 8)) })
		expected := s.subscriber(&ops.SubscriberOptions{Name: name})
		s.ok(written())
		s.confirmedBy(pub, 2)
		s.read(expected, n, n+1, 8)
		s.ok(expected.Close())
		s.until("it has left", func() bool { return pub.Stats().Subscribers == 1 })
	}
	s.ok(pub.Close())

	plain := newScene(t, "classic")
	_, err := ops.NewPublisher[*kit.Blob](plain.join(), mainTopic, &ops.PublisherOptions{Expect: []string{name}})
	s.fails(err, nil, "reliable or has useAck")
}

func TestAnExpectedSubscriberThatLeavesWithoutASampleIsNamed(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*scene, blobPublisher) error{
		"Confirm": func(s *scene, pub blobPublisher) error { return errorOf(pub.Confirm(s.ctx)) },
		"Close":   func(_ *scene, pub blobPublisher) error { return pub.Close() },
		"Confirm again": func(s *scene, pub blobPublisher) error {
			s.fails(errorOf(pub.Confirm(s.ctx)), ops.ErrUnconfirmed)
			return errorOf(pub.Confirm(s.ctx))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "udp reliable")
			sub, tap := s.subscriber(&ops.SubscriberOptions{Name: "car"}), s.tap()
			tap.forward(sub.Addr(), func(d []byte) bool { return !isDataFrame(d) })
			opts := tap.options("")
			opts.Expect = []string{"car"}
			pub := s.publisher(1, opts)
			s.write(pub, 0, 1, 8)
			s.ok(sub.Close())
			s.fails(end(s, pub), ops.ErrUnconfirmed, `"car"`)
		})
	}
}

func TestASampleIsResentUntilAnExpectedSubscriberHasIt(t *testing.T) {
	t.Parallel()
	s := newScene(t, "useAck")
	early := s.subscriber(nil)
	pub := s.publisher(1, &ops.PublisherOptions{Expect: []string{"late"}})
	s.write(pub, 0, 1, 8)
	s.fails(pub.Write(s.briefly(), blob(9, 8)), context.DeadlineExceeded)
	s.until("it has been resent", func() bool { return pub.Stats().Resent >= 2 })

	late := s.subscriber(&ops.SubscriberOptions{Name: "late"})
	s.write(pub, 1, 2, 8)
	s.confirmedBy(pub, 2)
	s.read(early, 0, 2, 8)
	s.read(late, 0, 2, 8)
}

func TestCloseTellsThatAnExpectedSubscriberWasGivenUp(t *testing.T) {
	t.Parallel()
	s := newScene(t, "useAck")
	s.topic.ResendNum = 2
	pub := s.publisher(0, &ops.PublisherOptions{Expect: []string{"absent"}})
	s.write(pub, 0, 1, 8)
	s.event(pub.Events(), ops.Unconfirmed)
	s.fails(pub.Close(), ops.ErrUnconfirmed)
}

func TestAnotherSubscriberDoesNotPassForTheExpectedOne(t *testing.T) {
	t.Parallel()
	s := newScene(t, "useAck")
	s.topic.ResendNum = 2
	s.subscriber(nil)
	pub := s.publisher(1, &ops.PublisherOptions{Expect: []string{"absent"}})
	s.write(pub, 0, 1, 8)
	s.fails(errorOf(pub.Confirm(s.ctx)), ops.ErrUnconfirmed)
	s.fails(errorOf(pub.Confirm(s.ctx)), ops.ErrUnconfirmed, "still")
}

func TestTheCallerLearnsThatResendsRanOut(t *testing.T) {
	t.Parallel()
	s := newScene(t, "useAck")
	s.topic.ResendNum = 2
	pub := s.publisher(0, &ops.PublisherOptions{Expect: []string{"absent"}})
	s.write(pub, 0, 1, 8)
	s.fails(errorOf(pub.Confirm(s.ctx)), ops.ErrUnconfirmed)
	s.event(pub.Events(), ops.Unconfirmed)
	same(s, "resent", pub.Stats().Resent, 2)

	s.write(pub, 1, 2, 8)
	s.fails(pub.Close(), ops.ErrUnconfirmed)
}

func TestAKilledSubscriberOfAnAcknowledgedTopicExpires(t *testing.T) {
	t.Parallel()
	s := newScene(t, "useAck")
	alive := s.subscriber(nil)
	pub := s.publisher(1, nil)
	// This one registers, and is never heard of again.
	const acks = mainTopic + "#ack"
	killed := publisherOf[*builtin.SendACKPatternData](s, s.outsider(acks, s.topic.Port), acks, &ops.PublisherOptions{Name: "killed"})
	s.write(pub, 0, 1, 8)
	s.confirmedBy(pub, 1)
	resent := pub.Stats().Resent
	s.ok(killed.Write(s.ctx, &builtin.SendACKPatternData{MessageType: builtin.SendACKPatternDataKindRegister}))
	s.until("it has been sent the sample", func() bool { return pub.Stats().Resent > resent })

	s.write(pub, 1, 2, 8)
	have, err := pub.Confirm(s.ctx)
	same(s, "confirmed by", have, 1)
	s.fails(err, ops.ErrUnconfirmed)
	same(s, "dropped", s.event(pub.Events(), ops.SubscriberDropped).Name, "killed")
	s.write(pub, 2, 3, 8)
	s.confirmedBy(pub, 1)
	s.read(alive, 0, 3, 8)
}

func TestTwoPublishersTellTheirAcknowledgementsApart(t *testing.T) {
	t.Parallel()
	s := newScene(t, "useAck")
	sub, p := s.subscriber(nil), s.join()
	var writing []func() error
	for range 2 {
		pub := publisherOf[*kit.Blob](s, p, mainTopic, nil)
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
		writing = append(writing, s.background(func() error {
			for n := range 100 {
				if err := pub.Write(s.ctx, blob(n, 8)); err != nil {
					return err
				}
			}
			return pub.Close()
		}))
	}
	for _, result := range writing {
		s.ok(result())
	}
	s.until("all are queued, once", func() bool { return sub.Stats().Queued == 200 })
}

func TestARepeatDoesNotCreditASampleToAnotherPublisher(t *testing.T) {
	t.Parallel()
	s := newScene(t, "udp")
	tap := s.tap()
	twoFrom := func(name string) (packets []transport.Packet) {
		pub := s.publisher(0, tap.options(name))
		s.write(pub, 0, 2, 8)
		for _, datagram := range tap.take(2) {
			packets = append(packets, transport.Packet{Data: datagram, Addr: pub.Addr()})
		}
		return packets
	}
	a, b := twoFrom("a"), twoFrom("b")
	s.topic.Transport, s.topic.Address, s.topic.UseAck = config.Multicast, s.domain.Address, true
	sub := s.subscriber(nil)
	sub.Feed(b[0], a[0], b[0], b[1])
	for _, want := range []string{"b", "a", "b"} {
		same(s, "publisher", nextOf(s, sub).Publisher, want)
	}
}
