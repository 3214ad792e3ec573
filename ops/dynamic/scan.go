package dynamic

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"unicode/utf8"
)

// This file finds its way through JSON that checkSyntax has passed.

func checkSyntax(text []byte) error {
	if !json.Valid(text) {
		err := json.Unmarshal(text, new(json.RawMessage))
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			if at := max(syntax.Offset-1, 0); len(text) > 0 {
				err = cmp.Or(commonSlip(bytes.TrimRight(text[:at], " \t\r\n"), text[at:]), err)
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

// commonSlip names what people often write where JSON breaks off, or returns nil.
func commonSlip(before, after []byte) error {
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(p string) bool { return bytes.HasPrefix(after, []byte(p)) })
	}
	switch {
	case bytes.HasSuffix(before, []byte("}")) && json.Valid(before):
		return errors.New("more follows the end of the object; is there a } too many?")
	case starts("NaN", "Inf"):
		return errors.New(`write such a number in quotes, as "NaN", "+Inf" or "-Inf"`)
	case starts("}", "]") && bytes.HasSuffix(before, []byte(",")):
		return fmt.Errorf("take away the comma before %c", after[0])
	case starts("//", "/*", "#"):
		return errors.New("an object cannot hold a comment")
	case starts("'", "“", "”"):
		return errors.New(`names and strings take plain double quotes, as in {"name": "text"}`)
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
	if string(found) == "null" {
		return invalid("expected %s, but found null; a field that is left out gets its initial value", want)
	}
	if utf8.RuneCount(found) > shown {
		return invalid("expected %s, but found %.*s…", want, shown, found)
	}
	return invalid("expected %s, but found %s", want, found)
}
