package stream

import (
	"net/netip"
	"slices"
	"time"

	"github.com/opscast/opscast/transport"
)

const (
	maxMembers = 4096
	// maxFormer is how many former members are remembered, to refuse replays of
	// their joins and to tell them why they were dropped.
	maxFormer = 4096
)

// A member is what a Sender knows of one receiver.
type member struct {
	id     uint64
	name   string
	addr   netip.AddrPort
	key    peerKey
	stamps stamps

	welcome  welcome
	reliable bool
	proved   bool // it has repeated the token
	// history is the samples that it is still to get from history, if any.
	history span
	gone    bool
	reason  EventKind // why it is gone

	passive        bool
	socket, window int64
	next, high     uint64
	missing        int64  // the cost of the frames that it last asked for
	has            span   // the samples that it has confirmed since its last loss
	progress, echo uint64 // as it last reported them

	heardAt time.Duration
	asks    uint64 // the sender's count when it was last heard
	// waiting says that it has owed progress since waitingSince.
	waiting      bool
	waitingSince time.Duration
	// excused says that the sender does not wait for it at present.
	excused bool

	congestion congestion
	budget     budget
}

func (m *member) event(kind EventKind) Event {
	return Event{Kind: kind, Peer: m.id, Addr: m.addr, Name: m.name}
}

// A reply is a welcome or a dismissal that the next Poll sends.
type reply struct {
	kind      kind
	target    uint64
	to        netip.AddrPort
	welcome   welcome
	dismissal dismissal
}

// feedback takes a join or a status that is addressed to s.
func (s *Sender) feedback(now time.Duration, from netip.AddrPort, h *header, datagram []byte) {
	m := s.group.byID[h.origin]
	var key peerKey
	var seen stamps
	if m != nil {
		key, seen = m.key, m.stamps
	}
	body, ok := s.open(datagram, h, &key)
	if !ok || !s.fresh(now, &seen, h.number) {
		return
	}
	c := coder{b: body, reading: true}
	if h.kind == kindJoin {
		var j join
		j.code(&c)
		c.bad = c.bad || j.resume && j.next > s.sent || s.flags&flagJoin == 0
		if !s.wellFormed(&c) {
			return
		}
		m = s.admit(now, m, h.origin, from, &j)
	} else {
		st := status{gaps: s.repair.gaps[:0]}
		st.code(&c)
		s.repair.gaps, c.bad = st.gaps, c.bad || st.next > s.sent
		if !s.wellFormed(&c) {
			return
		}
		s.status(now, m, h.origin, from, &st)
	}
	if m != nil {
		m.key, m.stamps = key, seen
	}
}

// admit answers a join from the receiver that m, if not nil, describes. It
// returns the member that describes it now.
func (s *Sender) admit(now time.Duration, m *member, id uint64, from netip.AddrPort, j *join) *member {
	if m != nil && !m.gone && m.welcome.nonce != j.nonce {
		s.retire(m, Left)
	}
	if m == nil || m.gone {
		if len(s.group.members) >= maxMembers {
			s.drops.Overflow++
			return m
		}
		start, owed := s.startFor(now, j)
		m = s.addMember(now, id, from, welcome{nonce: j.nonce, token: s.random.Uint64(), start: start, owed: owed})
		m.name, m.reliable = j.name, j.reliable && s.Reliable
		// One that comes back too late for its frames can still learn the present state.
		gap := j.resume && m.reliable && start > j.next
		if wanted := (span{j.nextID, m.has.from}); (j.history || gap) && s.history.holds(wanted) {
			m.history, m.welcome.history = wanted, true
		}
		if m.reliable {
			s.tell(m.event(Joined))
		}
	}
	m.passive = j.passive
	s.hear(now, m, &j.report)
	m.welcome.spread = s.spread()
	s.reply(reply{kind: kindWelcome, target: id, to: m.addr, welcome: m.welcome})
	// It may have missed the end of the stream, and needs a heartbeat to know.
	s.beat.requested = s.beat.requested || m.next < s.sent
	return m
}

