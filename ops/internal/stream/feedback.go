package stream

import (
	"time"

	"github.com/opscast/opscast/transport"
)

const (
	// A join is repeated after firstJoinWait, and then ever more slowly.
	firstJoinWait = 2 * time.Millisecond
	// joinPatience is how long joins go unanswered before the way back from the
	// sender is taken to be closed.
	joinPatience = 5 * time.Second
	// These bound the silence that a sender can ask to be waited for.
	minPatience = 10 * time.Millisecond
	maxPatience = time.Hour
	// minAckCost keeps a narrow window from causing a status for every frame.
	minAckCost = 16 << 10
)

// A membership is a source's standing with its sender.
type membership struct {
	readyAt      time.Duration
	nonce, token uint64
	welcomed     uint64        // the stamp of the welcome
	joinedAt     time.Duration // when the first join with this nonce was due
	joinWait     time.Duration
	// probation makes a receiver that cannot hear the sender passive until it
	// can, or it would hold the group up again each time that it joined.
	probation bool

	echo     uint64
	echoAt   time.Duration
	spread   time.Duration
	twice    bool
	missed   uint64
	ackAfter int64 // the cost that may arrive before the next status
}

// await makes src find out where to start, given when it became ready.
func (r *Receiver) await(now time.Duration, src *source, readyAt time.Duration) {
	src.state, src.readyAt, src.earliestAt, src.wantsHistory = joining, readyAt, Never, src.joins
	if src.joins {
		r.startJoining(now, src)
	} else {
		r.schedule(&src.timers.reorder, now+reorderWait)
	}
}

func (r *Receiver) startJoining(now time.Duration, src *source) {
	r.cancelHistory(src)
	src.state, src.nonce, src.joinedAt, src.joinWait = joining, r.random.Uint64(), now, firstJoinWait
	src.timers.status, src.timers.request, src.timers.reorder = Never, Never, Never
	r.schedule(&src.timers.join, now)
}

// welcome takes the answer to a join. As the nonce is fresh, so is the answer,
// and frames from its start on cannot be replays of an earlier time.
func (r *Receiver) welcome(now time.Duration, src *source, stamp uint64, m *welcome) {
	if src.state != joining || !src.joins || m.nonce != src.nonce {
		r.drops.Duplicate++
		return
	}
	if !src.started {
		src.owed = m.owed
	} else if m.history && !src.wantsHistory {
		src.wantsHistory = true // in place of frames that are gone
		r.abandon(src)
	}
	if !src.started || src.wantsHistory {
		r.startAt(src, m.start)
	}
	src.floor, src.high = max(src.floor, m.start), max(src.high, m.start)
	src.state, src.token, src.welcomed, src.missed, src.heardAt = live, m.token, stamp, 0, now
	src.spread, src.timers.join = min(m.spread, maxSpread), Never
	src.wantsHistory = src.wantsHistory && m.history && r.sources[m.token] == nil
	if src.wantsHistory {
		h := r.addSource(now, m.token, src.addr)
		h.parent, h.token, h.reliable, h.state, h.started = src, m.token, true, live, true
		src.history = h
	}
	r.tell(src.event(Joined))
	r.schedule(&src.timers.status, now)
	r.drain(now, src)
}

func (r *Receiver) dismissal(now time.Duration, src *source, m *dismissal) {
	if src.state != live || src.parent != nil || m.token != src.token || !src.reliable && !src.wantsHistory {
		return
	}
	r.counters.Dropped++
	r.tell(src.event(max(m.reason, DroppedSilent)))
	r.cancelHistory(src)
	src.state, src.timers.status, src.timers.request = dropped, Never, Never
	src.probation = src.probation || m.reason == DroppedStalled && r.room.open() && now-src.dataAt > src.patience/2
	r.due = 0
}

// cancelHistory forgets the stream of src's history, whether or not it is over.
func (r *Receiver) cancelHistory(src *source) {
	if h := src.history; h != nil {
		r.discard(h, span{0, maxNumber})
		r.abandon(h)
		h.state, h.started, h.timers = ended, false, noTimers()
		delete(r.sources, h.id)
		src.history, r.last = nil, nil
	}
}

