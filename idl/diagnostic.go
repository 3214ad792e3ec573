package idl

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/opscast/opscast/internal/suggest"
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

// reporter collects the diagnostics of one run.
type reporter struct {
	errors, warnings []Diagnostic
	hints            int
}

func (r *reporter) errorf(pos Pos, format string, args ...any) {
	switch {
	case len(r.errors) < maxDiagnostics:
		r.errors = append(r.errors, Diagnostic{pos, fmt.Sprintf(format, args...)})
	case !r.full():
		r.errors = append(r.errors, Diagnostic{pos, fmt.Sprintf("stopped after %d errors", maxDiagnostics)})
	}
}

func (r *reporter) warnf(pos Pos, format string, args ...any) {
	if len(r.warnings) < maxDiagnostics {
		r.warnings = append(r.warnings, Diagnostic{pos, fmt.Sprintf(format, args...)})
	}
}

// full reports whether further errors would be left out.
func (r *reporter) full() bool { return len(r.errors) > maxDiagnostics }

// hint suggests a known name. Each hint reads every name, so only the first few errors get one.
func (r *reporter) hint(name string, known iter.Seq[string]) string {
	if r.hints++; r.hints > maxHints {
		return ""
	}
	return suggest.Hint(name, known)
}

func sorted(list []Diagnostic) []Diagnostic {
	slices.SortStableFunc(list, func(a, b Diagnostic) int { return a.Pos.compare(b.Pos) })
	return list
}

func (p Pos) compare(q Pos) int {
	return cmp.Or(cmp.Compare(p.File, q.File), cmp.Compare(p.Line, q.Line), cmp.Compare(p.Col, q.Col))
}
