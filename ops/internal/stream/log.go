package stream

import (
	"time"

	"github.com/opscast/opscast/transport"
)

const (
	// A large block holds this many of the batches that offload sends at once,
	// and a small one, for a stream that is not in a burst, holds one.
	batchesPerBlock = 4
	maxFreeBlocks   = 32
	// A block with less room than this, or than a frame, is full.
	minBlockRoom = 16 << 10
)

// A block holds consecutive frames back to back.
type block struct {
	data   []byte
	class  int // 0 if small, 1 if large
	frames int // how many in the log lie here
}

// A logEntry describes a frame of the log.
type logEntry struct {
	block     *block
	off, size int32
	pos       int64  // the cost of all earlier frames
	first     uint64 // as in frame
	split     bool   // it starts with the rest of record first-1
	sentAt    time.Duration
	// repaired is less than the stamp of any heartbeat sent after the frame's
	// latest repair, and no less than those before it.
	repaired uint64
}

// whole is how many samples lie wholly in earlier frames.
func (e *logEntry) whole() uint64 {
	if e.split {
		return e.first - 1
	}
	return e.first
}

// A frameLog keeps sealed frames from oldest up to end. The entry at end has
// only the pos, first and split of the frame that comes next.
type frameLog struct {
	ring        []logEntry
	oldest, end uint64

	current *block
	used    int
	// free is taken from its end, which is the memory likeliest to be cached.
	free [2][]*block
}

func newFrameLog() frameLog { return frameLog{ring: make([]logEntry, 2)} }

func (l *frameLog) at(n uint64) *logEntry { return &l.ring[n&uint64(len(l.ring)-1)] }

// reserve returns the memory of the next frame, which may be less than size.
func (l *frameLog) reserve(size int, burst bool) []byte {
	if l.current == nil || len(l.current.data)-l.used < min(size, minBlockRoom) {
		l.replaceBlock(size, burst)
	}
	return l.current.data[l.used:min(l.used+size, len(l.current.data))]
}

func (l *frameLog) replaceBlock(size int, burst bool) {
	if old := l.current; old != nil && old.frames == 0 {
		l.recycle(old)
	}
	class, batches := 0, 1
	if burst {
		class, batches = 1, batchesPerBlock
	}
	if free := l.free[class]; len(free) > 0 {
		l.current, l.free[class] = free[len(free)-1], free[:len(free)-1]
	} else {
		l.current = &block{data: make([]byte, batches*MaxFrameSize), class: class}
	}
	l.current.data, l.used = l.current.data[:batches*(MaxFrameSize/size)*size], 0
}

func (l *frameLog) recycle(b *block) {
	if len(l.free[b.class]) < maxFreeBlocks {
		l.free[b.class] = append(l.free[b.class], b)
	}
}

// push adds the frame that reserve made room for; first and split describe the
// one after it.
func (l *frameLog) push(size int, first uint64, split bool) {
	if l.end-l.oldest+2 > uint64(len(l.ring)) {
		l.resize(2 * len(l.ring))
	}
	e := l.at(l.end)
	e.block, e.off, e.size = l.current, int32(l.used), int32(size)
	l.current.frames++
	l.used += size
	l.end++
	*l.at(l.end) = logEntry{pos: e.pos + cost(size), first: first, split: split}
}

func (l *frameLog) resize(n int) {
	old := *l
	l.ring = make([]logEntry, n)
	for i := l.oldest; i <= l.end; i++ {
		*l.at(i) = *old.at(i)
	}
}

// pop forgets the oldest frame.
func (l *frameLog) pop() {
	e := l.at(l.oldest)
	if e.block.frames--; e.block.frames == 0 && e.block != l.current {
		l.recycle(e.block)
	}
	e.block = nil
	l.oldest++
}

// shrink gives up the memory of an empty log in which no frame is reserved.
func (l *frameLog) shrink() {
	l.current, l.free = nil, [2][]*block{}
	if len(l.ring) > 2 {
		l.resize(2)
	}
}

// appendFrames appends the frames of s to out, with each run of equal ones that
// lie together as one packet.
func (l *frameLog) appendFrames(out []transport.Packet, s span) []transport.Packet {
	for n := s.from; n < s.to; {
		first := l.at(n)
		end := first.off + first.size
		for n++; n < s.to; n++ {
			e := l.at(n)
			if e.block != first.block || e.size > first.size || l.at(n-1).size != first.size {
				break
			}
			end += e.size
		}
		p := transport.Packet{Data: first.block.data[first.off:end:end]}
		if len(p.Data) > int(first.size) {
			p.Size = int(first.size)
		}
		out = append(out, p)
	}
	return out
}
