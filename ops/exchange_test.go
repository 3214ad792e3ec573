package ops_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
)

func everyKindOfTopic() (kinds []string) {
	for _, transport := range []string{"multicast", "udp", "udp-many", "tcp", "tcp-many", "inprocess"} {
		for _, delivery := range []string{"classic", "stream", "reliable", "stream keyed", "reliable keyed"} {
			if strings.HasPrefix(transport, "tcp") && delivery != "classic" {
				continue
			}
			for _, rest := range []string{"ops", "msgpack", "ops portable"} {
				kinds = append(kinds, transport+" "+delivery+" "+rest)
			}
		}
	}
	return kinds
}

func TestEveryKindOfTopicDeliversInOrder(t *testing.T) {
	t.Parallel()
	mixed := []int{0, 1, 1400, 1400, 3, 9000, 64, 64, 63, 20_000}
	scenes(t, everyKindOfTopic(), func(s *scene) {
		s.topic.SampleMaxSize = 200_000
		sub := s.subscriber(nil)
		pub := s.publisher(1, &ops.PublisherOptions{Name: "Ada"})
		start := time.Now()
		n := 0
		for ; n < 500; n += 100 {
			s.write(pub, n, n+100, 64)
			s.read(sub, n, n+100, 64)
		}
		for _, sizes := range [][]int{mixed, {59_900}, {8, 150_000, 8}, {150_000}, {70_000, 70_000}, mixed} {
			for i, size := range sizes {
				s.write(pub, n+i, n+i+1, size)
			}
			for _, size := range sizes {
				got := s.read(sub, n, n+1, size)
				if got.ID != int64(n) || got.Publisher != "Ada" || !got.Source.IsValid() || got.History ||
					got.Received.Before(start) || got.Received.After(time.Now()) {
					got.Data = nil
					s.Fatalf("sample %d came as %+v", n, got)
				}
				n++
			}
		}
		s.ok(pub.Close())
		same(s, "samples written and read", [2]uint64{pub.Stats().Samples, sub.Stats().Samples}, [2]uint64{uint64(n), uint64(n)})
		same(s, "warnings", s.log.String(), "")
	})
}

func TestEveryWayToRead(t *testing.T) {
	t.Parallel()
	scenes(t, deliveries, func(s *scene) {
		pub, sub := s.pair()
		if _, ok := sub.TryNext(); ok {
			s.Error("TryNext found a sample before any was written")
		}
		s.queue(pub, sub, 0, 10, 16)

		kept := nextOf(s, sub)
		var reused blobSample
		s.ok(sub.NextInto(s.ctx, &reused))
		memory := reused.Data
		s.ok(sub.NextInto(s.ctx, &reused))
		same(s, "NextInto reuses Data", reused.Data == memory, true)
		same(s, "NextInto", reused.Data, blob(2, 16))

		tried, _ := sub.TryNext()
		same(s, "TryNext", tried.Data, blob(3, 16))
		for got, err := range sub.All(s.ctx) {
			if s.ok(err); got.ID == 5 {
				break
			}
		}

		batch := make([]blobSample, 8)
		for _, step := range []struct{ room, want, first int }{{0, 0, 0}, {3, 3, 6}, {8, 1, 9}} {
			n, err := sub.NextBatch(s.ctx, batch[:step.room])
			s.ok(err)
			same(s, "NextBatch", n, step.want)
			for i, got := range batch[:n] {
				same(s, "in the batch", got.Data, blob(step.first+i, 16))
			}
		}
		s.queue(pub, sub, 10, 20, 16)
		same(s, "what Next gave, later", kept.Data, blob(0, 16))
	})
}

func TestWriteKeepsNothingOfItsValue(t *testing.T) {
	t.Parallel()
	scenes(t, deliveries, func(s *scene) {
		pub, sub := s.pair()
		b := new(kit.Blob)
		for n := range 100 {
			b.Body, b.Trailer = append(b.Body[:0], blob(n, 32).Body...), int64(n)
			s.ok(pub.Write(s.ctx, b))
		}
		clear(b.Body)
		s.read(sub, 0, 100, 32)
	})
}