func (s *Sender) addMember(now time.Duration, id uint64, addr netip.AddrPort, w welcome) *member {
	first := s.log.at(w.start).first
	m := &member{
		id: id, addr: addr, welcome: w, next: w.start, high: w.start, has: span{first, first},
		congestion: newCongestion(now, w.start), budget: budget{bytes: initialBudget, at: now},
	}
	g := &s.group
	if g.byID == nil {
		g.byID = make(map[uint64]*member)
	}
	g.byID[id], g.members = m, append(g.members, m)
	return m
}

// hear takes what all feedback says.
func (s *Sender) hear(now time.Duration, m *member, r *report) {
	m.socket, m.window = min(r.socket, maxWindow), min(r.window, maxWindow)
	m.heardAt, m.asks = now, s.beat.asks
	s.group.stale = true
	if r.echo > m.echo && r.echo <= s.stamp {
		m.echo = r.echo
		trip := min(max(now-s.born-time.Duration(r.echo)-r.held, time.Microsecond), idleBeat)
		s.beat.measure(trip)
		m.congestion.measure(trip)
	}
}

func (s *Sender) status(now time.Duration, m *member, id uint64, from netip.AddrPort, st *status) {
	current := m != nil && !m.gone
	switch {
	case current && st.token == m.welcome.token:
		m.addr, m.proved, m.passive = from, true, st.passive
		s.hear(now, m, &st.report)
		if m.reliable {
			s.acknowledge(now, m, st)
			s.request(now, m, st)
		}
	case !st.leaving:
		d := dismissal{token: st.token, reason: DroppedSilent}
		if m != nil && m.gone && m.reason != Left {
			d.reason = m.reason
		}
		s.reply(reply{kind: kindDismiss, target: id, to: from, dismissal: d})
	}
	if current && st.leaving {
		s.retire(m, Left)
	}
}

func (s *Sender) acknowledge(now time.Duration, m *member, st *status) {
	l := &s.log
	// A full queue from which the user still takes is slow, not stalled.
	if st.next > m.next || st.window == 0 && st.progress != m.progress {
		m.waiting = false
	}
	m.progress = st.progress
	var acked int64
	if st.next > m.next {
		acked = s.position(st.next) - s.position(m.next)
		m.next = st.next
	}
	if st.next >= l.oldest {
		m.has.to = max(m.has.to, l.at(st.next).whole())
	}
	m.has.from = max(m.has.from, st.intact)
	m.high = min(max(m.high, m.next, st.high), s.sent)
	if m.congestion.update(now, m.high, st.missed, acked, m.socket) && !m.passive {
		s.counters.Slowdowns++
	}
	if m.passive {
		m.budget.earn(acked/passiveShare, maxMemberBudget)
	} else {
		m.budget.earn(acked*repairsPerByte, maxMemberBudget)
	}
}

// position is that of frame n, or of the oldest frame if n is gone.
func (s *Sender) position(n uint64) int64 { return s.log.at(max(n, s.log.oldest)).pos }

// retire ends a membership, and tells both sides if it ends in a drop.
func (s *Sender) retire(m *member, reason EventKind) {
	g := &s.group
	m.gone, m.reason, m.key, g.stale = true, reason, peerKey{}, true
	g.members = slices.DeleteFunc(g.members, func(o *member) bool { return o == m })
	if g.former = append(g.former, m); len(g.former) > maxFormer {
		if old := g.former[0]; g.byID[old.id] == old {
			delete(g.byID, old.id)
		}
		g.former = g.former[1:]
	}
	if reason != Left {
		s.reply(reply{kind: kindDismiss, target: m.id, to: m.addr, dismissal: dismissal{m.welcome.token, reason}})
	}
	if m.reliable {
		if reason != Left && !m.passive {
			s.counters.MembersDropped++
		}
		s.tell(m.event(reason))
	}
}

func (s *Sender) reply(r reply) {
	if len(s.group.replies) >= maxMembers {
		s.drops.Overflow++
		return
	}
	s.group.replies = append(s.group.replies, r)
}

func (s *Sender) appendReplies(now time.Duration, out []transport.Packet) []transport.Packet {
	for i := range s.group.replies {
		r := &s.group.replies[i]
		c := s.begin(r.kind)
		if r.kind == kindWelcome {
			r.welcome.code(&c)
		} else {
			r.dismissal.code(&c)
		}
		out = append(out, s.finish(now, &c, r.kind, r.target, r.to))
	}
	s.group.replies = s.group.replies[:0]
	return out
}
