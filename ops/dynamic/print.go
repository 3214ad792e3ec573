package dynamic

import (
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/codec"
)

// This file writes JSON.

// The members of a JSON object that only say how it travels.
const (
	versionsMember   = "$versions"
	typeStringMember = "$typeString"
	spareMember      = "$spare"
	unknownMember    = "$unknown"
)

// AppendJSON appends the value's JSON form, on one line.
func (v Value) AppendJSON(b []byte) []byte { return v.appendJSON(b) }

func (v *Value) appendJSON(b []byte) []byte {
	switch t := v.typ; {
	case t == nil:
		return append(b, "null"...)
	case t.size > 0:
		return t.appendScalar(b, v.bits)
	case t.class != nil:
		return v.appendObject(b)
	case t.elem == nil:
		return AppendString(b, v.data)
	case t.Kind == idl.Byte:
		return appendByteArray(b, v.data)
	}
	b = append(b, '[')
	for t, at := v.typ.elem, 0; at < len(v.data); at += t.size {
		b = append(t.appendScalar(b, t.load(v.data[at:])), ',')
	}
	for i := range v.items {
		b = append(v.items[i].appendJSON(b), ',')
	}
	return closeList(b, ']')
}

// closeList ends an array or an object in which a comma follows each entry.
func closeList(b []byte, bracket byte) []byte {
	if b[len(b)-1] == ',' {
		b = b[:len(b)-1]
	}
	return append(b, bracket)
}

func (v *Value) appendObject(b []byte) []byte {
	c := v.typ.class
	b = AppendString(append(b, c.jsonHead...), v.data)
	if v.wire != nil {
		b = v.wire.appendJSON(b, c)
	}
	for i, f := range c.fields {
		if item := &v.items[i]; item.typ != nil {
			b = item.appendJSON(append(b, f.jsonKey...))
		}
	}
	return append(b, '}')
}

func (w *wire) appendJSON(b []byte, c *class) []byte {
	if w.tagged {
		b = append(b, `,"`+versionsMember+`":{`...)
		for i := range c.chain {
			if l := &c.chain[i]; !l.enum {
				b = append(AppendString(b, l.name), ':')
				b = append(strconv.AppendUint(b, uint64(w.versions[i]), 10), ',')
			}
		}
		b = closeList(b, '}')
	}
	if w.typeString != nil {
		b = AppendString(append(b, `,"`+typeStringMember+`":`...), w.typeString)
	}
	if len(w.spare) > 0 {
		b = appendHex(append(b, `,"`+spareMember+`":`...), w.spare)
	}
	if len(w.unknown) > 0 {
		b = appendHex(append(b, `,"`+unknownMember+`":`...), w.unknown)
	}
	return b
}

func (t *valueType) appendScalar(b []byte, bits uint64) []byte {
	switch t.Kind {
	case idl.Bool:
		return strconv.AppendBool(b, bits != 0)
	case idl.Float, idl.Double:
		return appendFloat(b, t.float(bits), 8*t.size)
	case idl.ClassEnum:
		if bits < uint64(len(t.Enum.Members)) {
			return AppendString(b, t.Enum.Members[bits].Name)
		}
	}
	return strconv.AppendInt(b, int64(bits), 10)
}

// appendFloat uses the fewest digits that read back as the same number.
func appendFloat(b []byte, v float64, bitSize int) []byte {
	switch size := math.Abs(v); {
	case v == 0 && math.Signbit(v), math.IsNaN(v), math.IsInf(v, 0):
		return append(strconv.AppendFloat(append(b, '"'), v, 'g', -1, bitSize), '"')
	case size < 1e7 && v == math.Trunc(v):
		return strconv.AppendInt(b, int64(v), 10)
	case size < 1e-6 || size >= 1e15:
		return strconv.AppendFloat(b, v, 'e', -1, bitSize)
	}
	return strconv.AppendFloat(b, v, 'f', -1, bitSize)
}

// appendByteArray does without strconv, since byte arrays are most of the largest samples.
func appendByteArray(b, data []byte) []byte {
	b, room := codec.Extend(append(b, '['), len(data)*len("255,"))
	n := 0
	for _, c := range data {
		each := room[n : n+4 : n+4]
		switch {
		case c >= 100:
			each[0], each[1], each[2], each[3], n = '0'+c/100, '0'+c/10%10, '0'+c%10, ',', n+4
		case c >= 10:
			each[0], each[1], each[2], n = '0'+c/10, '0'+c%10, ',', n+3
		default:
			each[0], each[1], n = '0'+c, ',', n+2
		}
	}
	return closeList(b[:len(b)-len(room)+n], ']')
}

func appendHex(b, data []byte) []byte {
	return append(hex.AppendEncode(append(b, `{"$hex":"`...), data), `"}`...)
}

// AppendString appends text as a JSON string, or as {"$hex":"..."} if it is not
// UTF-8. All that a terminal might obey is escaped.
func AppendString[S string | []byte](b []byte, text S) []byte {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return appendEscaped(b, []byte(text))
		}
	}
	return append(append(append(b, '"'), text...), '"')
}

func appendEscaped(b, text []byte) []byte {
	if !utf8.Valid(text) {
		return appendHex(b, text)
	}
	b = append(b, '"')
	for _, r := range string(text) {
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r == '\n':
			b = append(b, `\n`...)
		case r == '\t':
			b = append(b, `\t`...)
		case strconv.IsPrint(r):
			b = utf8.AppendRune(b, r)
		default:
			for _, unit := range utf16.AppendRune(make([]uint16, 0, 2), r) {
				b = hex.AppendEncode(append(b, `\u`...), []byte{byte(unit >> 8), byte(unit)})
			}
		}
	}
	return append(b, '"')
}
