package codec

import "github.com/vmihailenco/msgpack/v5/msgpcode"

// This file finds where MessagePack values begin and end. The library's own
// Skip and string reading allocate whatever length the data declares and
// recurse without limit, so they cannot be given bytes from the network.

// The map entries that are not fields.
const (
	keyEntry  = "$key"
	typeEntry = "$type"
)

type shape uint8

const (
	shapeBad   shape = iota // truncated, or a code that is not in use
	shapeOther              // nil, a boolean, a number or an extension
	shapeText               // str or bin
	shapeArray
	shapeMap
)

// head reads the start of a value. n counts the entries of a map, the elements
// of an array, or else the bytes of the value that rest starts with. It is never above len(rest).
func head(b []byte) (s shape, n int, rest []byte) {
	if len(b) == 0 {
		return shapeBad, 0, nil
	}
	var size uint64
	var width int // of the length that follows the code
	switch c := b[0]; {
	case msgpcode.IsFixedString(c):
		s, size = shapeText, uint64(c&msgpcode.FixedStrMask)
	case msgpcode.IsFixedMap(c):
		s, size = shapeMap, uint64(c&msgpcode.FixedMapMask)
	case msgpcode.IsFixedArray(c):
		s, size = shapeArray, uint64(c&msgpcode.FixedArrayMask)
	case msgpcode.IsFixedNum(c):
		s = shapeOther
	default:
		s, width, size = describe(c)
	}
	if b = b[1:]; len(b) < width {
		return shapeBad, 0, nil
	}
	for i, c := range b[:width] {
		size += uint64(c) << (8 * (width - 1 - i))
	}
	if b = b[width:]; size > uint64(len(b)) {
		return shapeBad, 0, nil
	}
	return s, int(size), b
}

// describe returns the shape of a code, the width of its length, and the bytes that the length leaves out.
func describe(c byte) (s shape, width int, fixed uint64) {
	switch c {
	case msgpcode.Nil, msgpcode.False, msgpcode.True:
		return shapeOther, 0, 0
	case msgpcode.Uint8, msgpcode.Uint16, msgpcode.Uint32, msgpcode.Uint64:
		return shapeOther, 0, 1 << (c - msgpcode.Uint8)
	case msgpcode.Int8, msgpcode.Int16, msgpcode.Int32, msgpcode.Int64:
		return shapeOther, 0, 1 << (c - msgpcode.Int8)
	case msgpcode.Float, msgpcode.Double:
		return shapeOther, 0, 4 << (c - msgpcode.Float)
	case msgpcode.FixExt1, msgpcode.FixExt2, msgpcode.FixExt4, msgpcode.FixExt8, msgpcode.FixExt16:
		return shapeOther, 0, 1 + 1<<(c-msgpcode.FixExt1)
	case msgpcode.Ext8, msgpcode.Ext16, msgpcode.Ext32:
		return shapeOther, 1 << (c - msgpcode.Ext8), 1
	case msgpcode.Str8, msgpcode.Str16, msgpcode.Str32:
		return shapeText, 1 << (c - msgpcode.Str8), 0
	case msgpcode.Bin8, msgpcode.Bin16, msgpcode.Bin32:
		return shapeText, 1 << (c - msgpcode.Bin8), 0
	case msgpcode.Array16, msgpcode.Array32:
		return shapeArray, 2 << (c - msgpcode.Array16), 0
	case msgpcode.Map16, msgpcode.Map32:
		return shapeMap, 2 << (c - msgpcode.Map16), 0
	}
	return shapeBad, 0, 0
}

// skip passes over count values, in constant memory however they nest.
func skip(b []byte, count int) (rest []byte, ok bool) {
	for pending := int64(count); pending > 0; pending-- {
		s, n, rest := head(b)
		switch b = rest; s {
		case shapeBad:
			return nil, false
		case shapeMap:
			pending += 2 * int64(n)
		case shapeArray:
			pending += int64(n)
		default:
			b = b[n:]
		}
	}
	return b, true
}

// cutText splits a str or bin off b.
func cutText(b []byte) (text, rest []byte, ok bool) {
	s, n, b := head(b)
	if s != shapeText {
		return nil, nil, false
	}
	return b[:n], b[n:], true
}

// findEntry looks in the map that b starts with for the text under a name.
// The entry is b[start:end], which is empty if there is none.
func findEntry(b []byte, name string) (text []byte, start, end int, ok bool) {
	s, pairs, rest := head(b)
	if s != shapeMap {
		return nil, 0, 0, false
	}
	for range pairs {
		if key, value, _ := cutText(rest); string(key) == name {
			text, after, ok := cutText(value)
			return text, len(b) - len(rest), len(b) - len(after), ok
		}
		if rest, ok = skip(rest, 2); !ok {
			return nil, 0, 0, false
		}
	}
	return nil, 0, 0, true
}
