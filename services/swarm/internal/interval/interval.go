// Package interval holds sets of block numbers as sorted runs.
package interval

import (
	"errors"
	"iter"
	"slices"
	"sort"
)

// Max bounds every number in a set, so that sums of two cannot overflow.
const Max = 1 << 61

// A Span is the numbers from Start up to, but not including, End.
type Span struct{ Start, End int64 }

// A Set is spans in rising order that are not empty and do not touch. No method
// changes one, so a Set may be shared freely.
type Set []Span

// Range returns the numbers from start up to, but not including, end.
func Range(start, end int64) Set {
	if start >= end {
		return nil
	}
	return Set{{start, end}}
}

// Of returns the set of one number.
func Of(n int64) Set { return Range(n, n+1) }

// Parse is the reverse of [Set.Pairs].
func Parse(pairs []int64) (Set, error) {
	if len(pairs)%2 != 0 {
		return nil, errors.New("block ranges must be pairs of start and end")
	}
	s, previous := make(Set, 0, len(pairs)/2), int64(-1)
	for p := range slices.Chunk(pairs, 2) {
		if p[0] <= previous || p[1] <= p[0] || p[1] > Max {
			return nil, errors.New("block ranges must rise from 0, and be neither empty nor adjacent")
		}
		s, previous = append(s, Span{p[0], p[1]}), p[1]
	}
	return s, nil
}

// Pairs returns the start and end of each span, as messages carry them.
func (s Set) Pairs() []int64 {
	pairs := make([]int64, 0, 2*len(s))
	for _, span := range s {
		pairs = append(pairs, span.Start, span.End)
	}
	return pairs
}

// Apply returns s with one list of pairs added, and then another removed.
func (s Set) Apply(add, remove []int64) (Set, error) {
	added, err := Parse(add)
	if err != nil {
		return nil, err
	}
	removed, err := Parse(remove)
	if err != nil {
		return nil, err
	}
	return s.Merge(added).Subtract(removed), nil
}

// Merge returns the numbers that are in s or t.
func (s Set) Merge(t Set) Set {
	if len(t) == 0 {
		return s
	}
	if len(s) == 0 {
		return t
	}
	merged := make(Set, 0, len(s)+len(t))
	for len(s)+len(t) > 0 {
		if len(s) == 0 || len(t) > 0 && t[0].Start < s[0].Start {
			s, t = t, s
		}
		if last := len(merged) - 1; last >= 0 && s[0].Start <= merged[last].End {
			merged[last].End = max(merged[last].End, s[0].End)
		} else {
			merged = append(merged, s[0])
		}
		s = s[1:]
	}
	return merged
}

// Subtract returns the numbers that are in s and not in t.
func (s Set) Subtract(t Set) Set {
	if len(t) == 0 {
		return s
	}
	var rest Set
	for _, span := range s {
		for ; len(t) > 0 && t[0].Start < span.End; t = t[1:] {
			if t[0].Start > span.Start {
				rest = append(rest, Span{span.Start, t[0].Start})
			}
			if span.Start = max(span.Start, t[0].End); span.Start >= span.End {
				break // t[0] may reach into the next span
			}
		}
		if span.Start < span.End {
			rest = append(rest, span)
		}
	}
	return rest
}

// Intersect returns the numbers that are in both s and t.
func (s Set) Intersect(t Set) Set {
	var both Set
	for len(s) > 0 && len(t) > 0 {
		if t[0].End < s[0].End {
			s, t = t, s
		}
		if start := max(s[0].Start, t[0].Start); start < s[0].End {
			both = append(both, Span{start, s[0].End})
		}
		s = s[1:]
	}
	return both
}

// from returns the spans that end after n.
func (s Set) from(n int64) Set {
	return s[sort.Search(len(s), func(i int) bool { return s[i].End > n }):]
}

// Next returns the lowest member that is n or more, or Max if there is none.
func (s Set) Next(n int64) int64 {
	if s = s.from(n); len(s) == 0 {
		return Max
	}
	return max(n, s[0].Start)
}

// NextMissing returns the lowest number that is n or more and is not a member.
func (s Set) NextMissing(n int64) int64 {
	if s = s.from(n); len(s) > 0 && s[0].Start <= n {
		return s[0].End
	}
	return n
}

// Contains reports whether n is a member.
func (s Set) Contains(n int64) bool { return s.NextMissing(n) != n }

// End returns the number after the highest member, or 0 if there is none.
func (s Set) End() int64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].End
}

// Count returns the number of members.
func (s Set) Count() (n int64) {
	for _, span := range s {
		n += span.End - span.Start
	}
	return n
}

// Lowest returns the lowest n members.
func (s Set) Lowest(n int64) (lowest Set) {
	for ; n > 0 && len(s) > 0; s = s[1:] {
		size := min(n, s[0].End-s[0].Start)
		lowest, n = append(lowest, Span{s[0].Start, s[0].Start + size}), n-size
	}
	return lowest
}

// Limit returns the first n spans.
func (s Set) Limit(n int) Set { return s[:min(n, len(s))] }

// All yields the members in rising order.
func (s Set) All() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for _, span := range s {
			for n := span.Start; n < span.End; n++ {
				if !yield(n) {
					return
				}
			}
		}
	}
}
