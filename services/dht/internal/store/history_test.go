package store

import (
	"slices"
	"testing"
)

// SetLimit lets tests fill a store.
func (s *Store) SetLimit(magnets int) { s.limit = magnets }

func TestHistoryIsThinnedToItsPeaks(t *testing.T) {
	const step, end = 600, 400 * day
	var h History
	for at := int64(0); at <= end; at += step {
		h = h.add(Point{at, 10 + at%hour/step + at%day/hour*10}) // highest at the end of each hour and day
	}
	var daily, hourly int
	for _, p := range h[:len(h)-keptCrawls-1] {
		switch age := end - p.Time; {
		case age > keptDaily:
			t.Errorf("%v is too old", p)
		case age > keptHourly && p.Peers == 245:
			daily++
		case age <= keptHourly && p.Peers%10 == 5:
			hourly++
		default:
			t.Errorf("%v is no peak", p)
		}
	}
	if daily != 358 || hourly != 6*24 || h[len(h)-keptCrawls].Time != end-(keptCrawls-1)*step {
		t.Errorf("%d daily and %d hourly points of %d", daily, hourly, len(h))
	}
}

func FuzzHistory(f *testing.F) {
	f.Add([]byte{0x80, 1, 5, 1, 0})
	f.Fuzz(func(t *testing.T, stored []byte) {
		var h, again History
		if h.UnmarshalBinary(stored) == nil {
			if b, _ := h.MarshalBinary(); again.UnmarshalBinary(b) != nil || !slices.Equal(h, again) {
				t.Fatalf("%v came back as %v", h, again)
			}
		}
	})
}
