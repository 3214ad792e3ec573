package dynamic

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"unicode/utf8"
)

// This file finds its way through JSON that checkSyntax has passed.

func checkSyntax(text []byte) error {
	if !json.Valid(text) {
		err := json.Unmarshal(text, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			if at := text[max(syntax.Offset-1, 0):]; bytes.HasPrefix(at, []byte("NaN")) || bytes.HasPrefix(at, []byte("Inf")) {
				err = errors.New(`write such a number in quotes, as "NaN", "+Inf" or "-Inf"`)
			}
			return fmt.Errorf("not JSON, at byte %d: %w", syntax.Offset, err)
		}
		return fmt.Errorf("not JSON: %w", err)
	}
	if !utf8.Valid(text) {
		return errors.New(`the text is not UTF-8; save it as such, or give other bytes as {"$hex": "..."}`)
	}
	return nil
}

// skipGap passes over what lies between values.
func skipGap(b []byte) []byte {
	for len(b) > 0 && (b[0] <= ' ' || b[0] == ',' || b[0] == ':') {
		b = b[1:]
	}
	return b
}

// cutValue splits off the value that b starts with, and the gaps round it.
func cutValue(b []byte) (value, rest []byte) {
	b = skipGap(b)
	n := 0
	if c := b[0]; c != '"' && c != '[' && c != '{' {
		for n < len(b) && b[n] > ' ' && b[n] != ',' && b[n] != ']' && b[n] != '}' {
			n++
		}
		return b[:n], skipGap(b[n:])
	}
	for depth := 0; n == 0 || depth > 0; n++ {
		switch b[n] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		case '"':
			for n++; b[n] != '"'; n++ {
				if b[n] == '\\' {
					n++
				}
			}
		}
	}
	return b[:n], skipGap(b[n:])
}

// members yields the names, still quoted, and the values of an object.
func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		var name, value []byte
		for b := skipGap(object[1:]); b[0] != '}'; {
			name, b = cutValue(b)
			if value, b = cutValue(b); !yield(name, value) {
				return
			}
		}
	}
}

func countElements(array []byte) (n int) {
	for b := skipGap(array[1:]); b[0] != ']'; n++ {
		_, b = cutValue(b)
	}
	return n
}

func unquote(quoted []byte) ([]byte, error) {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1], nil
	}
	var s string
	if err := json.Unmarshal(quoted, &s); err != nil {
		return nil, err
	}
	// The library would put U+FFFD in place of such an escape, and say nothing.
	text, mark := []byte(s), []byte(string(utf8.RuneError))
	if n := bytes.Count(text, mark); n > 0 && n > bytes.Count(quoted, mark)+bytes.Count(bytes.ToLower(quoted), []byte(`\ufffd`)) {
		return nil, errors.New("an escape in the string is half of a surrogate pair")
	}
	return text, nil
}

// expected is the error for a value of the wrong kind.
func expected(want string, found []byte) error {
	const shown = 40
	if utf8.RuneCount(found) > shown {
		return invalid("expected %s, but found %.*s…", want, shown, found)
	}
	return invalid("expected %s, but found %s", want, found)
}
