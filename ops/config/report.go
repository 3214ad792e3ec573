package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxReports bounds the errors, and the warnings, of one file.
const maxReports = 1000

// Warning is something in a file that works, but perhaps not as its author meant, or not in stock OPS.
type Warning struct {
	File    string
	Line    int
	Message string // starts with the domain, topic and element that it concerns
}

// String returns "file:line: message".
func (w Warning) String() string {
	if w.Line == 0 {
		return w.Message
	}
	return fmt.Sprintf("%s:%d: %s", w.File, w.Line, w.Message)
}

// Concerns reports whether w is about d, or about the file as a whole.
func (w Warning) Concerns(d *Domain) bool {
	return strings.HasPrefix(w.Message, scopeOf(d, nil)) || !strings.HasPrefix(w.Message, `domain "`)
}

// place is what a message is about. A domain that was built in code has no file or line.
type place struct {
	file    string
	line    int
	scope   string // such as `domain "Foo", topic "Bar"`
	element string
}

func (p place) say(format string, args ...any) Warning {
	parts := []string{p.scope, "", fmt.Sprintf(format, args...)}
	if p.element != "" {
		parts[1] = fmt.Sprintf("<%.60s>", p.element)
	}
	parts = slices.DeleteFunc(parts, func(s string) bool { return s == "" })
	return Warning{File: p.file, Line: p.line, Message: strings.Join(parts, ": ")}
}

// within returns the scope of a named thing inside another scope.
func within(scope, kind, name string) string {
	if scope != "" {
		scope += ", "
	}
	return fmt.Sprintf("%s%s %.60q", scope, kind, name)
}

// scopeOf names a domain, and a topic if there is one.
func scopeOf(d *Domain, t *Topic) string {
	scope := within("", "domain", d.ID)
	if t != nil {
		scope = within(scope, "topic", t.Name)
	}
	return scope
}

// report collects what is wrong with one file or domain.
type report struct {
	errors, warnings []Warning
	failures         int // the errors, also those past maxReports
}

func (r *report) errorf(at place, format string, args ...any) {
	if r.failures++; len(r.errors) < maxReports {
		r.errors = append(r.errors, at.say(format, args...))
	}
}

func (r *report) warnf(at place, format string, args ...any) {
	if len(r.warnings) < maxReports {
		r.warnings = append(r.warnings, at.say(format, args...))
	}
}

// err returns the errors, one to a line, or nil.
func (r *report) err() error {
	if r.failures == 0 {
		return nil
	}
	lines := namesOf(byLine(r.errors), Warning.String)
	if more := r.failures - len(r.errors); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more errors", more))
	}
	return errors.New(strings.Join(lines, "\n"))
}

func byLine(list []Warning) []Warning {
	slices.SortStableFunc(list, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	return list
}
