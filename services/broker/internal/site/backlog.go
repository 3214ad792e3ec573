package site

import (
	"slices"

	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// A backlog is the samples of some entries, which one save of a bookmark can cover.
type backlog struct {
	samples []entry.Sample
	spans   []span
	bytes   int
}

// A span is an entry of count samples, of which the last is the backlog's number end.
type span struct {
	store.Entry
	count, end int
}

// add appends the samples of an entry from number start on.
func (b *backlog) add(e store.Entry, samples []entry.Sample, start int) {
	if b.samples == nil {
		b.samples = samples[start:]
	} else {
		b.samples = append(b.samples, samples[start:]...)
	}
	b.spans, b.bytes = append(b.spans, span{e, len(samples), len(b.samples)}), b.bytes+len(e.Body)
}

// after returns the reach that follows the first n samples.
func (b *backlog) after(n int) reach {
	i, _ := slices.BinarySearchFunc(b.spans, n+1, func(s span, end int) int { return s.end - end })
	s := b.spans[min(i, len(b.spans)-1)]
	return reach{s.At(s.count-(s.end-n), s.count), store.Stamp{Seq: s.Seq, Time: s.Time}}
}
