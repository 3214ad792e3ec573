package ops

import (
	"context"
	"fmt"
	"time"

	"github.com/opscast/opscast/transport"
)

// allowance returns how many datagrams of a size may go out at once.
func (w *writer) allowance(size int) int {
	if a := w.audience.Load(); a != w.paced {
		w.paced = a
		w.pacer.SetLimits(a.limits)
	}
	return w.pacer.Allowance(size)
}

// transmit sends packets that allowance has let through, and pays for them.
func (w *writer) transmit(packets []transport.Packet, datagrams, bytes int) error {
	err := w.conn.Send(packets)
	if err == nil {
		w.bytes += uint64(bytes)
	} else {
		err = fmt.Errorf("%w: %w", ErrSendFailed, err)
	}
	w.pacer.Sent(w.p.now(), datagrams, bytes)
	w.due = w.pacer.Due()
	w.hindered = w.hindered || w.clientsBehind()
	return err
}

// catchUpTime is how often a writer looks whether its tcp clients have caught up.
const catchUpTime = 200 * time.Microsecond

func (w *writer) clientsBehind() bool { return w.listener != nil && w.conn.Info().Behind }

// pause waits, in the middle of a send, until the pacer lets it go on.
func (w *writer) pause(ctx context.Context) error {
	if w.due == 0 {
		return nil
	}
	w.sending, w.hindered = true, true
	defer func() {
		w.sending = false
		w.notify()
	}()
	w.makeWay() // a short sleep keeps its thread, and so lets nobody look at the sockets
	for now := w.p.now(); now < w.due; now = w.p.now() {
		if w.stopped {
			return ErrClosed
		}
		if err := w.sleep(ctx, w.due-now, w.changed.next()); err != nil {
			return err
		}
	}
	return nil
}

// sleep unlocks the writer for d, or until something has changed.
func (w *writer) sleep(ctx context.Context, d time.Duration, changed <-chan struct{}) error {
	w.mu.Unlock()
	defer w.mu.Lock()
	// Timers are only good to a millisecond, and Pause cannot be cut short.
	if d < 2*time.Millisecond {
		transport.Pause(d)
		return ctx.Err()
	}
	timer := time.NewTimer(d - time.Millisecond)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-changed:
	case <-ctx.Done():
	}
	return ctx.Err()
}
