package stream

import (
	"net/netip"
	"time"
)

const (
	// A best-effort stream waits reorderWait for a missing frame, unless more
	// than reorderBytes are held.
	reorderWait  = 3 * time.Millisecond
	reorderBytes = maxPooled
	// Without keys, a frame number further ahead than maxLeap needs a second
	// datagram to bear it out, and one that heartbeats contradict for
	// doubtAfter is taken to be forged.
	maxLeap    = 1 << 16
	doubtAfter = 500 * time.Millisecond
	// dismissalBeats is how many heartbeats are answered in the hope of a dismissal.
	dismissalBeats = 4
)

type state uint8

const (
	joining state = iota // it holds frames until it knows where to start
	live
	dropped // by the sender; it joins again when there is room
	ended   // the sender left or fell silent
)

// A source is what a Receiver knows of one sender.
type source struct {
	id       uint64
	addr     netip.AddrPort
	key      peerKey
	stamps   stamps
	joins    bool
	reliable bool

	state       state
	started     bool // next and owed mean something
	listed      bool // in the Receiver's active
	saidGoodbye bool
	heardAt     time.Duration
	dataAt      time.Duration
	patience    time.Duration
	timers      timers

	// next is the first frame not delivered, and high the first not known to
	// have been sent. Frames before floor are not worth waiting for.
	next, high, floor uint64
	highAt            time.Duration
	held              heldFrames
	blocked           bool          // frame next is here, and waits for room
	gapEnd            uint64        // high when the reorder timer was set
	leap              uint64        // the last number that was too far ahead
	doubts            int           // how many heartbeats in a row contradicted high
	overruns          int           // how many in a row said that frame next is gone
	overrunAt         time.Duration // when the first of those came
	// earliest is the first point of the stream that was heard of, and latest
	// the last that a heartbeat gave.
	earliest, latest point
	earliestAt       time.Duration

	// nextID is the first sample neither delivered nor reported lost. Those
	// before owed are no loss, and those from intact on have all come.
	nextID, owed, intact uint64
	partial              partial

	membership
	// wantsHistory holds live frames back until history has been delivered. That
	// comes from the source history, whose parent this one is.
	wantsHistory    bool
	history, parent *source
	historyID       uint64 // of the sample that comes next in a history
}

// A point is a frame's number and its first.
type point struct{ frame, id uint64 }

type timers struct {
	join, status, request, reorder, end time.Duration
}

func noTimers() timers { return timers{Never, Never, Never, Never, Never} }

// deadline is when src next needs a Poll.
func (src *source) deadline() time.Duration {
	t := &src.timers
	return min(t.join, t.status, t.request, t.reorder, src.endsAt())
}

func (src *source) endsAt() time.Duration {
	if src.state == ended || src.parent != nil {
		return Never
	}
	return min(src.timers.end, src.heardAt+src.patience)
}

// flowing reports whether src may deliver.
func (src *source) flowing() bool {
	return (src.state == live || src.state == ended) && src.started && !src.wantsHistory
}

// hasGaps reports whether a frame that was sent is missing.
func (src *source) hasGaps() bool { return src.high-src.next > uint64(src.held.len()) }

// plausible reports whether a frame number can be believed, and counts it if not.
func (r *Receiver) plausible(src *source, n uint64) bool {
	if n <= src.high+maxLeap || r.keyed() || !src.started && src.earliestAt == Never {
		return true
	}
	last := src.leap
	src.leap = n
	if n >= last && n <= last+maxLeap {
		return true
	}
	r.drops.Malformed++
	return false
}

