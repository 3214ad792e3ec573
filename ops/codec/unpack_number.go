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
func (u *unpacker) number(f *field, p unsafe.Pointer) {
	b := u.left()
	if len(b) == 0 {
		u.r.Truncated()
		return
	}
	var err error
	switch c := b[0]; {
	// A float of the field's own width is just its bits. Fetching them through
	// the library's io.Reader would take a quarter of a typical message's time.
	case c == msgpcode.Float && f.kind == reflect.Float32 && len(b) > 4:
		*(*uint32)(p), u.pos = binary.BigEndian.Uint32(b[1:]), u.pos+5
	case c == msgpcode.Double && f.kind == reflect.Float64 && len(b) > 8:
		*(*uint64)(p), u.pos = binary.BigEndian.Uint64(b[1:]), u.pos+9
	case c == msgpcode.Float || c == msgpcode.Double:
		var v float64
		if v, err = u.dec.DecodeFloat64(); err == nil && !f.setFloat(p, v) {
			u.r.fail(errLossy(f, v))
		}
	case c == msgpcode.Uint64 && len(b) > 1 && b[1] >= 0x80:
		var v uint64
		if v, err = u.dec.DecodeUint64(); err == nil && (v%(1<<11) != 0 || !f.setFloat(p, float64(v))) {
			u.r.fail(errLossy(f, v))
		}
	case msgpcode.IsFixedNum(c) || msgpcode.Uint8 <= c && c <= msgpcode.Int64:
		var v int64
		if v, err = u.dec.DecodeInt64(); err == nil && !f.setWhole(p, v) {
			u.r.fail(errLossy(f, v))
		}
	default:
		u.unexpected("a number")
	}
	if err != nil {
		u.r.Truncated()
	}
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
