package stream

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/opscast/opscast/ops/internal/record"
	"github.com/opscast/opscast/transport"
)

const (
	// maxTransfers is how many members get their history at once. Others wait.
	maxTransfers = 16
	// transferWindow is the cost of history that may be in flight. History comes
	// to the receiver's feedback socket, which has an ordinary buffer.
	transferWindow = 128 << 10
)

// A transfer sends one member its history, as a reliable stream of its own. The
// records of that stream come in pairs: the id of a sample, then the sample. An
// empty record in place of an id ends it.
type transfer struct {
	member  *member
	stream  *Sender
	samples []*kept // those not yet appended
	ended   bool
}

// pollTransfers starts, drives and ends the transfers of history.
func (s *Sender) pollTransfers(now time.Duration, out []transport.Packet) ([]transport.Packet, time.Duration) {
	next := Never
	if s.history == nil || len(s.group.members)+len(s.transfers) == 0 {
		return out, next
	}
	for _, m := range s.group.members {
		if m.proved && m.history.to > 0 && len(s.transfers) < maxTransfers &&
			!slices.ContainsFunc(s.transfers, func(t *transfer) bool { return t.member == m }) {
			s.transfers = append(s.transfers, s.newTransfer(now, m))
		}
	}
	s.transfers = slices.DeleteFunc(s.transfers, func(t *transfer) bool {
		if s.endTransfer(t) {
			next, s.group.stale = now, true
			return true
		}
		t.feed(now, s.history)
		from := len(out)
		var due time.Duration
		out, due = t.stream.Poll(now, out)
		for i := from; i < len(out); i++ {
			out[i].Addr = t.stream.to
		}
		if next = min(next, due); t.stream.backlog == 0 && !t.ended || len(t.stream.group.members) == 0 {
			next = now
		}
		return false
	})
	return out, next
}

func (s *Sender) newTransfer(now time.Duration, m *member) *transfer {
	cfg := SenderConfig{Config: s.Config, FrameSize: s.frameSize, StallTimeout: s.cfg.StallTimeout}
	cfg.Reliable, cfg.OnEvent = true, nil
	stream := NewSender(cfg, now)
	stream.id, stream.to, stream.pacer, stream.maxBacklog = m.welcome.token, m.addr, s.pacer, transferWindow
	stream.flags = stream.flags&^flagJoin | flagHistory
	stream.setKeys(s.Keys)
	only := stream.addMember(now, m.id, m.addr, welcome{token: m.welcome.token})
	only.reliable, only.proved = true, true
	stream.hear(now, only, &report{socket: min(m.socket, transferWindow), window: m.window})
	return &transfer{member: m, stream: stream, samples: s.history.snapshot(m.history)}
}

// endTransfer reports whether t is over, and passes its outcome on to the member.
func (s *Sender) endTransfer(t *transfer) bool {
	switch only := t.stream.group.byID[t.member.id]; {
	case t.member.gone:
	case t.ended && only.has.to == t.stream.samples:
		t.member.history = span{}
	case only.gone:
		s.retire(t.member, only.reason)
	default:
		return false
	}
	return true
}

// feed appends as much as the stream will take.
func (t *transfer) feed(now time.Duration, h *history) {
	stream := t.stream
	var id [binary.MaxVarintLen64]byte
	for !t.ended && stream.backlog < stream.maxBacklog {
		if len(t.samples) == 0 {
			stream.appendWithHead(nil, nil)
			stream.RequestAcks()
			t.ended = true
			return
		}
		if e := t.samples[0]; !h.expired(now, e) {
			stream.appendWithHead(nil, binary.AppendUvarint(id[:0], e.id))
			stream.appendWithHead(e.head, e.body)
		}
		t.samples[0], t.samples = nil, t.samples[1:]
	}
}

// unpackHistory delivers a run of the history stream src as samples of its parent.
func (r *Receiver) unpackHistory(src *source, run *Run) {
	parent := src.parent
	for n, rest := run.FirstID, run.Records; len(rest) > 0 && parent.wantsHistory; n++ {
		head, body, after, ok := record.Next(rest)
		switch {
		case !ok || head == nil:
			r.drops.Malformed++
			return
		case n%2 == 1:
			r.deliver(parent, &Run{
				FirstID: src.historyID, Count: 1, History: true, Missed: src.historyID >= parent.owed,
				Owned: run.Owned, Records: rest[:len(rest)-len(after)],
			})
		case len(body) == 0:
			parent.wantsHistory, r.due = false, 0
		default:
			id, _ := binary.Uvarint(body)
			src.historyID = min(id, maxNumber)
		}
		rest = after
	}
}
