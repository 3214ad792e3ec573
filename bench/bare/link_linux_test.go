package main

import (
	"slices"
	"testing"
)

// A sample counts once, and only if every datagram that holds part of it arrived.
func TestCompletedSkipsSamplesWithAHole(t *testing.T) {
	const chunk, datagrams = 10, 20
	lost := func(datagram uint64) bool { return datagram == 0 || datagram == 7 || datagram == 8 }
	for _, size := range []uint64{3, 5, 10, 14, 45} {
		var got, want []uint64
		var intact uint64
		for d := range uint64(datagrams) {
			if lost(d) {
				intact = (d + 1) * chunk
				continue
			}
			for n, last := completed(intact, d*chunk, (d+1)*chunk, size); n <= last; n++ {
				got = append(got, n)
			}
		}
		for n := uint64(1); n*size <= datagrams*chunk; n++ {
			whole := true
			for b := (n - 1) * size; b < n*size; b++ {
				whole = whole && !lost(b/chunk)
			}
			if whole {
				want = append(want, n)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("size %d: counted %v, want %v", size, got, want)
		}
	}
}
