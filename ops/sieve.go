package ops

import (
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/queue"
	"github.com/opscast/opscast/ops/internal/record"
)

// maxSeparatedBytes bounds the keys that MinSeparation remembers within one
// period. Past it, samples of further keys pass unfiltered.
const maxSeparatedBytes = 16 << 20

// A sieve holds the policies that look at each sample before it is queued, so
// that unwanted ones never crowd out others. The inbox's lock guards it.
type sieve struct {
	in     *inbox
	keys   map[string]bool
	latest *latestStore
	vet    vetter        // nil if no policy depends on a sample being fit to deliver
	calls  *atomic.Int32 // of a client, which reads only while it has some
	skip   int64         // by order of the debug protocol

	typeString string // of the last sample

	// When each key was last kept, in this period and the one before.
	kept, keptBefore map[string]time.Time
	keptBytes        int
	periodStart      time.Time

	deadline *time.Timer
	heard    time.Time
	missed   uint64
}

// newSieve returns nil if the inbox needs none.
func newSieve(in *inbox, extras inboxExtras) *sieve {
	o, latest := &in.opts, extras.latest
	if len(o.Keys) == 0 && o.MinSeparation == 0 && o.Deadline == 0 && latest == nil {
		return nil
	}
	s := &sieve{in: in, latest: latest, vet: extras.vet, calls: extras.calls, heard: time.Now()}
	if len(o.Keys) > 0 {
		s.keys = make(map[string]bool, len(o.Keys))
		for _, key := range o.Keys {
			s.keys[key] = true
		}
	}
	if o.Deadline > 0 {
		s.deadline = time.AfterFunc(o.Deadline, s.checkDeadline)
	}
	return s
}

// admits reports whether a sample is to be queued.
func (s *sieve) admits(o *queue.Origin, id int64, head, body []byte) bool {
	in := s.in
	h, ok := record.ParseHead(head)
	if string(h.TypeString) != s.typeString {
		s.typeString = string(h.TypeString)
	}
	key, hasKey := codec.PeekKey(in.topic.format(), s.typeString, body)
	if !ok || !hasKey {
		in.miss(DropMalformed, 1, o.Source, errMalformedRecord)
		return false
	}
	wanted := (s.keys == nil || s.keys[string(key)]) && (s.calls == nil || s.calls.Load() > 0)
	if s.skip > 0 {
		s.skip, wanted = s.skip-1, false
	}
	if wanted && s.vet != nil {
		// A sample that will be refused must not stand in for a good one.
		if reason, err := s.vet(head, body); err != nil {
			in.miss(reason, 1, o.Source, err)
			return false
		}
	}
	if wanted {
		s.heard = o.Received
	}
	if !wanted || in.opts.MinSeparation > 0 && !o.History && !s.separated(key, o.Received) {
		in.drops.add(DropFiltered, 1, netip.AddrPort{}, nil)
		return false
	}
	if s.latest != nil {
		s.latest.put(in, key, o, id, head, body)
		return false
	}
	return true
}

// separated reports whether enough time has passed since the key was last kept.
func (s *sieve) separated(key []byte, now time.Time) bool {
	period := s.in.opts.MinSeparation
	if s.kept == nil || now.Sub(s.periodStart) >= period {
		s.keptBefore, s.kept, s.keptBytes, s.periodStart = s.kept, map[string]time.Time{}, 0, now
	}
	last, ok := s.kept[string(key)]
	if !ok {
		last, ok = s.keptBefore[string(key)]
	}
	if ok && now.Sub(last) < period {
		return false
	}
	const entrySize = 64
	if s.keptBytes += len(key) + entrySize; s.keptBytes <= maxSeparatedBytes {
		s.kept[string(key)] = now
	}
	return true
}

func (s *sieve) checkDeadline() {
	in := s.in
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.closed {
		return
	}
	left := in.opts.Deadline - time.Since(s.heard)
	if left <= 0 {
		s.missed++
		s.heard, left = time.Now(), in.opts.Deadline
		in.events.send(Event{Kind: DeadlineMissed})
	}
	s.deadline.Reset(left)
}

func (s *sieve) stop() {
	if s != nil && s.deadline != nil {
		s.deadline.Stop()
	}
}
