package stream

import (
	"math/bits"
	"time"

	"github.com/opscast/opscast/transport"
)

const (
	// Heartbeats start fast and slow down: to busyBeat while a member owes an
	// answer, and otherwise to idleBeat. A short StallTimeout shortens both.
	firstBeat = time.Millisecond
	busyBeat  = 100 * time.Millisecond
	idleBeat  = time.Second
	// minProbe and calmProbe are the least waits for an acknowledgement, when
	// one is wanted or datagrams are being lost, and when neither is so.
	minProbe  = 200 * time.Microsecond
	calmProbe = 5 * time.Millisecond
	// lossMemory is how long a request for repair marks the network as lossy.
	lossMemory = time.Second

	// A group of up to smallGroup members gives feedback without delay.
	smallGroup      = 4
	spreadPerMember = 20 * time.Microsecond
	maxSpread       = 100 * time.Millisecond

	goodbyes = 3
)

// beat is the state of a Sender's heartbeats.
type beat struct {
	due       time.Duration
	interval  time.Duration // the wait that ends at due
	asks      uint64        // how many heartbeats have asked for answers
	askedAt   time.Duration
	requested bool // by the caller
	blocked   bool // frames are waiting for the window
	lossyTill time.Duration
	roundTrip time.Duration
}

func (b *beat) restart(now time.Duration) { b.due, b.interval = now, firstBeat/2 }

func (b *beat) measure(trip time.Duration) {
	if b.roundTrip == 0 {
		b.roundTrip = trip
	}
	b.roundTrip += (trip - b.roundTrip) / 8
}

// spread is the time over which members scatter their feedback: long enough that
// the first request for a frame is answered before most others are made.
func (s *Sender) spread() time.Duration {
	n := len(s.group.members)
	if n <= smallGroup {
		return 0
	}
	return min(maxSpread, max(time.Duration(n)*spreadPerMember, s.beat.roundTrip*time.Duration(bits.Len(uint(n)))/2))
}

// appendHeartbeats follows a Poll's frames, new or repaired, with a heartbeat if
// one is needed, and sets the time of the next.
//
// A heartbeat travels behind the frames before it, so it shows their loss at once
// and for certain. Timers are needed only when it, or its answer, is lost too.
func (s *Sender) appendHeartbeats(now time.Duration, out []transport.Packet, sent, repaired bool) []transport.Packet {
	b := &s.beat
	if !sent && !repaired && !b.requested && now < b.due {
		return out
	}
	lossy, drained, spread := now < b.lossyTill, s.backlog == 0 && !s.flush, s.spread()
	urgent := b.blocked && (sent || repaired) || drained && (b.requested || repaired)
	ask := now >= b.due && !sent || urgent && now >= b.askedAt+spread || sent && now >= b.askedAt+s.busyBeat()

	switch probe := max(minProbe, 2*b.roundTrip+spread); {
	case urgent || lossy && (sent || repaired):
		b.interval = probe
	case sent && now < s.retention.graceEnd:
		b.interval = max(probe, firstBeat)
	case sent || repaired:
		b.interval = max(probe, calmProbe)
	case !ask:
		return out
	default:
		b.interval = s.backOff(now)
	}
	b.due = now + min(b.interval, s.idleBeat())
	b.requested = b.requested && !drained
	if !ask && !repaired {
		return out
	}
	if ask {
		b.asks++
		b.askedAt = now
	}
	m := heartbeat{ask: ask, twice: lossy && urgent && spread == 0}
	if m.twice {
		out = s.appendHeartbeat(now, out, m)
	}
	return s.appendHeartbeat(now, out, m)
}

// backOff is the wait after a heartbeat that time alone brought about.
func (s *Sender) backOff(now time.Duration) time.Duration {
	b, g := &s.beat, &s.group
	if b.blocked || g.joining || g.overdue || min(g.needed, g.wanted) < s.sent {
		return min(2*b.interval, s.busyBeat())
	}
	if now < max(s.retention.graceEnd, s.born+grace) {
		return min(2*b.interval, s.idleBeat())
	}
	return min(4*b.interval, s.idleBeat())
}

func (s *Sender) busyBeat() time.Duration { return min(busyBeat, s.cfg.StallTimeout/50+minProbe) }
func (s *Sender) idleBeat() time.Duration { return min(idleBeat, s.cfg.StallTimeout/10+minProbe) }

func (s *Sender) appendHeartbeat(now time.Duration, out []transport.Packet, m heartbeat) []transport.Packet {
	m.next, m.nextID, m.oldest = s.sent, s.log.at(s.sent).first, s.log.oldest
	m.spread, m.patience, m.history = s.spread(), s.cfg.StallTimeout, s.history != nil
	if m.final {
		m.nextID = s.samples
	}
	c := s.begin(kindHeartbeat)
	m.code(&c)
	return append(out, s.finish(now, &c, kindHeartbeat, 0, s.to))
}

func (s *Sender) appendGoodbye(now time.Duration, out []transport.Packet) []transport.Packet {
	s.done = true
	for range goodbyes {
		out = s.appendHeartbeat(now, out, heartbeat{final: true})
	}
	return out
}
