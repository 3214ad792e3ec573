package stream

import (
	"net/netip"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/transport"
)

const (
	// maxBacklog is how many bytes may wait to be sent before Append refuses.
	maxBacklog = 1 << 20
	// maxBurst is how many bytes one Poll sends, so that feedback gets a turn.
	maxBurst = 512 << 10
	// closeQuiet is how long after the last frame a Sender that is closing waits
	// for a join.
	closeQuiet = 20 * time.Millisecond
)

// A Sender is one publisher's end of a stream.
type Sender struct {
	filling openFrame
	samples uint64
	history *history // nil unless there is a HistoryDepth

	endpoint
	cfg SenderConfig
	// to is where a stream of history goes. Other streams go to the group.
	to netip.AddrPort

	log                 frameLog
	prefix              []byte
	frameSize           int
	sent                uint64 // the first frame not yet sent
	backlog, maxBacklog int    // bytes that are cut and not sent
	flush               bool
	rekeyed             uint64 // the first frame under the present key
	pacer               *pacer

	group     group
	retention retention
	beat      beat
	repair    repair
	transfers []*transfer

	now      time.Duration // of the last Poll
	watched  bool          // the caller is waiting for Settled
	closeBy  time.Duration
	done     bool
	counters SenderStats
}

// NewSender returns a Sender. Poll it at once, so that it announces itself.
func NewSender(cfg SenderConfig, now time.Duration) *Sender {
	if cfg.StallTimeout <= 0 {
		cfg.StallTimeout = DefaultStallTimeout
	}
	s := &Sender{
		endpoint: newEndpoint(cfg.Config, now), cfg: cfg, log: newFrameLog(),
		maxBacklog: maxBacklog, pacer: &pacer{rate: cfg.MaxRate}, closeBy: Never,
	}
	if cfg.MaxRate > 0 {
		// What Append accepts should leave soon, or Close could not wait for it.
		s.maxBacklog = int(min(maxBacklog, cfg.MaxRate/10+1))
	}
	if cfg.HistoryDepth > 0 {
		s.history = newHistory(s)
	}
	if cfg.Reliable {
		s.flags |= flagReliable
	}
	if cfg.Reliable || s.keyed() || s.history != nil {
		s.flags |= flagJoin
	}
	s.group.stale = true
	s.repair.budget = budget{bytes: initialBudget, at: now}
	s.beat.restart(now)
	s.SetFrameSize(cfg.FrameSize)
	return s
}

// ID is the sender's random identity.
func (s *Sender) ID() uint64 { return s.id }

// Pending is how many bytes have been appended and not yet sent.
func (s *Sender) Pending() int { return s.backlog + s.filling.used }

// Flush lets Poll send the open frame too, as soon as the window allows. Without
// it Poll sends full frames only.
func (s *Sender) Flush() { s.flush = s.filling.used > 0 }

// RequestAcks flushes, and asks members to confirm as soon as all is sent. Call
// it before waiting on Settled.
func (s *Sender) RequestAcks() {
	s.Flush()
	s.beat.requested, s.watched = true, true
}

// SetFrameSize changes the length of frames not yet begun.
func (s *Sender) SetFrameSize(n int) {
	if s.cfg.MaxRate > 0 {
		n = int(min(int64(n), s.cfg.MaxRate/50))
	}
	s.frameSize = min(max(n, MinFrameSize), MaxFrameSize)
}

// SetKeys replaces the keys of a Sender that has some.
func (s *Sender) SetKeys(keys []keyfile.Key) {
	before := s.own.name
	if s.setKeys(keys); s.own.name != before {
		s.rekeyed = s.log.end
	}
	for _, t := range s.transfers {
		t.stream.SetKeys(keys)
	}
}

// Announce says that a new subscriber may be listening. Heartbeats go out at
// once, and frames are kept for it as they are after a first write.
func (s *Sender) Announce(now time.Duration) {
	s.beat.restart(now)
	s.expectJoins(now, true)
}

// Close flushes and starts to linger, until all is confirmed or for linger at
// most. It may wait 100 ms for joins, so close many senders side by side. A
// second call can shorten the wait. Do not Append afterwards.
func (s *Sender) Close(now, linger time.Duration) {
	s.RequestAcks()
	s.closeBy = min(s.closeBy, now+min(linger, maxNumber))
}

// Done reports that Poll has returned the goodbye. Pending and Settled then
// say what was left.
func (s *Sender) Done() bool { return s.done }

// Stats returns the counters.
func (s *Sender) Stats() SenderStats {
	stats := s.counters
	stats.Drops, stats.Samples, stats.Frames, stats.RoundTrip = s.drops, s.samples, s.sent, s.beat.roundTrip
	return stats
}

