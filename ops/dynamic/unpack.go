package dynamic

import (
	"fmt"
	"math"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/internal/packed"
)

// This file reads MessagePack.

func (d *Decoder) unpackSample(v *Value, sent *sentType) error {
	if err := d.unpackObject(v, sent.class); err != nil {
		return err
	}
	if len(d.in) > 0 {
		return fmt.Errorf("%d bytes follow the map", len(d.in))
	}
	if sent.odd != nil {
		d.newWire(v).typeString = sent.odd
	}
	return nil
}

func unexpected(want string, found *token) error {
	return mismatch("expected %s, but found %s", want, found.kind)
}

func (d *Decoder) unpackObject(v *Value, c *class) (err error) {
	var head token
	if d.in, err = head.read(d.in); err != nil {
		return err
	}
	if head.kind != tokenMap {
		return unexpected("a map", &head)
	}
	if err := d.newObject(v, c); err != nil {
		return err
	}
	seen := d.bytes.take(len(c.fields) + 1) // the last is for the key
	for next := 0; head.bits > 0; head.bits-- {
		if next, err = d.unpackEntry(v, seen, next); err != nil {
			return err
		}
	}
	for i := range v.items {
		if err := d.fillMissing(v, i); err != nil {
			return err
		}
	}
	return nil
}

// unpackEntry reads one entry of an object's map, trying first the field that
// is likely. It returns the one that is likely to follow.
func (d *Decoder) unpackEntry(v *Value, seen []byte, likely int) (next int, err error) {
	var name token
	c, entry := v.typ.class, d.in
	if d.in, err = name.read(d.in); err != nil {
		return 0, err
	}
	i, known := likely, name.isText()
	switch {
	case !known || i < len(c.fields) && c.fields[i].key == string(name.text):
	case string(name.text) == keyEntry:
		i = len(c.fields)
	default:
		i, known = c.byKey[string(name.text)]
	}
	if !known {
		if d.in, err = skipEntry(entry); err == nil && d.depth == 0 && string(name.text) != typeEntry {
			w := d.newWire(v)
			w.unknown = append(w.unknown, entry[:len(entry)-len(d.in)]...)
		}
		return likely, err
	}
	switch seen[i]++; {
	case seen[i] > 1:
		err = errTwice
	case i == len(c.fields):
		v.data, err = d.unpackText()
		i = likely - 1
	case len(d.in) > 0 && d.in[0] == msgpcode.Nil:
		d.in = d.in[1:]
	default:
		err = d.unpackValue(&v.items[i], c.fields[i].typ)
	}
	if err != nil {
		return 0, inField(string(name.text), err)
	}
	return i + 1, nil
}

func (d *Decoder) unpackText() (text []byte, err error) {
	var t token
	if d.in, err = t.read(d.in); err == nil && !t.isText() {
		err = unexpected("a string", &t)
	}
	return t.text, err
}

func (d *Decoder) unpackValue(v *Value, t *valueType) (err error) {
	if t.class != nil {
		return d.unpackNested(v, t)
	}
	var found token
	if d.in, err = found.read(d.in); err != nil {
		return err
	}
	switch v.typ = t; {
	case t.size > 0:
		v.bits, err = t.unpackScalar(&found)
		return err
	case t.elem == nil && found.isText():
		v.data = found.text
		return checkLength(v.data, t.Bound)
	case t.elem == nil:
		return unexpected("a string", &found)
	case t.Kind == idl.Byte && found.isText():
		v.data = found.text
		return t.checkCount(len(v.data))
	case found.kind == tokenArray:
		return d.fillArray(v, t, int(found.bits), (*Decoder).unpackValue)
	}
	return unexpected("an array", &found)
}

func (t *valueType) unpackScalar(found *token) (bits uint64, err error) {
	exact := false
	switch {
	case t.Kind == idl.Bool && found.kind == tokenBool, t.Kind == idl.Float && found.kind == tokenFloat:
		return found.bits, nil
	case t.Kind == idl.Bool:
		return 0, unexpected("a boolean", found)
	case t.Kind == idl.ClassEnum && !found.isText():
		return 0, unexpected("a member's name", found)
	case t.Kind == idl.ClassEnum:
		if i := t.member(found.text); i >= 0 {
			return uint64(i), nil
		}
		return 0, mismatch("%s has no member %.100q here", t.Enum.FullName, string(found.text))
	case found.kind == tokenInt:
		bits, exact = t.fromInt(int64(found.bits))
	case found.kind == tokenUint:
		bits, exact = t.fromFloat(float64(found.bits))
		exact = exact && found.bits%(1<<11) == 0 // a double has 53 of the 64 bits
	case found.kind == tokenFloat:
		bits, exact = t.fromFloat(float64(math.Float32frombits(uint32(found.bits))))
	case found.kind == tokenDouble:
		bits, exact = t.fromFloat(math.Float64frombits(found.bits))
	default:
		return 0, unexpected("a number", found)
	}
	if !exact {
		return 0, mismatch("%s does not fit exactly in a %s", found.appendScalar(nil), t.Kind)
	}
	return bits, nil
}

func (d *Decoder) unpackNested(v *Value, t *valueType) (err error) {
	c := t.class
	if t.Kind == idl.FileEnum {
		if err := d.newObject(v, c); err != nil {
			return err
		}
		return d.unpackValue(&v.items[0], c.fields[0].typ)
	}
	if t.Virtual {
		if c, err = d.packedClass(c); err != nil {
			return err
		}
	}
	d.depth++
	err = d.unpackObject(v, c)
	d.depth--
	return err
}

// packedClass looks ahead for the class of the map in a virtual field.
func (d *Decoder) packedClass(declared *class) (*class, error) {
	name, start, end, ok := packed.FindEntry(d.in, typeEntry)
	if !ok {
		return nil, mismatch("expected a map with a class name under %s", typeEntry)
	}
	if end == start {
		name = []byte(declared.name)
	}
	return d.virtualSubclass(name, declared)
}

// virtualSubclass is subclass for a nested object, which its reader must be able to build.
func (d *Decoder) virtualSubclass(name []byte, declared *class) (*class, error) {
	c, err := d.subclass(name, declared)
	if err == nil && !c.buildable {
		return nil, fmt.Errorf("an object in a virtual %s needs the name of a subclass under %s", declared.name, typeEntry)
	}
	return c, err
}
