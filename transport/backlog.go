package transport

import "sync"

// blockSize is the unit in which a tcp server stores frames and measures how
// far behind a client is.
const blockSize = 256 << 10

// A block holds whole frames. All clients share it, so memory follows the
// slowest client and not their number.
type block struct {
	data  []byte
	users int // backlogs with a span in it, and the server while it fills it
}

// A blockPool recycles blocks. Its caller's lock guards their counts.
type blockPool struct{ free sync.Pool }

// get returns an empty block with one user.
func (p *blockPool) get() *block {
	b, ok := p.free.Get().(*block)
	if !ok {
		b = &block{data: make([]byte, 0, blockSize)}
	}
	b.data, b.users = b.data[:0], 1
	return b
}

func (p *blockPool) release(b *block) {
	if b.users--; b.users == 0 {
		p.free.Put(b)
	}
}

// A span is part of a block.
type span struct {
	block    *block
	from, to int
}

// A backlog is what one client has yet to be sent.
type backlog struct {
	pool   *blockPool
	spans  []span
	head   int // spans before this one are sent
	blocks int // that the others lie in
}

func (q *backlog) empty() bool { return q.blocks == 0 }

func (q *backlog) push(s span) {
	if q.empty() || q.spans[len(q.spans)-1].block != s.block {
		s.block.users++
		q.blocks++
	} else if last := &q.spans[len(q.spans)-1]; last.to == s.from {
		last.to = s.to
		return
	}
	q.spans = append(q.spans, s)
}

// next returns the bytes to send first, of a backlog that is not empty.
func (q *backlog) next() []byte {
	s := q.spans[q.head]
	return s.block.data[s.from:s.to]
}

// advance drops n of the bytes that next returned.
func (q *backlog) advance(n int) {
	s := &q.spans[q.head]
	if s.from += n; s.from < s.to {
		return
	}
	if q.head++; q.head == len(q.spans) || q.spans[q.head].block != s.block {
		q.blocks--
		q.pool.release(s.block)
	}
	s.block = nil
	if 2*q.head >= len(q.spans) {
		kept := copy(q.spans, q.spans[q.head:])
		clear(q.spans[kept:])
		q.spans, q.head = q.spans[:kept], 0
	}
}

func (q *backlog) drop() {
	for !q.empty() {
		q.advance(len(q.next()))
	}
}
