package dynamic

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/opscast/opscast/idl"
)

// This file reads JSON arrays, strings and scalars.

const (
	patternModulus = 251
	maxPattern     = 256 << 20 // the largest sample
	// A number of at most this many characters keeps its fraction in a double.
	maxExactNumber = 17
)

func (d *Decoder) parseValue(v *Value, t *valueType, text []byte) (err error) {
	switch v.typ = t; {
	case t.size > 0:
		v.bits, err = t.parseScalar(text)
		return err
	case t.class != nil:
		return d.parseNested(v, t, text)
	case t.elem == nil:
		v.data, err = d.parseString(text)
		return err
	case t.Kind == idl.Byte && text[0] == '{':
		if v.data, err = d.parseBytes(text, "an array of numbers"); err != nil {
			return err
		}
		return t.checkCount(len(v.data))
	case text[0] != '[':
		return expected("an array", text)
	}
	rest := text[1:]
	return d.fillArray(v, t, countElements(text), func(d *Decoder, v *Value, t *valueType) error {
		var element []byte
		element, rest = cutValue(rest)
		return d.parseValue(v, t, element)
	})
}

func (d *Decoder) parseString(text []byte) ([]byte, error) {
	switch text[0] {
	case '"':
		return unquote(text)
	case '{':
		return d.parseBytes(text, "a string")
	}
	return nil, expected("a string", text)
}

// parseBytes reads {"$hex": ...} or {"$pattern": ...}, in place of what is wanted.
func (d *Decoder) parseBytes(object []byte, want string) ([]byte, error) {
	var form struct {
		Hex     *string `json:"$hex"`
		Pattern *struct {
			Length   uint32
			Mul, Add uint32
		} `json:"$pattern"`
	}
	dec := json.NewDecoder(bytes.NewReader(object))
	dec.DisallowUnknownFields()
	if dec.Decode(&form) != nil || (form.Hex == nil) == (form.Pattern == nil) {
		return nil, expected(want, object)
	}
	if form.Hex != nil {
		return hex.DecodeString(*form.Hex)
	}
	p := form.Pattern
	if d.patterned += int64(p.Length); d.patterned > maxPattern {
		return nil, invalid("patterns may make %d bytes in all", maxPattern)
	}
	data := d.bytes.take(int(p.Length))
	for i := range data {
		data[i] = byte((uint64(i)*uint64(p.Mul) + uint64(p.Add)) % patternModulus)
	}
	return data, nil
}

func (t *valueType) parseScalar(text []byte) (uint64, error) {
	switch {
	case t.Kind.IsFloat():
		return t.parseFloat(text)
	case t.Kind == idl.ClassEnum:
		return t.parseMember(text)
	case t.Kind != idl.Bool:
		return t.parseInteger(text)
	case string(text) == "true":
		return 1, nil
	case string(text) == "false":
		return 0, nil
	}
	return 0, expected("true or false", text)
}

// unquoteNumber takes the quotes off a JSON number, which is how JavaScript keeps
// all the digits of a long. It returns anything else as it is.
func unquoteNumber(text []byte) []byte {
	if text[0] != '"' || len(text) == len(`""`) {
		return text
	}
	if inner := text[1 : len(text)-1]; (inner[0] == '-' || '0' <= inner[0] && inner[0] <= '9') && json.Valid(inner) {
		return inner
	}
	return text
}

func (t *valueType) parseInteger(text []byte) (bits uint64, err error) {
	exact, number := false, unquoteNumber(text)
	if whole, fraction, _ := bytes.Cut(number, []byte(".")); len(bytes.TrimLeft(fraction, "0")) == 0 {
		number = whole
	}
	if n, err := strconv.ParseInt(string(number), 10, 64); err == nil {
		bits, exact = t.fromInt(n)
	} else if v, err := strconv.ParseFloat(string(number), 64); err == nil && len(number) <= maxExactNumber && math.Abs(v) < 1<<53 {
		bits, exact = t.fromFloat(v) // such as 1e3
	}
	if !exact {
		lowest, highest := t.span()
		return 0, expected(fmt.Sprintf("a whole number from %d to %d", lowest, highest), text)
	}
	return bits, nil
}

func (t *valueType) parseFloat(text []byte) (uint64, error) {
	switch string(text) {
	case `"NaN"`:
		if t.Kind == idl.Float {
			return nan32, nil
		}
		return nan64, nil
	case `"+Inf"`, `"-Inf"`, `"Infinity"`, `"-Infinity"`:
		text = text[1 : len(text)-1]
	}
	v, err := strconv.ParseFloat(string(unquoteNumber(text)), 8*t.size)
	if err != nil {
		return 0, expected("a number that fits a "+t.Kind.String(), text)
	}
	return t.round(v), nil
}

// parseMember takes a name, or the position that is printed where there is none.
func (t *valueType) parseMember(text []byte) (uint64, error) {
	if text[0] == '"' {
		name, _ := unquote(text)
		if i := t.member(name); i >= 0 {
			return uint64(i), nil
		}
	} else if position, err := t.parseInteger(text); err == nil {
		return position, nil
	}
	names := make([]string, len(t.Enum.Members))
	for i, m := range t.Enum.Members {
		names[i] = m.Name
	}
	return 0, expected(fmt.Sprintf("one of %.300s", strings.Join(names, ", ")), text)
}
