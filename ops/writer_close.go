package ops

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// How long Close goes on without progress, and in all.
const (
	closePatience = 700 * time.Millisecond
	closeLimit    = 10 * time.Second
)

// shutDown is the body of close.
func (w *writer) shutDown() error {
	ctx, stopWatching := w.watchProgress()
	w.mu.Lock()
	w.closed, w.hindered = true, true
	w.notify()
	err := w.drain(ctx)
	if finishErr := w.out.finish(ctx); err == nil {
		err = finishErr
	}
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("closed with samples still queued or %w", ErrUnconfirmed)
	}
	w.stopped = true
	w.notify()
	w.mu.Unlock()
	stopWatching()

	closeErr := w.p.closeSender(w)
	if closeErr != nil { // a tcp client has been left short
		closeErr = fmt.Errorf("%w: %w", ErrUnconfirmed, closeErr)
	}
	w.out.stop()
	w.stopFlusher()
	w.p.withdraw(func() { delete(w.p.writers, w) })
	close(w.events)
	if err = errors.Join(err, closeErr); err != nil && !w.topic.internal {
		// Close is usually deferred, and then nobody sees its error.
		w.p.log.Warn("ops: samples may have been lost at Close", "topic", w.topic.Name, "cause", err)
	}
	return w.topic.wrap(err)
}

// watchProgress returns a context that ends when Close has waited long enough.
func (w *writer) watchProgress() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer cancel()
		const look = closePatience / 7
		ticker := time.NewTicker(look)
		defer ticker.Stop()
		seen := w.progress.Load()
		socket, patience := w.topic.lossless() && !w.topic.streamed(), closePatience
		if socket && w.topic.MaxRate == 0 {
			patience = 2 * look
		}
		for total, still := time.Duration(0), time.Duration(0); total < closeLimit && still < patience; {
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
			total, still = total+look, still+look
			if now := w.progress.Load(); now != seen {
				seen, still = now, 0
			}
		}
		// A long sample for a stuck tcp peer holds the lock, and ends only with its
		// socket. Closing that takes its own time, so it starts early.
		if socket {
			_ = w.p.closeSender(w) // shutDown closes it again, and reports
		}
	})
	return ctx, func() {
		close(stopped)
		watcher.Wait()
	}
}
