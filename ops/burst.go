package ops

import (
	"context"
	"sync"
	"time"

	"github.com/opscast/opscast/transport"
)

// A writer is in a burst when it spends most of its time in system calls: twice
// running, a sample follows a send by less than half of what that send took.
// From then on it queues samples, and sends each batch that fills. A flusher
// goroutine sends the rest as soon as it finds that the writer has stopped.
const (
	quickWrites = 2
	maxQuickGap = 20 * time.Microsecond
	// The flusher looks at once, and then at growing intervals, so that it takes
	// little from a long burst.
	minLookInterval = 50 * time.Microsecond
	maxLookInterval = time.Millisecond
	// stillTime is how long it watches before it takes a writer for stopped.
	stillTime = 2 * time.Microsecond
)

// burst is the part of a writer that batches.
type burst struct {
	bursting           bool
	quick              int
	lastSend, sendTook time.Duration
	batches            uint64 // sent because they were full
	wake               bell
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
		w.wake = newBell()
		w.flusher.Go(w.flushBursts)
	}
	w.wake.ring()
	return nil
}

// sendFull sends a batch that has filled.
func (w *writer) sendFull(ctx context.Context) error {
	w.batches++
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
	for range w.wake {
		var batches uint64
		for interval := time.Duration(0); !w.look(&batches, interval > 0); {
			interval = min(max(2*interval, minLookInterval), maxLookInterval)
			transport.Pause(interval)
		}
		w.p.bursts.Add(-1)
	}
}

// look ends the burst if the writer has stopped. If the writer goes on but has
// filled no batch since the last look, it sends what there is.
func (w *writer) look(batches *uint64, again bool) (ended bool) {
	w.mu.Lock()
	added := w.added
	w.mu.Unlock()
	for end := w.p.now() + stillTime; w.p.now() < end; {
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	ended = w.added == added
	if !w.stopped && (ended || again && w.batches == *batches) {
		w.keep(w.send(context.Background(), true))
		w.lastSend = w.p.now()
	}
	// A paced send unlocks the writer, and others may have added since.
	ended = ended && w.added == added
	*batches, w.bursting = w.batches, !ended
	return ended
}

func (w *writer) stopFlusher() {
	if w.wake != nil {
		close(w.wake)
		w.flusher.Wait()
	}
}
