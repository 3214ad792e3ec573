package interval

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

const universe = 60

func draw(t *rapid.T) (Set, map[int64]bool) {
	var set Set
	plain := map[int64]bool{}
	for range rapid.IntRange(0, 8).Draw(t, "ranges") {
		start := rapid.Int64Range(0, universe-10).Draw(t, "start")
		end := start + rapid.Int64Range(0, 9).Draw(t, "length")
		set = set.Merge(Range(start, end))
		for n := start; n < end; n++ {
			plain[n] = true
		}
	}
	return set, plain
}

func TestAgainstAPlainSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, inA := draw(t)
		b, inB := draw(t)
		check := func(name string, got Set, has func(int64) bool) {
			var want []int64
			for n := range int64(universe) {
				if has(n) {
					want = append(want, n)
				}
			}
			// Parse accepts only the one right form of a set.
			parsed, err := Parse(got.Pairs())
			if err != nil || !slices.Equal(parsed, got) || !slices.Equal(slices.Collect(got.All()), want) || got.Count() != int64(len(want)) {
				t.Fatalf("%s of %v and %v: got %v (%v), want %v", name, a, b, got, err, want)
			}
		}
		check("merge", a.Merge(b), func(n int64) bool { return inA[n] || inB[n] })
		check("subtract", a.Subtract(b), func(n int64) bool { return inA[n] && !inB[n] })
		check("intersect", a.Intersect(b), func(n int64) bool { return inA[n] && inB[n] })
		check("the first operand", a, func(n int64) bool { return inA[n] })
		check("the second operand", b, func(n int64) bool { return inB[n] })

		members := slices.Sorted(maps.Keys(inA))
		next, missing := int64(Max), int64(universe)
		for n := int64(universe - 1); n >= 0; n-- {
			if inA[n] {
				next = n
			} else {
				missing = n
			}
			if a.Contains(n) != inA[n] || a.Next(n) != next || a.NextMissing(n) != missing {
				t.Fatalf("%v at %d: %v, %d, %d", a, n, a.Contains(n), a.Next(n), a.NextMissing(n))
			}
			check("lowest", a.Lowest(n), func(m int64) bool { return slices.Contains(members[:min(int(n), len(members))], m) })
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range [][4]int64{{0, 1, 2, 3}, {0, 1, 1, 2}, {-1, 1, 2, 3}, {0, 0, 2, 3}, {4, 5, 0, 1}, {0, 1, 2, Max + 1}} {
		f.Add(seed[0], seed[1], seed[2], seed[3])
	}
	f.Fuzz(func(t *testing.T, a, b, c, d int64) {
		_, err := Parse([]int64{a, b, c, d})
		_, odd := Parse([]int64{a, b, c})
		if valid := 0 <= a && a < b && b < c && c < d && d <= Max; valid != (err == nil) || odd == nil {
			t.Errorf("got %v, and for three numbers %v", err, odd)
		}
	})
}
