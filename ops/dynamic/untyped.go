package dynamic

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/codec"
)

// This file reads MessagePack by its own names, where the schema lacks its class.

const (
	shapeCost     = 256 // about what a class takes for each field, and for itself
	maxShapeBytes = 4 << 20
)

var errNameNotText = errors.New("a name in a map is not text")

// Inspect is Decode for samples that are only to be shown. It also reads
// MessagePack of a class that the schema lacks: each map becomes an object whose
// fields are its entries, other than nil ones. Their names then come from the
// sender, and no Encoder takes the value.
func (d *Decoder) Inspect(raw *codec.Raw) (v Value, err error) {
	sent, err := d.resolve(raw.TypeString)
	if err == nil || raw.Format != codec.MessagePack || !errors.Is(err, codec.ErrUnknownClass) {
		return d.Decode(raw)
	}
	if d.untyped == nil {
		d.untyped = newUntyped()
	}
	d.start(raw.Data)
	var head token
	switch d.in, err = head.read(d.in); {
	case err != nil:
	case head.kind != tokenMap:
		err = unexpected("a map", &head)
	default:
		if err = d.inspectMap(&v, int(head.bits), sent.first); err == nil && len(d.in) > 0 {
			err = fmt.Errorf("%d bytes follow the map", len(d.in))
		}
	}
	if err != nil {
		return Value{}, inField(sent.first, err)
	}
	return v, nil
}

// untyped holds the types that stand in for those of the IDL.
type untyped struct {
	scalars, lists map[idl.Kind]*valueType // a list holds values of any types, and is named after its first
	bytes          *valueType
	decl           *idl.Class
	shapes         map[string]*class // by the names of the class and of its fields
	shapeBytes     int
	shape          []byte
}

func newUntyped() *untyped {
	var cat catalog
	u := &untyped{
		scalars: map[idl.Kind]*valueType{}, lists: map[idl.Kind]*valueType{}, shapes: map[string]*class{},
		bytes: cat.valueType(idl.Type{Kind: idl.Byte, Array: true}), decl: &idl.Class{Name: "map", FullName: "map"},
	}
	mixed := new(valueType)
	u.lists[idl.Object] = &valueType{Type: idl.Type{Kind: idl.Object, Class: u.decl, Array: true}, elem: mixed}
	for _, kind := range []idl.Kind{idl.Bool, idl.Long, idl.Float, idl.Double, idl.String} {
		u.scalars[kind] = cat.valueType(idl.Type{Kind: kind})
		u.lists[kind] = &valueType{Type: idl.Type{Kind: kind, Array: true}, elem: mixed}
	}
	return u
}

func (d *Decoder) inspectValue(v *Value) (err error) {
	var t token
	if d.in, err = t.read(d.in); err != nil {
		return err
	}
	switch u := d.untyped; t.kind {
	case tokenNil:
	case tokenBool:
		v.typ, v.bits = u.scalars[idl.Bool], t.bits
	case tokenInt:
		v.typ, v.bits = u.scalars[idl.Long], t.bits
	case tokenFloat:
		v.typ, v.bits = u.scalars[idl.Float], t.bits
	case tokenDouble:
		v.typ, v.bits = u.scalars[idl.Double], t.bits
	case tokenUint: // no type of the IDL holds it
		v.typ, v.data = u.scalars[idl.String], strconv.AppendUint(nil, t.bits, 10)
	case tokenString:
		v.typ, v.data = u.scalars[idl.String], t.text
	case tokenBinary, tokenExtension:
		v.typ, v.data = u.bytes, t.text
	default:
		if d.depth++; d.depth > 2*codec.MaxDepth { // an array and a map for each object
			return errTooDeep
		}
		if t.kind == tokenMap {
			err = d.inspectMap(v, int(t.bits), "")
		} else {
			err = d.inspectList(v, int(t.bits))
		}
		d.depth--
	}
	return err
}

func (d *Decoder) inspectList(v *Value, n int) error {
	if err := d.charge(int64(n) * valueSize); err != nil {
		return err
	}
	v.typ, v.items = d.untyped.lists[idl.Object], d.values.take(n)
	for i := range v.items {
		if err := d.inspectValue(&v.items[i]); err != nil {
			return inElement(i, err)
		}
	}
	if n > 0 {
		if t := d.untyped.lists[v.items[0].Type().Kind]; t != nil && !v.items[0].isArray() {
			v.typ = t
		}
	}
	return nil
}

// inspectMap reads n entries. Only the outermost map is given its class.
func (d *Decoder) inspectMap(v *Value, n int, className string) (err error) {
	if err := d.charge(2 * int64(n) * valueSize); err != nil {
		return err
	}
	names, items := d.values.take(n)[:0], d.values.take(n)[:0]
	for range n {
		var name token
		if d.in, err = name.read(d.in); err != nil || !name.isText() || !utf8.Valid(name.text) {
			return errNameNotText
		}
		switch string(name.text) {
		case keyEntry:
			v.data, err = d.unpackText()
		case typeEntry:
			var text []byte
			if text, err = d.unpackText(); className == "" {
				className = string(text)
			}
		default:
			names, items = append(names, Value{data: name.text}), append(items, Value{})
			err = d.inspectValue(&items[len(items)-1])
		}
		if err != nil {
			return inField(string(name.text), err)
		}
	}
	c, err := d.shapeOf(className, names)
	if err == nil {
		v.typ, v.items = c.self, items
	}
	return err
}

// shapeOf returns a class that has the given names, and no types.
func (d *Decoder) shapeOf(name string, fields []Value) (*class, error) {
	u := d.untyped
	u.shape = append(binary.AppendUvarint(u.shape[:0], uint64(len(name))), name...)
	for i := range fields {
		u.shape = append(binary.AppendUvarint(u.shape, uint64(len(fields[i].data))), fields[i].data...)
	}
	if c := u.shapes[string(u.shape)]; c != nil {
		return c, nil
	}
	size := 3*len(u.shape) + shapeCost*(1+len(fields))
	if err := d.charge(int64(size)); err != nil {
		return nil, err
	}
	c := newClass(name, idl.Type{Kind: idl.Object, Class: u.decl})
	c.fields = slices.Grow(c.fields, len(fields))
	for i := range fields {
		key := string(fields[i].data)
		if _, twice := c.byKey[key]; twice {
			return nil, inField(key, errTwice)
		}
		c.list(&field{key: key})
	}
	if u.shapeBytes += size; u.shapeBytes > maxShapeBytes {
		clear(u.shapes)
		u.shapeBytes = size
	}
	u.shapes[string(u.shape)] = c
	return c, nil
}