// Handle takes feedback. That for other topics and senders is ignored.
func (s *Sender) Handle(now time.Duration, from netip.AddrPort, datagram []byte) {
	var h header
	switch {
	case !h.parse(datagram):
		s.drops.Malformed++
	case s.done || h.topic != s.topic || !h.kind.fromReceiver():
	case h.target == s.id:
		s.feedback(now, from, &h, datagram)
	default:
		for _, t := range s.transfers {
			if t.stream.id == h.target && t.member.id == h.origin {
				t.stream.feedback(now, from, &h, datagram)
			}
		}
	}
}

// Poll appends what is to be sent to out, and returns when to call it again,
// which is now if there is more. The packets stay valid until the next Poll,
// whatever else is called. A zero Addr means the group.
//
// Now must be read after the samples that are sent were appended: it decides
// which subscribers are owed them.
func (s *Sender) Poll(now time.Duration, out []transport.Packet) ([]transport.Packet, time.Duration) {
	if s.done {
		return out, Never
	}
	s.now, s.control = now, s.control[:0]
	if s.history != nil {
		s.history.age(now)
	}
	if s.sent == 0 && s.Pending() > 0 && len(s.retention.bursts) == 0 {
		s.expectJoins(now, true)
	}
	if s.group.stale || now >= s.beat.due || s.cfg.MaxLag > 0 {
		s.survey(now)
	}
	s.release(now)
	out = s.appendReplies(now, out)
	out, next := s.pollTransfers(now, out)

	if s.sent == 0 && now >= s.beat.due {
		// Ahead of the first frame, this lets a receiver notice its loss.
		out = s.appendHeartbeats(now, out, false, false)
	}
	out, repaired := s.appendRepairs(now, out)
	from := s.sent
	resume := s.advance(now)
	out = s.log.appendFrames(out, span{from, s.sent})
	if len(s.repair.queue) > 0 {
		resume = max(now, s.pacer.free)
	}
	out = s.appendHeartbeats(now, out, s.sent > from, repaired)

	next = min(next, resume, s.beat.due, s.waitDeadline(now))
	if s.closeBy != Never && (now >= s.closeBy || s.finished(now)) {
		return s.appendGoodbye(now, out), Never
	}
	return out, next
}

// advance moves sent past the frames that may go now. It returns when more may,
// unless that depends on feedback or on the caller.
func (s *Sender) advance(now time.Duration) time.Duration {
	edge, waited := s.edge(now), s.beat.blocked
	s.beat.blocked = false
	for burst := 0; s.sent < s.log.end || s.flush; {
		switch room := edge - s.log.at(s.sent).pos; {
		case room <= 0 || waited && burst == 0 && s.worthWaiting(room):
			s.beat.blocked = true
			return Never
		case burst >= maxBurst || now < s.pacer.free:
			return max(now, s.pacer.free)
		case s.sent == s.log.end:
			s.flush = false
			s.cut(s.filling.used, false)
		}
		e := s.log.at(s.sent)
		if burst == 0 {
			s.noteSend(now, e.first, waited)
		}
		e.sentAt = now
		size := int(e.size)
		burst += size
		s.backlog -= size
		s.counters.Bytes += uint64(size)
		s.pacer.spend(now, size)
		s.repair.budget.earn(repairsPerByte*int64(size), maxSenderBudget)
		s.sent++
	}
	return Never
}

// worthWaiting reports whether a window that has opened a little should open
// further before it is used, as small batches cost more for each frame.
func (s *Sender) worthWaiting(room int64) bool {
	g := &s.group
	return room < g.quantum && g.lowHigh < s.sent && room < s.log.at(s.log.end).pos-s.log.at(s.sent).pos
}

// finished reports whether a closing Sender has nothing left to wait for.
func (s *Sender) finished(now time.Duration) bool {
	return s.samples == 0 || s.Settled(s.samples) && !s.group.joining && now >= s.quietAt()
}

// quietAt is when a receiver that was ready for the last frame should have joined.
func (s *Sender) quietAt() time.Duration {
	if s.flags&flagJoin == 0 {
		return 0
	}
	return max(s.retention.joinsBy, s.retention.lastSend+closeQuiet)
}

// waitDeadline is the next moment at which time alone ends one of the waits for
// receivers to join.
func (s *Sender) waitDeadline(now time.Duration) time.Duration {
	r := &s.retention
	s.watched = s.watched && (now < r.joinsBy || s.Pending() > 0)
	switch {
	case now < r.graceEnd:
		return min(s.closeBy, r.graceEnd)
	case s.watched && now < r.joinsBy:
		return min(s.closeBy, r.joinsBy)
	case s.closeBy != Never && now < s.quietAt():
		return min(s.closeBy, s.quietAt())
	}
	return s.closeBy
}

// A pacer holds traffic to a rate in bytes a second, unless that is zero.
type pacer struct {
	rate int64
	free time.Duration // when the next datagram may go
}

// pacerSlack is how late a timer may be without lowering the rate.
const pacerSlack = 5 * time.Millisecond

func (p *pacer) spend(now time.Duration, bytes int) {
	if p.rate > 0 {
		p.free = max(p.free, now-pacerSlack) + time.Duration((int64(bytes)*int64(time.Second)-1)/p.rate+1)
	}
}
