package dynamic

import (
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/opscast/opscast/ops/internal/packed"
)

// This file gives meaning to the MessagePack values that package packed finds.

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
	shape, n, rest := packed.Head(b)
	switch shape {
	case packed.Bad:
		return nil, errTruncated
	case packed.Array:
		*t = token{kind: tokenArray, bits: uint64(n)}
	case packed.Map:
		*t = token{kind: tokenMap, bits: uint64(n)}
	default:
		t.set(b[0], rest[:n])
		rest = rest[n:]
	}
	return rest, nil
}

// set makes t the scalar or string with that code and content.
func (t *token) set(code byte, content []byte) {
	switch {
	case msgpcode.IsFixedNum(code):
		*t = token{kind: tokenInt, bits: uint64(int8(code))}
	case msgpcode.IsString(code):
		*t = token{kind: tokenString, text: content}
	case msgpcode.IsBin(code):
		*t = token{kind: tokenBinary, text: content}
	case msgpcode.IsExt(code):
		*t = token{kind: tokenExtension, text: content}
	case code == msgpcode.Nil:
		*t = token{kind: tokenNil}
	case code == msgpcode.False, code == msgpcode.True:
		*t = token{kind: tokenBool, bits: uint64(code - msgpcode.False)}
	default:
		t.setNumber(code, content)
	}
}

func (t *token) setNumber(code byte, content []byte) {
	*t = token{kind: tokenInt}
	for _, c := range content {
		t.bits = t.bits<<8 | uint64(c)
	}
	switch unused := 64 - 8*len(content); {
	case code == msgpcode.Float:
		t.kind = tokenFloat
	case code == msgpcode.Double:
		t.kind = tokenDouble
	case code >= msgpcode.Int8:
		t.bits = uint64(int64(t.bits<<unused) >> unused)
	case t.bits > math.MaxInt64:
		t.kind = tokenUint
	}
}

// skipEntry passes over one name and value of a map.
func skipEntry(b []byte) ([]byte, error) {
	rest, ok := packed.Skip(b, 2)
	if !ok {
		return nil, errTruncated
	}
	return rest, nil
}
