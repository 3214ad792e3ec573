package wide

import (
	"syscall"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops/config"
)

// One participant has a publisher and a waiting subscriber on each of 100 topics,
// each with a port of its own. Peak memory is the process's, so run each case alone.
func BenchmarkIdle(b *testing.B) {
	bothDeliveries(b, func(b *testing.B, delivery func(*config.Topic)) {
		const topics = 100
		r := newRig(b, "kit.Blob", topics, func(t *config.Topic) { delivery(t); t.Port = opstest.Port(b) })
		check(b, r.to.Close())
		for i := range topics {
			sub := subscribe[*kit.Blob](r, r.from, i)
			publish[*kit.Blob](r, i, 1)
			go func() { _, _ = sub.Next(b.Context()) }()
		}
		time.Sleep(3 * time.Second)
		before, _ := usage(b)
		for b.Loop() {
			time.Sleep(time.Second)
		}
		after, peak := usage(b)
		b.ReportMetric(100*float64(after-before)/float64(b.Elapsed()), "%core")
		b.ReportMetric(float64(peak)/1e6, "peak-MB")
	})
}

func usage(b *testing.B) (cpu time.Duration, peak int64) {
	var u syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), u.Maxrss << 10
}
