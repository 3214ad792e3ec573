// Package pool recycles byte buffers in sizes that are powers of two.
package pool

import (
	"math/bits"
	"sync"
)

// A Pool is safe for concurrent use, and its zero value is ready. Buffers that
// stay unused are left to the garbage collector.
type Pool struct {
	classes [bits.UintSize]sync.Pool
}

// A Buffer has one owner at a time, who may reslice and append to B.
type Buffer struct {
	B []byte
}

// Get returns an empty buffer with room for at least n bytes.
func (p *Pool) Get(n int) *Buffer {
	class := bits.Len(uint(max(n, 1) - 1))
	if b, ok := p.classes[class].Get().(*Buffer); ok {
		b.B = b.B[:0]
		return b
	}
	return &Buffer{B: make([]byte, 0, 1<<class)}
}

// Put gives b back. It ignores nil.
func (p *Pool) Put(b *Buffer) {
	if b != nil && cap(b.B) > 0 {
		p.classes[bits.Len(uint(cap(b.B)))-1].Put(b)
	}
}

// Grow returns a buffer that holds what b held, with room for n bytes more. It
// takes b, which may be nil.
func (p *Pool) Grow(b *Buffer, n int) *Buffer {
	if b == nil {
		return p.Get(n)
	}
	if cap(b.B)-len(b.B) >= n {
		return b
	}
	larger := p.Get(len(b.B) + n)
	larger.B = append(larger.B, b.B...)
	p.Put(b)
	return larger
}
