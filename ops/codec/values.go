package codec

import (
	"encoding/binary"
	"slices"
	"unsafe"
)

// Number is an element type whose memory is its OPS binary form, byte order aside.
type Number interface {
	~uint8 | ~int16 | ~int32 | ~int64 | ~float32 | ~float64
}

// BoolByte returns the byte for a boolean.
func BoolByte(v bool) byte {
	if v {
		return 1
	}
	return 0
}

// Bool reads a boolean as OPS C++ does: 1 to 127 is true.
func Bool(b byte) bool { return int8(b) > 0 }

// Extend makes b longer by n bytes, and also returns those, for the caller to fill.
func Extend(b []byte, n int) (all, added []byte) {
	if cap(b)-len(b) < n {
		b = append(b, make([]byte, n)...)[:len(b)]
	}
	return b[:len(b)+n], b[len(b):][:n]
}

// AppendCount appends the length of a string or an array.
func AppendCount(b []byte, n int) []byte { return binary.LittleEndian.AppendUint32(b, uint32(n)) }

// AppendString appends a string.
func AppendString(b []byte, s string) []byte {
	b = AppendCount(b, len(s))
	if s == "" { // as most keys are; saves the call to memmove
		return b
	}
	return append(b, s...)
}

// AppendBytes appends an array of bytes.
func AppendBytes(b, v []byte) []byte { return append(AppendCount(b, len(v)), v...) }

// AppendStrings appends an array of strings.
func AppendStrings(b []byte, v []string) []byte {
	b = AppendCount(b, len(v))
	for _, s := range v {
		b = AppendString(b, s)
	}
	return b
}

// AppendBools appends an array of booleans.
func AppendBools(b []byte, v []bool) []byte { return AppendBytes(b, memory(v)) }

// AppendNumbers appends an array of numbers, or of enums declared in a class.
func AppendNumbers[T Number](b []byte, v []T) []byte {
	b = AppendCount(b, len(v))
	start := len(b)
	b = append(b, memory(v)...)
	littleEndian(b[start:], sizeOf[T]())
	return b
}

func sizeOf[T any]() int {
	var v T
	return int(unsafe.Sizeof(v))
}

func memory[T Number | ~bool](v []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*sizeOf[T]())
}

// littleEndian converts numbers between the machine's byte order and the wire's.
// On most machines it compiles to nothing.
func littleEndian(b []byte, size int) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		swapBytes(b, size)
	}
}

func swapBytes(b []byte, size int) {
	for ; len(b) > 0; b = b[size:] {
		slices.Reverse(b[:size])
	}
}

// cutString splits a string or a byte array off b.
func cutString(b []byte) (s, rest []byte, ok bool) {
	if len(b) < 4 {
		return nil, nil, false
	}
	n, b := binary.LittleEndian.Uint32(b), b[4:]
	if uint(n) > uint(len(b)) {
		return nil, nil, false
	}
	return b[:n], b[n:], true
}

// Truncated fails the object because too few bytes are left.
func (r *Reader) Truncated() []byte { return r.fail(errTruncated) }

// count reads the length of an array whose elements take at least size bytes
// each, and holds it to the bytes left. It returns 0 on failure.
func (r *Reader) count(b []byte, size int) (int, []byte) {
	if len(b) >= 4 {
		if n := binary.LittleEndian.Uint32(b); uint64(n)*uint64(size) <= uint64(len(b)-4) {
			return int(n), b[4:]
		}
	}
	return 0, r.Truncated()
}

// fixedCount reads the length of a fixed array, which must be want.
func (r *Reader) fixedCount(b []byte, size, want int) ([]byte, bool) {
	n, b := r.count(b, size)
	if n != want {
		return r.fail(errFixedCount(n, want)), false
	}
	return b, true
}

// String reads a string.
func (r *Reader) String(b []byte, v *string) []byte {
	s, b, ok := cutString(b)
	if !ok {
		return r.Truncated()
	}
	r.setString(v, s)
	return b
}

// Bytes reads an open array of bytes.
func (r *Reader) Bytes(b []byte, v *[]byte) []byte {
	s, b, ok := cutString(b)
	if !ok {
		return r.Truncated()
	}
	*v = append((*v)[:0], s...)
	return b
}

// Strings reads an open array of strings.
func (r *Reader) Strings(b []byte, v *[]string) []byte {
	n, b := r.count(b, 4)
	return r.strings(b, resize(v, n))
}

// FixedStrings reads a fixed array of strings.
func (r *Reader) FixedStrings(b []byte, v []string) []byte {
	b, _ = r.fixedCount(b, 4, len(v))
	return r.strings(b, v)
}

func (r *Reader) strings(b []byte, v []string) []byte {
	for i := range v {
		b = r.String(b, &v[i])
	}
	return b
}

// Bools reads an open array of booleans.
func (r *Reader) Bools(b []byte, v *[]bool) []byte {
	n, b := r.count(b, 1)
	return bools(b, resize(v, n))
}

// FixedBools reads a fixed array of booleans.
func (r *Reader) FixedBools(b []byte, v []bool) []byte {
	b, ok := r.fixedCount(b, 1, len(v))
	if !ok {
		return nil
	}
	return bools(b, v)
}

func bools(b []byte, v []bool) []byte {
	for i, c := range b[:len(v)] {
		v[i] = Bool(c)
	}
	return b[len(v):]
}

// ReadNumbers reads an open array of numbers, or of enums declared in a class.
func ReadNumbers[T Number](r *Reader, b []byte, v *[]T) []byte {
	n, b := r.count(b, sizeOf[T]())
	return numbers(b, memory(resize(v, n)), sizeOf[T]())
}

// ReadFixedNumbers reads a fixed array of numbers, or of enums declared in a class.
func ReadFixedNumbers[T Number](r *Reader, b []byte, v []T) []byte {
	b, ok := r.fixedCount(b, sizeOf[T](), len(v))
	if !ok {
		return nil
	}
	return numbers(b, memory(v), sizeOf[T]())
}

func numbers(b, to []byte, size int) []byte {
	copy(to, b)
	littleEndian(to, size)
	return b[len(to):]
}

func resize[T any](v *[]T, n int) []T {
	if n > cap(*v) {
		grow[T](unsafe.Pointer(v), n)
	}
	*v = (*v)[:n]
	return *v
}
