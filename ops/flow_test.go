package ops_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
)

func TestAReaderThatPausesLosesNothing(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "stream", "reliable", "tcp", "inprocess"}, func(s *scene) {
		pub, sub := s.pair()
		s.queue(pub, sub, 0, 5000, 1000)
		s.read(sub, 0, 5000, 1000)
	})
}

func TestASlowSubscriberLosesItsOldestAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	const count, size = 1000, 500
	for name, opts := range map[string]ops.SubscriberOptions{
		"one sample": {QueueSamples: 1}, "samples": {QueueSamples: 200}, "bytes": {QueueBytes: 100_000},
	} {
		t.Run(name, func(t *testing.T) {
			scenes(t, []string{"classic", "stream", "reliable", "tcp", "inprocess"}, func(s *scene) {
				opts.Passive = s.topic.Delivery == "reliable"
				p := s.join()
				quick, slow := subscriberOf[*kit.Blob](s, p, mainTopic, nil), subscriberOf[*kit.Blob](s, p, mainTopic, &opts)
				pub := s.publisher(1, &ops.PublisherOptions{CountPassive: true})
				if opts.Passive {
					s.ok(pub.WaitForSubscribers(s.ctx, 2))
				}
				s.queue(pub, slow, 0, count, size)
				s.read(quick, 0, count, size)

				stats := slow.Stats()
				if opts.QueueSamples > 0 && (stats.Queued > opts.QueueSamples || stats.Queued < opts.QueueSamples*9/10) ||
					opts.QueueBytes > 0 && (stats.QueuedBytes > opts.QueueBytes || stats.QueuedBytes < opts.QueueBytes*9/10) {
					s.Errorf("the queue holds %d samples in %d bytes", stats.Queued, stats.QueuedBytes)
				}
				lost := count - stats.Queued
				same(s, "dropped", stats.Drops[ops.DropQueueFull], uint64(lost))
				got := nextOf(s, slow)
				same(s, "id and loss", [2]int64{got.ID, got.Lost}, [2]int64{int64(lost), int64(lost)})
				s.read(slow, lost+1, count, size)
			})
		})
	}
}

// flood writes until that fails.
func flood(ctx context.Context, pub blobPublisher, size int) (err error) {
	for err == nil {
		err = pub.Write(ctx, blob(0, size))
	}
	return err
}

// stuckPeer connects to a tcp publisher and never reads.
func (s *scene) stuckPeer(pub blobPublisher) {
	conn, err := net.DialTCP("tcp4", nil, net.TCPAddrFromAddrPort(pub.Addr()))
	s.ok(err)
	s.Cleanup(func() { _ = conn.Close() })
	s.ok(conn.SetReadBuffer(4096))
	s.event(pub.Events(), ops.Connected)
}

func TestAStuckTCPPeerHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tcp")
	pub := s.publisher(0, nil)
	s.stuckPeer(pub)
	sub := s.subscriber(nil)
	s.ok(pub.WaitForSubscribers(s.ctx, 2))
	for n := 0; n < 500; n += 50 {
		s.write(pub, n, n+50, 50_000)
		s.read(sub, n, n+50, 50_000)
	}
}

func TestAWriteToAStuckTCPPeerEndsWithItsContext(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tcp")
	pub := s.publisher(0, nil)
	s.stuckPeer(pub)
	ctx, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
	defer cancel()
	s.within(time.Second, func() { s.fails(flood(ctx, pub, 50_000), context.DeadlineExceeded) })
}

// arrivesWhole expects every blob of a load that best effort is meant to carry.
// A reader that loses its core for long must overflow, so except with -full it is
// enough that one try of several does.
func arrivesWhole(t *testing.T, words string, buffer, publishers, count, size int, interval time.Duration) {
	for try := range 10 {
		s := newScene(t, words)
		s.topic.InSocketBufferSize = buffer
		p := s.join()
		sub := subscriberOf[*kit.Blob](s, p, mainTopic, &ops.SubscriberOptions{QueueBytes: 1 << 30})
		var pubs []blobPublisher
		for range publishers {
			pubs = append(pubs, s.publisher(1, nil))
		}
		ctx, stop := context.WithCancel(s.ctx)
		arrived := 0
		reading := s.background(func() error {
			for got := new(blobSample); arrived < publishers*count && sub.NextInto(ctx, got) == nil; arrived++ {
				if !bytes.Equal(got.Data.Body, blob(int(got.Data.Trailer), size).Body) {
					return fmt.Errorf("blob %d is damaged", got.Data.Trailer)
				}
			}
			return nil
		})
		var writing []func() error
		for _, pub := range pubs {
			writing = append(writing, s.background(func() (err error) {
				for n := 0; n < count && err == nil; n++ {
					if err = pub.Write(ctx, blob(n, size)); interval > 0 {
						time.Sleep(interval)
					}
				}
				return err
			}))
		}
		for _, result := range writing {
			s.ok(result())
		}
		grace := time.AfterFunc(500*time.Millisecond, stop)
		s.ok(reading())
		grace.Stop()
		stop()
		if arrived == publishers*count {
			return
		}
		t.Logf("try %d: %d of %d arrived; %+v", try, arrived, publishers*count, p.Stats())
		if *full {
			break
		}
	}
	t.Error("samples were lost")
}