// data takes frame n.
func (r *Receiver) data(now time.Duration, src *source, n uint64, body []byte) {
	var f frame
	switch {
	case !f.parse(body):
		r.drops.Malformed++
		return
	case n < src.next || src.state == ended && src.saidGoodbye:
		r.drops.Duplicate++
		return
	case !r.plausible(src, n):
		return
	case src.state == ended:
		r.revive(now, src)
	}
	src.heardAt, src.dataAt = now, now
	r.learn(now, src, point{n, f.first})
	if n >= src.high {
		src.high, src.highAt = n+1, now
	}
	if n == src.next && !src.blocked && src.flowing() && r.accepts(src, &f) {
		r.take(src, &f)
	} else if !r.keep(src, n, body) {
		return
	}
	if src.held.len() > 0 {
		r.drain(now, src)
	}
	if src.reliable && src.state == live {
		src.probation = false
		if src.ackAfter -= cost(len(body)); src.ackAfter <= 0 {
			r.schedule(&src.timers.status, now)
		}
	}
}

// learn takes note that every frame before p has been sent.
func (r *Receiver) learn(now time.Duration, src *source, p point) {
	if !src.started && (src.earliestAt == Never || p.frame < src.earliest.frame) {
		src.earliest, src.earliestAt = p, now
		if !src.joins && p.frame == 0 {
			r.startUnasked(src)
		}
	}
	if p.frame <= src.high {
		return
	}
	if src.state == live {
		src.missed += p.frame - src.high
		r.requestSoon(now, src)
	}
	src.high, src.highAt = p.frame, now
}

// startUnasked starts at the earliest frame heard of, without the sender's word.
func (r *Receiver) startUnasked(src *source) {
	src.state, src.wantsHistory, src.timers.reorder = live, false, Never
	r.startAt(src, src.earliest.frame)
	src.owed = src.earliest.id
}

func (r *Receiver) startAt(src *source, n uint64) {
	src.started, src.next, src.floor, src.high, src.blocked = true, n, n, max(src.high, n), false
	r.discard(src, span{0, n})
}

func (r *Receiver) heartbeat(now time.Duration, src *source, m *heartbeat) {
	if m.final && src.state == ended && src.saidGoodbye {
		return
	}
	if src.state == ended {
		r.revive(now, src)
	}
	r.dispelForgery(now, src, m.next)
	src.heardAt, src.spread = now, min(m.spread, maxSpread)
	src.patience = min(max(m.patience, minPatience), maxPatience)
	src.latest = point{m.next, m.nextID}
	r.learn(now, src, src.latest)
	src.saidGoodbye, src.timers.end = m.final, Never
	if m.final {
		r.schedule(&src.timers.end, now+reorderWait)
	}
	r.due = min(r.due, src.endsAt())
	if src.reliable && !src.awaitsDismissal(now, m) {
		src.floor = max(src.floor, m.oldest)
	}
	r.drain(now, src)
	if !m.final {
		r.answer(now, src, m)
	}
}

// awaitsDismissal reports whether to put off skipping frames that are gone. A
// receiver that was dropped soon hears so, and then gets history in their place.
func (src *source) awaitsDismissal(now time.Duration, m *heartbeat) bool {
	if !m.history || m.oldest <= src.next {
		src.overruns = 0
		return false
	}
	if src.overruns++; src.overruns == 1 {
		src.overrunAt = now
	}
	return src.overruns <= dismissalBeats || now-src.overrunAt < grace
}

// dispelForgery undoes what a forged frame number did to a stream without keys,
// once heartbeats keep saying that the sender has sent only up to next.
func (r *Receiver) dispelForgery(now time.Duration, src *source, next uint64) {
	// A welcome comes by another socket, so it can overtake any number of heartbeats.
	if next >= src.high || r.keyed() || src.parent != nil || src.echo < src.welcomed {
		src.doubts = 0
		return
	}
	if src.doubts++; src.doubts < 2 || now-src.highAt < doubtAfter {
		return
	}
	r.drops.Malformed++
	r.discard(src, span{next, maxNumber})
	src.high, src.floor, src.gapEnd, src.doubts = next, min(src.floor, next), 0, 0
	if next < src.next {
		r.abandon(src)
		src.next, src.floor, src.nextID, src.started, src.blocked = 0, 0, 0, false, false
		r.await(now, src, now)
		src.wantsHistory = false
	}
}

