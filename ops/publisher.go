package ops

import (
	"context"
	"errors"
	"net/netip"
	"time"
)

// PublisherOptions are the settings of a [Publisher].
type PublisherOptions struct {
	// Name reaches subscribers as Sample.Publisher.
	Name string
	// Key, if set, is sent in place of each sample's own.
	Key string
	// Address, as host:port, replaces that of a udp or tcp topic. A tcp
	// publisher given port 0 listens on a free one: see [Publisher.Addr].
	Address string
	// NoStamps leaves out the hashes and checksums that let our subscribers
	// refuse a damaged or mismatched sample, so that the bytes are exactly
	// those of stock OPS.
	NoStamps bool
	// CountPassive makes WaitForSubscribers and Confirm count passive
	// subscribers, such as a monitor or a recorder, too.
	CountPassive bool

	// StallTimeout is how long a reliable topic waits for a subscriber that
	// reads nothing, before it drops it. The default is 10 s.
	StallTimeout time.Duration
	// MaxLag, if set, lets a subscriber of a reliable topic fall this many
	// samples behind, and then drops it instead of waiting.
	MaxLag int
	// HistoryBytes bounds the memory of a topic's history. Past it the oldest
	// samples go, with a warning. The default holds 100,000 samples of 200 bytes.
	HistoryBytes int
	// Expect holds the names of subscribers that must get every sample of a
	// topic that is reliable or has useAck. While one is absent, Write waits, or
	// with useAck resends. Confirm and Close fail if one lacks a sample.
	Expect []string
}

// A Publisher writes samples to one topic.
type Publisher[T Data] struct{ w *writer }

// NewPublisher returns a publisher of the named topic.
func NewPublisher[T Data](p *Participant, topic string, opts *PublisherOptions) (*Publisher[T], error) {
	t, err := p.topic(topic, valueOf(opts).Address)
	if err != nil {
		return nil, err
	}
	return newPublisher[T](p, t, valueOf(opts))
}

func newPublisher[T Data](p *Participant, t *topic, opts PublisherOptions) (*Publisher[T], error) {
	class, err := classOf[T](t)
	if err != nil {
		return nil, err
	}
	w, err := p.newWriter(t, class, opts)
	if err != nil {
		return nil, t.wrap(err)
	}
	return &Publisher[T]{w}, nil
}

// Write publishes one sample. It encodes data before it returns, and neither
// keeps nor changes it.
//
// A lone sample is sent before Write returns. Those of a burst are batched, and
// then nil means queued. If sending a batch fails, the next Write returns
// [ErrSendFailed] and does not take its own sample; so do Flush and Close.
//
// Write waits, until ctx ends, where going faster would cost samples: for the
// slowest subscriber of a reliable topic, for the last sample's acknowledgement
// with useAck, for maxRate, for the fastest tcp client, and while a sudden burst
// gathers speed.
func (pub *Publisher[T]) Write(ctx context.Context, data T) error {
	w := pub.w
	if err := ctx.Err(); err != nil {
		return err
	}
	w.mu.Lock()
	err := w.put(ctx, data)
	if err == nil {
		err = w.dispatch(ctx)
	}
	w.mu.Unlock()
	if err != nil {
		return w.topic.wrap(err)
	}
	return nil
}

// WriteBatch is Write for many samples, at less cost for each. It stops at the
// first error, and returns how many samples it took.
func (pub *Publisher[T]) WriteBatch(ctx context.Context, batch []T) (n int, err error) {
	w := pub.w
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	came := w.p.now()
	for n < len(batch) {
		if err = w.put(ctx, batch[n]); err != nil {
			break
		}
		if n++; w.stream != nil && !w.hindered {
			n += addUsual(w.stream, batch[n:])
		}
	}
	if n > 0 {
		err = errors.Join(err, w.sendOrQueue(ctx, came))
		w.restartLooks()
	}
	return n, w.topic.wrap(err)
}

// Flush returns once everything written so far has been sent.
func (pub *Publisher[T]) Flush(ctx context.Context) error {
	return pub.w.locked(func() error { return pub.w.drain(ctx) })
}

// Confirm waits until the subscribers have everything written since they joined,
// and returns how many of them do. If that is none, or one that should have
// confirmed did not, the error wraps [ErrUnconfirmed].
//
// The topic must be reliable, or have useAck.
func (pub *Publisher[T]) Confirm(ctx context.Context) (subscribers int, err error) {
	err = pub.w.locked(func() error {
		subscribers, err = pub.w.out.confirm(ctx)
		return err
	})
	return subscribers, err
}

// WaitForSubscribers waits until at least n subscribers would get a sample that
// was written now. Use it in place of a sleep before the first write. Passive
// subscribers count only with CountPassive.
//
// Unless the topic is reliable, inprocess, or tcp with a fixed port, that takes
// metadata, which stock OPS sends only once a second.
func (pub *Publisher[T]) WaitForSubscribers(ctx context.Context, n int) error {
	return pub.w.topic.wrap(pub.w.waitForSubscribers(ctx, n))
}

// Addr returns the address that the publisher sends from or, on tcp, listens on.
func (pub *Publisher[T]) Addr() netip.AddrPort { return pub.w.conn.Info().Local }

// Events reports tcp connections, and subscribers that did not keep up.
func (pub *Publisher[T]) Events() <-chan Event { return pub.w.events }

// Stats returns the publisher's counters.
func (pub *Publisher[T]) Stats() PublisherStats { return pub.w.stats() }

// Close sends what is still queued and, with reliable delivery or useAck, waits
// for it to be confirmed. It gives up, with an error, after 10 s, or sooner if
// 0.7 s pass without progress.
func (pub *Publisher[T]) Close() error { return pub.w.close() }
