package dynamic

import (
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// This file splits MessagePack into tokens. The library's own reading allocates
// whatever length the data declares, so it cannot be given bytes from the network.

type tokenKind uint8

const (
	tokenNil tokenKind = iota
	tokenBool
	tokenInt
	tokenUint // above the greatest int64
	tokenFloat
	tokenDouble
	tokenString
	tokenBinary
	tokenExtension
	tokenArray
	tokenMap
)

func (k tokenKind) String() string {
	return [...]string{
		"nil", "a boolean", "a number", "a number", "a number", "a number",
		"a string", "binary data", "an extension", "an array", "a map",
	}[k]
}

// A token is a scalar, a string, or the head of an array or a map.
type token struct {
	kind tokenKind
	bits uint64 // the scalar, or the count
	text []byte
}

func (t *token) isText() bool { return t.kind == tokenString || t.kind == tokenBinary }

// read takes the token that b starts with. A count is never above len(rest).
func (t *token) read(b []byte) (rest []byte, err error) {
	if len(b) == 0 {
		return nil, errTruncated
	}
	code, b := b[0], b[1:]
	width, ok := t.classify(code)
	if !ok || len(b) < width {
		return nil, errTruncated
	}
	for _, c := range b[:width] {
		t.bits = t.bits<<8 | uint64(c)
	}
	switch b = b[width:]; {
	case msgpcode.Int8 <= code && code <= msgpcode.Int64:
		t.bits = uint64(int64(t.bits<<(64-8*width)) >> (64 - 8*width))
	case code == msgpcode.Uint64 && t.bits > math.MaxInt64:
		t.kind = tokenUint
	case t.kind == tokenExtension:
		t.bits++ // its type
	}
	switch {
	case t.kind < tokenString:
	case t.bits > uint64(len(b)):
		return nil, errTruncated
	case t.kind < tokenArray:
		t.text, b = b[:t.bits], b[t.bits:]
	}
	return b, nil
}

// classify takes what a code itself says, and returns the width of the number that follows it.
func (t *token) classify(c byte) (width int, ok bool) {
	*t = token{}
	switch {
	case msgpcode.IsFixedNum(c):
		t.kind, t.bits = tokenInt, uint64(int8(c))
	case c < msgpcode.FixedArrayLow:
		t.kind, t.bits = tokenMap, uint64(c&msgpcode.FixedMapMask)
	case c < msgpcode.FixedStrLow:
		t.kind, t.bits = tokenArray, uint64(c&msgpcode.FixedArrayMask)
	case c < msgpcode.Nil:
		t.kind, t.bits = tokenString, uint64(c&msgpcode.FixedStrMask)
	case c < msgpcode.False:
		return 0, c == msgpcode.Nil
	case c < msgpcode.Bin8:
		t.kind, t.bits = tokenBool, uint64(c-msgpcode.False)
	case c < msgpcode.Ext8:
		t.kind, width = tokenBinary, 1<<(c-msgpcode.Bin8)
	case c < msgpcode.Float:
		t.kind, width = tokenExtension, 1<<(c-msgpcode.Ext8)
	case c == msgpcode.Float:
		t.kind, width = tokenFloat, 4
	case c == msgpcode.Double:
		t.kind, width = tokenDouble, 8
	case c < msgpcode.FixExt1:
		t.kind, width = tokenInt, 1<<((c-msgpcode.Uint8)%4)
	case c < msgpcode.Str8:
		t.kind, t.bits = tokenExtension, 1<<(c-msgpcode.FixExt1)
	case c < msgpcode.Array16:
		t.kind, width = tokenString, 1<<(c-msgpcode.Str8)
	case c < msgpcode.Map16:
		t.kind, width = tokenArray, 2<<(c-msgpcode.Array16)
	default:
		t.kind, width = tokenMap, 2<<(c-msgpcode.Map16)
	}
	return width, true
}

// skipPacked passes over n values, in constant memory however they nest.
func skipPacked(b []byte, n uint64) (rest []byte, err error) {
	var t token
	for ; n > 0; n-- {
		if b, err = t.read(b); err != nil {
			return nil, err
		}
		switch t.kind {
		case tokenArray:
			n += t.bits
		case tokenMap:
			n += 2 * t.bits
		}
	}
	return b, nil
}
