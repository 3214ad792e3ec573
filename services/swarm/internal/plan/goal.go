package plan

import (
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
)

const (
	fileDepth = 8
	liveDepth = 32
	// gapTicks is how long a live block that nobody offers is waited for.
	gapTicks = 30
)

// A View is what a [Goal] decides by.
type View struct {
	Held interval.Set
	// End is that of the channel, once its last block has been verified.
	End int64
	// Demand is what readers, or the peers of a cache, are about to use.
	Demand interval.Set
}

// A Goal says which blocks of a channel are to be fetched.
type Goal interface {
	// Want returns what is needed, with any probe that suits the peer.
	Want(v View, p *Peer) Want
	// Admit learns from a verified block, and reports whether it may be stored.
	Admit(v View, index int64, place content.Place) bool
	// Tick lets one period pass.
	Tick(v View, offered interval.Set)
	// Next returns the first block that is still to come.
	Next(v View) int64
}

// File is the Goal of having a whole file.
type File struct{}

// Want implements [Goal].
func (f File) Want(v View, p *Peer) Want {
	next := f.Next(v)
	want := Want{Depth: fileDepth, Earliest: v.Demand.Subtract(v.Held), Rarest: interval.Range(next, next+Window).Subtract(v.Held)}
	if v.End == 0 && p.End > next+Window {
		want.Probe = interval.Of(p.End - 1)
	}
	return want
}

// Admit implements [Goal].
func (f File) Admit(v View, index int64, place content.Place) bool {
	return index < f.Next(v)+Window || place.Last || v.Demand.Contains(index)
}

// Tick implements [Goal].
func (File) Tick(View, interval.Set) {}

// Next implements [Goal].
func (File) Next(v View) int64 { return v.Held.NextMissing(0) }

// Relay is the Goal of a cache, which fetches what it is asked for.
type Relay struct{ File }

// Want implements [Goal].
func (Relay) Want(v View, _ *Peer) Want {
	return Want{Depth: liveDepth, Earliest: v.Demand.Subtract(v.Held)}
}

// Admit implements [Goal].
func (Relay) Admit(v View, index int64, _ content.Place) bool { return v.Demand.Contains(index) }

// Live is the Goal of following a live channel. Only verified blocks move it, so
// a peer cannot lead it astray by what it claims to have.
type Live struct {
	// Backlog is how many blocks before the newest to start at.
	Backlog int64
	// Since is a time, in Unix microseconds. Only a block that was signed after it
	// can choose the broadcast, so nobody can pass off one that was over by then.
	Since int64

	passed     int64 // the end of the blocks that were found too old
	first, end int64 // of the newest broadcast, as far as it is verified
	next       int64
	stuck      int // ticks for which nobody has offered next
}

// start returns where someone who joined now would start.
func (l *Live) start() int64 {
	if l.end-l.first <= l.Backlog {
		return l.first
	}
	// The oldest blocks of a full ring are about to go.
	return l.end - min(l.Backlog, content.RingBlocks*3/4)
}

// limit returns the end of the window. It stops short of overwriting what a reader
// has yet to read.
func (l *Live) limit(v View) int64 {
	if l.end == 0 {
		return 0
	}
	return min(l.Next(v)+Window, v.Demand.Next(0)+content.RingBlocks)
}

// Want implements [Goal].
func (l *Live) Want(v View, p *Peer) Want {
	limit := l.limit(v)
	want := Want{Depth: liveDepth, Earliest: interval.Range(l.Next(v), limit).Subtract(v.Held)}
	if end := p.Offer.End(); end > max(limit, l.end, l.passed) && len(p.Asked) == 0 {
		want.Probe = interval.Of(end - 1)
	}
	return want
}

// Admit implements [Goal].
func (l *Live) Admit(v View, index int64, place content.Place) bool {
	if l.end == 0 && place.Signed < l.Since {
		l.passed = max(l.passed, index+1)
	} else if index >= l.end {
		idle := l.end == 0 || v.End == l.end && l.Next(v) == l.end // before or between broadcasts
		if l.first, l.end = place.First, index+1; idle {
			l.next = l.start()
		}
	}
	return index >= l.Next(v) && index < l.limit(v)
}

// Tick implements [Goal]. It gives up on blocks that have left everyone's ring.
func (l *Live) Tick(v View, offered interval.Set) {
	if next := l.Next(v); next >= l.end || offered.Contains(next) {
		l.stuck = 0
	} else if l.stuck++; l.stuck >= gapTicks {
		if resume := offered.Merge(v.Held).Next(max(next, l.start())); resume < l.end {
			l.next, l.stuck = resume, 0
		}
	}
}

// Next implements [Goal].
func (l *Live) Next(v View) int64 {
	l.next = v.Held.NextMissing(l.next)
	return l.next
}
