package suite

import "slices"

// maxLossPct is the loss at which a rate stops counting.
const maxLossPct = 1

// Metric is a figure that entrants are compared by.
type Metric int

// The metrics: samples a second, and round trips in microseconds.
const (
	Rate Metric = iota
	P50
	P99
)

// Advantage returns how many times better a is than b.
func (m Metric) Advantage(a, b float64) float64 {
	if m == Rate {
		return a / b
	}
	return b / a
}

// Metric returns the figure that the row is about.
func (r Row) Metric() Metric {
	if r.Kind == RoundTrip {
		return P50
	}
	return Rate
}

// Spread is a figure over several runs.
type Spread struct{ Min, Median, Max float64 }

func spread(runs []Run, figure func(Run) float64) Spread {
	v := make([]float64, len(runs))
	for i, r := range runs {
		v[i] = figure(r)
	}
	slices.Sort(v)
	return Spread{v[0], (v[(len(v)-1)/2] + v[len(v)/2]) / 2, v[len(v)-1]}
}

// Summary is an entrant's runs in one row. Its figures come from those that did not fail.
type Summary struct {
	Entrant
	Runs, Failed int
	Figures      [P99 + 1]Spread // by Metric
	LostPct      Spread
	Usage        []Usage // median cores and highest peak
	// Lossy means that the rate does not count.
	Lossy bool
}

// Measured reports whether any run gave figures.
func (s Summary) Measured() bool { return s.Failed < s.Runs }

// Summarize returns a summary of each entrant that ran, in the row's order.
func (r Row) Summarize(record Record) (all []Summary) {
	for _, e := range r.Entrants {
		if runs := record.Runs[e.Name]; len(runs) > 0 {
			all = append(all, r.summarize(e, runs))
		}
	}
	return all
}

func (r Row) summarize(e Entrant, runs []Run) Summary {
	good := slices.DeleteFunc(slices.Clone(runs), func(r Run) bool { return r.Error != "" })
	s := Summary{Entrant: e, Runs: len(runs), Failed: len(runs) - len(good)}
	if !s.Measured() {
		return s
	}
	s.Figures[Rate] = spread(good, func(r Run) float64 { return r.Rate })
	s.Figures[P50] = spread(good, func(r Run) float64 { return r.P50 })
	s.Figures[P99] = spread(good, func(r Run) float64 { return r.P99 })
	s.LostPct = spread(good, func(r Run) float64 { return r.LostPct })
	for i := range good[0].Usage {
		s.Usage = append(s.Usage, Usage{
			Cores:   spread(good, func(r Run) float64 { return r.Usage[i].Cores }).Median,
			PeakMiB: spread(good, func(r Run) float64 { return r.Usage[i].PeakMiB }).Max,
		})
	}
	switch {
	case slices.Contains(e.Env, "DELIVERY=reliable"): // it promises no loss at all
		s.Lossy = s.LostPct.Max > 0
	case e.Program == Bare: // it repairs nothing, so what the network drops is not held against it
		s.Lossy = s.LostPct.Median >= float64(maxLossPct+r.Network.LossPct)
	default:
		s.Lossy = s.LostPct.Median >= maxLossPct
	}
	return s
}