// smallBuffer is what Linux gives a socket unless an administrator allows more.
const smallBuffer = 208 << 10

func bestEffortLoads(t *testing.T, load func(t *testing.T, delivery string, buffer int)) {
	for _, delivery := range bestEffort {
		t.Run(delivery, func(t *testing.T) { load(t, delivery, -1) })
		t.Run(delivery+" small buffer", func(t *testing.T) { load(t, delivery, smallBuffer) })
	}
}

func frames() int {
	if *full {
		return 100
	}
	return 5
}

func TestASuddenBurstArrivesWhole(t *testing.T) {
	bestEffortLoads(t, func(t *testing.T, delivery string, buffer int) { arrivesWhole(t, delivery, buffer, 1, 10_000, 64, 0) })
}

func TestCameraFramesArriveWithOnlySampleMaxSizeSet(t *testing.T) {
	bestEffortLoads(t, func(t *testing.T, delivery string, buffer int) {
		arrivesWhole(t, delivery+" large", buffer, 1, frames(), 2_000_000, time.Second/30)
	})
}

func TestTwoCamerasSendAtOnce(t *testing.T) {
	twoCameras := func(t *testing.T, delivery string, buffer int) {
		arrivesWhole(t, delivery+" large", buffer, 2, frames(), 2_000_000, time.Second/30)
	}
	bestEffortLoads(t, twoCameras)
	t.Run("reliable", func(t *testing.T) { twoCameras(t, "reliable", -1) })
}

func TestMaxRateCapsEveryDelivery(t *testing.T) {
	t.Parallel()
	const rate, volume = 1_000_000, 150_000
	scenes(t, []string{"classic", "stream", "reliable", "tcp", "inprocess"}, func(s *scene) {
		s.topic.MaxRate, s.topic.SampleMaxSize = rate, megabytes
		pub, sub := s.pair()
		start := time.Now()
		s.write(pub, 0, volume/1000, 1000)
		s.read(sub, 0, volume/1000, 1000)
		s.write(pub, 0, 1, volume)
		s.read(sub, 0, 1, volume)
		// A rate is paid for after sending, so it shows in the sample that follows.
		s.write(pub, 0, 1, 8)
		s.read(sub, 0, 1, 8)
		if least := time.Second * 2 * volume / rate * 3 / 4; time.Since(start) < least {
			s.Errorf("took %v, which is less than %v", time.Since(start), least)
		}
	})
}

func TestAWriteHeldByMaxRateEndsWithItsContext(t *testing.T) {
	t.Parallel()
	scenes(t, deliveries, func(s *scene) {
		s.topic.MaxRate, s.topic.SampleMaxSize = 100_000, megabytes
		pub, _ := s.pair()
		s.within(250*time.Millisecond, func() { s.fails(flood(s.briefly(), pub, 200_000), context.DeadlineExceeded) })
	})
}

func TestMaxRateSlowsNoOtherTopicOnThePort(t *testing.T) {
	t.Parallel()
	s := newScene(t, "classic large")
	s.domain.MetadataPort = 0
	capped := s.domain.AddTopic("Capped", "kit.Blob", s.topic.Port)
	capped.SampleMaxSize, capped.MaxRate = megabytes, 200_000
	p := s.join()
	slow, quick := publisherOf[*kit.Blob](s, p, capped.Name, nil), publisherOf[*kit.Blob](s, p, mainTopic, nil)
	sub := s.subscriber(nil)
	ctx, cancel := context.WithCancel(s.ctx)
	writing := s.background(func() error { return slow.Write(ctx, blob(0, 900_000)) })
	s.until("the capped sample is under way", func() bool { return slow.Stats().Bytes > 0 })
	s.write(quick, 0, 1, 8)
	s.read(sub, 0, 1, 8)
	cancel()
	s.fails(writing(), context.Canceled)
}

func TestStatsDescribeEveryEndpoint(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tcp")
	p := s.join()
	sub := subscriberOf[*kit.Blob](s, p, mainTopic, &ops.SubscriberOptions{Name: "reader"})
	pub := publisherOf[*kit.Blob](s, p, mainTopic, &ops.PublisherOptions{Name: "writer"})
	same(s, "connected to", s.event(sub.Events(), ops.Connected).Addr, pub.Addr())
	s.ok(pub.WaitForSubscribers(s.ctx, 1))
	s.queue(pub, sub, 0, 3, 1000)
	s.read(sub, 0, 1, 1000)

	stats := p.Stats()
	w, r := stats.Publishers[0], stats.Subscribers[0]
	same(s, "endpoints", len(stats.Publishers)+len(stats.Subscribers), 2)
	same(s, "publisher", fmt.Sprintln(w.Topic, w.Name, w.Samples, w.Bytes/1000, w.Subscribers, w.Drops), "Main writer 3 3 1 map[]\n")
	same(s, "subscriber", fmt.Sprintln(r.Topic, r.Name, r.Samples, r.Queued, r.QueuedBytes/1000, r.Connections), "Main reader 1 2 2 1\n")

	s.ok(pub.Close())
	s.event(sub.Events(), ops.Disconnected)
	same(s, "publishers after Close", len(p.Stats().Publishers), 0)
}
