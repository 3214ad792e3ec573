package wide

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

// Delay is measured from when each sample was due to be written, so a late writer counts.
func BenchmarkSteadyLatency(b *testing.B) {
	for _, hertz := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(hertz, "Hz"), func(b *testing.B) {
			bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) { steady(b, time.Second/time.Duration(hertz), d) })
		})
	}
}

func steady(b *testing.B, period time.Duration, delivery func(*config.Topic)) {
	r := newRig(b, "kit.Blob", 1, delivery)
	sub := subscribe[*kit.Blob](r, r.to, 0)
	pub, ctx := publish[*kit.Blob](r, 0, 1), opstest.Context(b)
	time.Sleep(1500 * time.Millisecond) // until discovery has ruled out stock receivers, which are sent less
	delays := make([]time.Duration, 0, b.N)
	b.ResetTimer()
	start := time.Now()
	var reading sync.WaitGroup
	reading.Go(func() {
		var s ops.Sample[*kit.Blob]
		for len(delays) < b.N && sub.NextInto(ctx, &s) == nil {
			delays = append(delays, time.Since(start)-time.Duration(s.Data.Trailer))
		}
	})
	sample := blob(64)
	for i := range b.N {
		for sample.Trailer = int64(period) * int64(i); int64(time.Since(start)) < sample.Trailer; {
			if runtime.GOMAXPROCS(0) == 1 {
				time.Sleep(time.Microsecond)
			}
		}
		check(b, pub.Write(ctx, sample))
	}
	reading.Wait()
	if len(delays) < b.N {
		b.Fatalf("%d of %d samples arrived", len(delays), b.N)
	}
	slices.Sort(delays)
	b.ReportMetric(float64(delays[len(delays)/2])/1e3, "p50-µs")
	b.ReportMetric(float64(delays[len(delays)*99/100])/1e3, "p99-µs")
}

func BenchmarkCalls(b *testing.B) {
	for _, callers := range []int{1, 32} {
		b.Run(fmt.Sprint(callers, "callers"), func(b *testing.B) {
			bothDeliveries(b, func(b *testing.B, d func(*config.Topic)) { calls(b, callers, d) })
		})
	}
}

func calls(b *testing.B, callers int, delivery func(*config.Topic)) {
	r := newRig(b, "kit.SumRequest", 2, func(t *config.Topic) {
		if delivery(t); t.Name == topic(1) {
			t.DataType, t.Port = "kit.SumReply", opstest.Port(b)
		}
	})
	server, err := ops.NewServer[*kit.SumRequest, *kit.SumReply](r.to, topic(0), topic(1), nil)
	check(b, err)
	client, err := ops.NewClient[*kit.SumRequest, *kit.SumReply](r.from, topic(0), topic(1), nil)
	check(b, err)
	ctx := opstest.Context(b)
	go func() {
		_ = server.Serve(ctx, func(_ context.Context, s ops.Sample[*kit.SumRequest]) (*kit.SumReply, error) {
			return &kit.SumReply{Sum: int64(len(s.Data.Terms))}, nil
		})
	}()
	request := &kit.SumRequest{Terms: []int32{1, 2, 3}}
	var writers []func(context.Context, int) error
	for range callers {
		writers = append(writers, func(context.Context, int) error {
			_, err := client.Call(ctx, request)
			return err
		})
	}
	flow(b, writers, []reader{func(context.Context) (int64, error) { return 0, nil }}, func(int) int { return 1 })
}
