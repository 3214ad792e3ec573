package ops

import (
	"maps"
	"slices"

	"github.com/opscast/opscast/ops/internal/queue"
	"github.com/opscast/opscast/ops/internal/record"
)

// A Latest keeps the newest sample of each key of a topic, for a program that
// looks when it suits it, such as a control loop or a display.
type Latest[T Data] struct {
	sub   *Subscriber[T]
	store *latestStore
	copy  []byte // guarded by the cursor's lock, like the decoder
}

// NewLatest subscribes to the named topic. QueueSamples bounds the number of
// keys, and QueueBytes their samples; past either, new keys are dropped.
func NewLatest[T Data](p *Participant, topic string, opts *SubscriberOptions) (*Latest[T], error) {
	t, err := p.topic(topic, valueOf(opts).Address)
	if err != nil {
		return nil, err
	}
	store := &latestStore{entries: map[string]*latestEntry{}}
	sub, err := newSubscriber[T](p, t, valueOf(opts), inboxExtras{latest: store})
	if err != nil {
		return nil, err
	}
	return &Latest[T]{sub: sub, store: store}, nil
}

// Get returns the newest sample of a key, which is "" on a topic that uses no
// keys. The sample is the caller's, and its Received tells how old it is. Get
// reports false if there is none, or it cannot be decoded.
func (l *Latest[T]) Get(key string) (Sample[T], bool) {
	in, dec := l.sub.in, l.sub.dec
	in.cursor.mu.Lock()
	defer in.cursor.mu.Unlock()
	in.mu.Lock()
	e := l.store.entries[key]
	if e == nil {
		in.mu.Unlock()
		return Sample[T]{}, false
	}
	s := Sample[T]{Source: e.Source, Received: e.Received, History: e.History, ID: e.id}
	l.copy = append(l.copy[:0], e.record...)
	in.mu.Unlock()

	head, body, _, _ := record.Next(l.copy)
	dec.setHead(head)
	if err := dec.decodeNew(body, &s.Data); err != nil {
		in.drops.add(dec.reason(err), 1, s.Source, dec.explain(err))
		return Sample[T]{}, false
	}
	s.Publisher = dec.publisher
	in.cursor.delivered++
	return s, true
}

// Keys returns the keys that have a sample, in order.
func (l *Latest[T]) Keys() []string {
	l.sub.in.mu.Lock()
	keys := slices.Collect(maps.Keys(l.store.entries))
	l.sub.in.mu.Unlock()
	slices.Sort(keys)
	return keys
}

// Events is that of a [Subscriber].
func (l *Latest[T]) Events() <-chan Event { return l.sub.Events() }

// Stats is that of a [Subscriber].
func (l *Latest[T]) Stats() SubscriberStats { return l.sub.Stats() }

// Close ends the subscription. Get goes on returning what had arrived.
func (l *Latest[T]) Close() error { return l.sub.Close() }

// A latestStore is guarded by its inbox's lock.
type latestStore struct {
	entries map[string]*latestEntry
	bytes   int
}

type latestEntry struct {
	queue.Origin
	id     int64
	record []byte
}

func (s *latestStore) put(in *inbox, key []byte, o *queue.Origin, id int64, head, body []byte) {
	e := s.entries[string(key)]
	if e == nil {
		e = new(latestEntry)
		if len(s.entries) >= in.queue.MaxSamples || s.bytes+len(key)+len(body) > in.queue.MaxBytes {
			in.drops.add(DropOverLimit, 1, o.Source, nil)
			return
		}
		s.entries[string(key)] = e
		s.bytes += len(key)
	} else if o.History && !o.Missed && !e.History && e.Source != o.Source {
		return // another publisher's past is no news
	}
	s.bytes -= cap(e.record)
	e.Origin, e.id, e.record = *o, id, record.Append(e.record[:0], head, body)
	if s.bytes += cap(e.record); s.bytes > 2*in.queue.MaxBytes {
		// A value that has grown out of bounds goes, since the old one would be stale.
		s.bytes -= len(key) + cap(e.record)
		delete(s.entries, string(key))
		in.drops.add(DropOverLimit, 1, o.Source, nil)
	}
}
