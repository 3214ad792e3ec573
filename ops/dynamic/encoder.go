package dynamic

import (
	"bytes"
	"math"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/internal/stamps"
	"github.com/opscast/opscast/ops/codec"
)

// An Encoder turns values into bytes. It is not safe for concurrent use.
type Encoder struct {
	opts    codec.EncoderOptions
	out     []byte
	depth   int
	stamper stamps.Stamper

	packed bytes.Buffer
	packer *msgpack.Encoder // writes to packed, and so never fails
}

// NewEncoder returns an Encoder.
func NewEncoder(opts codec.EncoderOptions) *Encoder {
	e := &Encoder{opts: opts}
	e.packer = msgpack.NewEncoder(&e.packed)
	return e
}

// Encode overwrites raw with an object, reusing its memory; v must not have been
// decoded from that same raw. It refuses a value that breaks a limit of its
// IDL, and raw then holds nothing of use.
//
// What belongs to no field of the schema is passed on if the encoding is the
// one that it came in.
func (e *Encoder) Encode(raw *codec.Raw, v Value) (err error) {
	if !v.isObject() {
		return invalid("only an object can be sent")
	}
	c := v.typ.class
	if !c.buildable && (v.wire == nil || v.wire.typeString == nil) {
		return invalid("%s has no objects of its own; name a subclass under $type", c.name)
	}
	if e.depth = 0; e.opts.Key != "" {
		v.data = []byte(e.opts.Key)
	}
	if raw.Format = e.opts.Format; raw.Key != string(v.data) {
		raw.Key = string(v.data)
	}
	if e.opts.Format == codec.MessagePack {
		err = e.packSample(raw, &v)
	} else {
		err = e.writeSample(raw, &v)
	}
	if err == nil && len(raw.Data) > math.MaxInt32 {
		err = invalid("the object takes more than %d bytes", math.MaxInt32)
	}
	if err != nil {
		return inField(c.name, err)
	}
	return nil
}

// descend enters a nested object. A decoder has held the value itself to the
// limit, but the initial values of its missing fields may go on for ever.
func (e *Encoder) descend() error {
	if e.depth++; e.depth > codec.MaxDepth {
		return invalid("%v; does a class contain itself?", errTooDeep)
	}
	return nil
}

// classNames returns the names in a type string.
func classNames(typeString string) []string {
	return strings.Fields(strings.TrimPrefix(typeString, tag[:1]))
}

// sendable returns what to send for a field, once it has been held to its limits.
func (f *field) sendable(v *Value) (*Value, error) {
	if v.typ == nil {
		if v = &f.initial().value; v.typ == nil {
			return nil, errNoPreset
		}
	}
	switch n := v.length(); {
	case f.MaxArrayLen > 0 && n > f.MaxArrayLen:
		return nil, invalid("%d elements, over the limit of %d", n, f.MaxArrayLen)
	case !f.limited:
	case !v.isArray():
		return v, f.check(v)
	default:
		for i := range n {
			each := v.Index(i)
			if err := f.check(&each); err != nil {
				return nil, inElement(i, err)
			}
		}
	}
	return v, nil
}
