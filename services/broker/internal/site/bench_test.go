package site

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// BenchmarkKeep times 200-byte samples from Write until all are on disk. Both ways
// use the same broker settings, and a reliable topic so that none is lost.
func BenchmarkKeep(b *testing.B) {
	for name, keep := range map[string]func(*testing.B, *place) (await func()){"packed": keepPacked, "message-per-sample": keepEach} {
		b.Run(name, func(b *testing.B) {
			p := newPlace(b, "a", func(t *config.Topic) { t.Delivery = config.Reliable })
			await, pub, data := keep(b, p), p.publisher(), &foopackage.FooData{Text: strings.Repeat("x", 175)}
			check(b, pub.WaitForSubscribers(b.Context(), 1))
			b.ResetTimer()
			for range b.N {
				if err := pub.Write(b.Context(), data); err != nil {
					b.Fatal(err)
				}
			}
			await()
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "samples/s")
		})
	}
}

// keepPacked learns that all is stored by reading it back, which the time includes.
func keepPacked(b *testing.B, p *place) func() {
	p.run()
	topic, err := p.conn.Open(b.Context(), TopicName(p.name, "T"))
	check(b, err)
	reader, err := topic.Read(b.Context(), store.Position{})
	check(b, err)
	return func() {
		for n := 0; n < b.N; {
			e, err := reader.Next(b.Context())
			check(b, err)
			samples, _, err := entry.Samples(e.Body)
			check(b, err)
			n += len(samples)
		}
	}
}

// keepEach is the plain client at its fastest, with many messages under way.
func keepEach(b *testing.B, p *place) func() {
	nc, err := nats.Connect(p.address)
	check(b, err)
	b.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { b.Error(err) }))
	check(b, err)
	_, err = js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "plain"})
	check(b, err)
	sub, err := ops.NewSubscriber[*codec.Raw](p.program, "T", nil)
	check(b, err)
	done := make(chan error, 1)
	go func(ctx context.Context) {
		var err error
		for i := 0; i < b.N && err == nil; i++ {
			var s sample
			if s, err = sub.Next(ctx); err != nil {
				break
			}
			for err = jetstream.ErrTooManyStalledMsgs; errors.Is(err, jetstream.ErrTooManyStalledMsgs); {
				_, err = js.PublishAsync("plain", s.Data.Data)
			}
		}
		<-js.PublishAsyncComplete()
		done <- err
	}(b.Context())
	return func() { check(b, <-done) }
}
