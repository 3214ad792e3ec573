package compat

import (
	"slices"

	"github.com/opscast/opscast/idl"
)

// binaryClass compares classes in OPS binary, where the stamp has the last word
// and the fields explain it.
func (l *link) binaryClass(sent, read *idl.Class) {
	sentChain, readChain := sent.Chain(), read.Chain()
	if !slices.EqualFunc(sentChain, readChain, func(a, b *idl.Class) bool { return wireName(a) == wireName(b) }) {
		l.note(no, "%s has other base classes", wireName(sent))
		return
	}
	for i, s := range sentChain {
		r := readChain[i]
		version := min(s.Version, r.Version)
		if s.Version > r.Version {
			l.note(partly, "the sender must call codec.SetVersion, to send %s at version %d", wireName(s), version)
		}
		l.binaryFields(fieldsAt(s, version), fieldsAt(r, version))
		if l.hasher.Class(s, version) != l.hasher.Class(r, version) && l.worst() < no && (!l.optional || len(l.reasons) == 0) {
			l.note(no, "a class that %s uses has changed", wireName(s))
		}
	}
}

func fieldsAt(c *idl.Class, version int) []*idl.Field {
	return slices.DeleteFunc(slices.Clone(c.Fields), func(f *idl.Field) bool { return !f.PresentAt(version) })
}

func (l *link) binaryFields(sent, read []*idl.Field) {
	unmatched, last := make(map[string]int), -1
	for i, r := range read {
		unmatched[r.Name] = i
	}
	for _, s := range sent {
		i, ok := unmatched[s.Name]
		if !ok {
			l.note(no, "only the sender has %s", fieldName(s))
			continue
		}
		if delete(unmatched, s.Name); i < last {
			l.note(no, "the fields of %s are in another order", wireName(s.Class))
		}
		last = i
		l.binaryField(s, read[i])
	}
	for _, r := range read {
		if _, left := unmatched[r.Name]; left {
			l.note(no, "only the reader has %s", fieldName(r))
		}
	}
}

func (l *link) binaryField(sent, read *idl.Field) {
	s, r := sent.Type, read.Type
	switch {
	case s.Kind != r.Kind || s.Virtual != r.Virtual || s.Bound != r.Bound || s.Array != r.Array || s.Len != r.Len,
		s.Class != nil && wireName(s.Class) != wireName(r.Class),
		s.Kind == idl.FileEnum && s.Enum.FullName != r.Enum.FullName:
		l.note(no, "%s is sent as %s and read as %s", fieldName(sent), s, r)
	case s.Enum != nil:
		l.enum(s.Enum, r.Enum)
	case s.Class != nil:
		if l.class(s.Class, r.Class); s.Virtual {
			l.subclasses(s.Class)
		}
	}
}
