//go:build !race

package ops_test

import (
	"runtime"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
)

// Allocations are counted over the whole process, where timers and metadata make
// a few of their own. One for each sample, or for each batch, is far above that.
func TestSteadyStateAllocatesNothing(t *testing.T) {
	const rounds, allowed = 2000, 100
	for name, c := range map[string]struct {
		samples int
		batched bool
	}{"lone samples": {1, false}, "bursts": {64, false}, "batches": {64, true}} {
		t.Run(name, func(t *testing.T) {
			scenes(t, []string{"classic", "stream", "reliable", "reliable keyed"}, func(s *scene) {
				s.domain.MetadataPort = 0
				sub, pub := s.subscriber(nil), s.publisher(0, nil)
				out, in := make([]*kit.Blob, c.samples), make([]blobSample, c.samples)
				for i := range out {
					out[i] = keyedBlob("key", i)
				}
				round := func() {
					if c.batched {
						s.ok(errorOf(pub.WriteBatch(s.ctx, out)))
						for got := 0; got < len(in); {
							n, err := sub.NextBatch(s.ctx, in[got:])
							s.ok(err)
							got += n
						}
						return
					}
					for _, b := range out {
						s.ok(pub.Write(s.ctx, b))
					}
					for range out {
						s.ok(sub.NextInto(s.ctx, &in[0]))
					}
				}
				allocations := func() uint64 {
					var before, after runtime.MemStats
					runtime.ReadMemStats(&before)
					for range rounds {
						round()
					}
					runtime.ReadMemStats(&after)
					return after.Mallocs - before.Mallocs
				}
				// Buffers first grow to their working size, which for a reliable
				// publisher is all that it keeps for those yet to join.
				n := allocations()
				for warmUps := 15; warmUps > 0 && n > allowed; warmUps-- {
					n = allocations()
				}
				if n > allowed {
					s.Errorf("%d allocations in %d rounds of %d samples", n, rounds, c.samples)
				}
			})
		})
	}
}
