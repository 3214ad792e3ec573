package codec

import (
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// number reads any MessagePack number that the element at p can hold exactly.
func (u *unpacker) number(b []byte, f *field, p unsafe.Pointer) []byte {
	if len(b) == 0 {
		return u.r.Truncated()
	}
	code, size := b[0], numberSize(b[0])
	if size == 0 || size > len(b) {
		return u.unexpected(b, "a number")
	}
	var v int64
	switch code {
	case msgpcode.Float:
		return u.float(b[size:], f, p, float64(math.Float32frombits(binary.BigEndian.Uint32(b[1:]))))
	case msgpcode.Double:
		return u.float(b[size:], f, p, math.Float64frombits(binary.BigEndian.Uint64(b[1:])))
	case msgpcode.Uint8:
		v = int64(b[1])
	case msgpcode.Uint16:
		v = int64(binary.BigEndian.Uint16(b[1:]))
	case msgpcode.Uint32:
		v = int64(binary.BigEndian.Uint32(b[1:]))
	case msgpcode.Int8:
		v = int64(int8(b[1]))
	case msgpcode.Int16:
		v = int64(int16(binary.BigEndian.Uint16(b[1:])))
	case msgpcode.Int32:
		v = int64(int32(binary.BigEndian.Uint32(b[1:])))
	case msgpcode.Uint64, msgpcode.Int64:
		v = int64(binary.BigEndian.Uint64(b[1:]))
	default:
		v = int64(int8(code))
	}
	if code == msgpcode.Uint64 && v < 0 { // only a float can hold it, and that has 53 bits
		if v%(1<<11) != 0 || !f.setFloat(p, float64(uint64(v))) {
			return u.r.fail(errLossy(f, uint64(v)))
		}
	} else if !f.setWhole(p, v) {
		return u.r.fail(errLossy(f, v))
	}
	return b[size:]
}

// numberSize returns the bytes that a number with this code takes, or 0 if it is no number.
func numberSize(code byte) int {
	switch {
	case msgpcode.IsFixedNum(code):
		return 1
	case code < msgpcode.Float || code > msgpcode.Int64:
		return 0
	}
	return 1 + 1<<(code&3) // in this range, the low bits give the width
}

func (u *unpacker) float(rest []byte, f *field, p unsafe.Pointer, v float64) []byte {
	if !f.setFloat(p, v) {
		return u.r.fail(errLossy(f, v))
	}
	return rest
}

func errLossy[N int64 | uint64 | float64](f *field, v N) error {
	return fmt.Errorf("%w: %v does not fit exactly in %s", ErrMismatch, v, f.kind)
}

// setWhole stores v in a number of any kind, and reports whether that was exact.
func (f *field) setWhole(p unsafe.Pointer, v int64) bool {
	if f.kind != reflect.Float32 && f.kind != reflect.Float64 {
		return f.setInteger(p, v)
	}
	back, ok := whole(float64(v))
	return ok && back == v && f.setFloat(p, float64(v))
}

// setFloat stores v in a number of any kind, and reports whether that was exact.
func (f *field) setFloat(p unsafe.Pointer, v float64) bool {
	switch f.kind {
	case reflect.Float64:
		*(*float64)(p) = v
		return true
	case reflect.Float32:
		*(*float32)(p) = float32(v)
		return float64(float32(v)) == v || math.IsNaN(v)
	}
	n, ok := whole(v)
	return ok && f.setInteger(p, n)
}

func whole(v float64) (int64, bool) {
	return int64(v), v >= -(1<<63) && v < 1<<63 && v == math.Trunc(v)
}
