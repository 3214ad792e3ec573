package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/opscast/opscast/internal/stamps"
)

// Type describes a class. It does not change once its package is initialised.
type Type struct {
	// Name is the full name on the wire, "package.Class". It is empty for the root.
	Name string

	pkg       *Package
	chain     []*Type // most basic first, ending in this class; the root is left out
	rank      int     // index in chain
	names     string  // the type string, without a tag
	listed    int     // how many classes names holds
	hashes    []uint32
	newest    uint8
	versioned bool // some class of the chain has a version above 0
	builtin   bool // never in a type string
	noFactory bool
	enum      bool
	flat      bool // one class, with no versions, checks or objects in it

	fields   []field  // its own
	all      []*field // inherited ones too
	byKey    map[string]int
	checks   []*field // its own that have limits
	bounds   []*field // the limits that a reader always enforces
	optional []*field // its own that some versions lack
	nests    bool     // one of its own fields holds objects

	goType reflect.Type
	tab    unsafe.Pointer
	access
	appendFields func(*Base, *Writer, []byte, uint8) []byte
	readFields   func(*Base, *Reader, []byte, uint8) []byte
	initial      func() *Base // a new object, shared and never changed
	defaultErr   func() error // why initial cannot stand in for nil
}

// access does what needs the Go types of a class and of its interface.
type access struct {
	alloc       func() Object // zeroed
	load        func(slot unsafe.Pointer) Object
	store       func(slot unsafe.Pointer, obj Object)
	growPlain   func(slice unsafe.Pointer, n int)
	growVirtual func(slice unsafe.Pointer, n int)
	size        int
}

// String returns the name of the class as the IDL writes it.
func (t *Type) String() string {
	if t == &rootType {
		return "OPSObject"
	}
	return t.Name
}

// Is reports whether the class, or one of its bases, has the given full name.
func (t *Type) Is(name string) bool { return name == "" || t.find(name) != nil }

func (t *Type) find(name string) *Type {
	for _, c := range t.chain {
		if c.Name == name {
			return c
		}
	}
	return nil
}

func (t *Type) extends(base *Type) bool {
	return len(base.chain) == 0 || base.rank < len(t.chain) && t.chain[base.rank] == base
}

// stamp counts t, a class in the chain of an object whose field is of the declared class, or nil at top level.
func (t *Type) stamp(s *stamps.Stamper, version uint8, declared *Type) {
	if declared == nil {
		s.Class(t.hashes[version])
	} else if version > 0 || t.rank >= len(declared.chain) {
		s.Nested(t.hashes[version])
	}
}

// buildable reports whether a receiver makes this class from a type string.
func (t *Type) buildable() bool { return !t.builtin && !t.noFactory }

// Root returns the type of OPSObject, the base of every class.
func Root() *Type { return &rootType }

// TypeFor returns the class of T: a pointer to a generated struct, a generated
// interface, or Object or *Raw for the root. It is meant for set-up time.
func TypeFor[T Object]() (*Type, error) {
	rt := reflect.TypeFor[T]()
	if rt == reflect.TypeFor[Object]() || rt == reflect.TypeFor[*Raw]() {
		return &rootType, nil
	}
	found := generated(rt)
	if rt.Kind() == reflect.Interface {
		for m := range rt.Methods() {
			if !strings.HasPrefix(m.Name, "As") || m.Type.NumOut() != 1 {
				continue
			}
			if t := generated(m.Type.Out(0)); t != nil && t.goType.Implements(rt) {
				found = t
			}
		}
	}
	if found == nil {
		return nil, fmt.Errorf("%v is neither a pointer to a generated struct nor a generated interface", rt)
	}
	return found, nil
}

// generated returns the class whose Go type is exactly rt, or nil.
func generated(rt reflect.Type) *Type {
	if rt.Kind() != reflect.Pointer || !startsWithBase(rt.Elem()) {
		return nil
	}
	if obj, ok := reflect.New(rt.Elem()).Interface().(Object); ok && obj.OPSType().goType == rt {
		return obj.OPSType()
	}
	return nil
}

// startsWithBase reports whether a pointer to rt is also a pointer to a Base.
func startsWithBase(rt reflect.Type) bool {
	for rt != reflect.TypeFor[Base]() {
		if rt.Kind() != reflect.Struct || rt.NumField() == 0 {
			return false
		}
		rt = rt.Field(0).Type
	}
	return true
}

// Package lists the classes of one generated Go package, which exports it as Types.
type Package struct {
	classes map[string]*Type
	imports []*Package
}

// NewPackage is for generated code. It gathers a package's classes and the packages that they use.
func NewPackage(imports []*Package, classes ...*Type) *Package {
	p := &Package{classes: make(map[string]*Type, len(classes)), imports: imports}
	for _, t := range classes {
		t.pkg = p
		p.classes[t.Name] = t
	}
	return p
}

// catalog is the packages in which a decoder looks for classes. The first match counts.
type catalog []*Package

func (c catalog) with(packages ...*Package) catalog {
	for _, p := range packages {
		if p != nil && !slices.Contains(c, p) {
			c = append(c, p).with(p.imports...)
		}
	}
	return c
}

// lookup returns the buildable class of that name, or nil.
func (c catalog) lookup(name []byte) *Type {
	for _, p := range c {
		if t := p.classes[string(name)]; t != nil && t.buildable() {
			return t
		}
	}
	return nil
}

// New returns an object of the class with the initial values of its IDL, or nil
// if the class is one that has no objects of its own.
func (t *Type) New() Object {
	if !t.buildable() {
		return nil
	}
	obj := t.alloc()
	copyObject(t, obj.OPSBase(), t.initial(), 0)
	return obj
}

// Package returns the generated package that holds the class. It is nil for a
// built-in one.
func (t *Type) Package() *Package { return t.pkg }
