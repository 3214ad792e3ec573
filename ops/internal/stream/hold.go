package stream

import (
	"cmp"
	"math"
	"slices"
)

const (
	// maxHeld is the memory in which a Receiver holds frames that it cannot
	// deliver yet. Senders that it has not joined get half of it at most.
	maxHeld = 24 << 20
	// maxPooled is how much of that is kept for use again.
	maxPooled    = 4 << 20
	heldOverhead = 64
)

type heldFrame struct {
	number uint64
	body   []byte
}

// heldFrames is the frames held for one source, in order, from index start on.
type heldFrames struct {
	frames []heldFrame
	start  int
}

func (h *heldFrames) len() int { return len(h.frames) - h.start }

// first is the number of the first frame, or more than any if there is none.
func (h *heldFrames) first() uint64 {
	if h.len() == 0 {
		return math.MaxUint64
	}
	return h.frames[h.start].number
}

// find returns the index at which frame n is, or belongs.
func (h *heldFrames) find(n uint64) (int, bool) {
	if h.len() == 0 || n > h.frames[len(h.frames)-1].number {
		return len(h.frames), false
	}
	i, ok := slices.BinarySearchFunc(h.frames[h.start:], n, func(f heldFrame, n uint64) int {
		return cmp.Compare(f.number, n)
	})
	return h.start + i, ok
}

// gaps appends the first runs of frames within s that are not held.
func (h *heldFrames) gaps(gaps []span, s span) []span {
	i, _ := h.find(s.from)
	for ; i < len(h.frames) && len(gaps) < maxGaps; i++ {
		n := h.frames[i].number
		if n > s.from {
			gaps = append(gaps, span{s.from, n})
		}
		s.from = n + 1
	}
	if s.from < s.to && len(gaps) < maxGaps {
		gaps = append(gaps, s)
	}
	return gaps
}

// A holdPool accounts for the memory of held frames, and recycles it.
type holdPool struct {
	used, pooled int
	free         [][]byte
}

func (p *holdPool) copyOf(body []byte) []byte {
	var b []byte
	if n := len(p.free); n > 0 {
		b, p.free[n-1], p.free = p.free[n-1], nil, p.free[:n-1]
		if p.pooled -= cap(b) + heldOverhead; cap(b) < len(body) || cap(b) > 2*len(body)+heldOverhead {
			b = nil
		}
	}
	b = append(b[:0], body...)
	p.used += cap(b) + heldOverhead
	return b
}

func (p *holdPool) release(b []byte) {
	size := cap(b) + heldOverhead
	if p.used -= size; p.pooled+size <= maxPooled {
		p.free, p.pooled = append(p.free, b), p.pooled+size
	}
}

func (p *holdPool) shrink() { p.free, p.pooled = nil, 0 }

// keep holds a copy of frame n, and reports whether it did. What does not fit is
// missing like any other frame.
func (r *Receiver) keep(src *source, n uint64, body []byte) bool {
	h, limit := &src.held, maxHeld
	if !src.started {
		limit /= 2
	}
	if h.start > h.len() {
		h.frames, h.start = slices.Delete(h.frames, 0, h.start), 0
	}
	switch i, found := h.find(n); {
	case found:
		r.drops.Duplicate++
	case r.hold.used+len(body) > limit:
		r.drops.Overflow++
	default:
		h.frames = slices.Insert(h.frames, i, heldFrame{n, r.hold.copyOf(body)})
		return true
	}
	return false
}

// takeHeld takes the first held frame, and reports false if it has to wait.
func (r *Receiver) takeHeld(src *source) bool {
	h := &src.held
	body := h.frames[h.start].body
	var f frame
	f.parse(body) // It was checked when it came.
	if !r.accepts(src, &f) {
		return false
	}
	h.frames[h.start] = heldFrame{}
	h.start++
	r.take(src, &f)
	r.hold.release(body)
	return true
}

// discard gives up the held frames within s.
func (r *Receiver) discard(src *source, s span) {
	h := &src.held
	from, _ := h.find(s.from)
	to, _ := h.find(s.to)
	for _, f := range h.frames[from:to] {
		r.hold.release(f.body)
	}
	if h.frames = slices.Delete(h.frames, from, to); h.len() == 0 {
		*h = heldFrames{}
	}
}
