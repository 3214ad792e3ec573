// Package stamps makes and checks the text that shows a reader whether a sender's
// IDL is the same as its own. docs/encodings.md specifies it, and package layout
// gives the hashes.
package stamps

import (
	"slices"
	"strings"
)

// MaxChain is how many classes a type string may list: as many as a stamp has room for.
const MaxChain = (maxStamp - stampPrefix) / minWidth

const (
	maxStamp    = 60 // some OPS builds cap the string that carries it
	stampPrefix = 2  // the marker and the width
	stampMarker = '~'
	shortMarker = 0x01
	minWidth    = 3
	maxWidth    = 5
	digits      = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
)

// Stamper works out the stamp of one top-level object while it is encoded or
// decoded. The zero value is ready.
type Stamper struct {
	sums [MaxChain]uint32 // of the finished classes, most basic first
	n    int
	sum  uint32
	seen []uint32
}

// Reset starts another object.
func (s *Stamper) Reset() { s.n, s.sum, s.seen = 0, 0, s.seen[:0] }

// Class counts a class of the top-level object's chain, by its hash at the version sent.
func (s *Stamper) Class(hash uint32) { s.sum += hash }

// Nested counts a class of a nested object's chain that is above version 0 or
// is not part of the declared class. Each counts once, so that the stamp does
// not change with the length or order of an array.
func (s *Stamper) Nested(hash uint32) {
	if !slices.Contains(s.seen, hash) {
		s.seen = append(s.seen, hash)
		s.sum += hash
	}
}

// Next follows the last field of each class that the type string lists.
func (s *Stamper) Next() {
	s.sums[s.n] = s.sum
	s.n, s.sum, s.seen = s.n+1, 0, s.seen[:0]
}

// String returns the stamp.
func (s *Stamper) String() string {
	st := Stamp{sums: s.sums, n: s.n, width: min(maxWidth, (maxStamp-stampPrefix)/max(s.n, 1))}
	return st.text()
}

// Matches reports whether the finished classes agree with a received stamp,
// given how many classes its type string lists. Text that is no stamp agrees with anything.
func (s *Stamper) Matches(text string, listed int) bool {
	var st Stamp
	st.Parse(text)
	for i, sum := range s.sums[:s.n] {
		if !st.agrees(i, sum) {
			return false
		}
	}
	return s.n < listed || st.AgreesWhole(s)
}

// Fingerprint stands for the finished classes in a cache.
func (s *Stamper) Fingerprint() (h uint64) {
	for _, sum := range s.sums[:s.n] {
		h = (h + uint64(sum)) * 0x9E3779B97F4A7C15
	}
	return h
}

// Stamp is a parsed stamp: a full one, a short one or none.
type Stamp struct {
	sums     [MaxChain]uint32
	n, width int
	short    bool
	a, b     byte
}

// Present reports whether the text was a stamp.
func (s *Stamp) Present() bool { return s.n > 0 || s.short }

// Parse replaces s with the stamp in text, or with none.
func (s *Stamp) Parse(text string) {
	s.n, s.short = 0, len(text) == 3 && text[0] == shortMarker
	if s.short {
		s.a, s.b = text[1], text[2]
		return
	}
	if len(text) <= stampPrefix || len(text) > maxStamp || text[0] != stampMarker {
		return
	}
	width, body := int(text[1])-'0', text[stampPrefix:]
	if width < minWidth || width > maxWidth || len(body)%width != 0 {
		return
	}
	for i := range len(body) / width {
		s.sums[i] = 0
		for j := range width {
			d := strings.IndexByte(digits, body[i*width+j])
			if d < 0 {
				return
			}
			s.sums[i] |= uint32(d) << (6 * j)
		}
	}
	s.n, s.width = len(body)/width, width
}

func (s *Stamp) text() string {
	text := append(make([]byte, 0, maxStamp), stampMarker, '0'+byte(s.width))
	for _, sum := range s.sums[:s.n] {
		for j := range s.width {
			text = append(text, digits[sum>>(6*j)&63])
		}
	}
	return string(text)
}

// AgreesSoFar reports whether s allows the class that has been counted, before [Stamper.Next].
func (s *Stamp) AgreesSoFar(with *Stamper) bool { return s.agrees(with.n, with.sum) }

// agrees reports whether the stamp allows sum for class i of the chain.
func (s *Stamp) agrees(i int, sum uint32) bool {
	if s.short {
		return i > 0 || s.a == shortFirst(sum)
	}
	return s.n == 0 || i < s.n && s.sums[i] == sum&(1<<(6*s.width)-1)
}

// AgreesWhole adds what only a reader that knows every class can check.
func (s *Stamp) AgreesWhole(with *Stamper) bool {
	if s.short {
		return s.b == shortWhole(with.sums[:with.n])
	}
	return s.n == 0 || s.n == with.n
}

// The two bytes use different bits, all within the narrowest width. The first is never 0.
func shortFirst(sum uint32) byte { return byte(1 + sum&0x3FF%255) }

func shortWhole(sums []uint32) (b byte) {
	for _, sum := range sums {
		b ^= byte(sum >> 10)
	}
	return b
}

// Short reduces a stamp to a marker byte and two bytes, which are never
// both zero, for a message that has no room for more. It returns "" for text that is no stamp.
func Short(text string) string {
	var s Stamp
	switch s.Parse(text); {
	case s.short:
		return text
	case s.n == 0:
		return ""
	}
	return FromShort(shortFirst(s.sums[0]), shortWhole(s.sums[:s.n]))
}

// FromShort restores a short stamp from its last two bytes. Two zeros give "".
func FromShort(a, b byte) string {
	if a == 0 && b == 0 {
		return ""
	}
	return string([]byte{shortMarker, a, b})
}

// Relayed returns the stamp to pass on. The known classes get their present
// sums, since a relay may have changed what they hold.
func (s *Stamper) Relayed(received string) string {
	var st Stamp
	if st.Parse(received); st.short {
		return received
	} else if st.n == 0 {
		return ""
	}
	copy(st.sums[:st.n], s.sums[:s.n])
	return st.text()
}
