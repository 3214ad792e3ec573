package codec

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

// Field is how generated code tells what the Go type of a field does not.
type Field struct {
	Name string
	// Class is the declared class or file-level enum, if any.
	Class *Type
	// Members holds the names of an enum's values.
	Members []string
	// Versions holds inclusive ranges. A field with none is always present.
	Versions [][2]uint8
	// IntRange or FloatRange holds the inclusive limits of a number.
	IntRange   *[2]int64
	FloatRange *[2]float64
	// Bound is the N of string<N>. In all three, 0 means no limit.
	Bound, MaxStrLen, MaxArrLen int
}

// Members is for generated code. It returns the names of the n values of an enum.
func Members[E interface {
	~int16 | ~int32
	fmt.Stringer
}](n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = E(i).String()
	}
	return names
}

// field adds where and how a Field lies in memory. Its kind is that of one
// element: Struct for a plain object, Interface for a virtual one.
type field struct {
	Field
	owner       *Type
	kind        reflect.Kind
	array, open bool
	count       int // elements, unless open
	offset      uintptr
	stride      int
	key         string // in MessagePack
	packed      packedName
	positions   func() map[string]int64 // of Members
}

func newField(owner *Type, spec Field, sf reflect.StructField) field {
	f := field{Field: spec, owner: owner, count: 1, offset: sf.Offset, key: spec.Name}
	elem := sf.Type
	switch elem.Kind() {
	case reflect.Slice:
		f.array, f.open, elem = true, true, elem.Elem()
	case reflect.Array:
		f.array, f.count, elem = true, elem.Len(), elem.Elem()
	}
	f.kind, f.stride = elem.Kind(), int(elem.Size())
	if spec.Members != nil {
		f.positions = sync.OnceValue(func() map[string]int64 { return positionsOf(spec.Members) })
	}
	return f
}

func positionsOf(names []string) map[string]int64 {
	positions := make(map[string]int64, len(names))
	for i, name := range names {
		positions[name] = int64(i)
	}
	return positions
}

func (f *field) present(version uint8) bool {
	for _, r := range f.Versions {
		if r[0] <= version && version <= r[1] {
			return true
		}
	}
	return f.Versions == nil
}

type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

func (f *field) in(obj *Base) unsafe.Pointer { return unsafe.Add(unsafe.Pointer(obj), f.offset) }

// elements returns the first element of f in obj, and how many there are. A single value counts as one.
func (f *field) elements(obj *Base) (unsafe.Pointer, int) {
	if f.open {
		s := (*sliceHeader)(f.in(obj))
		return s.data, s.len
	}
	return f.in(obj), f.count
}

func (f *field) element(first unsafe.Pointer, i int) unsafe.Pointer {
	return unsafe.Add(first, i*f.stride)
}

// fits reports whether an open array can hold n elements without growing.
func (f *field) fits(obj *Base, n int) bool { return n <= (*sliceHeader)(f.in(obj)).cap }

// resize gives an open array n elements, keeping the old ones for reuse, and returns the first.
func (f *field) resize(obj *Base, n int) unsafe.Pointer {
	p := f.in(obj)
	if f.fits(obj, n) {
		(*sliceHeader)(p).len = n
	} else {
		f.grow(p, n)
	}
	return (*sliceHeader)(p).data
}

func (f *field) grow(slice unsafe.Pointer, n int) {
	switch {
	case f.kind == reflect.Struct:
		f.Class.growPlain(slice, n)
	case f.kind == reflect.Interface:
		f.Class.growVirtual(slice, n)
	case f.kind == reflect.String:
		grow[string](slice, n)
	case f.stride == 1:
		grow[uint8](slice, n)
	case f.stride == 2:
		grow[uint16](slice, n)
	case f.stride == 4:
		grow[uint32](slice, n)
	default:
		grow[uint64](slice, n)
	}
}

// grow makes the []T at slice n long, where n is at least its capacity.
func grow[T any](slice unsafe.Pointer, n int) {
	s := (*[]T)(slice)
	if c := cap(*s); c > 0 {
		*s = slices.Grow((*s)[:c], n-c)[:n]
	} else {
		*s = make([]T, n)
	}
}

// integer loads an element that is a byte, an integer or an enum.
func (f *field) integer(p unsafe.Pointer) int64 {
	switch f.stride {
	case 1:
		return int64(*(*uint8)(p))
	case 2:
		return int64(*(*int16)(p))
	case 4:
		return int64(*(*int32)(p))
	}
	return *(*int64)(p)
}

// setInteger stores such an element, and reports whether v fitted.
func (f *field) setInteger(p unsafe.Pointer, v int64) bool {
	switch f.stride {
	case 1:
		*(*uint8)(p) = uint8(v)
	case 2:
		*(*int16)(p) = int16(v)
	case 4:
		*(*int32)(p) = int32(v)
	default:
		*(*int64)(p) = v
	}
	return f.integer(p) == v
}

// sent returns the object that travels for the virtual element at p.
func (f *field) sent(p unsafe.Pointer) (*Type, *Base, error) {
	obj := f.Class.load(p)
	if isNil(obj) {
		if err := f.Class.defaultErr(); err != nil {
			return nil, nil, err
		}
		return f.Class, f.Class.initial(), nil
	}
	t, base := open(obj)
	if !t.buildable() {
		return nil, nil, errUnbuildable(t)
	}
	return t, base, nil
}

func errUnbuildable(t *Type) error {
	return invalid("receivers cannot build a %s; send an object of a subclass", t)
}

// held returns the object in the virtual element at p if it is exactly a t, or else nil.
func (f *field) held(p unsafe.Pointer, t *Type) *Base {
	if (*iface)(p).data == nil {
		return nil
	}
	if w := words(f.Class.load(p)); w.tab == t.tab {
		return (*Base)(w.data)
	}
	return nil
}

// fill puts a zeroed t into the virtual element at p.
func (f *field) fill(p unsafe.Pointer, t *Type) *Base {
	obj := t.alloc()
	f.Class.store(p, obj)
	return (*Base)(words(obj).data)
}
