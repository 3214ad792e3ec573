package idl

import (
	"strings"
	"unicode"
)

type comment struct {
	text        string // without its markers
	block       bool
	first, last int // lines
}

// splitComments shares out the comments between a token on line prevLine and the token next. Those that end the
// earlier line trail it. Every other block comment documents next, and so do the // lines straight above it.
func splitComments(comments []comment, prevLine int, next token) (trail, doc string) {
	if len(comments) == 0 {
		return "", ""
	}
	n := 0
	for n < len(comments) && comments[n].first == prevLine && (comments[n].last < next.pos.Line || next.is("}")) {
		n++
	}
	adjoining := len(comments)
	for line := next.pos.Line; adjoining > n && comments[adjoining-1].last >= line-1; adjoining-- {
		line = comments[adjoining-1].first
	}
	var trails, docs []string
	for i, c := range comments {
		switch {
		case i < n:
			trails = append(trails, c.clean())
		case c.block || i >= adjoining:
			docs = append(docs, c.clean())
		}
	}
	return joinDocs(trails...), joinDocs(docs...)
}

// clean returns the comment as valid UTF-8, with no margin, decoration or control character but LF and tab.
func (c comment) clean() string {
	decoration := "/"
	if c.block {
		decoration = "*"
	}
	text := strings.ReplaceAll(c.text, "\r\n", "\n")
	text = strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case r == '\n' || r == '\t' || unicode.IsGraphic(r):
			return r
		}
		return -1
	}, text)
	if c.block {
		text = strings.TrimRight(text, decoration)
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSpace(strings.TrimLeft(strings.TrimSpace(line), decoration))
	}
	return joinDocs(lines...)
}

func joinDocs(parts ...string) string { return strings.TrimSpace(strings.Join(parts, "\n")) }
