package ops_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

// writing writes and confirms blobs while the test reads them.
func (s *scene) writing(pub blobPublisher, count, size int) (result func() error) {
	return s.background(func() error {
		for n := range count {
			if err := pub.Write(s.ctx, blob(n, size)); err != nil {
				return err
			}
		}
		return errorOf(pub.Confirm(s.ctx))
	})
}

func TestReliableDeliveryMendsHeavyLoss(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"udp reliable large", "udp reliable large keyed msgpack"}, func(s *scene) {
		sub, tap, dice := s.subscriber(nil), s.tap(), rand.New(rand.NewPCG(1, 2))
		tap.forward(sub.Addr(), func([]byte) bool { return dice.IntN(5) > 0 })
		pub := s.publisher(1, tap.options(""))
		for _, load := range [][2]int{{20_000, 64}, {3, 2_000_000}, {1, 8}} {
			result := s.writing(pub, load[0], load[1])
			s.read(sub, 0, load[0], load[1])
			s.ok(result())
		}
		same(s, "something was resent", pub.Stats().Resent > 0, true)
	})
}

func TestCloseLingersForRepairs(t *testing.T) {
	t.Parallel()
	s := newScene(t, "udp reliable")
	sub, tap, frames := s.subscriber(nil), s.tap(), 0
	tap.forward(sub.Addr(), func(d []byte) bool {
		if isDataFrame(d) {
			frames++
		}
		return !isDataFrame(d) || frames > 2
	})
	pub := s.publisher(1, tap.options(""))
	s.write(pub, 0, 1, 8)
	s.ok(pub.Close())
	s.read(sub, 0, 1, 8)
}

func TestAFullQueueSlowsItsOwnPublisherAndNoOther(t *testing.T) {
	t.Parallel()
	const count, size = 2000, 50_000 // more than a publisher keeps
	scenes(t, []string{"reliable", "inprocess reliable"}, func(s *scene) {
		s.domain.AddTopic("Other", "kit.Blob", s.topic.Port)
		*s.domain.Topics[1] = *s.topic
		s.domain.Topics[1].Name = "Other"
		here, there := s.join(), s.join()
		slow := subscriberOf[*kit.Blob](s, there, mainTopic, &ops.SubscriberOptions{Name: "slow", QueueBytes: megabytes})
		other := subscriberOf[*kit.Blob](s, there, "Other", nil)
		pub, otherPub := publisherOf[*kit.Blob](s, here, mainTopic, nil), publisherOf[*kit.Blob](s, here, "Other", nil)
		s.ok(errors.Join(pub.WaitForSubscribers(s.ctx, 1), otherPub.WaitForSubscribers(s.ctx, 1)))

		result := s.writing(pub, count, size)
		s.until("the publisher names who holds it", func() bool {
			return slow.Stats().QueuedBytes > megabytes/2 &&
				slices.ContainsFunc(pub.Stats().Members, func(m ops.Member) bool { return m.Name == "slow" && m.Holding && m.Lag > 0 })
		})
		s.write(otherPub, 0, 100, size)
		s.read(other, 0, 100, size)
		if queued := slow.Stats().QueuedBytes; queued > 2*megabytes {
			s.Errorf("a queue of one megabyte holds %d bytes", queued)
		}
		s.read(slow, 0, count, size)
		s.ok(result())
	})
}

func TestASubscriberThatFallsBehindIsDroppedAndToldWhatItMissed(t *testing.T) {
	t.Parallel()
	const count, size = 1500, 50_000
	for name, opts := range map[string]ops.PublisherOptions{"stalled": {StallTimeout: time.Second}, "lagging": {MaxLag: 200}} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "reliable")
			slow := s.subscriber(&ops.SubscriberOptions{Name: "slow", QueueBytes: megabytes})
			pub := s.publisher(1, &opts)
			s.fails(s.writing(pub, count, size)(), ops.ErrUnconfirmed)
			same(s, "dropped", s.event(pub.Events(), ops.SubscriberDropped).Name, "slow")
			s.event(slow.Events(), ops.SubscriberDropped)

			next := int64(0)
			s.until("it has caught up", func() bool {
				for got, ok := slow.TryNext(); ok; got, ok = slow.TryNext() {
					same(s, "id", got.ID, next+got.Lost)
					next = got.ID + 1
				}
				s.write(pub, 0, 1, 8)
				return next > count
			})
			same(s, "it missed some", slow.Stats().Drops[ops.DropMissing] > 0, true)
		})
	}
}

