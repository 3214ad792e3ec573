package idl

import (
	"fmt"
	"strings"
)

// Pos is a place in a source. Lines and columns start at 1, and columns count bytes.
type Pos struct {
	File      string
	Line, Col int
}

// String returns "file:line:col".
func (p Pos) String() string { return fmt.Sprintf("%s:%d:%d", p.File, p.Line, p.Col) }

// Diagnostic is one error or warning.
type Diagnostic struct {
	Pos Pos
	Msg string
}

// String returns "file:line:col: message".
func (d Diagnostic) String() string { return d.Pos.String() + ": " + d.Msg }

// ErrorList is the error for faulty IDL: every fault found, sorted by position.
type ErrorList []Diagnostic

// Error returns one line for each fault.
func (l ErrorList) Error() string {
	lines := make([]string, len(l))
	for i, d := range l {
		lines[i] = d.String()
	}
	return strings.Join(lines, "\n")
}
