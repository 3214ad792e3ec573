package ops

import (
	"context"
	"iter"
	"net/netip"
	"time"

	"github.com/opscast/opscast/ops/internal/record"
)

// SubscriberOptions are the settings of a [Subscriber].
type SubscriberOptions struct {
	// Name is what publishers of a reliable or acknowledged topic call it.
	Name string
	// Address, as host:port, replaces that of a udp or tcp topic. A udp
	// subscriber given port 0 binds a free one: see [Subscriber.Addr].
	Address string

	// Keys, if any, are the only keys that are delivered.
	Keys []string
	// MinSeparation drops a sample that arrives sooner than this after the last
	// one kept of the same key.
	MinSeparation time.Duration
	// Deadline reports a [DeadlineMissed] event each time that this long passes
	// with no sample of a wanted key.
	Deadline time.Duration
	// Validate drops samples that break the IDL's range, maxarrlen or maxstrlen.
	Validate bool

	// QueueSamples and QueueBytes bound what waits to be read. The defaults are
	// 500,000 samples and 32 MiB, or two of the topic's largest samples if that
	// is more. A full queue drops its oldest, unless the topic is reliable.
	QueueSamples, QueueBytes int
	// Passive subscribers only watch: they never hold a publisher back, and do
	// not acknowledge.
	Passive bool
	// BusyPoll makes a waiting Next spin instead of sleep. That takes a whole
	// core, and saves the time of waking it.
	BusyPoll bool
	// Expect names publishers of a topic with useAck. The subscriber goes on
	// registering until it has heard each.
	Expect []string
}

// A Sample is data that was received, with what is known of its journey.
type Sample[T Data] struct {
	Data T
	// Publisher is the sender's name, if it has one, and Source its address.
	Publisher string
	Source    netip.AddrPort
	// ID counts the samples of one publisher.
	ID int64
	// Lost is how many samples this subscriber missed since the one before,
	// for any reason but its own filters. Stats gives the reasons.
	Lost int64
	// Received is when it was read from the network: see Options.ArrivalTimes.
	Received time.Time
	// History marks a sample from the publisher's history: one from before the
	// subscriber joined, or from a time when it was cut off.
	History bool
}

// A Subscriber receives the samples of one topic. They queue until they are
// read, and are decoded in the goroutine that reads them.
type Subscriber[T Data] struct {
	in *inbox
	// These are guarded by in.cursor.mu.
	dec    *sampleDecoder[T]
	filter func(T) bool
}

// NewSubscriber returns a subscriber of the named topic. On multicast it gets
// every sample that is written after it returns.
func NewSubscriber[T Data](p *Participant, topic string, opts *SubscriberOptions) (*Subscriber[T], error) {
	t, err := p.topic(topic, valueOf(opts).Address)
	if err != nil {
		return nil, err
	}
	return newSubscriber[T](p, t, valueOf(opts), inboxExtras{})
}

func newSubscriber[T Data](p *Participant, t *topic, opts SubscriberOptions, extras inboxExtras) (*Subscriber[T], error) {
	dec, err := newSampleDecoder[T](p, t, opts.Validate)
	if err != nil {
		return nil, err
	}
	if opts.MinSeparation > 0 || opts.Deadline > 0 || extras.latest != nil {
		second, _ := newSampleDecoder[T](p, t, opts.Validate) // it cannot fail where the first did not
		extras.vet = second.vetter(opts.Validate)
	}
	in, err := p.newInbox(t, opts, extras)
	if err != nil {
		return nil, t.wrap(err)
	}
	return &Subscriber[T]{in: in, dec: dec}, nil
}

// Next waits for a sample, which is the caller's for good. Its error is that of
// ctx, or [ErrClosed]; a sample that cannot be decoded is counted and skipped.
func (sub *Subscriber[T]) Next(ctx context.Context) (s Sample[T], err error) {
	err = sub.NextInto(ctx, &s)
	return s, err
}

// NextInto is Next without allocation: it overwrites s, and reuses the memory
// of s.Data unless that is nil or T is an interface. After an error s holds
// nothing of use.
func (sub *Subscriber[T]) NextInto(ctx context.Context, s *Sample[T]) error {
	c := &sub.in.cursor
	for {
		if err := ctx.Err(); err != nil {
			sub.in.passOn()
			return err
		}
		c.mu.Lock()
		ok := sub.take(s)
		c.mu.Unlock()
		if ok {
			sub.in.passOn()
			return nil
		}
		if err := sub.in.wait(ctx); err != nil {
			return err
		}
	}
}