func TestWriteBatchStopsAtTheFirstBadSample(t *testing.T) {
	t.Parallel()
	scenes(t, deliveries, func(s *scene) {
		pub, sub := s.pair()
		n, err := pub.WriteBatch(s.ctx, []*kit.Blob{blob(0, 8), blob(1, 8), blob(9, 70_000), blob(9, 8)})
		s.fails(err, ops.ErrTooLarge)
		same(s, "taken", n, 2)
		s.read(sub, 0, 2, 8)

		s.fails(pub.Write(s.ctx, nil), nil, mainTopic)
		s.ok(errorOf(pub.WriteBatch(s.ctx, nil)))
		s.ok(errorOf(pub.WriteBatch(s.ctx, []*kit.Blob{blob(2, 8), blob(3, 8)})))
		s.ok(pub.Flush(s.ctx))
		same(s, "sent by Flush", pub.Stats().Samples, 4)
		same(s, "last id", s.read(sub, 2, 4, 8).ID, 3)
	})
}

func TestManyGoroutinesShareOnePublisherAndOneSubscriber(t *testing.T) {
	t.Parallel()
	const writers, readers, each = 4, 4, 1000
	scenes(t, []string{"classic", "stream", "reliable", "tcp", "inprocess", "inprocess reliable", "classic portable"}, func(s *scene) {
		pub, sub := s.pair()
		ctx, allRead := context.WithCancel(s.ctx)
		defer allRead()
		unread := make(chan struct{}, 100) // keeps best effort within any socket buffer
		var wg sync.WaitGroup
		for w := range writers {
			wg.Go(func() {
				for n := w * each; n < (w+1)*each && ctx.Err() == nil; n++ {
					select {
					case unread <- struct{}{}:
					case <-ctx.Done():
					}
					if err := pub.Write(s.ctx, blob(n, 8+n%3)); err != nil {
						s.Error(err)
					}
				}
			})
		}
		var mu sync.Mutex
		byID := map[int64]int64{}
		for range readers {
			wg.Go(func() {
				for got, err := range sub.All(ctx) {
					if err != nil {
						return
					}
					<-unread
					mu.Lock()
					if byID[got.ID] = got.Data.Trailer; len(byID) == writers*each {
						allRead()
					}
					mu.Unlock()
				}
			})
		}
		wg.Wait()
		same(s, "samples read", sub.Stats().Samples, writers*each)
		var written [writers]int64
		for id := range int64(writers * each) {
			w := byID[id] / each
			if byID[id] != w*each+written[w] {
				s.Fatalf("id %d is blob %d, out of its writer's order", id, byID[id])
			}
			written[w]++
		}
	})
}

func TestCallsEndWithTheirContext(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "reliable", "tcp", "inprocess", "classic portable"}, func(s *scene) {
		pub, sub := s.pair()
		s.fails(errorOf(sub.Next(s.briefly())), context.DeadlineExceeded)
		s.fails(errorOf(sub.NextBatch(s.briefly(), make([]blobSample, 2))), context.DeadlineExceeded)
		s.fails(pub.WaitForSubscribers(s.briefly(), 2), context.DeadlineExceeded)
		var errs []error
		for _, err := range sub.All(s.briefly()) {
			errs = append(errs, err)
		}
		same(s, "All yields", errs, []error{context.DeadlineExceeded})

		ended, cancel := context.WithCancel(s.ctx)
		cancel()
		s.fails(pub.Write(ended, blob(9, 8)), context.Canceled)
		s.fails(errorOf(pub.WriteBatch(ended, []*kit.Blob{blob(9, 8)})), context.Canceled)
		s.queue(pub, sub, 0, 1, 8)
		s.fails(errorOf(sub.Next(ended)), context.Canceled)
		s.read(sub, 0, 1, 8)
	})
}

func TestEveryWaitingReaderIsWoken(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "reliable", "classic portable"}, func(s *scene) {
		p := s.join()
		subs := []blobSubscriber{
			subscriberOf[*kit.Blob](s, p, mainTopic, nil),
			subscriberOf[*kit.Blob](s, p, mainTopic, &ops.SubscriberOptions{BusyPoll: true}),
		}
		pub := s.publisher(2, nil)
		for n := 0; n < 300; n += 3 {
			var results []func() error
			for i := range 6 {
				results = append(results, s.background(func() error { return errorOf(subs[i%2].Next(s.ctx)) }))
			}
			s.write(pub, n, n+3, 8)
			for _, result := range results {
				s.ok(result())
			}
		}
	})
}

