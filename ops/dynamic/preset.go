package dynamic

import (
	"bytes"
	"slices"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/codec"
)

// maxPreset bounds the initial value of one field. No larger sample can be sent.
const maxPreset = 1 << 30

// A preset is the initial value of a field. It is shared, and never changed.
type preset struct {
	value  Value // nothing, if the field has no initial value that could be sent
	weight int64 // the memory that it would take if none of it were shared
}

func (f *field) initial() *preset {
	if f.preset == nil {
		f.preset = new(preset) // what a class that contains itself finds here
		*f.preset = newPreset(f.typ, f.Init)
	}
	return f.preset
}

func newPreset(t *valueType, init *idl.Value) preset {
	if init == nil {
		init = new(idl.Value)
	}
	v := Value{typ: t}
	switch {
	case t.elem != nil:
		return arrayPreset(t, init)
	case t.Kind == idl.FileEnum:
		v = Value{typ: t.class.self, items: []Value{{typ: t.class.fields[0].typ, bits: uint64(init.Int)}}}
	case t.Kind == idl.Object:
		return objectPreset(t)
	case t.Kind == idl.String:
		v.data = []byte(init.Text)
	case t.Kind == idl.Bool:
		v.bits = uint64(codec.BoolByte(init.Bool))
	case t.Kind.IsFloat():
		v.bits = t.round(init.Float)
	default:
		v.bits = uint64(init.Int)
	}
	return preset{v, int64(len(v.data))}
}

func arrayPreset(t *valueType, init *idl.Value) preset {
	if t.Len == 0 {
		return preset{value: Value{typ: t}}
	}
	each := newPreset(t.elem, init)
	weight := int64(t.Len) * (each.weight + valueSize)
	if t.elem.size > 0 {
		weight = int64(t.Len) * int64(t.elem.size)
	}
	switch {
	case each.value.typ == nil || weight > maxPreset:
		return preset{}
	case t.elem.size > 0:
		return preset{Value{typ: t, data: bytes.Repeat(t.elem.store(nil, each.value.bits), t.Len)}, weight}
	}
	return preset{Value{typ: t, items: slices.Repeat([]Value{each.value}, t.Len)}, weight}
}

func objectPreset(t *valueType) preset {
	if t.Virtual && !t.class.buildable {
		return preset{}
	}
	p := preset{value: Value{typ: t.class.self}}
	for _, f := range t.class.fields {
		inner := f.initial()
		p.value.items = append(p.value.items, inner.value)
		if p.weight += inner.weight + valueSize; p.weight > maxPreset {
			return preset{}
		}
	}
	return p
}
