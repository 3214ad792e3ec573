package wide

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/kit/kit/geo"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

func blob(n int) *kit.Blob { return &kit.Blob{Body: make([]byte, n)} }

func bothDeliveries(b *testing.B, run func(b *testing.B, delivery func(*config.Topic))) {
	b.Run("classic", func(b *testing.B) { run(b, classic) })
	b.Run("reliable", func(b *testing.B) { run(b, reliable) })
}

func BenchmarkMixedSizes(b *testing.B) {
	for _, largest := range []int{200, 2000, 20000} {
		random := rand.New(rand.NewPCG(1, 2))
		samples := make([]*kit.Blob, 257)
		for i := range samples {
			samples[i] = blob(random.IntN(largest))
		}
		b.Run(fmt.Sprint("to", largest), func(b *testing.B) {
			bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) { oneToOne(b, d, nextInto, samples...) })
		})
	}
}

func texts() []*kit.Scalars {
	samples := make([]*kit.Scalars, 100)
	for i := range samples {
		samples[i] = &kit.Scalars{Medium: int32(i), Precise: 0.5, Text: fmt.Sprintf("reading %03d", i)}
		samples[i].Key = fmt.Sprintf("unit-%02d", i)
	}
	return samples
}

func BenchmarkStrings(b *testing.B) {
	bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) { oneToOne(b, d, nextInto, texts()...) })
}

func BenchmarkMessagePack(b *testing.B) {
	bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) {
		oneToOne(b, func(t *config.Topic) { d(t); t.Encoding = config.EncodingMsgpack }, nextInto, texts()...)
	})
}

func BenchmarkNestedAndVirtual(b *testing.B) {
	for _, n := range []int{10, 100} {
		d := &kit.Drawing{Any: &kit.Ring{Notches: []int32{1, 2}}, Path: make([]geo.Point, n)}
		for range n / 2 {
			d.Layers = append(d.Layers, &kit.Circle{Radius: 1}, &kit.Shape{Label: "plain"})
		}
		b.Run(fmt.Sprint(2*n+6, "objects"), func(b *testing.B) { oneToOne(b, reliable, nextInto, d) })
	}
}

func BenchmarkAlternatingClasses(b *testing.B) {
	bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) {
		oneToOne[kit.AnyShape](b, d, nextInto, &kit.Shape{}, &kit.Circle{}, &kit.Ring{})
	})
}

func BenchmarkReads(b *testing.B) {
	b.Run("NextInto", func(b *testing.B) { oneToOne(b, reliable, nextInto, blob(64)) })
	b.Run("Next", func(b *testing.B) {
		oneToOne(b, reliable, func(sub *ops.Subscriber[*kit.Blob]) reader {
			return func(ctx context.Context) (int64, error) {
				s, err := sub.Next(ctx)
				return s.Lost, err
			}
		}, blob(64))
	})
	b.Run("All", func(b *testing.B) {
		r := newRig(b, "kit.Blob", 1, reliable)
		sub := subscribe[*kit.Blob](r, r.to, 0)
		all := func(ctx context.Context) (int64, error) { return 0, take(sub.All(ctx), b.N) }
		flow(b, []func(context.Context, int) error{writerOf(publish[*kit.Blob](r, 0, 1), blob(64))}, []reader{all}, func(int) int { return 1 })
	})
}

func take(samples iter.Seq2[ops.Sample[*kit.Blob], error], n int) error {
	for _, err := range samples {
		if n--; n == 0 || err != nil {
			return err
		}
	}
	return nil
}

func BenchmarkTransports(b *testing.B) {
	for _, transport := range []config.Transport{config.Multicast, config.UDP, config.TCP, config.InProcess} {
		b.Run(string(transport), func(b *testing.B) {
			r := newRig(b, "kit.Blob", 1, func(t *config.Topic) {
				if t.Transport = transport; transport != config.Multicast {
					t.Port = 0
				}
			})
			if transport == config.InProcess {
				r.to = r.from
			}
			read := nextInto(subscribe[*kit.Blob](r, r.to, 0))
			write := writerOf(publish[*kit.Blob](r, 0, 1), blob(64))
			flow(b, []func(context.Context, int) error{write}, []reader{read}, func(int) int { return b.N })
		})
	}
}

func fan(b *testing.B, publishers, subscribers int, delivery func(*config.Topic)) {
	r := newRig(b, "kit.Blob", 1, delivery)
	var readers []reader
	var writers []func(context.Context, int) error
	for range subscribers {
		readers = append(readers, nextInto(subscribe[*kit.Blob](r, r.join(), 0)))
	}
	for range publishers {
		writers = append(writers, writerOf(publish[*kit.Blob](r, 0, subscribers), blob(64)))
	}
	flow(b, writers, readers, func(int) int { return b.N })
}

func BenchmarkSubscribers(b *testing.B) {
	for _, n := range []int{1, 4, 16, 160} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) { fan(b, 1, n, d) })
		})
	}
}

func BenchmarkPublishers(b *testing.B) {
	for _, n := range []int{8, 80} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) { fan(b, n, 1, d) })
		})
	}
}

// One goroutine writes to each topic in turn, and each has a goroutine that reads.
func BenchmarkTopics(b *testing.B) {
	for _, n := range []int{100, 1000} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) {
				r := newRig(b, "kit.Blob", n, d)
				readers, pubs := make([]reader, n), make([]*ops.Publisher[*kit.Blob], n)
				for i := range n {
					readers[i] = nextInto(subscribe[*kit.Blob](r, r.to, i))
				}
				for i := range n {
					pubs[i] = publish[*kit.Blob](r, i, 1)
				}
				sample := blob(64)
				write := func(ctx context.Context, i int) error { return pubs[i%n].Write(ctx, sample) }
				flow(b, []func(context.Context, int) error{write}, readers, func(i int) int { return (b.N + n - 1 - i) / n })
			})
		})
	}
}

// Only one sample in a thousand is of the topic that is wanted.
func BenchmarkUnwantedTopic(b *testing.B) {
	r := newRig(b, "kit.Blob", 2, classic)
	read := nextInto(subscribe[*kit.Blob](r, r.to, 0))
	pubs, sample := [...]*ops.Publisher[*kit.Blob]{publish[*kit.Blob](r, 0, 1), publish[*kit.Blob](r, 1, 0)}, blob(64)
	write := func(ctx context.Context, i int) error { return pubs[min(i%1000, 1)].Write(ctx, sample) }
	flow(b, []func(context.Context, int) error{write}, []reader{read}, func(int) int { return (b.N + 999) / 1000 })
}

// Each operation is a late subscriber that reads the history of every key.
func BenchmarkHistory(b *testing.B) {
	for _, keys := range []int{10_000, 100_000} {
		b.Run(strconv.Itoa(keys), func(b *testing.B) {
			r := newRig(b, "kit.Blob", 1, func(t *config.Topic) { t.Delivery, t.HistoryDepth = config.Reliable, 1 })
			ctx, pub, sample := opstest.Context(b), publish[*kit.Blob](r, 0, 0), blob(16)
			for i := range keys {
				sample.Key = strconv.Itoa(i)
				check(b, pub.Write(ctx, sample))
			}
			check(b, pub.Flush(ctx))
			for b.Loop() {
				sub := subscribe[*kit.Blob](r, r.to, 0)
				check(b, take(sub.All(ctx), keys))
				check(b, sub.Close())
			}
		})
	}
}