func TestAKilledSubscriberOfAReliableTopicExpires(t *testing.T) {
	t.Parallel()
	s := newScene(t, "udp reliable")
	sub, tap := s.subscriber(&ops.SubscriberOptions{Name: "killed"}), s.tap()
	var killed atomic.Bool
	tap.forward(sub.Addr(), func([]byte) bool { return !killed.Load() })
	opts := tap.options("")
	opts.StallTimeout = time.Second
	pub := s.publisher(1, opts)
	killed.Store(true)
	s.write(pub, 0, 1, 8)
	s.fails(errorOf(pub.Confirm(s.briefly())), context.DeadlineExceeded)

	have, err := pub.Confirm(s.ctx)
	s.fails(err, ops.ErrUnconfirmed)
	same(s, "confirmed by", have, 0)
	same(s, "dropped", s.event(pub.Events(), ops.SubscriberDropped).Name, "killed")
	s.ok(pub.Close())
}

func TestAKilledWatcherFailsNoConfirmation(t *testing.T) {
	t.Parallel()
	s := newScene(t, "udp reliable")
	watcher, tap := s.subscriber(&ops.SubscriberOptions{Passive: true}), s.tap()
	var killed atomic.Bool
	tap.forward(watcher.Addr(), func([]byte) bool { return !killed.Load() })
	opts := tap.options("")
	opts.StallTimeout, opts.CountPassive = time.Second, true
	pub := s.publisher(1, opts)
	s.write(pub, 0, 1, 8)
	s.confirmedBy(pub, 1)
	killed.Store(true)
	s.event(pub.Events(), ops.SubscriberDropped)
	s.confirmedBy(pub, 1)

	s.event(watcher.Events(), ops.PublisherSilent)
	s.until("the silence is counted", func() bool { return watcher.Stats().Drops[ops.DropPublisher] == 1 })
}

func TestFeedbackFindsItsWayInEveryStartOrder(t *testing.T) {
	t.Parallel()
	for before := range 4 {
		t.Run(fmt.Sprint(before, " subscribers first"), func(t *testing.T) {
			s := newScene(t, "reliable")
			var pub blobPublisher
			var subs []blobSubscriber
			for i := range 4 {
				if i == before {
					pub = s.publisher(0, nil)
				} else {
					subs = append(subs, s.subscriber(nil))
				}
			}
			// No waiting: those who were ready get the first sample.
			s.write(pub, 0, 1000, 64)
			for _, sub := range subs {
				s.read(sub, 0, 1000, 64)
			}
			s.ok(pub.WaitForSubscribers(s.ctx, 3))
			s.confirmedBy(pub, 3)
		})
	}
}

func TestAProgramThatWritesOnceAndExitsIsHeard(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "stream", "reliable", "stream keyed", "reliable keyed", "useAck", "udp", "udp reliable"}, func(s *scene) {
		sub, p := s.subscriber(nil), s.join()
		s.write(publisherOf[*kit.Blob](s, p, mainTopic, nil), 0, 1, 8)
		s.ok(p.Close())
		s.read(sub, 0, 1, 8)
	})
}

func TestALateJoinerGetsNoOldCommandByDefault(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"stream", "reliable", "reliable keyed"}, func(s *scene) {
		pub := s.publisher(0, nil)
		s.write(pub, 0, 3, 8)
		s.ok(pub.Flush(s.ctx))
		sub := s.subscriber(nil)
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
		s.write(pub, 3, 4, 8)
		s.read(sub, 3, 4, 8)
	})
}

func TestALateJoinerGetsTheLastOfEachKeyAndThenLiveData(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"reliable", "reliable msgpack keyed", "udp reliable", "udp-many reliable", "inprocess reliable"}, func(s *scene) {
		s.topic.HistoryDepth = 2
		pub := s.publisher(0, nil)
		s.writeKeys(pub, "abaacab")
		s.ok(pub.Flush(s.ctx))
		sub := s.subscriber(nil)
		var got []string
		for n := range 6 {
			if n == 1 { // any sooner, and it might push a3 out of history before that is sent
				s.ok(pub.Write(s.ctx, keyedBlob("a", 7)))
			}
			sample := nextOf(s, sub)
			got = append(got, fmt.Sprint(sample.Data.Key, sample.ID, sample.Lost, sample.History))
		}
		same(s, "key, id, loss and history", got, []string{"b1 0 true", "a3 0 true", "c4 0 true", "a5 0 true", "b6 0 true", "a7 0 false"})
	})
}

