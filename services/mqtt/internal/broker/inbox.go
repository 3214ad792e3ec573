package broker

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
)

// An Inbox is the queue of one reader within the broker.
type Inbox struct {
	b    *Broker
	name string
	wake bell.Bell
}

func (b *Broker) openInbox(opts engine.InboxOptions) *Inbox {
	in := &Inbox{b, opts.Name, bell.New()}
	opts.Wake = in.wake.Ring
	b.Do(func(e *engine.Engine) { e.OpenInbox(opts) })
	return in
}

// Drain hands over the oldest messages, up to most at a time, until ctx ends or handle fails.
// Handle returns how many it is done with; it gets the others again.
func (in *Inbox) Drain(ctx context.Context, most int, handle func([]*engine.Message) (int, error)) error {
	for ctx.Err() == nil {
		var messages []*engine.Message
		in.b.Do(func(e *engine.Engine) { messages = e.Peek(in.name, most) })
		if len(messages) == 0 {
			select {
			case <-in.wake:
			case <-ctx.Done():
			}
			continue
		}
		n, err := handle(messages)
		if in.b.Do(func(e *engine.Engine) { e.Done(in.name, n) }); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// Progress is how the reader of an inbox fares. It is safe for concurrent use.
type Progress struct {
	// Handled counts the messages that were passed on, and Failed those that were given up.
	Handled, Failed atomic.Uint64
	// Down is set while the other end cannot be reached.
	Down atomic.Bool
}

// A Task is what the reader of an inbox works with.
type Task struct {
	// Name is that of the inbox.
	Name   string
	Broker *Broker
	Inbox  *Inbox
	*Progress
	*Warner
}

// NewTask opens an inbox for a reader. Any earlier reader of that name must have stopped.
func (b *Broker) NewTask(opts engine.InboxOptions) Task {
	return Task{opts.Name, b, b.openInbox(opts), &Progress{}, newWarner(b.warn.log.With("name", opts.Name))}
}

// GiveUp counts and reports a message that is not passed on.
func (t Task) GiveUp(m *engine.Message, why error) {
	t.Failed.Add(1)
	t.Warn("a message is given up", "topic", m.Topic, "error", why)
}

// Backoff spaces out attempts: from about 0.1 s, doubling to about 13 s. The zero value starts afresh.
type Backoff struct{ failures int }

// Wait waits until it is time to try again. It reports false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool {
	pause := 100 * time.Millisecond << min(b.failures, 7)
	b.failures++
	select {
	case <-time.After(pause*3/4 + rand.N(pause/2)):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// A Warner logs each kind of warning at most once in ten seconds.
type Warner struct {
	log  *slog.Logger
	mu   sync.Mutex
	last map[string]time.Time
}

func newWarner(log *slog.Logger) *Warner { return &Warner{log: log, last: map[string]time.Time{}} }

// Warn is slog's. The message tells the kind, so it must be one of a fixed few.
func (w *Warner) Warn(message string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.last[message]) >= 10*time.Second {
		w.last[message] = time.Now()
		w.log.Warn(message, args...)
	}
}
