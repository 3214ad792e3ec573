// Package dynamic reads and writes samples by a schema, with no generated code.
package dynamic

import (
	"errors"
	"iter"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/codec"
)

// A Decoder turns bytes and JSON into values. It is not safe for concurrent use.
// A value lasts until the decoder's next call, and refers to the bytes it was made from.
type Decoder struct{}

// NewDecoder returns a Decoder for the classes of a schema.
func NewDecoder(schema *idl.Schema) *Decoder { return nil }

// Decode reads a sample in either encoding, as the most derived class that the schema has, and verifies its stamp.
func (d *Decoder) Decode(raw *codec.Raw) (Value, error) { return Value{}, errors.ErrUnsupported }

// AppendJSON is Decode followed by Value.AppendJSON. After an error it returns b as it was.
func (d *Decoder) AppendJSON(b []byte, raw *codec.Raw) ([]byte, error) {
	return b, errors.ErrUnsupported
}

// ParseJSON reads an object of the named class, or of the subclass under its "$type".
func (d *Decoder) ParseJSON(class string, text []byte) (Value, error) {
	return Value{}, errors.ErrUnsupported
}

// An Encoder turns values into bytes. It is not safe for concurrent use.
type Encoder struct{}

// NewEncoder returns an Encoder.
func NewEncoder(opts codec.EncoderOptions) *Encoder { return nil }

// Encode overwrites raw with an object, reusing its memory.
func (e *Encoder) Encode(raw *codec.Raw, v Value) error { return errors.ErrUnsupported }

// A Value is an object, an array or a scalar.
type Value struct{}

// Type returns the value's type. For an object, Class is its own class.
func (v Value) Type() idl.Type { return idl.Type{} }

// Key returns an object's key.
func (v Value) Key() string { return "" }

// Fields yields the fields that an object has, inherited ones first.
func (v Value) Fields() iter.Seq2[string, Value] { return nil }

// Len returns the length of an array.
func (v Value) Len() int { return 0 }

// Index returns an element of an array.
func (v Value) Index(i int) Value { return v }

// Get follows a path such as "pose.points[2].x". It reports false if this value has nothing there.
func (v Value) Get(path string) (Value, bool) { return v, false }

// Leaves yields every scalar in v with its path, taking at most maxElements from
// each array. The path's memory is reused.
func (v Value) Leaves(maxElements int) iter.Seq2[[]byte, Value] { return nil }

// Number returns a number, a boolean as 0 or 1, or an enum's position. It reports false for anything else.
func (v Value) Number() (float64, bool) { return 0, false }

// Int returns an integer exactly, a boolean as 0 or 1, or an enum's position.
func (v Value) Int() int64 { return 0 }

// String returns a string as it is, an enum's member, and anything else as JSON.
func (v Value) String() string { return "" }

// AppendJSON appends the value's JSON form, on one line.
func (v Value) AppendJSON(b []byte) []byte { return b }

// AppendString appends text as a JSON string that is safe for a terminal, or as {"$hex":"..."} if it is not UTF-8.
func AppendString[S string | []byte](b []byte, text S) []byte { return b }
