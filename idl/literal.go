package idl

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	integerForm = regexp.MustCompile(`^(-?[1-9][0-9]*|-0|0[0-7]*|0[xX][0-9a-fA-F]+)$`)
	floatForm   = regexp.MustCompile(`^-?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|0|[1-9][0-9]*)$`)
	escapeForm  = regexp.MustCompile(`^\\(0x[0-9a-fA-F]{1,2}|[0-7]{1,3}|[ntvbrfa\\?'"])`)
)

// literal returns the value of t as a basic type.
func literal(t token, typ Type) (v Value, err error) {
	switch k := typ.Kind; {
	case k.IsInteger():
		lo, hi := integerLimits(k)
		v.Int, err = integer(t, lo, hi)
	case k.IsFloat():
		v.Float, err = float(t, k)
	case k == String:
		v.Text, err = unquote(t)
		if err == nil && typ.Bound > 0 && len(v.Text) > typ.Bound {
			err = fmt.Errorf("this text of %d bytes does not fit in a %s", len(v.Text), typ.Elem())
		}
	default:
		v.Bool = t.is("true")
		if !v.Bool && !t.is("false") {
			err = fmt.Errorf("expected true or false, found %s", t)
		}
	}
	return v, err
}

func integerLimits(k Kind) (lo, hi int64) {
	switch k {
	case Byte:
		return 0, math.MaxUint8
	case Short:
		return math.MinInt16, math.MaxInt16
	case Int:
		return math.MinInt32, math.MaxInt32
	}
	return math.MinInt64, math.MaxInt64
}

func integer(t token, lo, hi int64) (int64, error) {
	if t.kind != tokNumber || !integerForm.MatchString(t.text) {
		return 0, fmt.Errorf("expected an integer such as 12, -12, 0x0C or (octal) 014, found %s", t)
	}
	n, err := strconv.ParseInt(t.text, 0, 64)
	if err != nil || n < lo || n > hi {
		return 0, fmt.Errorf("%.40s is outside the range %d .. %d", t.text, lo, hi)
	}
	return n, nil
}

func float(t token, k Kind) (float64, error) {
	if t.kind != tokNumber || !floatForm.MatchString(t.text) {
		return 0, fmt.Errorf("expected a number such as 1.5 or -2e3, found %s", t)
	}
	f, err := strconv.ParseFloat(t.text, 64)
	if err != nil || k == Float && math.IsInf(float64(float32(f)), 0) {
		return 0, fmt.Errorf("%.40s is too large for a %s", t.text, k)
	}
	return f, nil
}

// unquote returns the bytes that a string literal stands for.
func unquote(t token) (string, error) {
	if t.kind != tokString {
		return "", fmt.Errorf("expected text in double quotes, found %s", t)
	}
	if !utf8.ValidString(t.text) {
		return "", errors.New(`this text is not UTF-8; save the file as UTF-8, or write its bytes as escapes such as \345`)
	}
	var out []byte
	for rest := t.text[1 : len(t.text)-1]; rest != ""; {
		c, n := rest[0], 1
		if c == '\\' {
			var err error
			if c, n, err = unescape(rest); err != nil {
				return "", err
			}
		}
		out, rest = append(out, c), rest[n:]
	}
	return string(out), nil
}

// unescape returns the value and the length of the escape that text starts with.
func unescape(text string) (c byte, n int, err error) {
	const letters, values = `ntvbrfa\?'"`, "\n\t\v\b\r\f\a\\?'\""
	escape := escapeForm.FindString(text[:min(len(text), len(`\0xFF`))])
	if escape == "" {
		return 0, 0, fmt.Errorf(`unknown escape of %.1q; write \\ for a backslash`, text[1:])
	}
	if i := strings.IndexByte(letters, escape[1]); i >= 0 {
		return values[i], len(escape), nil
	}
	digits, base := escape[1:], 8
	if hex, ok := strings.CutPrefix(digits, "0x"); ok {
		digits, base = hex, 16
	}
	value, err := strconv.ParseUint(digits, base, 8)
	if err != nil {
		return 0, 0, fmt.Errorf(`the escape %s is over \377, the highest byte`, escape)
	}
	return byte(value), len(escape), nil
}
