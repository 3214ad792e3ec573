package codec

import (
	"reflect"
	"slices"
	"unsafe"
)

// maxCloneDepth turns a cycle into a panic that names its cause, well before the stack overflows.
const maxCloneDepth = 100_000

// Clone returns a copy of obj that shares no changeable memory with it. T is a
// generated pointer or interface, Object or *Raw. Clone panics if obj contains itself.
func Clone[T Object](obj T) T {
	if isNil(obj) {
		return obj
	}
	if raw, ok := Object(obj).(*Raw); ok {
		return Object(raw.clone()).(T)
	}
	t, src := open(obj)
	dst := t.alloc()
	copyObject(t, dst.OPSBase(), src, 0)
	return dst.(T)
}

func (r *Raw) clone() *Raw {
	c := *r
	c.Data = slices.Clone(r.Data)
	return &c
}

// reset gives f in obj its initial value.
func (f *field) reset(obj *Base) { f.copy(obj, f.owner.initial(), 0) }

// copyObject makes dst a deep copy of src, reusing the memory that dst has.
func copyObject(t *Type, dst, src *Base, depth int) {
	if depth > maxCloneDepth {
		panic("codec: Clone of a " + t.Name + " that contains itself")
	}
	dst.Key, dst.wire = src.Key, src.wire.clone()
	for _, f := range t.all {
		f.copy(dst, src, depth+1)
	}
}

func (f *field) copy(dst, src *Base, depth int) {
	from, n := f.elements(src)
	to := f.in(dst)
	if f.open {
		if from != nil && (*sliceHeader)(to).data == nil {
			f.grow(to, n) // empty stays distinct from nil
		}
		to = f.resize(dst, n)
	}
	switch f.kind {
	case reflect.String:
		copy(unsafe.Slice((*string)(to), n), unsafe.Slice((*string)(from), n))
	case reflect.Struct:
		for i := range n {
			copyObject(f.Class, (*Base)(f.element(to, i)), (*Base)(f.element(from, i)), depth)
		}
	case reflect.Interface:
		for i := range n {
			f.copyVirtual(f.element(to, i), f.Class.load(f.element(from, i)), depth)
		}
	default:
		copy(unsafe.Slice((*byte)(to), n*f.stride), unsafe.Slice((*byte)(from), n*f.stride))
	}
}

func (f *field) copyVirtual(to unsafe.Pointer, obj Object, depth int) {
	if isNil(obj) {
		f.Class.store(to, obj)
		return
	}
	if raw, ok := obj.(*Raw); ok {
		f.Class.store(to, raw.clone())
		return
	}
	t, src := open(obj)
	dst := f.held(to, t)
	if dst == nil {
		dst = f.fill(to, t)
	}
	copyObject(t, dst, src, depth)
}
