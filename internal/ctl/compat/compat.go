// Package compat says whether programs built from two versions of the IDL can
// read each other's samples.
package compat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/layout"
	"github.com/opscast/opscast/ops/codec"
)

// A verdict says whether a reader gets a sender's samples.
type verdict int

const (
	yes    verdict = iota
	partly         // some samples, or only with care
	no
)

func (v verdict) String() string { return [...]string{"yes", "partly", "no"}[v] }

func (v verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// A reason is one difference, and what it does to the samples.
type reason struct {
	Verdict verdict `json:"verdict"`
	Text    string  `json:"text"`
}

// A link is a sender's schema and a reader's.
type link struct {
	sender, reader *idl.Schema
	format         codec.Format
	hasher         layout.Hasher

	// The state of one judgement.
	reasons []reason
	seen    map[pair]bool
	// optional is set inside a subclass, which a virtual field need not hold.
	optional bool
}

type pair struct {
	sent, read *idl.Class
	optional   bool
}

// judge compares the class or file-level enum of a name that both schemas have.
func (l *link) judge(name string) (verdict, []reason) {
	l.reasons, l.seen = []reason{}, map[pair]bool{}
	l.named(name)
	return l.worst(), l.reasons
}

func (l *link) worst() (v verdict) {
	for _, r := range l.reasons {
		v = max(v, r.Verdict)
	}
	return v
}

func (l *link) note(v verdict, format string, args ...any) {
	if l.optional {
		v = min(v, partly)
	}
	text := fmt.Sprintf(format, args...)
	if i := slices.IndexFunc(l.reasons, func(r reason) bool { return r.Text == text }); i >= 0 {
		l.reasons[i].Verdict = max(l.reasons[i].Verdict, v)
	} else {
		l.reasons = append(l.reasons, reason{v, text})
	}
}

func (l *link) named(name string) {
	sent, read := l.sender.Class(name), l.reader.Class(name)
	switch {
	case sent == nil && read == nil:
		l.enum(l.sender.Enum(name), l.reader.Enum(name))
	case sent == nil || read == nil:
		l.note(no, "%s is a class on one side and an enum on the other", name)
	case sent.TypeString() != read.TypeString():
		l.note(no, "%s has other base classes", name)
	default:
		l.class(sent, read)
	}
}

func (l *link) class(sent, read *idl.Class) {
	p := pair{sent, read, l.optional}
	if l.seen[p] {
		return
	}
	if l.seen[p] = true; l.format == codec.MessagePack {
		l.packedClass(sent, read)
	} else {
		l.binaryClass(sent, read)
	}
}

func (l *link) enum(sent, read *idl.Enum) {
	if l.format == codec.OPS {
		if l.hasher.Enum(sent) != l.hasher.Enum(read) {
			l.note(no, "the members of %s differ", sent.FullName)
		}
		return
	}
	for _, m := range sent.Members {
		if !slices.ContainsFunc(read.Members, func(other idl.Member) bool { return other.Name == m.Name }) {
			l.note(partly, "a sample that holds %s.%s is refused", sent.FullName, m.Name)
		}
	}
}

// subclasses goes through all else that a virtual field could hold.
func (l *link) subclasses(declared *idl.Class) {
	p := pair{sent: declared}
	if l.seen[p] {
		return
	}
	l.seen[p] = true
	defer func(was bool) { l.optional = was }(l.optional)
	l.optional = true
	for _, name := range typeNames(l.sender) {
		c := l.sender.Class(name)
		switch {
		case c == declared || c == nil && declared.Base != nil || c != nil && (c.NoFactory || !c.Is(declared)):
		case has(l.reader, name):
			l.named(name)
		default:
			l.note(partly, "a sample with %s in a virtual field is refused, as the reader lacks it", name)
		}
	}
}

// typeNames returns the names of what can travel: classes and file-level enums.
func typeNames(s *idl.Schema) (names []string) {
	for _, p := range s.Packages {
		for _, c := range p.Classes {
			if !c.OnlyDefinition {
				names = append(names, c.WireName)
			}
		}
		for _, e := range p.Enums {
			names = append(names, e.FullName)
		}
	}
	return names
}

func has(s *idl.Schema, name string) bool {
	if c := s.Class(name); c != nil {
		return c.WireName == name && !c.OnlyDefinition
	}
	e := s.Enum(name)
	return e != nil && e.Class == nil
}

func wireName(c *idl.Class) string { return cmp.Or(c.WireName, c.FullName) }

func fieldName(f *idl.Field) string { return wireName(f.Class) + "." + f.Name }
