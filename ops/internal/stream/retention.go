package stream

import (
	"math"
	"slices"
	"sort"
	"time"
)

const (
	// maxLog is the most cost that is kept for receivers that do not hold the
	// sender back, or have yet to join.
	maxLog = 24 << 20
	// floodSpare replaces maxLog for those yet to join once a burst has outgrown
	// that, so that a busy stream works within the processor's cache.
	floodSpare = 1 << 20
	// keepFor is how long a frame is kept for those yet to join.
	keepFor = 5 * time.Second
	// grace is how long a receiver may take to join. It is also the pause that
	// separates one burst from the next.
	grace = 100 * time.Millisecond
	// graceWindow is the window of a reliable stream that expects a first member.
	graceWindow = 128 << 10
	// maxJoinDelay bounds what a join is taken to have spent on the way.
	maxJoinDelay = 250 * time.Millisecond
	maxBursts    = 256
)

// retention is what a Sender knows in order to serve receivers that are ready
// but have not joined yet.
type retention struct {
	// Until graceEnd no frame is given up; gracePos is where the stream then was.
	graceEnd time.Duration
	gracePos int64
	// awaited says that a receiver is likely to join within the grace.
	awaited bool
	// joinsBy is when those who heard the latest burst begin, at burstPos, should
	// have joined.
	joinsBy  time.Duration
	burstPos int64
	lastSend time.Duration
	bursts   []burst
}

// A burst is the beginning of a period of sending.
type burst struct {
	at    time.Duration
	first uint64
}

// expectJoins keeps frames for new receivers for a while. Before its first frame,
// and while it has no members, a sender does so even at the price of waiting.
func (s *Sender) expectJoins(now time.Duration, likely bool) {
	if s.flags&flagJoin == 0 {
		return
	}
	r := &s.retention
	r.joinsBy, r.burstPos = now+grace, s.position(s.sent)
	if s.sent > 0 && (!s.Reliable || len(s.group.members) > 0) {
		return
	}
	if now >= r.graceEnd {
		r.gracePos, r.awaited = r.burstPos, false
	}
	r.graceEnd, r.awaited = r.joinsBy, r.awaited || likely
}

// noteSend records that frames are being sent, from sample first on. A pause in
// which they waited for the window does not end a burst.
func (s *Sender) noteSend(now time.Duration, first uint64, waited bool) {
	r := &s.retention
	if s.flags&flagJoin != 0 && (len(r.bursts) == 0 || !waited && now-r.lastSend >= grace) {
		if len(r.bursts) == maxBursts {
			r.bursts = slices.Delete(r.bursts, 1, maxBursts/2)
		}
		r.bursts = append(r.bursts, burst{now, first})
		s.expectJoins(now, false)
	}
	r.lastSend = now
}

// edge is the position before which a frame must start to be sent.
func (s *Sender) edge(now time.Duration) int64 {
	switch r := &s.retention; {
	case now >= r.graceEnd:
		return s.group.edge
	case s.Reliable && r.awaited && len(s.group.members) == 0:
		return r.gracePos + graceWindow
	default:
		return min(s.group.edge, r.gracePos+maxLog)
	}
}

// release gives up the frames that nobody can want, or that there is no room for.
func (s *Sender) release(now time.Duration) {
	r, l := &s.retention, &s.log
	spare, firmPos := int64(floodSpare), int64(math.MaxInt64)
	switch {
	case s.flags&flagJoin == 0:
		spare = 0
	case now < r.graceEnd:
		spare, firmPos = maxLog, r.gracePos
	case s.position(s.sent)-r.burstPos <= maxLog+cost(MaxFrameSize):
		spare = maxLog
	}
	for pos, end := l.at(s.sent).pos, min(s.sent, s.group.needed); l.oldest < end; l.pop() {
		e := l.at(l.oldest)
		behind := pos - e.pos
		if e.pos >= firmPos || l.oldest >= s.group.wanted && behind <= maxLog || behind <= spare && now-e.sentAt < keepFor {
			return
		}
	}
	if l.oldest == l.end && s.filling.datagram == nil && now-r.lastSend >= keepFor {
		l.shrink()
	}
}

// startFor picks the frame at which a receiver starts, and the first sample that
// it is owed, which is earlier if a whole burst came and went unheard.
func (s *Sender) startFor(now time.Duration, j *join) (start, owed uint64) {
	l := &s.log
	if j.resume {
		start = max(j.next, l.oldest)
		if s.cfg.MaxLag > 0 && s.lag(l.at(start).whole()) > s.cfg.MaxLag {
			start = s.sent
		}
		return start, l.at(start).first
	}
	ready := s.readyTime(now, j)
	start = l.oldest + uint64(sort.Search(int(s.sent-l.oldest), func(i int) bool {
		return l.at(l.oldest+uint64(i)).sentAt >= ready
	}))
	owed = l.at(start).first
	if i := slices.IndexFunc(s.retention.bursts, func(b burst) bool { return b.at >= ready }); i >= 0 {
		owed = min(owed, s.retention.bursts[i].first)
	}
	// It may have only the present key, and would ask for older frames for ever.
	if j.next >= s.rekeyed || j.echo != 0 {
		start = max(start, min(s.rekeyed, s.sent))
	}
	return start, owed
}

// readyTime is when, on the sender's clock, a receiver became ready. The round
// trip that the join completes bounds that from both sides. The receiver's wall
// clock is believed within those bounds; otherwise the earlier bound is taken.
func (s *Sender) readyTime(now time.Duration, j *join) time.Duration {
	trip := maxJoinDelay
	switch {
	case j.echo != 0:
		trip = now - s.born - time.Duration(j.echo) - j.held
	case j.next >= s.log.oldest && j.next < s.sent:
		trip = now - s.log.at(j.next).sentAt - j.held
	}
	latest := now - j.readyFor
	earliest := latest - min(max(trip, 0), maxJoinDelay)
	if j.readyAt != 0 && !s.Epoch.IsZero() {
		if t := time.Duration(j.readyAt - uint64(s.Epoch.UnixNano())); t >= earliest && t <= latest {
			return t
		}
	}
	return earliest
}
