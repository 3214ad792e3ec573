// Package suggest finds the name that a misspelt one was probably meant to be.
package suggest

import (
	"iter"
	"strings"
)

// maxLen bounds the work for one comparison. Nobody types a longer name by hand.
const maxLen = 256

// Nearest returns the known name that is closest to name, ignoring case, or "" if none is a slip of the keys away:
// one edit, or two in a name of eight bytes or more. Of equally close names it returns the first in sort order.
func Nearest(name string, known iter.Seq[string]) string {
	if len(name) > maxLen {
		return ""
	}
	name = strings.ToLower(name)
	best, limit := "", 1
	if len(name) >= 8 {
		limit = 2
	}
	for k := range known {
		if len(k) > len(name)+limit || len(k) < len(name)-limit {
			continue
		}
		if d := distance(name, strings.ToLower(k)); d < limit || d == limit && (best == "" || k < best) {
			best, limit = k, d
		}
	}
	return best
}

// Hint returns "; did you mean NAME?" for the nearest known name, to end a message with, or "" if there is none.
func Hint(name string, known iter.Seq[string]) string {
	if near := Nearest(name, known); near != "" {
		return "; did you mean " + near + "?"
	}
	return ""
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	n := len(b) + 1
	rows := make([]int, 3*n)
	older, old, row := rows[:n], rows[n:2*n], rows[2*n:]
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, old, row = old, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := old[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, old[j+1]+1, row[j]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
