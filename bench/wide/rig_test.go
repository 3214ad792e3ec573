package wide

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

// A rig is a domain with one participant that sends and one that receives.
type rig struct {
	b        *testing.B
	domain   *config.Domain
	from, to *ops.Participant
}

// newRig makes the topics T0, T1 and so on, which share a port.
func newRig(b *testing.B, dataType string, topics int, change func(*config.Topic)) *rig {
	r := &rig{b: b, domain: opstest.Domain(b)}
	port := opstest.Port(b)
	for i := range topics {
		t := r.domain.AddTopic(topic(i), dataType, port)
		t.SampleMaxSize = 1 << 20
		change(t)
	}
	r.from, r.to = r.join(), r.join()
	return r
}

func (r *rig) join() *ops.Participant {
	return opstest.Join(r.b, r.domain, &ops.Options{Logger: slog.New(slog.DiscardHandler)})
}

func topic(i int) string { return fmt.Sprint("T", i) }

func reliable(t *config.Topic) { t.Delivery = config.Reliable }
func classic(*config.Topic)    {}

func check(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

func subscribe[T ops.Data](r *rig, p *ops.Participant, i int) *ops.Subscriber[T] {
	sub, err := ops.NewSubscriber[T](p, topic(i), nil)
	check(r.b, err)
	return sub
}

func publish[T ops.Data](r *rig, i, subscribers int) *ops.Publisher[T] {
	pub, err := ops.NewPublisher[T](r.from, topic(i), nil)
	check(r.b, err)
	check(r.b, pub.WaitForSubscribers(opstest.Context(r.b), subscribers))
	return pub
}

// A reader takes one sample, and returns how many were lost before it.
type reader func(context.Context) (lost int64, err error)

func nextInto[T ops.Data](sub *ops.Subscriber[T]) reader {
	var s ops.Sample[T]
	return func(ctx context.Context) (int64, error) {
		err := sub.NextInto(ctx, &s)
		return s.Lost, err
	}
}

// flow times b.N samples, dealt out among the writers, until each reader has had
// its share of them. It reports samples a second at each reader, and the loss.
func flow(b *testing.B, writers []func(context.Context, int) error, readers []reader, share func(reader int) int) {
	reading, stop := context.WithCancel(b.Context())
	defer stop()
	var got atomic.Int64
	var readersDone, writersDone sync.WaitGroup
	wanted := 0
	b.ReportAllocs()
	b.ResetTimer()
	for i, read := range readers {
		n := int64(share(i))
		wanted += int(n)
		readersDone.Go(func() {
			var seen, missed int64
			for seen+missed < n {
				lost, err := read(reading)
				if err != nil {
					break
				}
				seen, missed = seen+1, missed+lost
			}
			got.Add(seen)
		})
	}
	for i, write := range writers {
		writersDone.Go(func() {
			for n := i; n < b.N; n += len(writers) {
				if err := write(reading, n); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	writersDone.Wait()
	defer time.AfterFunc(2*time.Second, stop).Stop() // a lost tail is never reported
	readersDone.Wait()
	b.StopTimer()
	delivered := float64(got.Load()) / float64(wanted)
	b.ReportMetric(delivered*float64(b.N)/b.Elapsed().Seconds()/1e6, "M/s")
	b.ReportMetric(100*(1-delivered), "%lost")
}

func writerOf[T ops.Data](pub *ops.Publisher[T], samples ...T) func(context.Context, int) error {
	return func(ctx context.Context, n int) error { return pub.Write(ctx, samples[n%len(samples)]) }
}

// oneToOne times samples from one publisher to one subscriber.
func oneToOne[T ops.Data](b *testing.B, change func(*config.Topic), read func(*ops.Subscriber[T]) reader, samples ...T) {
	r := newRig(b, samples[0].OPSType().Name, 1, change)
	sub := subscribe[T](r, r.to, 0)
	pub := publish[T](r, 0, 1)
	flow(b, []func(context.Context, int) error{writerOf(pub, samples...)}, []reader{read(sub)}, func(int) int { return b.N })
}