// tend does what time, or room in the queue, has made due.
func (r *Receiver) tend(now time.Duration, src *source) {
	if now >= src.endsAt() {
		r.end(src)
	}
	if now >= src.timers.reorder {
		src.timers.reorder = Never
		if !src.started && src.earliestAt != Never {
			r.startUnasked(src)
		}
		src.floor = max(src.floor, src.gapEnd)
	}
	if src.state == dropped && r.room.open() {
		r.startJoining(now, src)
	}
	r.drain(now, src)
}

// drain delivers the held frames whose turn has come, passes over the missing
// ones that are not worth waiting for, and reports what is known to be lost.
func (r *Receiver) drain(now time.Duration, src *source) {
	overtaken := func() bool { return !src.reliable && src.held.len() > 0 && r.hold.used > reorderBytes }
	if !src.started && !src.joins && overtaken() {
		r.startUnasked(src)
	}
	wasBlocked := src.blocked
	for src.blocked = false; src.flowing() && !src.blocked; {
		switch first := src.held.first(); {
		case first == src.next:
			src.blocked = !r.takeHeld(src)
		case overtaken():
			r.skip(src, first)
		case src.next < src.floor:
			r.skip(src, min(first, src.floor))
		default:
			r.settle(now, src)
			if wasBlocked && src.reliable && src.state == live {
				r.schedule(&src.timers.status, now)
			}
			return
		}
	}
}

func (r *Receiver) skip(src *source, to uint64) {
	src.next = to
	r.abandon(src)
}

// settle runs when src has delivered all that it can.
func (r *Receiver) settle(now time.Duration, src *source) {
	switch {
	case !src.hasGaps():
		src.timers.request, src.timers.reorder = Never, Never
	case !src.reliable && (src.timers.reorder == Never || src.next >= src.gapEnd):
		src.gapEnd, src.timers.reorder = src.high, Never
		r.schedule(&src.timers.reorder, now+reorderWait)
	}
	if src.state == ended {
		r.abandon(src)
		src.partial.small, src.held = nil, heldFrames{}
	}
	if src.partial.need == 0 && src.parent == nil {
		id := src.partial.nextFirst
		if src.next >= src.latest.frame {
			id = max(id, src.latest.id)
		}
		if id > max(src.nextID, src.owed) {
			r.deliver(src, &Run{FirstID: id})
		}
	}
}

// end gives up on a sender. What it is known to have sent is delivered or
// reported lost, unless it might be a replay.
func (r *Receiver) end(src *source) {
	if !src.started && !r.keyed() && src.saidGoodbye {
		r.startUnasked(src)
	}
	r.cancelHistory(src)
	if src.wantsHistory && src.started && src.saidGoodbye {
		src.wantsHistory, src.owed = false, min(src.owed, src.nextID)
	}
	unvouched := !src.started && src.held.len() > 0
	src.state, src.timers = ended, noTimers()
	if src.flowing() {
		src.floor = src.high
	} else {
		r.discard(src, span{0, maxNumber})
	}
	if src.started && src.saidGoodbye {
		r.tell(src.event(Left))
	} else if src.started || unvouched {
		r.tell(src.event(SenderSilent))
	}
}

// revive takes up a sender that has been heard again after its end.
func (r *Receiver) revive(now time.Duration, src *source) {
	if !src.listed {
		src.listed, r.active = true, append(r.active, src)
	}
	src.state, src.saidGoodbye, r.due = live, false, 0
	if !src.started {
		r.await(now, src, src.readyAt)
	} else if src.reliable || src.wantsHistory {
		src.state = dropped
	}
}

func (src *source) event(kind EventKind) Event {
	return Event{Kind: kind, Peer: src.id, Addr: src.addr}
}
