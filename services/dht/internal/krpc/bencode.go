package krpc

import (
	"bytes"
	"strconv"
)

// maxDepth bounds nesting. BEP 5 needs three levels.
const maxDepth = 16

// A scanner reads bencode in place. After a fault, nothing is left to read.
type scanner struct {
	rest []byte
	bad  bool
}

func (s *scanner) fail() { s.rest, s.bad = nil, true }

// take consumes c if that comes next.
func (s *scanner) take(c byte) bool {
	if len(s.rest) == 0 || s.rest[0] != c {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *scanner) expect(c byte) {
	if !s.take(c) {
		s.fail()
	}
}

// more reports whether the open list or dictionary goes on, and otherwise closes it.
func (s *scanner) more() bool { return !s.bad && !s.take('e') }

func (s *scanner) text() []byte {
	size, digits := 0, 0
	for ; digits < min(len(s.rest), 6) && s.rest[digits]-'0' <= 9; digits++ {
		size = size*10 + int(s.rest[digits]-'0')
	}
	s.rest = s.rest[digits:]
	if digits == 0 || !s.take(':') || size > len(s.rest) {
		s.fail()
		return nil
	}
	text := s.rest[:size]
	s.rest = s.rest[size:]
	return text
}

func (s *scanner) skip(depth int) {
	switch {
	case depth > maxDepth:
		s.fail()
	case s.take('i'):
		s.rest = bytes.TrimLeft(s.rest, "-0123456789")
		s.expect('e')
	case s.take('l'), s.take('d'):
		for s.more() {
			s.skip(depth + 1)
		}
	default:
		s.text()
	}
}

// appendSize starts a string of that many bytes.
func appendSize(b []byte, size int) []byte {
	return append(strconv.AppendInt(b, int64(size), 10), ':')
}

func appendText(b, text []byte) []byte { return append(appendSize(b, len(text)), text...) }
