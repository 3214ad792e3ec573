// Package packed finds where MessagePack values begin and end. The library's own
// Skip and string reading allocate whatever length the data declares and
// recurse without limit, so they cannot be given bytes from the network.
package packed

import "github.com/vmihailenco/msgpack/v5/msgpcode"

// A Shape says how a value is laid out.
type Shape uint8

// The shapes.
const (
	Bad   Shape = iota // truncated, or a code that is not in use
	Other              // nil, a boolean, a number or an extension
	Text               // str or bin
	Array
	Map
)

// Head reads the start of a value. n counts the entries of a map, the elements
// of an array, or else the bytes of the value that rest starts with. It is never above len(rest).
func Head(b []byte) (s Shape, n int, rest []byte) {
	if len(b) == 0 {
		return Bad, 0, nil
	}
	var size uint64
	var width int // of the length that follows the code
	switch c := b[0]; {
	case msgpcode.IsFixedString(c):
		s, size = Text, uint64(c&msgpcode.FixedStrMask)
	case msgpcode.IsFixedMap(c):
		s, size = Map, uint64(c&msgpcode.FixedMapMask)
	case msgpcode.IsFixedArray(c):
		s, size = Array, uint64(c&msgpcode.FixedArrayMask)
	case msgpcode.IsFixedNum(c):
		s = Other
	default:
		s, width, size = describe(c)
	}
	if b = b[1:]; len(b) < width {
		return Bad, 0, nil
	}
	for i, c := range b[:width] {
		size += uint64(c) << (8 * (width - 1 - i))
	}
	if b = b[width:]; size > uint64(len(b)) {
		return Bad, 0, nil
	}
	return s, int(size), b
}

// describe returns the shape of a code, the width of its length, and the bytes that the length leaves out.
func describe(c byte) (s Shape, width int, fixed uint64) {
	switch c {
	case msgpcode.Nil, msgpcode.False, msgpcode.True:
		return Other, 0, 0
	case msgpcode.Uint8, msgpcode.Uint16, msgpcode.Uint32, msgpcode.Uint64:
		return Other, 0, 1 << (c - msgpcode.Uint8)
	case msgpcode.Int8, msgpcode.Int16, msgpcode.Int32, msgpcode.Int64:
		return Other, 0, 1 << (c - msgpcode.Int8)
	case msgpcode.Float, msgpcode.Double:
		return Other, 0, 4 << (c - msgpcode.Float)
	case msgpcode.FixExt1, msgpcode.FixExt2, msgpcode.FixExt4, msgpcode.FixExt8, msgpcode.FixExt16:
		return Other, 0, 1 + 1<<(c-msgpcode.FixExt1)
	case msgpcode.Ext8, msgpcode.Ext16, msgpcode.Ext32:
		return Other, 1 << (c - msgpcode.Ext8), 1
	case msgpcode.Str8, msgpcode.Str16, msgpcode.Str32:
		return Text, 1 << (c - msgpcode.Str8), 0
	case msgpcode.Bin8, msgpcode.Bin16, msgpcode.Bin32:
		return Text, 1 << (c - msgpcode.Bin8), 0
	case msgpcode.Array16, msgpcode.Array32:
		return Array, 2 << (c - msgpcode.Array16), 0
	case msgpcode.Map16, msgpcode.Map32:
		return Map, 2 << (c - msgpcode.Map16), 0
	}
	return Bad, 0, 0
}

// Skip passes over count values, in constant memory however they nest.
func Skip(b []byte, count int) (rest []byte, ok bool) {
	for pending := int64(count); pending > 0; pending-- {
		s, n, rest := Head(b)
		switch b = rest; s {
		case Bad:
			return nil, false
		case Map:
			pending += 2 * int64(n)
		case Array:
			pending += int64(n)
		default:
			b = b[n:]
		}
	}
	return b, true
}

// CutText splits a str or bin off b.
func CutText(b []byte) (text, rest []byte, ok bool) {
	s, n, b := Head(b)
	if s != Text {
		return nil, nil, false
	}
	return b[:n], b[n:], true
}

// FindEntry looks in the map that b starts with for the text under a name.
// The entry is b[start:end], which is empty if there is none.
func FindEntry(b []byte, name string) (text []byte, start, end int, ok bool) {
	s, pairs, rest := Head(b)
	if s != Map {
		return nil, 0, 0, false
	}
	for range pairs {
		if key, value, _ := CutText(rest); string(key) == name {
			text, after, ok := CutText(value)
			return text, len(b) - len(rest), len(b) - len(after), ok
		}
		if rest, ok = Skip(rest, 2); !ok {
			return nil, 0, 0, false
		}
	}
	return nil, 0, 0, true
}
