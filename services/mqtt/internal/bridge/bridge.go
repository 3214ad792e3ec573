package bridge

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

const (
	keepAlive = 30 * time.Second
	// patience is how long the other broker may take over an answer.
	patience = 60 * time.Second
	// window is how many messages may be unacknowledged, each way.
	window = 256
	// maxStrikes is how many connections in a row one message may end, before it is given up.
	// That is how a broker of version 3.1.1 refuses, and it would block the queue for ever.
	maxStrikes = 10
)

// errRefused is wrapped by the error for a message that the other broker will never take.
var errRefused = errors.New("the other broker refused it")

var errNoRoute = errors.New("no route gives it a topic")

// errFull is the error for a message that the other broker has no room for now.
var errFull = errors.New("the other broker's quota is exceeded")

// A link is one connection, by either version of the protocol. Messages travel at QoS 1.
type link interface {
	// publish sends m under a name. The function that it returns waits for the outcome.
	publish(ctx context.Context, name string, m *engine.Message) func() error
	close()
}

// A Bridge is a client of another broker.
type Bridge struct {
	config  Config
	strikes int    // against the oldest message
	token   string // is random, and marks what has crossed
	replays replays
	broker.Task
}

// New checks a configuration, which must have a ClientID.
func New(config Config) (*Bridge, error) {
	return &Bridge{config: config, token: rand.Text()[:8]}, config.check()
}

// Queue describes the bridge's inbox.
func (b *Bridge) Queue() engine.InboxOptions {
	return engine.InboxOptions{Class: Class, Filters: b.config.Out.filters(), Store: true, StoreAll: true, Retained: true}
}

// Run keeps the bridge connected until ctx ends.
func (b *Bridge) Run(ctx context.Context, task broker.Task) {
	b.Task = task
	var backoff broker.Backoff
	for again := true; again; again = backoff.Wait(ctx) {
		began := time.Now()
		if err := b.connect(ctx); ctx.Err() == nil {
			b.Warn("the bridge is down, and will try again", "error", err)
		}
		if !b.Down.Swap(true) && b.strikes == 0 && time.Since(began) > 5*time.Second {
			backoff = broker.Backoff{}
		}
	}
}

// connect runs one connection, and returns why it ended.
func (b *Bridge) connect(ctx context.Context) error {
	ctx, lost := context.WithCancelCause(ctx)
	defer lost(nil)
	conn, err := b.config.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now().Add(time.Second)) }) // frees a write that is stuck
	open := b.openV5
	if b.config.Protocol == legacy {
		open = b.openV3
	}
	acks := b.startAcker(lost)
	defer close(acks.stopped)
	l, err := open(ctx, conn, acks, lost)
	if err != nil {
		return err
	}
	defer l.close()
	defer acks.flush()
	b.Down.Store(false)
	return b.Inbox.Drain(ctx, window, func(batch []*engine.Message) (int, error) { return b.send(ctx, l, batch) })
}

func (b *Bridge) send(ctx context.Context, l link, batch []*engine.Message) (int, error) {
	if b.strikes > 0 {
		batch = batch[:1]
	}
	outcomes := make([]func() error, len(batch))
	for i, m := range batch {
		switch name, ok := b.config.Out.rename(m.Topic); {
		case !ok || topic.CheckName(name) != nil:
			outcomes[i] = func() error { return errNoRoute }
		case slices.Contains(m.Props, b.mark("out")):
			outcomes[i] = func() error { return errLoop }
		default:
			outcomes[i] = l.publish(ctx, name, m)
		}
	}
	for i, outcome := range outcomes {
		switch err := outcome(); {
		case err == nil:
			b.Handled.Add(1)
		case errors.Is(err, errRefused), errors.Is(err, errNoRoute), errors.Is(err, errLoop):
			b.GiveUp(batch[i], err)
		case errors.Is(err, errFull):
			b.strikes = 1 // so that it is tried alone, and those after it are not repeated
			return i, err
		case errors.Is(err, errSilent): // says nothing against the message
			return i, err
		case b.strikes < maxStrikes:
			b.strikes++
			return i, err
		default:
			b.strikes = 0
			b.GiveUp(batch[i], err)
			return i + 1, err
		}
		b.strikes = 0
	}
	return len(batch), nil
}

var errSilent = errors.New("the other broker does not answer")

// await waits for an answer from the other broker.
func await[T any](ctx context.Context, answer <-chan T) (value T, err error) {
	select {
	case value = <-answer:
	case <-time.After(patience):
		err = errSilent
	case <-ctx.Done():
		select {
		case value = <-answer: // it came just before the end
		default:
			err = context.Cause(ctx)
		}
	}
	return value, err
}

// refusedFilter warns, and lets the other topics go on.
func (b *Bridge) refusedFilter(filter string) {
	b.Warn("the other broker refused a subscription", "filter", filter)
}
