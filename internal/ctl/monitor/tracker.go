package monitor

import (
	"cmp"
	"context"
	"maps"
	"net/netip"
	"sync"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
)

const (
	// Publishers beyond maxSenders on one topic count towards the topic alone.
	maxSenders = 256
	// forgetAfter is how long a silent publisher, or key, holds its place.
	forgetAfter = time.Minute
)

// A tracker follows the traffic of a watch.
type tracker struct {
	watch *ctlenv.Watch

	mu     sync.Mutex
	topics []trackedTopic // as in the watch
}

type trackedTopic struct {
	flow
	senders map[sender]*flow
	swept   time.Time
	feed    *feed  // nil unless its samples are shown
	hidden  string // why they are not
}

type sender struct {
	name   string
	source netip.AddrPort
}

func newTracker(w *ctlenv.Watch) *tracker {
	t := &tracker{watch: w, topics: make([]trackedTopic, len(w.Topics))}
	for i := range t.topics {
		t.topics[i].senders = map[sender]*flow{}
	}
	return t
}

// run tracks until ctx ends.
func (t *tracker) run(ctx context.Context) error {
	err := t.watch.Run(ctx, func(topic *ctlenv.Watched, batch []ctlenv.Sample) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.topics[topic.Index].take(batch)
		return nil
	})
	if err == nil { // there are no topics
		<-ctx.Done()
	}
	return cmp.Or(err, ctx.Err())
}

func (t *trackedTopic) take(batch []ctlenv.Sample) {
	var run counts
	for i := range batch {
		s := &batch[i]
		run = counts{run.samples + 1, run.bytes + uint64(len(s.Data.Data)), run.lost + uint64(s.Lost)}
		var next *ctlenv.Sample
		if i+1 < len(batch) && batch[i+1].Received.Equal(s.Received) {
			next = &batch[i+1]
		}
		if next == nil || next.Source != s.Source || next.Publisher != s.Publisher {
			t.count(sender{s.Publisher, s.Source}, s.Received, run)
			run = counts{}
		}
		if t.feed != nil && (next == nil || next.Data.Key != s.Data.Key || t.feed.shown(s.Received)) {
			t.feed.keep(s)
		}
	}
	if now := batch[0].Received; now.Sub(t.swept) > time.Second {
		t.swept = now
		maps.DeleteFunc(t.senders, func(_ sender, f *flow) bool { return now.Sub(f.last) > forgetAfter })
		if t.feed != nil {
			t.feed.sweep(now)
		}
	}
}

func (t *trackedTopic) count(from sender, at time.Time, c counts) {
	t.add(at, c)
	f := t.senders[from]
	if f == nil {
		if len(t.senders) == maxSenders {
			return
		}
		f = new(flow)
		t.senders[from] = f
	}
	f.add(at, c)
}
