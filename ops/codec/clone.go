package codec

import (
	"bytes"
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

// copyObject makes dst a deep copy of src, reusing the memory that dst has.
// It returns the size of the objects that it made for virtual fields.
func copyObject(t *Type, dst, src *Base, depth int) (made int) {
	if depth > maxCloneDepth {
		panic("codec: Clone of a " + t.Name + " that contains itself")
	}
	dst.Key, dst.wire = src.Key, src.wire.clone()
	for _, f := range t.all {
		made += f.copy(dst, src, depth+1)
	}
	return made
}

func (f *field) copy(dst, src *Base, depth int) (made int) {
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
			made += copyObject(f.Class, (*Base)(f.element(to, i)), (*Base)(f.element(from, i)), depth)
		}
	case reflect.Interface:
		for i := range n {
			made += f.copyVirtual(f.element(to, i), f.Class.load(f.element(from, i)), depth)
		}
	default:
		copy(unsafe.Slice((*byte)(to), n*f.stride), unsafe.Slice((*byte)(from), n*f.stride))
	}
	return made
}

func (f *field) copyVirtual(to unsafe.Pointer, obj Object, depth int) (made int) {
	if isNil(obj) {
		f.Class.store(to, obj)
		return 0
	}
	if raw, ok := obj.(*Raw); ok {
		f.Class.store(to, raw.clone())
		return 0
	}
	t, src := open(obj)
	dst := f.held(to, t)
	if dst == nil {
		dst, made = f.fill(to, t), t.size
	}
	return made + copyObject(t, dst, src, depth)
}

// equal reports whether f has the same value in both objects, of which b has an end.
func (f *field) equal(a, b *Base) bool {
	x, n := f.elements(a)
	y, m := f.elements(b)
	switch {
	case n != m:
		return false
	case f.kind == reflect.String:
		return slices.Equal(unsafe.Slice((*string)(x), n), unsafe.Slice((*string)(y), n))
	case f.kind != reflect.Struct && f.kind != reflect.Interface:
		return bytes.Equal(unsafe.Slice((*byte)(x), n*f.stride), unsafe.Slice((*byte)(y), n*f.stride))
	}
	for i := range n {
		s, p := f.object(f.element(x, i))
		t, q := f.object(f.element(y, i))
		if s != t || p != nil && (p.Key != q.Key || slices.ContainsFunc(t.all, func(g *field) bool { return !g.equal(p, q) })) {
			return false
		}
	}
	return true
}

// object returns the plain or virtual object at p, or nils if there is none.
func (f *field) object(p unsafe.Pointer) (*Type, *Base) {
	if f.kind == reflect.Struct {
		return f.Class, (*Base)(p)
	}
	if obj := f.Class.load(p); !isNil(obj) {
		return open(obj)
	}
	return nil, nil
}
