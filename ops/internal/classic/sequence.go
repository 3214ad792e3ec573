package classic

import (
	"hash/maphash"
	"net/netip"
)

// MaxSequences bounds the publishers whose ids one topic follows. Past it the
// half that has been silent longest is forgotten.
const MaxSequences = 8192

// A Sequence follows the ids of one publisher, to count what is missing.
type Sequence struct {
	started bool
	next    int64
	before  int64 // what next was before the ids last went back
}

// Observe takes the next id to arrive. It returns how many were skipped, and
// whether id is the one before over again.
//
// A message names no session, so ids that go back may be a restart, a wrap or a
// late datagram. None is a loss, and after a late one the old count goes on.
func (s *Sequence) Observe(id int64) (lost int64, repeat bool) {
	switch {
	case id == s.next && s.started:
	case !s.started:
		s.started = true
	case id == s.next-1:
		repeat = true
	case id < s.next || id == s.before:
		s.before = s.next
	default:
		lost = max(id-s.next, 0) // the difference of forged ids can overflow
	}
	s.next = id + 1
	return lost, repeat
}

// Begin takes the id of a message that may yet fail to arrive whole, so that even
// a publisher's first is counted if it does.
func (s *Sequence) Begin(id int64) {
	if !s.started {
		s.started, s.next = true, id
	}
}

// Advance takes n ids that follow the last one observed.
func (s *Sequence) Advance(n int) { s.next += int64(n) }

// Sequences holds the Sequence of each publisher of a topic. Publishers of
// stock OPS may share a source, and are then told apart by name.
type Sequences struct {
	seed        maphash.Seed
	fresh, aged map[sequenceKey]*Sequence
}

type sequenceKey struct {
	source netip.AddrPort
	name   uint64
}

// Of returns the Sequence of a publisher.
func (t *Sequences) Of(source netip.AddrPort, publisher []byte) *Sequence {
	if t.fresh == nil {
		t.seed, t.fresh = maphash.MakeSeed(), make(map[sequenceKey]*Sequence)
	}
	key := sequenceKey{source, maphash.Bytes(t.seed, publisher)}
	s := t.fresh[key]
	if s != nil {
		return s
	}
	if s = t.aged[key]; s == nil {
		s = new(Sequence)
	}
	if len(t.fresh) >= MaxSequences/2 {
		t.aged, t.fresh = t.fresh, make(map[sequenceKey]*Sequence)
	}
	t.fresh[key] = s
	return s
}
