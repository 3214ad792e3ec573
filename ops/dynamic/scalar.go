package dynamic

import (
	"encoding/binary"
	"math"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/codec"
)

// The NaNs of OPS. Go's own has other bits.
const (
	nan32 = 0x7FC00000
	nan64 = 0x7FF8000000000000
)

// load reads a scalar in OPS binary.
func (t *valueType) load(b []byte) uint64 {
	switch {
	case t.size == 8:
		return binary.LittleEndian.Uint64(b)
	case t.size == 4:
		return uint64(int32(binary.LittleEndian.Uint32(b)))
	case t.size == 2:
		return uint64(int16(binary.LittleEndian.Uint16(b)))
	case t.Kind == idl.Bool:
		return uint64(codec.BoolByte(codec.Bool(b[0])))
	}
	return uint64(b[0])
}

// store appends a scalar in OPS binary.
func (t *valueType) store(b []byte, bits uint64) []byte {
	var all [8]byte
	binary.LittleEndian.PutUint64(all[:], bits)
	return append(b, all[:t.size]...)
}

// float returns a scalar of any kind as a number.
func (t *valueType) float(bits uint64) float64 {
	switch t.Kind {
	case idl.Double:
		return math.Float64frombits(bits)
	case idl.Float:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return float64(int64(bits))
}

// round returns the float or double nearest to v.
func (t *valueType) round(v float64) uint64 {
	if t.Kind == idl.Float {
		return uint64(math.Float32bits(float32(v)))
	}
	return math.Float64bits(v)
}

// fromInt converts to a number of any kind, and reports whether that was exact.
func (t *valueType) fromInt(v int64) (bits uint64, exact bool) {
	if t.Kind.IsFloat() {
		back, ok := whole(t.float(t.round(float64(v))))
		return t.round(float64(v)), ok && back == v
	}
	lowest, highest := t.span()
	return uint64(v), lowest <= v && v <= highest
}

// fromFloat converts to a number of any kind, and reports whether that was exact.
func (t *valueType) fromFloat(v float64) (bits uint64, exact bool) {
	if t.Kind.IsFloat() {
		return t.round(v), t.float(t.round(v)) == v || math.IsNaN(v)
	}
	if n, ok := whole(v); ok {
		return t.fromInt(n)
	}
	return 0, false
}

// span returns the least and the greatest integer of the type.
func (t *valueType) span() (lowest, highest int64) {
	if t.Kind == idl.Byte {
		return 0, math.MaxUint8
	}
	highest = math.MaxInt64 >> (64 - 8*t.size)
	return -highest - 1, highest
}

func whole(v float64) (int64, bool) {
	return int64(v), math.Trunc(v) == v && -(1<<63) <= v && v < 1<<63
}

// check holds one element of f to the limits that a sender enforces.
func (f *field) check(v *Value) error {
	t, n := v.typ, int64(v.bits)
	switch {
	case t.Kind == idl.String:
		if err := checkLength(v.data, t.Bound); err != nil {
			return err
		}
		return checkLength(v.data, f.MaxStrLen)
	case t.Kind == idl.ClassEnum:
		if v.bits >= uint64(len(t.Enum.Members)) {
			return invalid("%d is not a member of %s", n, t.Enum.FullName)
		}
	case t.Kind.IsFloat():
		// At the field's own precision, so that a limit is itself in range.
		x, lowest, highest := t.float(v.bits), t.float(t.round(f.Range.Min.Float)), t.float(t.round(f.Range.Max.Float))
		if math.IsNaN(x) || x < lowest || x > highest {
			return invalid("%s is outside the range %v .. %v", v.String(), f.Range.Min.Float, f.Range.Max.Float)
		}
	case n < f.Range.Min.Int || n > f.Range.Max.Int:
		return invalid("%d is outside the range %d .. %d", n, f.Range.Min.Int, f.Range.Max.Int)
	}
	return nil
}

func checkLength(text []byte, limit int) error {
	if limit > 0 && len(text) > limit {
		return invalid("%d bytes, over the limit of %d", len(text), limit)
	}
	return nil
}
