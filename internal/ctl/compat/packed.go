package compat

import (
	"github.com/opscast/opscast/idl"
)

// packedClass compares classes in MessagePack, where fields go by name.
func (l *link) packedClass(sent, read *idl.Class) {
	sentKeys, sentFields := entries(sent)
	readKeys, readFields := entries(read)
	for _, key := range sentKeys {
		if s, r := sentFields[key], readFields[key]; r == nil {
			l.note(yes, "the reader skips %s", fieldName(s))
		} else {
			l.packedField(s, r)
		}
	}
	for _, key := range readKeys {
		if sentFields[key] == nil {
			l.note(yes, "the reader gets the initial value of %s", fieldName(readFields[key]))
		}
	}
}

// entries returns the fields of a class by their names in its map.
func entries(c *idl.Class) (keys []string, fields map[string]*idl.Field) {
	fields = make(map[string]*idl.Field)
	for _, link := range c.Chain() {
		for _, f := range link.Fields {
			key := f.Name
			if fields[key] != nil {
				key = fieldName(f)
			}
			keys, fields[key] = append(keys, key), f
		}
	}
	return keys, fields
}

func (l *link) packedField(sent, read *idl.Field) {
	s, r := sent.Type, read.Type
	switch packedFit(s, r) {
	case no:
		l.note(no, "%s is sent as %s and read as %s", fieldName(sent), s, r)
		return
	case partly:
		l.note(partly, "%s is sent as %s, so a value that does not fit %s is refused", fieldName(sent), s, r)
	}
	switch {
	case s.Enum != nil && r.Enum != nil:
		l.enum(s.Enum, r.Enum)
	case s.Class == nil:
	case s.Virtual && r.Virtual:
		l.virtualField(sent, r.Class)
	case s.Virtual:
		l.note(yes, "the reader skips the fields of subclasses in %s", fieldName(sent))
		l.class(s.Class, r.Class)
	case r.Virtual && (r.Class.BuiltIn() || r.Class.NoFactory):
		l.note(no, "%s is sent without the name of its class, which the reader needs", fieldName(sent))
	default:
		l.class(s.Class, r.Class)
	}
}

// virtualField compares a field whose objects name their classes.
func (l *link) virtualField(sent *idl.Field, declared *idl.Class) {
	class := sent.Type.Class
	switch read := l.reader.Class(wireName(class)); {
	case read != nil && read.Is(declared):
		l.class(class, read)
	case declared.Is(read):
		l.note(partly, "a sample is refused unless %s holds a %s", fieldName(sent), wireName(declared))
	default:
		l.note(no, "%s is sent as a %s, which is no %s to the reader", fieldName(sent), wireName(class), wireName(declared))
	}
	l.subclasses(class)
}

// packedFit says whether values of one type are read as another, leaving aside
// what classes and enums hold.
func packedFit(s, r idl.Type) verdict {
	switch {
	case s.Array && r.Array && s.Len > 0 && r.Len > 0 && s.Len != r.Len:
		return no
	case isBinary(s) && isText(r), isText(s) && isBinary(r):
		return bounded(s.Len+s.Bound, r.Len+r.Bound, r.Len > 0 || r.Enum != nil)
	case s.Array != r.Array, isBinary(s) && !isBinary(r):
		return no
	case r.Len > 0 && s.Len == 0:
		return max(partly, elementFit(s.Elem(), r.Elem()))
	}
	return elementFit(s.Elem(), r.Elem())
}

func isBinary(t idl.Type) bool { return t.Array && t.Kind == idl.Byte }

func isText(t idl.Type) bool { return !t.Array && (t.Kind == idl.String || t.Enum != nil) }

// bounded compares the longest text that is sent and read, where 0 is no limit.
func bounded(sent, read int, choosy bool) verdict {
	if choosy || read > 0 && (sent == 0 || sent > read) {
		return partly
	}
	return yes
}

func elementFit(s, r idl.Type) verdict {
	// How many significant bits each kind of number holds.
	precision := map[idl.Kind]int{idl.Byte: 8, idl.Short: 15, idl.Float: 24, idl.Int: 31, idl.Double: 53, idl.Long: 63}
	switch {
	case isText(s) && isText(r):
		return bounded(s.Bound, r.Bound, s.Enum == nil && r.Enum != nil)
	case s.Kind == r.Kind:
		return yes
	case precision[s.Kind] == 0 || precision[r.Kind] == 0:
		return no
	case precision[s.Kind] > precision[r.Kind] || s.Kind.IsFloat() && r.Kind.IsInteger():
		return partly
	}
	return yes
}
