package pool_test

import (
	"bytes"
	"testing"

	"github.com/opscast/opscast/ops/internal/pool"
)

func TestABufferIsEmptyAndLargeEnoughWhateverWasPutBack(t *testing.T) {
	var p pool.Pool
	p.Put(nil)
	p.Put(new(pool.Buffer))
	for n := range 3000 {
		p.Put(&pool.Buffer{B: make([]byte, n)})
		if b := p.Get(n); len(b.B) != 0 || cap(b.B) < n || cap(b.B) > 4*max(n, 1) {
			t.Fatalf("Get(%d) has length %d and capacity %d", n, len(b.B), cap(b.B))
		}
	}
}

func TestGrowKeepsTheContent(t *testing.T) {
	var p pool.Pool
	var b *pool.Buffer
	var want []byte
	for n := range 200 {
		if b = p.Grow(b, n); cap(b.B)-len(b.B) < n || !bytes.Equal(b.B, want) {
			t.Fatalf("after Grow by %d there is room for %d, or the content changed", n, cap(b.B)-len(b.B))
		}
		more := bytes.Repeat([]byte{byte(n)}, n)
		b.B, want = append(b.B, more...), append(want, more...)
	}
}
