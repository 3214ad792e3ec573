package idl

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokEOF       tokenKind = iota
	tokIllegal             // text says what is wrong
	tokName                // an identifier
	tokKeyword             // a reserved word
	tokNumber              // anything that starts like a number; literal.go checks its form
	tokString              // text has its quotes and escapes
	tokPunct               // one of ; , . .. = { } [ ] < >
	tokDirective           // "//@"
)

type token struct {
	kind   tokenKind
	text   string
	pos    Pos
	offset int
	doc    string // the comments that lead up to this token
	trail  string // the comments that end the line of the token before
}

// is reports whether t is the given keyword or punctuation.
func (t token) is(text string) bool {
	return t.text == text && (t.kind == tokKeyword || t.kind == tokPunct)
}

// String describes t for a message.
func (t token) String() string {
	if t.kind == tokEOF {
		return "the end of the file"
	}
	return fmt.Sprintf("%.40q", t.text)
}

func isKeyword(word string) bool {
	switch word {
	case "package", "class", "extends", "enum", "const", "virtual", "true", "false":
		return true
	}
	return basicKind(word) != 0
}

// basicKind returns the kind that word is the keyword of, or 0.
func basicKind(word string) Kind {
	for k := Bool; k <= String; k++ {
		if k.String() == word {
			return k
		}
	}
	return 0
}

// scanner cuts a source into tokens.
type scanner struct {
	*reporter
	file, src string
	offset    int
	line      int
	lineStart int // the offset of the line's first byte
	lastLine  int // the line of the latest token
	bare      Pos // the latest "//" that OPS continues on the next line
}

func (s *scanner) pos() Pos { return Pos{s.file, s.line, s.offset - s.lineStart + 1} }

// take consumes n bytes. A line ends at LF, CRLF or CR.
func (s *scanner) take(n int) string {
	start := s.offset
	for s.offset < start+n {
		c := s.src[s.offset]
		s.offset++
		if c == '\n' || c == '\r' && !strings.HasPrefix(s.src[s.offset:], "\n") {
			s.line++
			s.lineStart = s.offset
		}
	}
	return s.src[start:s.offset]
}

func (s *scanner) scan() token {
	comments := s.skipBlanks()
	t := token{pos: s.pos(), offset: s.offset}
	t.kind, t.text = s.scanText()
	t.trail, t.doc = splitComments(comments, s.lastLine, t)
	if t.kind != tokEOF && s.swallowed(t.pos.Line) {
		s.warnf(s.bare, "OPS's compiler drops the line after an empty // comment, so its peers will lack what line %d declares; remove the //", t.pos.Line)
		s.bare = Pos{}
	}
	s.lastLine = t.pos.Line
	return t
}

// swallowed reports whether OPS's compiler takes the line for a part of the comment above it.
func (s *scanner) swallowed(line int) bool { return s.bare.Line > 0 && line == s.bare.Line+1 }

// skipBlanks consumes white space, comments and preprocessor line marks, and returns the comments.
func (s *scanner) skipBlanks() []comment {
	var comments []comment
	for {
		rest := s.src[s.offset:]
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case unicode.IsSpace(r) || r == byteOrderMark:
			s.take(size)
		case strings.HasPrefix(rest, "/*"):
			comments = append(comments, s.blockComment())
		case strings.HasPrefix(rest, "//") && !strings.HasPrefix(rest, "//@"):
			comments = append(comments, s.lineComment())
		case r == '#' && span(strings.TrimLeft(rest[1:], " \t"), isDigit) > 0:
			s.take(lineLen(rest))
		default:
			return comments
		}
	}
}

const byteOrderMark = '\uFEFF'

func (s *scanner) lineComment() comment {
	pos, rest := s.pos(), s.src[s.offset:]
	if strings.HasPrefix(rest, "//\n") && !s.swallowed(pos.Line) {
		s.bare = pos
	}
	text := s.take(lineLen(rest))[2:]
	if m := spacedDirective.FindStringSubmatch(text); m != nil {
		s.warnf(pos, "this is a comment, here and in OPS; for a directive, write //@%s with no space", m[1])
	}
	return comment{text: text, first: pos.Line, last: pos.Line}
}

// spacedDirective is what code formatters make of a directive.
var spacedDirective = regexp.MustCompile(`^[ \t]+@(` + strings.ReplaceAll(directiveNames, " ", "|") + `)\s*(=|$)`)

