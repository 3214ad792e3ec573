package stream

import (
	"math"
	"time"

	"github.com/opscast/opscast/transport"
)

// Repairs are paid for from two budgets. The sender's bounds what any feedback
// can make it send; each member's keeps one bad receiver from using that up.
const (
	initialBudget   = 1 << 20
	maxSenderBudget = 32 << 20
	maxMemberBudget = 8 << 20
	// What each earns in a second.
	senderAllowance = 8 << 20
	memberAllowance = 1 << 20
	// The sender also earns this for each new byte, and a member for the cost
	// that it acknowledges, of which a passive one earns only a share.
	repairsPerByte = 2
	passiveShare   = 8

	// queued, as a frame's repaired, says that a repair is waiting to be sent.
	queued = math.MaxUint64
)

// repair is the state of a Sender's repairs.
type repair struct {
	queue  []uint64
	budget budget
	gaps   []span // memory for reading a status
}

// A budget is how many bytes of repair may be sent.
type budget struct {
	bytes int64
	at    time.Duration
}

func (b *budget) earn(bytes, limit int64) { b.bytes = min(b.bytes+bytes, limit) }

func (b *budget) refill(now time.Duration, perSecond, limit int64) {
	if now > b.at {
		b.earn(int64((now-b.at).Seconds()*float64(perSecond)), limit)
		b.at = now
	}
}

// request queues the repairs that a status asks for, up to what fits in flight.
//
// A frame is sent again only for a receiver that has heard a heartbeat sent after
// the frame's last repair, and so has surely missed that too. This merges any
// number of requests, and takes no timer.
func (s *Sender) request(now time.Duration, m *member, st *status) {
	m.missing = 0
	if len(st.gaps) == 0 {
		return
	}
	r := &s.repair
	s.beat.lossyTill = now + lossMemory
	r.budget.refill(now, senderAllowance, maxSenderBudget)
	m.budget.refill(now, memberAllowance, maxMemberBudget)
	for _, gap := range st.gaps {
		for n := max(gap.from, s.log.oldest); n < min(gap.to, s.sent); n++ {
			e := s.log.at(n)
			size := int64(e.size)
			first := m.missing == 0
			if m.missing += cost(int(size)); m.missing > m.flight() && !first {
				return
			}
			if e.repaired != 0 && st.echo <= e.repaired {
				continue
			}
			if min(r.budget.bytes, m.budget.bytes) < size {
				s.counters.RepairsDeferred++
				return
			}
			if e.repaired != 0 {
				m.congestion.lostRepairs++
			}
			r.budget.bytes -= size
			m.budget.bytes -= size
			e.repaired, r.queue = queued, append(r.queue, n)
		}
	}
}

// appendRepairs appends the queued repairs that the rate allows, and reports
// whether there were any.
func (s *Sender) appendRepairs(now time.Duration, out []transport.Packet) ([]transport.Packet, bool) {
	queue, before := s.repair.queue, len(out)
	if len(queue) == 0 {
		return out, false
	}
	var run span
	for ; len(queue) > 0 && now >= s.pacer.free; queue = queue[1:] {
		n := queue[0]
		if n < s.log.oldest {
			continue
		}
		if n != run.to {
			out, run = s.log.appendFrames(out, run), span{n, n}
		}
		run.to++
		e := s.log.at(n)
		e.repaired = s.stamp
		s.pacer.spend(now, int(e.size))
		s.counters.Repairs++
	}
	s.repair.queue = append(s.repair.queue[:0], queue...)
	out = s.log.appendFrames(out, run)
	return out, len(out) > before
}
