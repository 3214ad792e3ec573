package dynamic

import (
	"cmp"
	"slices"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/layout"
)

// A valueType is an IDL type with what is needed to walk it.
type valueType struct {
	idl.Type
	size  int        // of a number, boolean or enum in OPS binary; otherwise 0
	elem  *valueType // of an array
	class *class     // of an object or a file-level enum
}

// A class is an IDL class with its bases laid out flat, or the object of a
// file-level enum.
type class struct {
	name      string     // on the wire
	names     string     // its type string
	decl      *idl.Class // nil for an enum
	self      *valueType
	chain     []level // most basic first, without the root
	listed    int     // how many of them the type string names
	fields    []*field
	byKey     map[string]int
	versioned bool
	buildable bool
	jsonHead  string
}

// A level is what one class of a chain adds.
type level struct {
	name          string
	hashes        []uint32 // by version
	builtin, enum bool
	first, end    int // its part of class.fields
}

func (l *level) newest() uint8 { return uint8(len(l.hashes) - 1) }

type field struct {
	*idl.Field
	key     string // its name, or its full name if it shadows another
	jsonKey string // with the comma and the colon
	typ     *valueType
	limited bool // a sender has something to check

	preset *preset // made when first needed
}

func (c *class) isEnum() bool { return c.decl == nil }

// extends reports whether an object of c may stand in a field declared as base.
func (c *class) extends(base *class) bool {
	return c == base || len(base.chain) == 0 || !c.isEnum() && !base.isEnum() && c.decl.Is(base.decl)
}

// A catalog lays out the classes of a schema as they are asked for.
type catalog struct {
	schema  *idl.Schema
	hasher  layout.Hasher
	classes map[string]*class
}

// lookup returns the class or file-level enum of that name, or nil.
func (cat *catalog) lookup(name string) *class {
	if c := cat.classes[name]; c != nil || cat.schema == nil {
		return c
	}
	if decl := cat.schema.Class(name); decl != nil {
		return cat.class(decl)
	}
	if e := cat.schema.Enum(name); e != nil && e.Class == nil {
		return cat.enum(e)
	}
	return nil
}

func newClass(name string, t idl.Type) *class {
	c := &class{name: name, decl: t.Class, byKey: map[string]int{}, jsonHead: `{"$key":`}
	if c.self = (&valueType{Type: t, class: c}); name != "" {
		c.jsonHead = string(AppendString([]byte(`{"$type":`), name)) + `,"$key":`
	}
	return c
}

// add lists a class before its fields are laid out, since they may lead back to it.
func (cat *catalog) add(name string, t idl.Type) *class {
	cat.classes[name] = newClass(name, t)
	return cat.classes[name]
}

func wireName(decl *idl.Class) string { return cmp.Or(decl.WireName, decl.FullName) }

func (cat *catalog) class(decl *idl.Class) *class {
	if c := cat.classes[wireName(decl)]; c != nil {
		return c
	}
	c := cat.add(wireName(decl), idl.Type{Kind: idl.Object, Class: decl})
	c.names, c.versioned = decl.TypeString(), decl.Versioned()
	c.buildable = !decl.BuiltIn() && !decl.NoFactory && !decl.OnlyDefinition
	for _, link := range decl.Chain()[1:] {
		l := level{name: wireName(link), builtin: link.BuiltIn(), first: len(c.fields)}
		for version := range link.Version + 1 {
			l.hashes = append(l.hashes, cat.hasher.Class(link, version))
		}
		for _, f := range link.Fields {
			c.addField(l.name, f, cat.valueType(f.Type))
		}
		if l.end = len(c.fields); !l.builtin {
			c.listed++
		}
		c.chain = append(c.chain, l)
	}
	return c
}

func (cat *catalog) enum(e *idl.Enum) *class {
	if c := cat.classes[e.FullName]; c != nil {
		return c
	}
	c := cat.add(e.FullName, idl.Type{Kind: idl.FileEnum, Enum: e})
	c.names, c.listed, c.buildable = c.name+" ", 1, true
	c.chain = []level{{name: c.name, hashes: []uint32{cat.hasher.Enum(e)}, enum: true, end: 1}}
	position := idl.Type{Kind: idl.ClassEnum, Enum: e}
	c.addField(c.name, &idl.Field{Name: "value", Type: position}, &valueType{Type: position, size: 4})
	return c
}

func (c *class) addField(owner string, decl *idl.Field, t *valueType) {
	f := &field{Field: decl, key: decl.Name, typ: t}
	if _, shadows := c.byKey[f.key]; shadows {
		f.key = owner + "." + f.key
	}
	f.limited = f.Range != nil || f.MaxStrLen > 0 || t.Bound > 0 || t.Kind == idl.ClassEnum
	c.list(f)
}

func (c *class) list(f *field) {
	f.jsonKey = string(AppendString([]byte{','}, f.key)) + ":"
	c.byKey[f.key] = len(c.fields)
	c.fields = append(c.fields, f)
}

func (cat *catalog) valueType(t idl.Type) *valueType {
	if t.Array {
		return &valueType{Type: t, elem: cat.valueType(t.Elem())}
	}
	v := &valueType{Type: t}
	switch t.Kind {
	case idl.Bool, idl.Byte:
		v.size = 1
	case idl.Short, idl.ClassEnum:
		v.size = 2
	case idl.Int, idl.Float:
		v.size = 4
	case idl.Long, idl.Double:
		v.size = 8
	case idl.FileEnum:
		v.class = cat.enum(t.Enum)
	case idl.Object:
		v.class = cat.class(t.Class)
	}
	return v
}

// member returns the position of an enum's member, or -1.
func (t *valueType) member(name []byte) int {
	return slices.IndexFunc(t.Enum.Members, func(m idl.Member) bool { return m.Name == string(name) })
}
