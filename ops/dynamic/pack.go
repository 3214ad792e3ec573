package dynamic

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/codec"
)

// This file writes MessagePack.

// The entries of a map, and the members of a JSON object, that are not fields.
const (
	keyEntry  = "$key"
	typeEntry = "$type"
)

func (e *Encoder) packSample(raw *codec.Raw, v *Value) error {
	raw.Header = codec.Header{TypeString: v.typ.class.names}
	var unknown []byte
	if w := v.wire; w != nil && len(w.spare) == 0 {
		if unknown = w.unknown; w.typeString != nil {
			raw.TypeString = strings.Join(classNames(string(w.typeString)), " ") + " "
		}
	}
	more := 0
	for rest := unknown; len(rest) > 0; more++ {
		var err error
		if rest, err = skipEntry(rest); err != nil {
			return inField(unknownMember, err)
		}
	}
	e.packed.Reset()
	if err := e.packObject(v, false, more); err != nil {
		return err
	}
	raw.Data = append(append(raw.Data[:0], e.packed.Bytes()...), unknown...)
	return nil
}

// packObject writes a map with room for more entries, which the caller adds.
func (e *Encoder) packObject(v *Value, virtual bool, more int) error {
	c := v.typ.class
	if virtual {
		more++
	}
	if len(v.data) > 0 {
		more++
	}
	_ = e.packer.EncodeMapLen(len(c.fields) + more)
	if virtual {
		_, _ = e.packer.EncodeString(typeEntry), e.packer.EncodeString(c.name)
	}
	if len(v.data) > 0 {
		_ = e.packer.EncodeString(keyEntry)
		e.packText(v.data)
	}
	for i, f := range c.fields {
		_ = e.packer.EncodeString(f.key)
		item, err := f.sendable(&v.items[i])
		if err == nil {
			err = e.packValue(item, f.typ)
		}
		if err != nil {
			return inField(f.key, err)
		}
	}
	return nil
}

// packText uses bin for what is not UTF-8, which other libraries refuse in a str.
func (e *Encoder) packText(text []byte) {
	if utf8.Valid(text) {
		_ = e.packer.EncodeString(string(text))
	} else {
		e.packBytes(text)
	}
}

func (e *Encoder) packBytes(data []byte) {
	_ = e.packer.EncodeBytesLen(len(data))
	e.packed.Write(data)
}

func (e *Encoder) packValue(v *Value, t *valueType) error {
	switch {
	case t.size > 0:
		return e.packScalar(t, v.bits)
	case t.elem != nil:
		return e.packArray(v, t.elem)
	case t.Kind == idl.FileEnum:
		position, err := t.class.fields[0].sendable(&v.items[0])
		if err != nil {
			return err
		}
		return e.packScalar(position.typ, position.bits)
	case t.Kind == idl.Object:
		if err := e.descend(); err != nil {
			return err
		}
		err := e.packObject(v, t.Virtual, 0)
		e.depth--
		return err
	}
	e.packText(v.data)
	return nil
}

func (e *Encoder) packArray(v *Value, elem *valueType) error {
	if elem.Kind == idl.Byte {
		e.packBytes(v.data)
		return nil
	}
	_ = e.packer.EncodeArrayLen(v.length())
	for at := 0; at < len(v.data); at += elem.size {
		_ = e.packScalar(elem, elem.load(v.data[at:]))
	}
	for i := range v.items {
		if err := e.packValue(&v.items[i], elem); err != nil {
			return inElement(i, err)
		}
	}
	return nil
}

func (e *Encoder) packScalar(t *valueType, bits uint64) error {
	switch t.Kind {
	case idl.Bool:
		return e.packer.EncodeBool(bits != 0)
	case idl.Float:
		return e.packer.EncodeFloat32(math.Float32frombits(uint32(bits)))
	case idl.Double:
		return e.packer.EncodeFloat64(math.Float64frombits(bits))
	case idl.ClassEnum:
		return e.packer.EncodeString(t.Enum.Members[bits].Name)
	}
	return e.packer.EncodeInt(int64(bits))
}
