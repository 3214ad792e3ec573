package stream

import (
	"math"
	"slices"
	"time"
)

const (
	// maxWindow is the most cost that may be unacknowledged by a member that
	// holds the sender back.
	maxWindow = 8 << 20
	// A member is silent only after this many heartbeats, so that a sender that
	// was itself suspended does not wake to drop everyone.
	silentAsks = 8
	// absentAfter is the silence after which a sender that need not wait for a
	// member stops doing so.
	absentAfter = 250 * time.Millisecond
	maxQuantum  = 512 << 10
)

// A group is a Sender's members, and what the last survey made of them.
type group struct {
	members []*member
	former  []*member // oldest first
	byID    map[uint64]*member
	replies []reply

	stale bool
	// edge is where the narrowest window ends, and quantum the part of that
	// window that is worth waiting for.
	edge, quantum int64
	// needed and lowHigh are the least next and high of the members that hold
	// the sender back, and wanted the least next of the others.
	needed, lowHigh, wanted uint64
	joining                 bool // a welcome or a history is on its way
	overdue                 bool // the last heartbeat has not been answered by all
}

// survey drops the members that are due for it, and sums up the others.
func (s *Sender) survey(now time.Duration) {
	g := &s.group
	g.edge, g.needed, g.lowHigh, g.wanted = math.MaxInt64, math.MaxUint64, math.MaxUint64, math.MaxUint64
	g.joining, g.overdue = false, false
	for i := len(g.members) - 1; i >= 0; i-- {
		m := g.members[i]
		if reason, gone := s.judge(now, m); gone {
			s.retire(m, reason)
			continue
		}
		g.overdue = g.overdue || m.asks < s.beat.asks
		g.joining = g.joining || !m.excused && (!m.proved || m.history.to > 0)
		switch {
		case !m.reliable:
		case !s.waitsFor(m):
			g.wanted = min(g.wanted, m.next)
		default:
			g.needed, g.lowHigh = min(g.needed, m.next), min(g.lowHigh, m.high)
			if edge, width := s.windowOf(m); edge < g.edge {
				g.edge, g.quantum = edge, min(width/4, maxQuantum)
			}
		}
	}
	g.stale = false
}

// waitsFor reports whether m holds the sender back. One that has fallen out of
// the log while it did not must first skip to what is left.
func (s *Sender) waitsFor(m *member) bool {
	return m.reliable && !m.passive && !m.excused && m.next >= s.log.oldest
}

// judge brings m's standing up to date, and reports whether it is to go.
func (s *Sender) judge(now time.Duration, m *member) (reason EventKind, gone bool) {
	var silence time.Duration
	if s.beat.asks-m.asks >= silentAsks {
		silence = now - m.heardAt
	}
	m.excused = (m.passive || !m.reliable || s.cfg.MaxLag > 0) && (m.window == 0 || silence >= absentAfter)

	// The stream of a member's history judges its progress while it lasts.
	owes := m.next < s.sent || m.window == 0 && s.Pending() > 0
	if !owes || !s.waitsFor(m) || m.proved && m.history.to > 0 {
		m.waiting = false
	} else if !m.waiting {
		m.waiting, m.waitingSince = true, now
	}
	switch {
	case !m.reliable && m.proved && m.history.to == 0:
		return Left, true
	case silence >= s.cfg.StallTimeout/2:
		return DroppedSilent, true
	case m.waiting && now-m.waitingSince >= s.cfg.StallTimeout && now-s.beat.askedAt <= 2*s.idleBeat():
		return DroppedStalled, true
	case m.reliable && !m.passive && m.excused && (s.lag(m.has.to) > s.cfg.MaxLag || m.next < s.log.oldest):
		return DroppedLagging, true
	}
	return 0, false
}

// lag is how many samples have been sent beyond the first n.
func (s *Sender) lag(n uint64) uint64 { return max(s.log.at(s.sent).whole(), n) - n }

// windowOf returns the position before which a frame must start for m to have
// room for it, and the width of that window.
func (s *Sender) windowOf(m *member) (edge, width int64) {
	// The last frame reaches past the edge, and must fit the socket too.
	flight := max(m.flight()-cost(s.frameSize), 0) + 1
	next := s.position(m.next)
	edge = min(s.position(m.high)+flight-m.missing, next+m.window)
	if m.window > 0 {
		edge = max(edge, next+1)
	}
	return edge, min(flight, m.window)
}

// flight is the cost that may be on its way to m.
func (m *member) flight() int64 { return min(m.socket, m.congestion.window) }

// Settled reports whether there is nobody left to wait for, to confirm the first
// n samples. Look again after each Poll.
func (s *Sender) Settled(n uint64) bool {
	g := &s.group
	return s.log.at(s.sent).whole() >= n && s.now >= s.retention.graceEnd &&
		(len(g.members) > 0 || s.now >= s.retention.joinsBy) &&
		!slices.ContainsFunc(g.members, func(m *member) bool { return m.reliable && !m.excused && m.has.to < n })
}

// Confirmations lists the receivers, former members too, that have confirmed the
// last of the first n samples.
func (s *Sender) Confirmations(n uint64) (list []Confirmation) {
	g := &s.group
	for _, members := range [...][]*member{g.members, g.former} {
		for _, m := range members {
			if m.has.from < n && n <= m.has.to && g.byID[m.id] == m {
				list = append(list, Confirmation{Name: m.name, Passive: m.passive, From: m.has.from})
			}
		}
	}
	return list
}

// Members lists the reliable receivers, in the order in which they joined.
func (s *Sender) Members() []Member {
	var list []Member
	for _, m := range s.group.members {
		if !m.reliable {
			continue
		}
		edge, width := s.windowOf(m)
		list = append(list, Member{
			ID: m.id, Name: m.name, Addr: m.addr, Passive: m.passive, Lag: s.samples - m.has.to, Progress: m.progress,
			Holding: s.beat.blocked && s.waitsFor(m) && edge-s.position(s.sent) <= min(width/4, maxQuantum),
		})
	}
	return list
}
