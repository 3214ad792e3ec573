package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/beevik/etree"

	"github.com/opscast/opscast/internal/suggest"
)

// content returns all the text that stands directly in el, which may be nil.
func content(el *etree.Element) string {
	if el == nil {
		return ""
	}
	var b strings.Builder
	for _, child := range el.Child {
		if data, ok := child.(*etree.CharData); ok {
			b.WriteString(data.Data)
		}
	}
	return b.String()
}

// tidy trims text, and makes each run of white space in it one space.
func tidy(text string) string { return strings.Join(strings.Fields(text), " ") }

// printable replaces whatever a terminal might act on, or not show. Joiners stay: some scripts are spelt with them.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) || unicode.Is(unicode.Join_Control, r) {
			return r
		}
		return utf8.RuneError
	}, text)
}

var whiteSpace = regexp.MustCompile(`[ \t\r\n]+`)

// stockText returns the text that stock OPS reads in el: that before any comment, and not trimmed.
func stockText(el *etree.Element) string {
	var text string
	if data, ok := el.Child[0].(*etree.CharData); ok && !data.IsWhitespace() {
		text = data.Data
	}
	return whiteSpace.ReplaceAllString(text, " ")
}

// value returns the tidied text of el, which may be nil.
func (s *section) value(el *etree.Element) string {
	if el != nil && len(el.ChildElements()) > 0 {
		s.errorf(s.at(el), "expected a value, found the element <%.60s>", el.ChildElements()[0].Tag)
		return ""
	}
	text := tidy(content(el))
	if len(text) > maxNameLen {
		s.errorf(s.at(el), "over the limit of %d bytes", maxNameLen)
		return ""
	}
	return text
}

// compare warns unless stock OPS reads el as we do, which is as it would read the text want.
func (s *section) compare(el *etree.Element, want string, same func(stock string) bool) {
	switch stock := stockText(el); {
	case isExtension(el.Tag) || same(stock):
	case stock == "":
		s.warnf(s.at(el), "stock OPS ignores a value that follows a comment; move the comment out")
	default:
		s.warnf(s.at(el), "stock OPS does not take %.60q for %.60q; write exactly that", stock, want)
	}
}

// name returns the text of an element that must match byte for byte.
func (s *section) name(el *etree.Element) string {
	text := s.value(el)
	if text == "" {
		return ""
	}
	s.compare(el, text, func(stock string) bool { return stock == text })
	if !s.doc.isUTF8 && utf8.RuneCountInString(text) < len(text) {
		s.warnf(s.at(el), "stock OPS may send %.60q in this file's encoding, and we send UTF-8; save the file as UTF-8", text)
	}
	return text
}

// The functions below each read one child into dst. They leave dst alone if the child is absent, empty or faulty.

func (s *section) text(element string, dst *string) {
	if text := s.name(s.children[element]); text != "" {
		*dst = text
	}
}

func (s *section) boolean(element string, dst *bool) {
	el := s.children[element]
	switch text := s.value(el); strings.ToLower(text) {
	case "":
		return
	case "true", "1", "yes", "on":
		*dst = true
	case "false", "0", "no", "off":
		*dst = false
	default:
		s.errorf(s.at(el), "expected true or false, found %.60q", text)
		return
	}
	want := strconv.FormatBool(*dst)
	s.compare(el, want, func(stock string) bool {
		return stock == want || stock == strings.ToUpper(want) || stock == strings.ToUpper(want[:1])+want[1:]
	})
}

// word reads one of the known words, in any case.
func word[T ~string](s *section, element, known string, dst *T) {
	el := s.children[element]
	text := s.value(el)
	switch match := find(known, text); {
	case text == "":
	case match == "":
		s.errorf(s.at(el), "%s", notOneOf(text, known))
	default:
		s.compare(el, match, func(stock string) bool { return stock == match })
		*dst = T(match)
	}
}

func notOneOf(text, known string) string {
	return strconv.Quote(text[:min(len(text), 60)]) + " is not one of " + list(strings.Fields(known)) +
		suggest.Hint(text, strings.FieldsSeq(known))
}

// integer returns the named child as a decimal number that fits the given number of bits.
func (s *section) integer(element string, bits int) (n int64, ok bool) {
	el := s.children[element]
	text := s.value(el)
	if text == "" {
		return 0, false
	}
	switch n, err := strconv.ParseInt(text, 10, bits); {
	case errors.Is(err, strconv.ErrRange):
		s.errorf(s.at(el), "%.60s is out of range", text)
	case err != nil:
		s.errorf(s.at(el), "expected a whole number%s in the digits 0-9 alone, found %.60q", unitOf(element), text)
	default:
		s.compare(el, text, func(stock string) bool { return strings.HasPrefix(strings.TrimLeft(stock, " "), text) })
		return n, true
	}
	return 0, false
}

func unitOf(element string) string {
	switch {
	case strings.HasSuffix(element, "Size"):
		return " of bytes"
	case element == "maxRate":
		return " of bytes a second"
	case element == "lifespan", strings.HasSuffix(element, "Ms"), strings.HasPrefix(element, "heartbeat"):
		return " of milliseconds"
	}
	return ""
}

func (s *section) number(element string, dst *int) {
	if n, ok := s.integer(element, 32); ok {
		*dst = int(n)
	}
}

// millisBits is the size of the largest count of milliseconds that is sure to fit a time.Duration.
const millisBits = 44

func (s *section) millis(element string, dst *time.Duration) {
	if n, ok := s.integer(element, millisBits); ok {
		*dst = time.Duration(n) * time.Millisecond
	}
}

// inherited reads a number for which, as in OPS, a negative value means "unset".
func inherited[T int | time.Duration](read func(string, *T), element string, dst *T) {
	n := *dst
	if read(element, &n); n >= 0 {
		*dst = n
	}
}