func TestAValuePublishedOnceArrivesOnceWheneverTheSubscriberStarts(t *testing.T) {
	t.Parallel()
	const keys = 200
	s := newScene(t, "reliable")
	s.topic.HistoryDepth = 1
	subs := []blobSubscriber{s.subscriber(nil)}
	pub := s.publisher(0, nil)
	result := s.background(func() (err error) {
		for n := 0; n < keys && err == nil; n++ {
			err = pub.Write(s.ctx, keyedBlob(fmt.Sprint(n), n))
			time.Sleep(50 * time.Microsecond)
		}
		return err
	})
	subs = append(subs, s.subscriber(nil), s.subscriber(nil), s.subscriber(nil))
	s.ok(result())
	subs = append(subs, s.subscriber(nil))
	s.write(pub, keys, keys+1, 8)
	for _, sub := range subs {
		s.read(sub, 0, keys+1, 8)
	}
}

func TestHistoryThatGivesWayIsCounted(t *testing.T) {
	t.Parallel()
	s := newScene(t, "reliable")
	s.topic.HistoryDepth = 100
	pub := s.publisher(0, &ops.PublisherOptions{HistoryBytes: 10_500})
	s.write(pub, 0, 12, 3000)
	same(s, "samples that gave way", pub.Stats().Drops[ops.DropOverLimit], 9)
}

func TestHistoryExpires(t *testing.T) {
	t.Parallel()
	s := newScene(t, "reliable")
	s.topic.HistoryDepth, s.topic.Lifespan = 5, 50*time.Millisecond
	pub := s.publisher(0, nil)
	s.write(pub, 0, 3, 8)
	time.Sleep(2 * s.topic.Lifespan)
	sub := s.subscriber(nil)
	s.ok(pub.WaitForSubscribers(s.ctx, 1))
	s.write(pub, 3, 4, 8)
	s.read(sub, 3, 4, 8)
}

func TestStreamAndReliableEndsTalkAtBestEffortAndSaySo(t *testing.T) {
	t.Parallel()
	other := map[config.Delivery]config.Delivery{config.Stream: config.Reliable, config.Reliable: config.Stream}
	scenes(t, []string{"stream", "reliable", "stream keyed"}, func(s *scene) {
		sub := s.subscriber(nil)
		s.topic.Delivery = other[s.topic.Delivery]
		s.write(s.publisher(0, nil), 0, 3, 8)
		s.read(sub, 0, 3, 8)
		s.mentions(s.log.String(), "another delivery")
	})
}

func TestASubscriberIsToldOfAKilledPublisher(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"udp stream", "udp reliable"}, func(s *scene) {
		sub, tap := s.subscriber(nil), s.tap()
		var killed atomic.Bool
		tap.forward(sub.Addr(), func([]byte) bool { return !killed.Load() })
		opts := tap.options("")
		opts.StallTimeout = 500 * time.Millisecond
		s.write(s.publisher(0, opts), 0, 1, 8)
		s.read(sub, 0, 1, 8)
		killed.Store(true)
		same(s, "who", s.event(sub.Events(), ops.PublisherSilent).Addr.String(), opts.Address)
	})
}

func TestADisplayThatWasCutOffLearnsThePresentState(t *testing.T) {
	t.Parallel()
	for _, restart := range []bool{false, true} {
		s := newScene(t, "udp reliable")
		s.topic.HistoryDepth = 1
		display, err := ops.NewLatest[*kit.Blob](s.join(), mainTopic, nil)
		s.ok(err)
		shows := func(n int64) bool {
			got, ok := display.Get("valve")
			return ok && got.Data.Trailer == n
		}
		var cutOff atomic.Bool
		start := func() blobPublisher {
			tap := s.tap()
			tap.forward(netip.MustParseAddrPort(opstest.Address(s.topic.Port)), func([]byte) bool { return !cutOff.Load() })
			opts := tap.options("")
			opts.StallTimeout = 500 * time.Millisecond
			return s.publisher(0, opts)
		}
		pub := start()
		s.ok(pub.Write(s.ctx, keyedBlob("valve", 1)))
		s.until("it shows the first value", func() bool { return shows(1) })

		if cutOff.Store(true); restart {
			_ = pub.Close() // whether the last confirmation got through is open
			pub = start()
		}
		s.ok(pub.Write(s.ctx, keyedBlob("valve", 2)))
		s.write(pub, 0, 1000, 50_000) // more than a publisher keeps
		s.ok(pub.Flush(s.ctx))
		cutOff.Store(false)
		s.until("it shows the second value", func() bool { return shows(2) })
	}
}

func TestStatsMarkAPassiveMember(t *testing.T) {
	t.Parallel()
	s := newScene(t, "reliable")
	s.subscriber(&ops.SubscriberOptions{Name: "watcher", Passive: true})
	s.subscriber(nil)
	pub := s.publisher(0, nil)
	s.until("both have joined", func() bool { return len(pub.Stats().Members) == 2 })
	for _, m := range pub.Stats().Members {
		same(s, "passive", m.Passive, m.Name == "watcher")
	}
}
