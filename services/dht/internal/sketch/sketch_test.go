package sketch

import (
	"bytes"
	"math"
	"slices"
	"testing"
)

// peers are like real addresses: in runs, and on one port.
func peers(from, to int) (items []Item) {
	h := NewHasher([32]byte{})
	for i := from; i < to; i++ {
		items = append(items, h.Item(uint64(i)<<16|6881))
	}
	return items
}

func TestCountsAreWithinTwoPercentAtEverySize(t *testing.T) {
	var s Sketch
	for have, want := 0, 1; want < 5_000_000; have, want = want, want*3/2+1 {
		s, _ = s.Add(peers(have/2, want))
		bound := 0.02
		if !s.dense() {
			bound = 0.001 // two items may be the same by chance
		}
		if got := s.Count(); math.Abs(float64(got)/float64(want)-1) > bound {
			t.Errorf("counted %d of %d", got, want)
		}
	}
}

func TestOrderAndRepeatsChangeNothing(t *testing.T) {
	for _, n := range []int{100, registers/entrySize - 1, registers/entrySize + 9, 50_000} {
		whole, _ := Sketch(nil).Add(append(peers(0, n), peers(0, n)...))
		var pieces Sketch
		for piece := range slices.Chunk(peers(0, n), 999) {
			pieces, _ = pieces.Add(piece)
		}
		if pieces, changed := pieces.Add(peers(0, n)); changed || !bytes.Equal(pieces, whole) || whole.Check() != nil {
			t.Errorf("with %d: changed %v, counts %d and %d", n, changed, pieces.Count(), whole.Count())
		}
	}
}

func TestWithoutTheKeyASketchConfirmsNoGuess(t *testing.T) {
	s, _ := Sketch(nil).Add(peers(0, 100))
	guesser := NewHasher([32]byte{1})
	for i := range uint64(100) {
		if _, changed := s.Add([]Item{guesser.Item(i<<16 | 6881)}); !changed {
			t.Errorf("peer %d is found", i)
		}
	}
}

func FuzzStoredBytes(f *testing.F) {
	f.Add([]byte{255, 255, 255, 255, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, stored []byte) {
		if s := Sketch(stored); s.Check() == nil {
			if s, _ = s.Add(peers(0, registers/entrySize+9)); s.Check() != nil || !s.dense() {
				t.Fatalf("it has %d bytes", len(s))
			}
		}
	})
}
