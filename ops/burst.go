package ops

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/transport"
)

// A writer is in a burst when it spends most of its time in system calls: twice
// running, a sample follows a send by less than half of what that send took.
// From then on it queues samples, and sends each batch that fills. A flusher
// goroutine, woken by the first sample queued, sends the rest.
//
// The flusher cannot see whether the writer has more to come. At first it takes
// it that it has not, and sends at once. If the writer then goes straight on,
// the flusher tries holding back, for as long as batches keep filling.
const (
	quickWrites = 2
	maxQuickGap = 20 * time.Microsecond
	// resumeGap is the longest pause after which a burst is the last one going on.
	resumeGap = 100 * time.Microsecond
	// The flusher that holds back looks at intervals between these two.
	minLookInterval = 50 * time.Microsecond
	maxLookInterval = time.Millisecond
)

// burst is the part of a writer that batches.
type burst struct {
	bursting           bool
	quick              int
	lastSend, sendTook time.Duration
	burstEnd           time.Duration
	holding            backoff       // tries of holding back
	batches            atomic.Uint64 // sent because they were full
	wake               chan bool     // whether to hold back
	flusher            sync.WaitGroup
}

// sendOrQueue follows a sample that is not part of a burst, and may start one.
func (w *writer) sendOrQueue(ctx context.Context) error {
	now := w.p.now()
	if gap := now - w.lastSend; gap < min(w.sendTook/2, maxQuickGap) {
		w.quick++
	} else {
		w.quick = 0
	}
	if w.quick < quickWrites || w.closed {
		err := w.send(ctx, true)
		w.lastSend = w.p.now()
		w.sendTook = w.lastSend - now
		return err
	}
	w.bursting = true
	w.p.bursts.Add(1)
	if w.wake == nil {
		w.wake = make(chan bool, 1)
		w.flusher.Go(w.flushBursts)
	}
	w.wake <- now-w.burstEnd < resumeGap && w.holding.due()
	return nil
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
	}
	return err
}

func (w *writer) flushBursts() {
	for hold := range w.wake {
		w.mu.Lock()
		if hold {
			w.holding.record(w.holdBack())
		}
		for w.bursting {
			// A paced send unlocks the writer, and others may add meanwhile.
			added := w.added
			w.flush()
			w.bursting = w.added != added
		}
		w.lastSend = w.p.now()
		w.burstEnd = w.lastSend
		w.mu.Unlock()
		w.p.bursts.Add(-1)
	}
}

// holdBack returns when the writer has stopped, and reports whether it went on
// at all.
func (w *writer) holdBack() (paid bool) {
	for interval := minLookInterval; ; paid = true {
		added, batches := w.added, w.batches.Load()
		w.mu.Unlock()
		transport.Pause(interval)
		for seen := w.batches.Load(); seen != batches; seen = w.batches.Load() {
			if batches, interval = seen, 4*interval; interval < maxLookInterval {
				transport.Pause(interval)
			} else {
				interval = maxLookInterval
				time.Sleep(interval) // which, unlike Pause, holds no thread
			}
		}
		w.mu.Lock()
		if w.added == added {
			return paid
		}
		// No batch has filled, so what is queued is growing old.
		w.flush()
		interval = minLookInterval
	}
}

func (w *writer) flush() {
	if !w.stopped {
		w.keep(w.send(context.Background(), true))
	}
}

func (w *writer) stopFlusher() {
	if w.wake != nil {
		close(w.wake)
		w.flusher.Wait()
	}
}
