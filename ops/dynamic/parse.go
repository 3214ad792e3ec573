package dynamic

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/opscast/opscast/internal/suggest"
)

// This file reads JSON objects.

// ParseJSON reads an object of the named class, or of the subclass under its
// "$type". Fields that are left out get their initial values. An error names
// the field; the limits of the IDL are left to an Encoder.
func (d *Decoder) ParseJSON(class string, text []byte) (v Value, err error) {
	c := d.lookup(class)
	if c == nil {
		return Value{}, unknownClass(class)
	}
	if err := checkSyntax(text); err != nil {
		return Value{}, err
	}
	d.start(text)
	object, _ := cutValue(text)
	if c, err = d.namedClass(object, c, d.subclass); err == nil {
		err = d.parseObject(&v, c, object)
	}
	if err == nil && v.wire != nil && v.wire.typeString != nil {
		err = d.checkTypeString(&v, true)
	}
	if err != nil {
		return Value{}, inField(class, err)
	}
	return v, nil
}

// namedClass returns the class under an object's $type, or else the declared one.
func (d *Decoder) namedClass(object []byte, declared *class, find func([]byte, *class) (*class, error)) (*class, error) {
	if object[0] != '{' {
		return nil, expected("an object", object)
	}
	for quoted, value := range members(object) {
		if name, _ := unquote(quoted); string(name) == typeEntry {
			name, err := d.parseString(value)
			if err != nil {
				return nil, inField(typeEntry, err)
			}
			return find(name, declared)
		}
	}
	if declared.buildable {
		return declared, nil
	}
	return find([]byte(declared.name), declared)
}

func (d *Decoder) parseNested(v *Value, t *valueType, text []byte) (err error) {
	c := t.class
	switch {
	case c.isEnum() && text[0] != '{':
		if err := d.newObject(v, c); err != nil {
			return err
		}
		return d.parseValue(&v.items[0], c.fields[0].typ, text)
	case t.Virtual:
		if c, err = d.namedClass(text, c, d.virtualSubclass); err != nil {
			return err
		}
	case text[0] != '{':
		return expected("an object", text)
	}
	d.depth++
	err = d.parseObject(v, c, text)
	d.depth--
	if err == nil && t.Virtual && v.wire != nil && v.wire.typeString != nil {
		return d.checkTypeString(v, false)
	}
	return err
}

// checkTypeString makes sure that a reader would take an object for what it is.
func (d *Decoder) checkTypeString(v *Value, top bool) error {
	sent, err := d.resolve(string(v.wire.typeString))
	if c := v.typ.class; err == nil && (sent.class != c || !top && sent.listed != c.listed) {
		err = invalid("%.200q does not name a %s", sent.text, c.name)
	}
	if err != nil {
		return inField(typeStringMember, err)
	}
	return nil
}

// The members that are not fields, by their places after those of the fields.
const (
	placeType = iota
	placeKey
	placeVersions
	placeTypeString
	placeSpare
	placeUnknown
	places
)

// place returns the number of a member of an object of c, or -1.
func (c *class) place(name []byte) int {
	if i, ok := c.byKey[string(name)]; ok {
		return i
	}
	names := [places]string{typeEntry, keyEntry, versionsMember, typeStringMember, spareMember, unknownMember}
	if i := slices.Index(names[:], string(name)); i >= 0 {
		return len(c.fields) + i
	}
	return -1
}

func (d *Decoder) parseObject(v *Value, c *class, object []byte) error {
	if err := d.newObject(v, c); err != nil {
		return err
	}
	seen := d.bytes.take(len(c.fields) + places)
	for quoted, value := range members(object) {
		name, _ := unquote(quoted)
		i := c.place(name)
		if i < 0 {
			return c.noField(string(name))
		}
		var err error
		switch seen[i]++; {
		case seen[i] > 1:
			err = errTwice
		case i >= len(c.fields):
			err = d.parseMember(v, i-len(c.fields), value)
		default:
			err = d.parseValue(&v.items[i], c.fields[i].typ, value)
		}
		if err != nil {
			return inField(string(name), err)
		}
	}
	return d.finishObject(v, seen[len(c.fields):])
}

func (c *class) noField(name string) error {
	keys := make([]string, len(c.fields))
	for i, f := range c.fields {
		keys[i] = f.key
	}
	return invalid("%s has no field %.100q%s", c.name, name, suggest.Hint(name, slices.Values(keys)))
}

func (d *Decoder) parseMember(v *Value, place int, value []byte) error {
	if place == placeVersions {
		return d.parseVersions(v, value)
	}
	text, err := d.parseString(value)
	switch c := v.typ.class; {
	case err != nil:
		return err
	case place == placeKey:
		v.data = text
	case place == placeType:
		if string(text) != c.name && d.lookup(string(text)) != c {
			return invalid("the field is not virtual, so it holds a %s and not %.100q", c.name, string(text))
		}
	case place == placeTypeString:
		d.newWire(v).typeString = text
	case d.depth > 0:
		return invalid("a nested object cannot have it")
	case place == placeSpare:
		d.newWire(v).spare = text
	default:
		d.newWire(v).unknown = text
	}
	return nil
}

func (d *Decoder) parseVersions(v *Value, object []byte) error {
	if object[0] != '{' {
		return expected("an object of class names and versions", object)
	}
	c, w := v.typ.class, d.newWire(v)
	w.tagged = true
	for quoted, value := range members(object) {
		name, _ := unquote(quoted)
		i := slices.IndexFunc(c.chain, func(l level) bool { return l.name == string(name) })
		if i < 0 {
			return invalid("%.100q is not a class of a %s", string(name), c.name)
		}
		version, err := strconv.ParseUint(string(value), 10, 8)
		if newest := c.chain[i].newest(); err != nil || uint8(version) > newest {
			return expected(fmt.Sprintf("a version of %s from 0 to %d", name, newest), value)
		}
		w.versions[i] = uint8(version)
	}
	return nil
}

// finishObject settles an object's versions, and fills in the fields that they have.
func (d *Decoder) finishObject(v *Value, seen []byte) error {
	c := v.typ.class
	if c.versioned && seen[placeType] > 0 && seen[placeVersions] == 0 && v.hasFieldsOfVersion0() {
		d.newWire(v).tagged = false // this is how an untagged object is printed
	}
	for i := range c.chain {
		for j := c.chain[i].first; j < c.chain[i].end; j++ {
			if !c.fields[j].PresentAt(int(v.version(i))) {
				continue
			}
			if err := d.fillMissing(v, j); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *Value) hasFieldsOfVersion0() bool {
	for i, f := range v.typ.class.fields {
		if f.PresentAt(0) != (v.items[i].typ != nil) {
			return false
		}
	}
	return true
}
