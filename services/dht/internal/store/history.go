package store

import (
	"encoding/binary"
	"errors"
)

// How long history is kept. Times are in seconds.
const (
	keptCrawls = 144
	hour       = 60 * 60
	day        = 24 * hour
	keptHourly = 7 * day
	keptDaily  = 365 * day
)

// A Point is how many peers a crawl found, and when, in Unix seconds.
type Point struct {
	Time  int64 `json:"time"`
	Peers int64 `json:"peers"`
}

// A History is a magnet's crawls, oldest first: each of the last 144, and before them the
// highest of each hour for a week, and of each day for a year.
type History []Point

// add returns the history with one more crawl, thinned in place.
func (h History) add(latest Point) History {
	if len(h) > 0 {
		latest.Time = max(latest.Time, h[len(h)-1].Time) // servers' clocks differ
	}
	h = append(h, latest)
	kept := h[:0]
	for i, p := range h {
		age, period := latest.Time-p.Time, int64(hour)
		if age > keptHourly {
			period = day
		}
		switch last := len(kept) - 1; {
		case age > keptDaily:
		case i >= len(h)-keptCrawls || last < 0 || kept[last].Time/period != p.Time/period:
			kept = append(kept, p)
		case p.Peers > kept[last].Peers:
			kept[last] = p
		}
	}
	return kept
}

// MarshalBinary writes two varints for each point: the time since the one before, and the peers.
func (h History) MarshalBinary() ([]byte, error) {
	b, before := make([]byte, 0, 4*len(h)+4), int64(0)
	for _, p := range h {
		b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(p.Time-before)), uint64(p.Peers))
		before = p.Time
	}
	return b, nil
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (h *History) UnmarshalBinary(b []byte) error {
	*h = make(History, 0, len(b)/3+1)
	for at := int64(0); len(b) > 0; {
		step, n := binary.Uvarint(b)
		peers, m := binary.Uvarint(b[max(n, 0):])
		if n <= 0 || m <= 0 {
			return errors.New("damaged history")
		}
		at, b = at+int64(step), b[n+m:]
		*h = append(*h, Point{at, int64(peers)})
	}
	return nil
}
