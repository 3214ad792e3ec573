// Package units writes amounts briefly, for people.
package units

import (
	"fmt"
	"strings"
)

// Number returns n with about three digits, such as "12.5" or "1.20 M".
func Number(n float64) string { return strings.TrimSuffix(scaled(n, "%.1f "), " ") }

// Bytes returns a size such as "512 B" or "1.20 MB".
func Bytes(n float64) string { return scaled(n, "%.0f ") + "B" }

func scaled(n float64, small string) string {
	if n < 999.5 {
		return fmt.Sprintf(small, n)
	}
	const prefixes = "kMGTPE"
	i := 0
	for n /= 1000; n >= 999.5 && i < len(prefixes)-1; n /= 1000 {
		i++
	}
	digits := 2
	if n >= 99.95 {
		digits = 0
	} else if n >= 9.995 {
		digits = 1
	}
	return fmt.Sprintf("%.*f %c", digits, n, prefixes[i])
}
