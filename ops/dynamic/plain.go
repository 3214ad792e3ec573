package dynamic

import (
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/opscast/opscast/ops/codec"
)

// AppendPackedJSON appends one MessagePack value as JSON, with no schema. Binary
// data becomes an array of numbers. After an error it returns b as it was.
func AppendPackedJSON(b, value []byte) ([]byte, error) {
	out, rest, err := appendPacked(b, value, 0)
	if err == nil && len(rest) > 0 {
		err = fmt.Errorf("%d bytes follow the value", len(rest))
	}
	if err != nil {
		return b, err
	}
	return out, nil
}

func appendPacked(b, in []byte, depth int) (out, rest []byte, err error) {
	var t token
	switch in, err = t.read(in); {
	case err != nil:
		return nil, nil, err
	case t.kind < tokenArray:
		return t.appendScalar(b), in, nil
	case depth > 2*codec.MaxDepth: // an array and a map for each object
		return nil, nil, errTooDeep
	}
	brackets := "[]"
	if t.kind == tokenMap {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	for range t.bits {
		if t.kind == tokenMap {
			var name token
			if in, err = name.read(in); err != nil || !name.isText() || !utf8.Valid(name.text) {
				return nil, nil, errNameNotText
			}
			b = append(AppendString(b, name.text), ':')
		}
		if b, in, err = appendPacked(b, in, depth+1); err != nil {
			return nil, nil, err
		}
		b = append(b, ',')
	}
	return closeList(b, brackets[1]), in, nil
}

// appendScalar appends as JSON a token that is no array or map.
func (t *token) appendScalar(b []byte) []byte {
	switch t.kind {
	case tokenNil:
		return append(b, "null"...)
	case tokenBool:
		return strconv.AppendBool(b, t.bits != 0)
	case tokenInt:
		return strconv.AppendInt(b, int64(t.bits), 10)
	case tokenUint:
		return strconv.AppendUint(b, t.bits, 10)
	case tokenFloat:
		return appendFloat(b, float64(math.Float32frombits(uint32(t.bits))), 32)
	case tokenDouble:
		return appendFloat(b, math.Float64frombits(t.bits), 64)
	case tokenString:
		return AppendString(b, t.text)
	case tokenBinary:
		return appendByteArray(b, t.text)
	}
	return appendHex(b, t.text)
}
