package suite

import "slices"

// limitShare is as much of the bare-socket limit as a capped target asks for.
const limitShare = 0.9

// Target asks that the entrant Who be Times better than the best of the entrants Of.
type Target struct {
	Who      string
	Metric   Metric
	Times    float64
	Of       []string
	Strictly bool // a tie is a miss
	Capped   bool // at limitShare of the rate of Bare in the same row
}

// Outcome says whether a target was reached.
type Outcome string

// The outcomes.
const (
	Met        Outcome = "met"
	MetAtLimit Outcome = "met at the limit"
	Missed     Outcome = "missed"
	TooLossy   Outcome = "missed: loss"
	Crashed    Outcome = "missed: a run failed"
	Unmeasured Outcome = "not measured"
)

// Verdict is a target held against the results. Figures that could not be had are zero.
type Verdict struct {
	Outcome Outcome
	Got     float64
	Needed  float64
	Rival   string  // the best of the target's entrants
	Ratio   float64 // how many times better than Rival
	AtLimit bool    // Needed was lowered to the share of the bare-socket limit
}

// Judge holds the target against the summaries of its row. Whatever is in doubt counts against us:
// a target is not met while one of its rivals is unmeasured, nor lowered by a lossy limit.
func (t Target) Judge(row []Summary) Verdict {
	var v Verdict
	ours, rivals := find(row, t.Who), measured(row, t.Of...)
	v.Got = ours.Figures[t.Metric].Median
	plain := false
	if len(rivals) > 0 {
		rival := best(rivals, t.Metric)
		theirs := rival.Figures[t.Metric].Median
		v.Rival, v.Needed = rival.Name, theirs*t.Times
		if t.Metric != Rate {
			v.Needed = theirs / t.Times
		}
		if v.Got > 0 {
			v.Ratio = t.Metric.Advantage(v.Got, theirs)
		}
		plain = v.Ratio > t.Times || v.Ratio == t.Times && !t.Strictly
	}
	if bare := find(row, Bare); t.Capped && bare.Measured() && !bare.Lossy {
		if limit := limitShare * bare.Figures[Rate].Median; limit < v.Needed {
			v.Needed, v.AtLimit = limit, true
		}
	}
	switch {
	case ours.Failed > 0:
		v.Outcome = Crashed
	case ours.Lossy:
		v.Outcome = TooLossy
	case !ours.Measured() || len(rivals) == 0:
		v.Outcome = Unmeasured
	case !plain && (!v.AtLimit || v.Got < v.Needed):
		v.Outcome = Missed
	case len(rivals) < len(t.Of):
		v.Outcome = Unmeasured
	case plain:
		v.Outcome = Met
	default:
		v.Outcome = MetAtLimit
	}
	return v
}

// find returns the named summary, or one of no runs.
func find(row []Summary, name string) Summary {
	if i := slices.IndexFunc(row, func(s Summary) bool { return s.Name == name }); i >= 0 {
		return row[i]
	}
	return Summary{}
}

// measured returns those of the named that delivered something: there is no multiple of nothing.
func measured(row []Summary, names ...string) (found []Summary) {
	for _, name := range names {
		if s := find(row, name); s.Figures[Rate].Median > 0 || s.Figures[P50].Median > 0 {
			found = append(found, s)
		}
	}
	return found
}

// best prefers a rival whose rate counts. If none does, what they delivered is still the bar.
func best(rivals []Summary, m Metric) Summary {
	top := rivals[0]
	for _, s := range rivals[1:] {
		better := m.Advantage(s.Figures[m].Median, top.Figures[m].Median) > 1
		if s.Lossy == top.Lossy && better || top.Lossy && !s.Lossy {
			top = s
		}
	}
	return top
}
