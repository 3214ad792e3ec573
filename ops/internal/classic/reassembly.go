package classic

import (
	"net/netip"
	"time"

	"github.com/opscast/opscast/ops/internal/pool"
)

// Limits on the messages that are partly received on one socket. Past either,
// the one that has waited longest is given up.
const (
	MaxPartials     = 1024
	MaxPartialBytes = 64 << 20 // or four of the message at hand, if that is more
)

// How long a partial message may wait for its next segment. Without a checksum
// only time tells its rest from that of a later message.
const (
	StaleUnguarded = 100 * time.Millisecond
	StaleGuarded   = 10 * time.Second
)

// A Reassembler joins segments, separately for each source.
type Reassembler struct {
	Pool *pool.Pool
	// Abandoned is called for each partial message that is given up.
	Abandoned func(source netip.AddrPort)

	sources map[netip.AddrPort]*assembly
	bytes   int
}

type assembly struct {
	buf         *pool.Buffer // nil between messages
	count, next int
	packed      bool
	guarded     bool
	last        time.Duration
	// proven is the length of the last whole message. Only so much is reserved
	// ahead of its arrival, so a lone datagram cannot claim much memory.
	proven int
}

// Start begins a message with its first segment, of several.
func (r *Reassembler) Start(now time.Duration, source netip.AddrPort, s *Segment, guarded bool) {
	r.Forget(source)
	a := r.sources[source]
	if a == nil {
		if r.sources == nil {
			r.sources = make(map[netip.AddrPort]*assembly)
		}
		if len(r.sources) >= MaxPartials {
			r.evict(nil)
		}
		a = new(assembly)
		r.sources[source] = a
	}
	a.count, a.next, a.packed, a.guarded = s.Count, 0, s.Packed, guarded
	a.buf = r.Pool.Get(min(a.proven, s.Count*PieceSize))
	r.extend(now, a, s)
}

// Continue adds a later segment. It returns the message if that is now whole;
// the caller then owns the buffer.
func (r *Reassembler) Continue(now time.Duration, source netip.AddrPort, s *Segment) *pool.Buffer {
	a := r.sources[source]
	if a == nil || a.buf == nil {
		return nil
	}
	if s.Index < a.next && s.Count == a.count && a.guarded {
		return nil // a repeat, or else the checksum will tell
	}
	if s.Index != a.next || s.Count != a.count || s.Packed != a.packed || a.stale(now) {
		r.Forget(source)
		return nil
	}
	if r.extend(now, a, s); a.next < a.count {
		return nil
	}
	message := a.buf
	a.buf, a.proven = nil, len(message.B)
	r.bytes -= len(message.B)
	return message
}

func (r *Reassembler) extend(now time.Duration, a *assembly, s *Segment) {
	a.buf = r.Pool.Grow(a.buf, len(s.Piece))
	a.buf.B = append(a.buf.B, s.Piece...)
	a.next, a.last = a.next+1, now
	r.bytes += len(s.Piece)
	for r.bytes > MaxPartialBytes && r.bytes/4/PieceSize > a.count {
		r.evict(a)
	}
}

func (a *assembly) stale(now time.Duration) bool {
	return now-a.last > StaleGuarded || !a.guarded && now-a.last > StaleUnguarded
}

// Forget gives up the partial message of a source, if it has one.
func (r *Reassembler) Forget(source netip.AddrPort) {
	if a := r.sources[source]; a != nil && a.buf != nil {
		r.bytes -= len(a.buf.B)
		r.Pool.Put(a.buf)
		a.buf = nil
		r.Abandoned(source)
	}
}

// ForgetUnguarded gives up the partial messages that have no checksum. Call it
// when datagrams are known to be missing.
func (r *Reassembler) ForgetUnguarded() {
	for source, a := range r.sources {
		if !a.guarded {
			r.Forget(source)
		}
	}
}

// Expire gives up stale messages, and forgets silent sources. It reports
// whether any are left.
func (r *Reassembler) Expire(now time.Duration) bool {
	for source, a := range r.sources {
		if a.stale(now) {
			r.Forget(source)
		}
		if now-a.last > StaleGuarded {
			delete(r.sources, source)
		}
	}
	return len(r.sources) > 0
}

// evict removes the source that has been silent longest, other than keep.
func (r *Reassembler) evict(keep *assembly) {
	var oldest *assembly
	var victim netip.AddrPort
	for source, a := range r.sources {
		if a != keep && (oldest == nil || a.last < oldest.last) {
			oldest, victim = a, source
		}
	}
	r.Forget(victim)
	delete(r.sources, victim)
}