// answer schedules the feedback that a heartbeat calls for.
func (r *Receiver) answer(now time.Duration, src *source, m *heartbeat) {
	switch {
	case src.state == joining && src.joins:
		src.joinWait = firstJoinWait + src.spread
		r.schedule(&src.timers.join, now+r.scatter(src))
	case src.state != live:
	case m.ask && (src.reliable || src.wantsHistory):
		src.twice = m.twice
		if src.timers.status == Never {
			r.schedule(&src.timers.status, now+r.scatter(src))
		}
	case src.hasGaps():
		r.requestSoon(now, src)
	}
}

// requestSoon schedules a request for repair, which lapses if the frames come
// first, as they do when another receiver asked for them sooner.
func (r *Receiver) requestSoon(now time.Duration, src *source) {
	if src.reliable && src.timers.request == Never {
		r.schedule(&src.timers.request, now+r.scatter(src))
	}
}

func (r *Receiver) scatter(src *source) time.Duration {
	if src.spread == 0 {
		return 0
	}
	return time.Duration(r.random.Int64N(int64(src.spread)))
}

func (r *Receiver) appendFeedback(now time.Duration, src *source, s shares, out []transport.Packet) []transport.Packet {
	t := &src.timers
	if now >= t.join {
		return r.appendJoin(now, src, s, out)
	}
	if now >= t.request && !src.hasGaps() {
		t.request = Never
	}
	if now < min(t.status, t.request) && (!r.room.reopened || !src.reliable || src.state != live) {
		return out
	}
	t.status, t.request = Never, Never
	var m status
	m.socket, m.window = r.windows(now, src, s)
	src.ackAfter = max(min(m.socket, m.window)/4, minAckCost)
	if src.reliable && m.window > 0 {
		r.gaps = src.held.gaps(r.gaps[:0], span{max(src.next, src.floor), src.high})
		m.gaps = r.gaps
	}
	if len(m.gaps) > 0 {
		r.counters.Requests++
	}
	if src.twice {
		src.twice, out = false, r.appendStatus(now, src, &m, out)
	}
	return r.appendStatus(now, src, &m, out)
}

func (r *Receiver) appendStatus(now time.Duration, src *source, m *status, out []transport.Packet) []transport.Packet {
	m.passive = src.parent == nil && (r.cfg.Passive || src.probation)
	m.token, m.next, m.high, m.missed = src.token, src.next, src.high, src.missed
	m.echo, m.held, m.progress, m.intact = src.echo, now-src.echoAt, r.room.progress, src.intact
	c := r.begin(kindStatus)
	m.code(&c)
	return append(out, r.finish(now, &c, kindStatus, src.id, src.addr))
}

func (r *Receiver) appendJoin(now time.Duration, src *source, s shares, out []transport.Packet) []transport.Packet {
	src.timers.join, src.joinWait = now+src.joinWait, min(2*src.joinWait, grace)
	if src.timers.join > src.heardAt+grace {
		// The source address may be forged, so the next heartbeat must ask for more.
		src.timers.join = Never
	}
	if now-src.joinedAt >= joinPatience && !src.probation {
		src.probation = true
		r.tell(src.event(Unanswered))
	}
	m := join{
		passive: r.cfg.Passive || src.probation, reliable: src.reliable, resume: src.started, history: src.wantsHistory,
		report: report{next: src.next, echo: src.echo, held: now - src.echoAt},
		nonce:  src.nonce, readyFor: now - src.readyAt, nextID: src.nextID, name: r.cfg.Name,
	}
	m.socket, m.window = r.windows(now, src, s)
	if !src.started {
		m.next = src.earliest.frame
		if src.echo == 0 && src.earliestAt != Never {
			m.held = now - src.earliestAt
		}
	}
	if !r.Epoch.IsZero() {
		m.readyAt = uint64(r.Epoch.Add(src.readyAt).UnixNano())
	}
	c := r.begin(kindJoin)
	m.code(&c)
	return append(out, r.finish(now, &c, kindJoin, src.id, src.addr))
}
