package dynamic

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/stamps"
	"github.com/opscast/opscast/ops/codec"
)

// This file reads OPS binary.

const (
	countSize     = 4
	minObjectSize = 2 * countSize // an empty type string and an empty key
)

func (d *Decoder) readSample(v *Value, sent *sentType, stamp string) error {
	d.stamper.Reset()
	err := d.readObject(v, sent.class, nil, sent.tagged)
	stamped := len(stamp) > 0 && (err != nil || len(d.in) > 0) && stamps.Short(stamp) != ""
	switch {
	case err != nil && stamped && !errors.Is(err, codec.ErrUnknownClass) && !errors.Is(err, codec.ErrMismatch):
		return mismatch("the sender's IDL describes this class differently, or the sample is damaged (%v)", err)
	case err != nil:
		return err
	case !d.stamper.Matches(stamp, sent.listed):
		return errLayout
	case stamped && sent.listed == sent.class.listed:
		return fmt.Errorf("%d bytes follow the last field", len(d.in))
	case sent.odd != nil || len(d.in) > 0:
		w := d.newWire(v)
		w.typeString, w.spare, w.stamp = sent.odd, d.in, stamp
	}
	return nil
}

// readObject reads from after the type string. Declared is nil at top level.
func (d *Decoder) readObject(v *Value, c, declared *class, tagged bool) (err error) {
	if err := d.newObject(v, c); err != nil {
		return err
	}
	if tagged || c.versioned {
		d.newWire(v).tagged = tagged
	}
	if tagged {
		if _, err := d.readVersion("OPSObject", 0); err != nil {
			return err
		}
	}
	if v.data, err = d.readCounted(1); err != nil {
		return err
	}
	for i := range c.chain {
		l, version := &c.chain[i], uint8(0)
		if tagged && !l.enum {
			if version, err = d.readVersion(l.name, l.newest()); err != nil {
				return err
			}
			v.wire.versions[i] = version
		}
		stampLevel(&d.stamper, l, version, i, declared)
		for j, f := range c.fields[l.first:l.end] {
			if f.Versions != nil && !f.PresentAt(int(version)) {
				continue
			}
			if err := d.readValue(&v.items[l.first+j], f.typ); err != nil {
				return inField(f.key, err)
			}
		}
		if declared == nil && !l.builtin {
			d.stamper.Next()
		}
	}
	return nil
}

// stampLevel counts level i of an object. Declared is nil at top level.
func stampLevel(s *stamps.Stamper, l *level, version uint8, i int, declared *class) {
	if declared == nil {
		s.Class(l.hashes[version])
	} else if version > 0 || i >= len(declared.chain) {
		s.Nested(l.hashes[version])
	}
}

func (d *Decoder) readVersion(class string, newest uint8) (uint8, error) {
	if len(d.in) == 0 {
		return 0, errTruncated
	}
	version := d.in[0]
	if d.in = d.in[1:]; version > newest {
		return 0, mismatch("%s was sent at version %d, but the newest here is %d", class, version, newest)
	}
	return version, nil
}

// readCount reads the length of an array whose elements take at least size bytes each.
func (d *Decoder) readCount(size int) (int, error) {
	if len(d.in) < countSize {
		return 0, errTruncated
	}
	n := binary.LittleEndian.Uint32(d.in)
	if d.in = d.in[countSize:]; uint64(n)*uint64(size) > uint64(len(d.in)) {
		return 0, errTruncated
	}
	return int(n), nil
}

// readCounted reads a string, or an array whose elements take exactly size bytes each.
func (d *Decoder) readCounted(size int) ([]byte, error) {
	n, err := d.readCount(size)
	data := d.in[:n*size]
	d.in = d.in[n*size:]
	return data, err
}

func (d *Decoder) readValue(v *Value, t *valueType) (err error) {
	v.typ = t
	switch {
	case t.size > len(d.in):
		return errTruncated
	case t.size > 0:
		v.bits, d.in = t.load(d.in), d.in[t.size:]
		return nil
	case t.class != nil:
		return d.readNested(v, t)
	case t.elem == nil:
		if v.data, err = d.readCounted(1); err != nil {
			return err
		}
		return checkLength(v.data, t.Bound)
	case t.elem.size > 0:
		if v.data, err = d.readCounted(t.elem.size); err != nil {
			return err
		}
		return t.checkCount(v.length())
	}
	least := minObjectSize
	if t.Kind == idl.String {
		least = countSize
	}
	n, err := d.readCount(least)
	if err != nil {
		return err
	}
	return d.fillArray(v, t, n, (*Decoder).readValue)
}

func (d *Decoder) readNested(v *Value, t *valueType) error {
	typeString, err := d.readCounted(1)
	if err != nil {
		return err
	}
	c := t.class
	if t.Virtual && (!c.buildable || !usual(typeString, c.names)) {
		if c, err = d.virtualClass(typeString, c); err != nil {
			return err
		}
	}
	d.depth++
	err = d.readObject(v, c, t.class, isTagged(typeString))
	d.depth--
	if err == nil && !usual(typeString, c.names) && !usual(typeString, "") {
		d.newWire(v).typeString = typeString
	}
	return err
}

// virtualClass returns the class that a nested type string names. A known base
// will not do: nothing says where the fields of the subclass end.
func (d *Decoder) virtualClass(typeString []byte, declared *class) (c *class, err error) {
	sent := d.sent[string(typeString)]
	if sent == nil || sent.err != nil {
		if sent, err = d.resolve(string(typeString)); err != nil {
			return nil, err
		}
	}
	switch c = sent.class; {
	case sent.listed != c.listed || !c.buildable:
		return nil, unknownClass(sent.names[:len(sent.names)-1])
	case !c.extends(declared):
		return nil, mismatch("%s is not a %s", c.name, declared.name)
	}
	return c, nil
}
