package dynamic

import (
	"iter"
	"strconv"
	"strings"

	"github.com/opscast/opscast/idl"
)

// A Value is an object, an array or a scalar. A file-level enum is an object
// with the one field "value". The zero Value stands for nothing.
type Value struct {
	typ   *valueType
	bits  uint64  // a scalar; integers are sign-extended
	data  []byte  // a string, an object's key, or an array of scalars in OPS binary
	items []Value // an object's fields, or the elements of any other array
	wire  *wire   // nil for an object that travels as a new one would
}

// wire is what an object carries beside its fields.
type wire struct {
	tagged     bool
	versions   []byte // for each level, if tagged; otherwise all are 0
	typeString []byte // if it is not the usual one
	spare      []byte // OPS binary that follows the known fields
	unknown    []byte // MessagePack entries that no field took
	stamp      string // as received with those
}

func (v *Value) isObject() bool { return v.typ != nil && v.typ.class != nil }
func (v *Value) isArray() bool  { return v.typ != nil && v.typ.elem != nil }
func (v *Value) isScalar() bool { return v.typ != nil && v.typ.size > 0 }

func (v *Value) tagged() bool {
	if v.wire == nil {
		return v.typ.class.versioned
	}
	return v.wire.tagged
}

// version returns that of level i of an object.
func (v *Value) version(i int) uint8 {
	switch {
	case v.wire == nil:
		return v.typ.class.chain[i].newest()
	case v.wire.tagged:
		return v.wire.versions[i]
	}
	return 0
}

// Type returns the value's type. For an object, Class is its own class and not
// the declared one.
func (v Value) Type() idl.Type {
	if v.typ == nil {
		return idl.Type{}
	}
	return v.typ.Type
}

// Class returns the name of an object's class on the wire, or "" for what is no object.
func (v Value) Class() string {
	if !v.isObject() {
		return ""
	}
	return v.typ.class.name
}

// Key returns an object's key.
func (v Value) Key() string {
	if !v.isObject() {
		return ""
	}
	return string(v.data)
}

// Undecoded returns how many bytes of a sample belong to no field of the schema.
func (v Value) Undecoded() int {
	if v.wire == nil {
		return 0
	}
	return len(v.wire.spare) + len(v.wire.unknown)
}

// Fields yields the fields that an object has, inherited ones first.
func (v Value) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if !v.isObject() {
			return
		}
		for i, f := range v.typ.class.fields {
			if v.items[i].typ != nil && !yield(f.key, v.items[i]) {
				return
			}
		}
	}
}

// SetString sets a string field of an object that a Decoder has just returned.
// It reports false if there is no such field.
func (v Value) SetString(name, text string) bool {
	if !v.isObject() {
		return false
	}
	i, ok := v.typ.class.byKey[name]
	if !ok {
		return false
	}
	t := v.typ.class.fields[i].typ
	if t.Kind != idl.String || t.Array {
		return false
	}
	v.items[i] = Value{typ: t, data: []byte(text)}
	return true
}

// Len returns the length of an array, and 0 for anything else.
func (v Value) Len() int { return v.length() }

func (v *Value) length() int {
	switch {
	case !v.isArray():
		return 0
	case v.typ.elem.size > 0:
		return len(v.data) / v.typ.elem.size
	}
	return len(v.items)
}

// Index returns an element of an array. It panics if i is out of range.
func (v Value) Index(i int) Value {
	if t := v.typ.elem; t.size > 0 {
		return Value{typ: t, bits: t.load(v.data[i*t.size : len(v.data)])}
	}
	return v.items[i]
}

// Get follows a path such as "pose.points[2].x". It reports false if this value
// has nothing there.
func (v Value) Get(path string) (Value, bool) {
	for path != "" && v.typ != nil {
		if rest, ok := strings.CutPrefix(path, "["); ok {
			number, rest, closed := strings.Cut(rest, "]")
			i, err := strconv.Atoi(number)
			if !closed || err != nil || i < 0 || i >= v.length() {
				return Value{}, false
			}
			v, path = v.Index(i), rest
		} else {
			v, path = v.step(strings.TrimPrefix(path, "."))
		}
	}
	return v, v.typ != nil
}

// step takes the field that path starts with. The name of one that shadows
// another has dots of its own.
func (v *Value) step(path string) (_ Value, rest string) {
	if !v.isObject() {
		return Value{}, ""
	}
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		if i, ok := v.typ.class.byKey[path[:end]]; ok {
			return v.items[i], path[end:]
		}
	}
	return Value{}, ""
}

// Leaves yields every scalar and string in v with its path, taking at most
// maxElements from each array. The path's memory is reused.
func (v Value) Leaves(maxElements int) iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) { v.leaves(make([]byte, 0, 128), maxElements, yield) }
}

func (v Value) leaves(path []byte, maxElements int, yield func([]byte, Value) bool) bool {
	switch {
	case v.isArray():
		for i := range min(v.length(), maxElements) {
			inner := append(strconv.AppendInt(append(path, '['), int64(i), 10), ']')
			if !v.Index(i).leaves(inner, maxElements, yield) {
				return false
			}
		}
	case v.isObject():
		if len(path) > 0 {
			path = append(path, '.')
		}
		for i, f := range v.typ.class.fields {
			if !v.items[i].leaves(append(path, f.key...), maxElements, yield) {
				return false
			}
		}
	case v.typ != nil:
		return yield(path, v)
	}
	return true
}

// Number returns a number, a boolean as 0 or 1, or an enum's position. It
// reports false for anything else.
func (v Value) Number() (float64, bool) {
	if !v.isScalar() {
		return 0, false
	}
	return v.typ.float(v.bits), true
}

// Int returns an integer exactly, a boolean as 0 or 1, or an enum's position.
// It returns 0 for anything else.
func (v Value) Int() int64 {
	if !v.isScalar() || v.typ.Kind.IsFloat() {
		return 0
	}
	return int64(v.bits)
}

// String returns a string as it is, a scalar with no quotes, and anything else as JSON.
func (v Value) String() string {
	switch {
	case v.isScalar():
		return strings.Trim(string(v.AppendJSON(nil)), `"`)
	case v.typ != nil && v.typ.Kind == idl.String && !v.isArray():
		return string(v.data)
	}
	return string(v.AppendJSON(nil))
}
