package codec

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// Class is how generated code describes the class with struct T to [Define].
type Class[T any] struct {
	Name   string
	Parent *Type // already defined; nil for the root
	// Hashes holds the layout hash for each version of the class, from 0.
	Hashes    []uint32
	NoFactory bool
	// Enum marks the object form of a file-level enum.
	Enum bool
	// Fields describes the fields of T that follow its embedded parent.
	Fields []Field
	New    func() *T
	// Append and Read handle the class's own fields in OPS binary form, at a version.
	Append func(x *T, w *Writer, b []byte, version uint8) []byte
	Read   func(x *T, r *Reader, b []byte, version uint8) []byte

	builtin bool
}

// Define is for generated code. It fills in t for the class with struct T and
// interface I, and returns it. It panics if c does not describe T.
func Define[I Object, T any, P interface {
	*T
	Object
}](t *Type, c Class[T]) *Type {
	rt := reflect.TypeFor[T]()
	if !startsWithBase(rt) || rt.NumField() != len(c.Fields)+1 {
		panic(fmt.Sprintf("codec: %v does not match its description: run opsgen again", rt))
	}
	*t = Type{
		Name: c.Name, hashes: c.Hashes, newest: uint8(len(c.Hashes) - 1),
		builtin: c.builtin, noFactory: c.NoFactory, enum: c.Enum,
		goType: reflect.TypeFor[P](), tab: words(P(nil)).tab,
		access: accessFor[I](func() Object { return P(new(T)) }),

		// A *T and its *Base are one address, so the functions can be called
		// as they are. A wrapper would add a call for every object.
		appendFields: *(*func(*Base, *Writer, []byte, uint8) []byte)(unsafe.Pointer(&c.Append)),
		readFields:   *(*func(*Base, *Reader, []byte, uint8) []byte)(unsafe.Pointer(&c.Read)),
	}
	t.growPlain, t.size = grow[T], int(rt.Size())
	t.initial = sync.OnceValue(func() *Base { return P(c.New()).OPSBase() })
	t.defaultErr = sync.OnceValue(t.checkDefault)
	t.inherit(c.Parent)
	t.addFields(rt, c.Fields)
	return t
}

func accessFor[I Object](alloc func() Object) access {
	return access{
		alloc:       alloc,
		load:        func(slot unsafe.Pointer) Object { return *(*I)(slot) },
		store:       func(slot unsafe.Pointer, obj Object) { *(*I)(slot), _ = obj.(I) },
		growVirtual: grow[I],
	}
}

func (t *Type) inherit(parent *Type) {
	if parent == nil {
		parent = &rootType
	}
	t.rank = len(parent.chain)
	t.chain = append(slices.Clip(parent.chain), t)
	t.all = slices.Clip(parent.all)
	t.versioned = parent.versioned || t.newest > 0
	if !t.builtin {
		t.names, t.listed = t.Name+" "+parent.names, parent.listed+1
	}
}

func (t *Type) addFields(rt reflect.Type, fields []Field) {
	t.byKey = make(map[string]int, len(t.all)+len(fields))
	for i, f := range t.all {
		t.byKey[f.key] = i
	}
	t.fields = make([]field, len(fields))
	for i, spec := range fields {
		f := &t.fields[i]
		*f = newField(t, spec, rt.Field(i+1))
		if _, shadows := t.byKey[f.key]; shadows {
			f.key = t.Name + "." + f.key
		}
		f.packed = newPackedName(f.key)
		t.byKey[f.key] = len(t.all)
		t.all = append(t.all, f)
		t.index(f)
	}
	t.flat = len(t.chain) == 1 && !t.versioned && !t.nests && t.checks == nil && t.optional == nil
}

func (t *Type) index(f *field) {
	if f.limited() {
		t.checks = append(t.checks, f)
	}
	if f.Bound > 0 {
		bound := *f
		bound.MaxArrLen, bound.MaxStrLen = 0, 0
		t.bounds = append(t.bounds, &bound)
	}
	if f.Versions != nil {
		t.optional = append(t.optional, f)
	}
	t.nests = t.nests || f.Class != nil
}
