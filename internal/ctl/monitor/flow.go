package monitor

import (
	"slices"
	"time"
)

const (
	rateWindow  = 2 * time.Second
	markSpacing = rateWindow / 8
)

type counts struct{ samples, bytes, lost uint64 }

// A flow measures the samples of a topic or of one publisher. Its rates run from
// one arrival to another, not between ticks of a clock, so they are steady for
// slow and bursty senders too.
type flow struct {
	counts
	last  time.Time
	marks []mark // the oldest is the newest that is at least rateWindow before last
}

// A mark is the state of a flow just before an arrival.
type mark struct {
	counts
	at    time.Time
	pause time.Duration // the longest between arrivals, up to the next mark
}

func (f *flow) add(at time.Time, c counts) {
	if !f.last.IsZero() && at.After(f.last) {
		if n := len(f.marks); n == 0 || at.Sub(f.marks[n-1].at) >= markSpacing {
			f.marks = append(f.marks, mark{counts: f.counts, at: f.last})
		}
		newest := &f.marks[len(f.marks)-1]
		newest.pause = max(newest.pause, at.Sub(f.last))
		for len(f.marks) > 1 && at.Sub(f.marks[1].at) >= rateWindow {
			f.marks = slices.Delete(f.marks, 0, 1)
		}
	}
	if at.After(f.last) {
		f.last = at
	}
	f.counts = counts{f.samples + c.samples, f.bytes + c.bytes, f.lost + c.lost}
}

// traffic is a reading of a flow.
type traffic struct {
	Samples uint64 `json:"samples"`
	Bytes   uint64 `json:"bytes"`
	Lost    uint64 `json:"lost"`
	// These are of late: samples and bytes a second, and the share that was lost.
	Rate      float64 `json:"rate"`
	Bandwidth float64 `json:"bandwidth"`
	Loss      float64 `json:"loss"`
	// Age is the seconds since the last sample, or nil if there has been none.
	Age *float64 `json:"age"`
}

func (f *flow) read(now time.Time) traffic {
	t := traffic{Samples: f.samples, Bytes: f.bytes, Lost: f.lost}
	if f.last.IsZero() {
		return t
	}
	silence := max(0, now.Sub(f.last))
	t.Age = new(silence.Seconds())
	var pause time.Duration
	for _, m := range f.marks {
		pause = max(pause, m.pause)
	}
	overdue := silence - pause - pause/2
	if len(f.marks) == 0 || overdue > rateWindow {
		return t
	}
	from := f.marks[0]
	seconds := max(markSpacing, f.last.Sub(from.at)+max(0, overdue)).Seconds()
	samples, lost := float64(f.samples-from.samples), float64(f.lost-from.lost)
	t.Rate, t.Bandwidth, t.Loss = samples/seconds, float64(f.bytes-from.bytes)/seconds, lost/(samples+lost)
	return t
}
