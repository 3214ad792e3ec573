package codec

import (
	"fmt"
	"slices"
	"unsafe"
)

// Object is a value of any generated class: the IDL's OPSObject.
type Object interface {
	// OPSBase returns the embedded root.
	OPSBase() *Base
	// OPSType describes the object's class. It works on a nil pointer.
	OPSType() *Type
	// Validate reports the first value that could not be sent.
	Validate() error
}

// Base is the root that every class embeds.
type Base struct {
	// Key tells apart the instances of a topic. It is normally empty in nested objects.
	Key string

	wire *wireState // nil for the usual object: newest versions, nothing spare
}

// OPSBase returns b.
func (b *Base) OPSBase() *Base { return b }

// wireState is what an object remembers of how it travelled, or is to travel.
// One without a rest is immutable and may be shared between objects.
type wireState struct {
	tagged   bool
	chosen   bool   // by the application, rather than received
	versions string // a byte for each class of the chain, most basic first
	rest     *remainder
}

// remainder is the part of an object that its class does not describe. A nested
// object has one only in MessagePack, and then with no header.
type remainder struct {
	owner  *Type // guards against a Base copied into an object of another class
	format Format
	header Header
	data   []byte
	pairs  int // MessagePack: the number of map entries in data
}

const remainderSize = int(unsafe.Sizeof(wireState{}) + unsafe.Sizeof(remainder{}))

// keep stores a copy of what a relay must pass on, with the versions of state if there is one.
func (b *Base) keep(state *wireState, rest remainder) {
	if b.wire == nil || b.wire.rest == nil {
		b.wire = &wireState{rest: new(remainder)}
	}
	w := b.wire
	if w.tagged, w.chosen, w.versions = rest.owner.versioned, false, ""; state != nil {
		w.tagged, w.versions = state.tagged, state.versions
	}
	data := append(w.rest.data[:0], rest.data...)
	*w.rest = rest
	w.rest.data = data
}

func (b *Base) tagged(t *Type) bool {
	if b.wire == nil {
		return t.versioned
	}
	return b.wire.tagged
}

// version returns the version at which class c of the object's chain travels.
func (b *Base) version(c *Type) uint8 {
	switch w := b.wire; {
	case w == nil:
		return c.newest
	case !w.tagged:
		return 0
	case c.rank < len(w.versions):
		return min(w.versions[c.rank], c.newest)
	}
	return c.newest
}

// remainder returns what b must pass on when it is sent as a t in format f, or nil.
func (b *Base) remainder(t *Type, f Format) *remainder {
	if b.wire == nil {
		return nil
	}
	if r := b.wire.rest; r != nil && r.owner == t && r.format == f {
		return r
	}
	return nil
}

func (w *wireState) clone() *wireState {
	if w == nil || w.rest == nil {
		return w
	}
	c := *w
	c.rest = new(*w.rest)
	c.rest.data = slices.Clone(w.rest.data)
	return &c
}

// Tagged reports whether obj travels with version bytes.
func Tagged(obj Object) bool { return obj.OPSBase().tagged(obj.OPSType()) }

// Version returns the version at which the named class of obj's chain was
// received or will be sent. It reports false if there is no such class.
func Version(obj Object, class string) (uint8, bool) {
	c := obj.OPSType().find(class)
	if c == nil {
		return 0, false
	}
	return obj.OPSBase().version(c), true
}

// SetVersion makes obj travel tagged, with the named class of its chain at the
// given version, so that receivers with an older IDL can read it.
func SetVersion(obj Object, class string, version uint8) error {
	t, base := obj.OPSType(), obj.OPSBase()
	c := t.find(class)
	if c == nil {
		return fmt.Errorf("%s is not a %s", t, class)
	}
	if version > c.newest {
		return fmt.Errorf("%s has no version %d: its newest is %d", c, version, c.newest)
	}
	versions := make([]byte, len(t.chain))
	for i, k := range t.chain {
		versions[i] = base.version(k)
	}
	versions[c.rank] = version
	return base.retag(t, true, string(versions))
}

// Untag makes obj travel with no version bytes and the fields of version 0.
// In a plain field it is still tagged, at version 0, since stock OPS would misread it otherwise.
func Untag(obj Object) error { return obj.OPSBase().retag(obj.OPSType(), false, "") }

func (b *Base) retag(t *Type, tagged bool, versions string) error {
	if b.remainder(t, OPS) != nil && tagged != b.tagged(t) {
		return fmt.Errorf("this %s has spare bytes, which depend on its tag: call codec.Forget first", t)
	}
	w := &wireState{tagged: tagged, chosen: true, versions: versions}
	if b.wire != nil {
		w.rest = b.wire.clone().rest
	}
	b.wire = w
	return nil
}

// SpareBytes returns what followed the known fields of a received object: the
// fields of an unknown subclass or, in MessagePack, the unknown map entries.
// Sending the object again passes them on.
func SpareBytes(obj Object) []byte {
	if w := obj.OPSBase().wire; w != nil && w.rest != nil {
		return w.rest.data
	}
	return nil
}

// Forget drops obj's spare bytes and chosen or received versions, so that it
// travels as a new object would. Nested objects keep theirs.
func Forget(obj Object) { obj.OPSBase().wire = nil }

// iface is the layout of an interface value that holds a pointer. Comparing
// tab tells the concrete type with no call, and data shows a nil pointer,
// whose promoted methods would panic.
type iface struct{ tab, data unsafe.Pointer }

func words(obj Object) iface { return *(*iface)(unsafe.Pointer(&obj)) }

// usual returns the root of the object if its concrete type is the one with that
// tab, and it has no wireState. Otherwise it returns nil.
func (w iface) usual(tab unsafe.Pointer) *Base {
	if w.tab != tab || w.data == nil || (*Base)(w.data).wire != nil {
		return nil
	}
	return (*Base)(w.data)
}

func isNil(obj Object) bool { return words(obj).data == nil }

// open returns the class and the root of obj, which is not nil.
func open(obj Object) (*Type, *Base) {
	t := obj.OPSType()
	if w := words(obj); w.tab == t.tab {
		return t, (*Base)(w.data)
	}
	return t, obj.OPSBase() // an application's struct that embeds a generated one
}