func (s *scanner) blockComment() comment {
	pos := s.pos()
	s.take(2)
	text, _, closed := strings.Cut(s.src[s.offset:], "*/")
	s.take(len(text))
	if !closed {
		s.errorf(pos, "this comment has no closing */")
		return comment{}
	}
	if strings.HasSuffix(text, "*") {
		s.warnf(s.pos(), "OPS's compiler does not end a comment at **/ and drops what follows, up to the next */; end it with */")
	}
	s.take(2)
	return comment{text: text, block: true, first: pos.Line, last: s.line}
}

func (s *scanner) scanText() (tokenKind, string) {
	rest := s.src[s.offset:]
	switch {
	case rest == "":
		return tokEOF, ""
	case strings.HasPrefix(rest, "//@"):
		return tokDirective, s.take(3)
	case strings.HasPrefix(rest, "..."):
		s.take(3)
		return tokIllegal, "a range is written with two dots, as in 1 .. 4"
	case strings.HasPrefix(rest, ".."):
		return tokPunct, s.take(2)
	case numberLen(rest) > 0:
		return tokNumber, s.take(numberLen(rest))
	case isWordByte(rest[0]):
		return s.word(rest)
	case rest[0] == '"':
		return s.quoted(rest)
	case strings.IndexByte(";,.={}[]<>", rest[0]) >= 0:
		return tokPunct, s.take(1)
	case rest[0] == '#':
		s.take(lineLen(rest))
		return tokIllegal, "IDL has no preprocessor or includes; give all the files together and use full names"
	}
	return tokIllegal, s.stray(rest)
}

func (s *scanner) word(rest string) (tokenKind, string) {
	word := s.take(span(rest, isWordByte))
	switch {
	case len(word) > maxNameLen:
		return tokIllegal, fmt.Sprintf("this name is over the limit of %d characters", maxNameLen)
	case isKeyword(word):
		return tokKeyword, word
	}
	return tokName, word
}

func (s *scanner) quoted(rest string) (tokenKind, string) {
	i := 1
	for escaped := false; i < len(rest) && !isLineEnd(rest[i]); i++ {
		if rest[i] == '"' && !escaped {
			return tokString, s.take(i + 1)
		}
		escaped = rest[i] == '\\' && !escaped
	}
	s.take(i)
	return tokIllegal, "this string has no closing quote on its line"
}

// stray consumes a character that starts no token, and says what is wrong with it.
func (s *scanner) stray(rest string) string {
	r, size := utf8.DecodeRuneInString(rest)
	s.take(size)
	switch {
	case r == 0 || r == utf8.RuneError:
		return "this is not UTF-8 text; save the file as UTF-8"
	case r == ':':
		return `unexpected ':': a base class follows "extends", and the parts of a name are joined by dots`
	case unicode.IsLetter(r):
		return fmt.Sprintf("unexpected %q: names are made of A-Z, a-z, 0-9 and _", r)
	case r == '\'' || unicode.Is(unicode.Quotation_Mark, r):
		return fmt.Sprintf(`unexpected %q: text goes in plain double quotes (")`, r)
	}
	return "unexpected " + strconv.QuoteRuneToASCII(r)
}

// numberLen returns the length of the number that text starts with, or 0. It takes in any suffix, so that "5L" gets
// one clear error, and it stops before "..".
func numberLen(text string) int {
	if span(strings.TrimPrefix(strings.TrimPrefix(text, "-"), "."), isDigit) == 0 {
		return 0
	}
	n := 1
	for ; n < len(text); n++ {
		c := text[n]
		point := c == '.' && !strings.HasPrefix(text[n:], "..")
		exponentSign := (c == '-' || c == '+') && (text[n-1] == 'e' || text[n-1] == 'E')
		if !isWordByte(c) && !point && !exponentSign {
			break
		}
	}
	return n
}

// span returns how many bytes at the start of text pass the test.
func span(text string, test func(byte) bool) int {
	n := 0
	for n < len(text) && test(text[n]) {
		n++
	}
	return n
}

func lineLen(text string) int { return span(text, func(c byte) bool { return !isLineEnd(c) }) }

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }
func isDigit(c byte) bool   { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || c == '_' || isDigit(c)
}
