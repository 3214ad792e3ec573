package ops

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/transport"
)

// A writer is in a burst when it spends most of its time in system calls: twice
// running, a sample follows the last by less than half of what a send takes. It
// then queues samples, and sends each batch that fills. The first slower sample
// takes the queue with it. If none comes, a flusher goroutine sends the rest.
//
// The flusher cannot see whether the writer has more to come. At first it takes
// it that it has not, and sends at once. If the writer then goes straight on,
// the flusher tries holding back, for as long as batches keep filling.
const (
	quickWrites = 2
	maxQuickGap = 20 * time.Microsecond
	// Reading the clock costs as much as a sample, so the longer a burst has
	// lasted, the fewer of its samples do.
	samplesPerSkip = 16
	maxSkip        = 127
	// resumeGap is the longest pause after which a burst is the last one going on.
	resumeGap = 100 * time.Microsecond
	// The flusher that holds back looks at intervals between these two.
	minLookInterval = 100 * time.Microsecond
	maxLookInterval = time.Millisecond
)

// burst is the part of a writer that batches.
type burst struct {
	skip     int // samples that may yet be queued without a look at the clock
	skipped  int // what skip was at the last look
	quick    int // samples in a row
	lastLook time.Duration
	sendTook time.Duration
	madeWay  uint64 // the bytes sent at the last makeWay

	flushing bool // the flusher has been woken
	flushed  time.Duration
	holding  backoff       // tries of holding back
	batches  atomic.Uint64 // sent because they were full
	wake     chan bool     // whether to hold back
	flusher  sync.WaitGroup
}

// dispatch follows each put.
func (w *writer) dispatch(ctx context.Context) error {
	if w.skip--; w.skip >= 0 {
		return nil
	}
	return w.sendOrQueue(ctx, w.p.now())
}

// sendOrQueue deals with what the writer came with at the given time.
func (w *writer) sendOrQueue(ctx context.Context, came time.Duration) error {
	samples := w.skipped - max(w.skip, 0) + 1
	if came-w.lastLook < time.Duration(samples)*min(w.sendTook/2, maxQuickGap) {
		w.quick = min(w.quick+samples, samplesPerSkip*maxSkip)
	} else {
		w.quick = 0
	}
	if w.quick < quickWrites || w.closed {
		start := w.p.now()
		err := w.send(ctx, true)
		w.restartLooks()
		if samples == 1 { // otherwise it sent a backlog, which takes longer
			w.sendTook = w.lastLook - start
		}
		return err
	}
	w.lastLook, w.skipped = came, w.quick/samplesPerSkip
	if w.skip = w.skipped; !w.flushing {
		w.wakeFlusher(came)
	}
	return nil
}

// restartLooks keeps time that the library took from counting as the writer's.
func (w *writer) restartLooks() { w.lastLook, w.skip, w.skipped = w.p.now(), 0, 0 }

func (w *writer) wakeFlusher(now time.Duration) {
	w.flushing = true
	w.p.bursts.Add(1)
	if w.wake == nil {
		w.wake = make(chan bool, 1)
		w.flusher.Go(w.flushBursts)
	}
	w.wake <- now-w.flushed < resumeGap && w.holding.due()
}

// sendFull sends a batch that has filled.
func (w *writer) sendFull(ctx context.Context) error {
	w.batches.Add(1)
	err := w.send(ctx, false)
	if w.feedback != nil && w.topic.reliable() {
		// Reading confirmations here spares waking a thread for them.
		w.mu.Unlock()
		w.feedback.poll()
		w.mu.Lock()
	} else {
		w.makeWay()
	}
	w.restartLooks()
	return err
}

// makeWay lets subscribers in this process read, before their buffers fill. Go
// looks at its sockets only when a thread has nothing to run, or every 10 ms.
func (w *writer) makeWay() {
	const nap = 5 * time.Microsecond
	a := w.audience.Load()
	if a.crowded && a.limits.Buffer > 0 && w.bytes-w.madeWay >= uint64(a.limits.Buffer/8) {
		w.madeWay = w.bytes
		w.mu.Unlock()
		time.Sleep(nap)
		w.mu.Lock()
	}
}

func (w *writer) flushBursts() {
	for hold := range w.wake {
		w.mu.Lock()
		if added := w.added; hold {
			w.holdBack()
			w.holding.record(w.added != added)
		}
		// A paced send unlocks the writer, and whoever adds then must wake us again.
		w.flushing, w.skip, w.skipped = false, 0, 0
		if !w.stopped {
			w.keep(w.send(context.Background(), true))
		}
		w.restartLooks()
		w.flushed = w.lastLook
		w.mu.Unlock()
		w.p.bursts.Add(-1)
	}
}

// holdBack unlocks the writer for as long as it keeps filling batches.
func (w *writer) holdBack() {
	w.mu.Unlock()
	defer w.mu.Lock()
	for interval := minLookInterval; ; interval = min(4*interval, maxLookInterval) {
		batches := w.batches.Load()
		if interval < maxLookInterval {
			transport.Pause(interval)
		} else {
			time.Sleep(interval) // which, unlike Pause, holds no thread
		}
		if w.batches.Load() == batches {
			return
		}
	}
}

func (w *writer) stopFlusher() {
	if w.wake != nil {
		close(w.wake)
		w.flusher.Wait()
	}
}
