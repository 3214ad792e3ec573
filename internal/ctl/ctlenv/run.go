package ctlenv

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/ops/config"
)

const (
	// A batch grows only as its topic needs, and stays small for large samples,
	// since each place in it keeps the memory of the largest that it has held.
	maxBatch      = 256
	maxBatchBytes = 16 << 20

	// maxQueued bounds the queues of all topics together, each of which has a limit of its own.
	maxQueued  = 1 << 30
	shedPeriod = 100 * time.Millisecond
)

// Run hands over samples until ctx ends or handle fails, and returns that
// error. Calls of handle never overlap, and a batch is valid only during its
// call. Each topic's samples come in order; across topics, Received tells.
func (w *Watch) Run(ctx context.Context, handle func(t *Watched, batch []Sample) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var mu sync.Mutex
	var failure error
	for _, t := range w.Topics {
		group.Go(func() error {
			return t.read(ctx, func(batch []Sample) error {
				mu.Lock()
				defer mu.Unlock()
				if failure == nil {
					failure = handle(t, batch)
				}
				return failure
			})
		})
	}
	if len(w.Topics) > 1 {
		group.Go(func() error {
			for Sleep(ctx, shedPeriod) == nil {
				if mu.TryLock() { // nothing waits, then
					mu.Unlock()
				} else {
					w.shed(maxQueued)
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (t *Watched) read(ctx context.Context, handle func([]Sample) error) error {
	batch := make([]Sample, 1)
	for {
		n, err := t.Sub.NextBatch(ctx, batch)
		if err != nil {
			return err
		}
		batch[0].Lost += t.untold.Swap(0)
		if err := handle(batch[:n]); err != nil {
			return err
		}
		if n == len(batch) && 2*n <= min(maxBatch, maxBatchBytes/t.SampleMaxSize) {
			batch = append(batch, make([]Sample, n)...)
		}
	}
}

// shed drops the oldest samples of the longest queues, if all together hold over
// limit bytes. It spares the topics whose publishers wait for this watch.
func (w *Watch) shed(limit int) {
	queued, total := make([]int, len(w.Topics)), 0
	for i, t := range w.Topics {
		if !w.active || t.Delivery != config.Reliable {
			queued[i] = t.Sub.Stats().QueuedBytes
			total += queued[i]
		}
	}
	if total <= limit {
		return
	}
	share := limit / len(w.Topics)
	above := 0
	for _, n := range queued {
		above += max(0, n-share)
	}
	for i, t := range w.Topics {
		if queued[i] <= share {
			continue
		}
		keep := queued[i] - int(float64(queued[i]-share)*float64(total-limit)/float64(above))
		for left := t.Sub.Stats().Queued; left > 0 && t.Sub.Stats().QueuedBytes > keep; left-- {
			if s, ok := t.Sub.TryNext(); ok {
				t.shed.Add(1)
				t.untold.Add(1 + s.Lost)
			}
		}
	}
}

// Shed returns how many samples were dropped because the queues of all topics
// together were full. They also show in the Lost of a later sample.
func (t *Watched) Shed() uint64 { return t.shed.Load() }