func TestTopicsShareAPortWithoutCrossTalk(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "reliable", "udp", "udp stream", "udp-many", "tcp"}, func(s *scene) {
		twin, unread := *s.topic, *s.topic
		twin.Name, twin.SampleMaxSize, unread.Name = mainTopic+"2", 200_000, "Mai"
		s.domain.Topics = append(s.domain.Topics, &twin, &unread)
		here, there := s.join(), s.join()
		sub, twinSub := subscriberOf[*kit.Blob](s, there, mainTopic, nil), subscriberOf[*kit.Blob](s, there, twin.Name, nil)
		pub, twinPub := publisherOf[*kit.Blob](s, here, mainTopic, nil), publisherOf[*kit.Blob](s, here, twin.Name, nil)
		s.ok(errors.Join(pub.WaitForSubscribers(s.ctx, 1), twinPub.WaitForSubscribers(s.ctx, 1)))

		s.write(publisherOf[*kit.Blob](s, here, unread.Name, nil), 50, 55, 8)
		s.write(twinPub, 100, 101, 100_000)
		s.write(pub, 0, 5, 8)
		s.read(sub, 0, 5, 8)
		s.read(twinSub, 100, 101, 100_000)

		s.ok(errors.Join(sub.Close(), pub.Close()))
		s.write(twinPub, 101, 102, 8)
		s.read(twinSub, 101, 102, 8)
	})
}

func TestMistakesInSetupAreExplained(t *testing.T) {
	t.Parallel()
	s := newScene(t, "multicast")
	s.addTopic("Fixed", "kit.Blob", "udp")
	s.addTopic("Acked", "kit.Blob", "udp useAck")
	s.addTopic("Keyless", "kit.Blob", "stream").KeyFile = "no-such-key"
	s.domain.AddTopic("Portless", "kit.Blob", 0)
	p := s.join()
	publish := func(topic string, o ops.PublisherOptions) error {
		return errorOf(ops.NewPublisher[*kit.Blob](p, topic, &o))
	}
	subscribe := func(topic string, o ops.SubscriberOptions) error {
		return errorOf(ops.NewSubscriber[*kit.Blob](p, topic, &o))
	}
	long := strings.Repeat("x", 256)
	for _, c := range []struct {
		err  error
		want string
	}{
		{publish("Mian", ops.PublisherOptions{}), mainTopic},
		{publish("Portless", ops.PublisherOptions{}), "no <port>"},
		{publish(mainTopic, ops.PublisherOptions{Name: long}), "over 255 bytes"},
		{publish(mainTopic, ops.PublisherOptions{Address: "127.0.0.1:1"}), "only to a udp or tcp topic"},
		{publish("Fixed", ops.PublisherOptions{Address: "127.0.0.1"}), "missing port"},
		{publish("Fixed", ops.PublisherOptions{Address: "127.0.0.1:70000"}), "not host:port"},
		{publish("Fixed", ops.PublisherOptions{Address: "127.0.0.1:0"}), "needs a port"},
		{publish("Acked", ops.PublisherOptions{}), "use reliable delivery"},
		{publish("Keyless", ops.PublisherOptions{}), "no-such-key"},
		{subscribe("Keyless", ops.SubscriberOptions{}), "no-such-key"},
		{subscribe("Acked", ops.SubscriberOptions{}), "use reliable delivery"},
		{subscribe(mainTopic, ops.SubscriberOptions{Name: long}), "over 255 bytes"},
		{subscribe(mainTopic, ops.SubscriberOptions{QueueBytes: -1}), "negative"},
		{errorOf(ops.NewSubscriber[*kit.Shape](p, mainTopic, nil)), "kit.Blob, not kit.Shape"},
		{errorOf(ops.JoinDomain(s.domain, &ops.Options{ID: long})), "over 255 bytes"},
		{errorOf(ops.Join("no-such-file.xml", "", nil)), "no-such-file.xml"},
	} {
		s.fails(c.err, nil, c.want)
	}
	same(s, "what failed left behind", fmt.Sprint(p.Stats().Publishers, p.Stats().Subscribers), "[] []")
}