// NextBatch waits for a sample, and then fills as much of batch as it can
// without waiting, as NextInto would. It returns how many it filled.
func (sub *Subscriber[T]) NextBatch(ctx context.Context, batch []Sample[T]) (int, error) {
	if len(batch) == 0 {
		return 0, nil
	}
	if err := sub.NextInto(ctx, &batch[0]); err != nil {
		return 0, err
	}
	c := &sub.in.cursor
	defer sub.in.passOn()
	c.mu.Lock()
	defer c.mu.Unlock()
	n := 1
	for n < len(batch) {
		if n += sub.takeUsual(batch[n:]); n == len(batch) || !sub.take(&batch[n]) {
			break
		}
		n++
	}
	return n, nil
}

// takeUsual is a quicker take, for as long as the run at hand has short records
// that decode into values that the caller already has.
func (sub *Subscriber[T]) takeUsual(batch []Sample[T]) (n int) {
	c, dec := &sub.in.cursor, sub.dec
	if !dec.reuse || sub.filter != nil || c.Lost != 0 {
		return 0
	}
	var none T
	records := c.Records
	for batch = batch[:min(len(batch), c.Count)]; n < len(batch); n++ {
		s := &batch[n]
		body, rest, ok := record.NextShort(records)
		if !ok || s.Data == none || dec.dec.DecodeInto(body, s.Data) != nil {
			break
		}
		records = rest
		s.Publisher, s.Source, s.Received, s.History = dec.publisher, c.Source, c.Received, c.History
		s.ID, s.Lost = c.ID+int64(n), 0
	}
	c.Records, c.ID, c.Count = records, c.ID+int64(n), c.Count-n
	c.delivered += uint64(n)
	return n
}

// TryNext is Next without waiting. It reports false if there is no sample.
func (sub *Subscriber[T]) TryNext() (s Sample[T], ok bool) {
	c := &sub.in.cursor
	defer sub.in.passOn()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !sub.take(&s) {
		return Sample[T]{}, false
	}
	return s, true
}

// All yields samples as Next does. The first error is the last thing it yields.
func (sub *Subscriber[T]) All(ctx context.Context) iter.Seq2[Sample[T], error] {
	return func(yield func(Sample[T], error) bool) {
		for {
			var s Sample[T]
			if err := sub.NextInto(ctx, &s); !yield(s, err) || err != nil {
				return
			}
		}
	}
}

// take decodes the next queued sample that is fit to deliver.
func (sub *Subscriber[T]) take(s *Sample[T]) bool {
	in, c, dec := sub.in, &sub.in.cursor, sub.dec
	for c.Count > 0 || in.refill() {
		body, rest, ok := record.NextShort(c.Records)
		if !ok {
			var head []byte
			if head, body, rest, ok = record.Next(c.Records); !ok {
				in.abandonRun()
				continue
			} else if head != nil {
				dec.setHead(head)
			}
		}
		id := c.ID
		c.Records, c.ID, c.Count = rest, id+1, c.Count-1
		var none T
		var err error
		if dec.reuse && s.Data != none {
			err = dec.dec.DecodeInto(body, s.Data)
		} else {
			err = dec.decodeNew(body, &s.Data)
		}
		if err != nil {
			c.Lost++
			in.drops.add(dec.reason(err), 1, c.Source, dec.explain(err))
			continue
		}
		if sub.filter != nil && !sub.passes(s.Data) {
			continue
		}
		s.Publisher, s.Source, s.Received, s.History = dec.publisher, c.Source, c.Received, c.History
		s.ID, s.Lost, c.Lost = id, c.Lost, 0
		c.delivered++
		return true
	}
	return false
}

func (sub *Subscriber[T]) passes(data T) bool {
	if sub.filter(data) {
		return true
	}
	sub.in.drops.add(DropFiltered, 1, netip.AddrPort{}, nil)
	return false
}

// SetFilter delivers from now on only the samples for which keep is true, or all
// if it is nil. Keep runs inside Next, and must not use the subscriber.
func (sub *Subscriber[T]) SetFilter(keep func(T) bool) {
	sub.in.cursor.mu.Lock()
	defer sub.in.cursor.mu.Unlock()
	sub.filter = keep
}

// Addr returns the address that the subscriber listens on.
func (sub *Subscriber[T]) Addr() netip.AddrPort { return sub.in.port.conn.Info().Local }

// Events reports tcp connections, missed deadlines, publishers that fall silent,
// and being dropped by the publisher of a reliable topic.
func (sub *Subscriber[T]) Events() <-chan Event { return sub.in.events }

// Stats returns the subscriber's counters.
func (sub *Subscriber[T]) Stats() SubscriberStats { return sub.in.stats() }

// Close discards what is queued, and ends calls that are waiting.
func (sub *Subscriber[T]) Close() error {
	sub.in.close()
	return nil
}
