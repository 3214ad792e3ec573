package ops_test

import (
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
)

var everyMechanism = []string{
	"classic", "stream", "reliable", "reliable keyed", "useAck", "portable",
	"udp", "udp-many", "tcp", "tcp-many", "inprocess", "inprocess reliable",
}

func TestCloseSendsWhatIsQueued(t *testing.T) {
	t.Parallel()
	scenes(t, everyMechanism, func(s *scene) {
		pub, sub := s.pair()
		s.write(pub, 0, 150, 8)
		s.ok(pub.Close())
		s.read(sub, 0, 150, 8)
	})
}

func TestCloseWaitsForAReaderThatIsSlowButReading(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"reliable"}, func(s *scene) {
		// One frame holds all that this reader takes in over a second.
		const count, size, slowFor = 600, 200, 150
		sub := s.subscriber(&ops.SubscriberOptions{QueueBytes: 10_000})
		pub := s.publisher(1, nil)
		batch := make([]*kit.Blob, count)
		for i := range batch {
			batch[i] = blob(i, size)
		}
		s.ok(errorOf(pub.WriteBatch(s.ctx, batch)))
		closed := s.background(pub.Close)
		for i := range slowFor {
			s.read(sub, i, i+1, size)
			time.Sleep(10 * time.Millisecond)
		}
		s.read(sub, slowFor, count, size)
		s.ok(closed())
	})
}

func TestCloseEndsEveryCallAndMayBeRepeated(t *testing.T) {
	t.Parallel()
	scenes(t, everyMechanism, func(s *scene) {
		p := s.join()
		sub, pub := subscriberOf[*kit.Blob](s, p, mainTopic, nil), publisherOf[*kit.Blob](s, p, mainTopic, nil)
		waiting := []func() error{
			s.background(func() error { return errorOf(sub.Next(s.ctx)) }),
			s.background(func() error { return errorOf(sub.Next(s.ctx)) }),
			s.background(func() error { return pub.WaitForSubscribers(s.ctx, 2) }),
		}
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
		s.within(time.Second, func() {
			other := s.background(p.Close)
			s.ok(errors.Join(p.Close(), other(), p.Close(), pub.Close(), sub.Close()))
		})
		for _, result := range waiting {
			s.fails(result(), ops.ErrClosed)
		}
		for _, err := range []error{
			pub.Write(s.ctx, blob(0, 8)), pub.Flush(s.ctx), errorOf(pub.Confirm(s.ctx)), errorOf(sub.Next(s.ctx)),
			errorOf(ops.NewPublisher[*kit.Blob](p, mainTopic, nil)), errorOf(ops.NewSubscriber[*kit.Blob](p, mainTopic, nil)),
		} {
			s.fails(err, ops.ErrClosed)
		}
		for _, events := range []<-chan ops.Event{p.Events(), pub.Events(), sub.Events()} {
			for e := range events { // it ends only if the channel is closed
				same(s, "an event has a kind", e.Kind != "", true)
			}
		}
	})
}

func TestCloseFromAReadLoopInFullFlow(t *testing.T) {
	t.Parallel()
	scenes(t, everyMechanism, func(s *scene) {
		p := s.join()
		sub, pub := subscriberOf[*kit.Blob](s, p, mainTopic, nil), publisherOf[*kit.Blob](s, p, mainTopic, nil)
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
		writing := s.background(func() error { return flood(s.ctx, pub, 64) })
		var last error
		for got, err := range sub.All(s.ctx) {
			if last = err; got.ID >= 200 {
				s.within(time.Second, func() { s.ok(p.Close()) })
			}
		}
		s.fails(last, ops.ErrClosed)
		s.fails(writing(), ops.ErrClosed)
	})
}

func TestEndpointsComeAndGoWhileAParticipantCloses(t *testing.T) {
	t.Parallel()
	scenes(t, everyMechanism, func(s *scene) {
		p, busy := s.join(), make(chan struct{}, 1)
		churn := func() error {
			for {
				sub, err := ops.NewSubscriber[*kit.Blob](p, mainTopic, nil)
				if err != nil {
					return err
				}
				pub, err := ops.NewPublisher[*kit.Blob](p, mainTopic, nil)
				if err != nil {
					return err
				}
				p.Stats()
				if err := errors.Join(pub.Close(), sub.Close()); err != nil {
					return err
				}
				select {
				case busy <- struct{}{}:
				default:
				}
			}
		}
		first, second := s.background(churn), s.background(churn)
		for range 10 {
			select {
			case <-busy:
			case <-s.ctx.Done():
			}
		}
		s.ok(p.Close())
		s.fails(first(), ops.ErrClosed)
		s.fails(second(), ops.ErrClosed)
	})
}

func TestCloseGivesUpOnWhoeverIsStuck(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"tcp", "reliable"}, func(s *scene) {
		pub := s.publisher(0, nil)
		if s.words == "tcp" {
			s.stuckPeer(pub)
		} else {
			s.subscriber(&ops.SubscriberOptions{QueueBytes: 100_000})
			s.ok(pub.WaitForSubscribers(s.ctx, 1))
		}
		var written atomic.Int64
		writing := s.background(func() (err error) {
			for ; err == nil; written.Add(1) {
				err = pub.Write(s.ctx, blob(0, 50_000))
			}
			return err
		})
		for seen := int64(0); seen == 0 || seen != written.Load(); time.Sleep(200 * time.Millisecond) {
			seen = written.Load()
		}
		s.within(time.Second, func() { s.fails(pub.Close(), ops.ErrUnconfirmed, mainTopic) })
		s.fails(writing(), nil)
		s.mentions(s.log.String(), "lost at Close")
	})
}

func TestCloseLeavesNoDescriptor(t *testing.T) {
	open := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Skip("needs /proc to count descriptors")
		}
		return len(entries)
	}
	scenes(t, everyMechanism, func(s *scene) {
		s.domain.DebugPort, s.opts.DebugKey = opstest.Port(s), "app"
		before := open()
		p := s.join()
		sub, pub := subscriberOf[*kit.Blob](s, p, mainTopic, nil), publisherOf[*kit.Blob](s, p, mainTopic, nil)
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
		s.write(pub, 0, 10, 8)
		s.read(sub, 0, 10, 8)
		s.ok(p.Close())
		if after := open(); after > before {
			s.Errorf("%d descriptors are left", after-before)
		}
	})
}

func TestATCPPublisherMayStartWhileTheLastOneCloses(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tcp")
	p := s.join()
	churn := func() error {
		for range 1000 {
			pub, err := ops.NewPublisher[*kit.Blob](p, mainTopic, nil)
			if err == nil {
				err = pub.Close()
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	first, second := s.background(churn), s.background(churn)
	s.ok(errors.Join(churn(), first(), second()))
}
