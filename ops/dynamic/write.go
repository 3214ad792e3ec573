package dynamic

import (
	"bytes"

	"github.com/opscast/opscast/ops/codec"
)

// This file writes OPS binary.

func (e *Encoder) writeSample(raw *codec.Raw, v *Value) error {
	c, tagged := v.typ.class, v.tagged()
	e.out = raw.Data[:0]
	e.stamper.Reset()
	err := e.writeObject(v, nil, tagged)
	if raw.Data, e.out = e.out, nil; err != nil {
		return err
	}
	raw.Header = codec.Header{TypeString: c.names, Stamp: e.stamper.String()}
	if tagged {
		raw.TypeString = tag + c.names
	}
	if w := v.wire; w != nil && len(w.unknown) == 0 {
		if w.typeString != nil && isTagged(w.typeString) == tagged {
			raw.TypeString = string(w.typeString)
		}
		// Only the sender could stamp what is not known here.
		if len(w.spare) > 0 || len(classNames(raw.TypeString)) != c.listed {
			raw.Data, raw.Stamp = append(raw.Data, w.spare...), w.stamp
		}
	}
	if e.opts.NoStamps {
		raw.Stamp = ""
	}
	return nil
}

// writeObject writes what follows the type string. Declared is nil at top level.
func (e *Encoder) writeObject(v *Value, declared *class, tagged bool) error {
	c := v.typ.class
	if tagged {
		e.out = append(e.out, 0)
	}
	e.out = codec.AppendBytes(e.out, v.data)
	for i := range c.chain {
		l, version := &c.chain[i], v.version(i)
		if tagged && !l.enum {
			e.out = append(e.out, version)
		}
		stampLevel(&e.stamper, l, version, i, declared)
		for j, f := range c.fields[l.first:l.end] {
			if err := e.writeField(f, &v.items[l.first+j], l, version); err != nil {
				return inField(f.key, err)
			}
		}
		if declared == nil && !l.builtin {
			e.stamper.Next()
		}
	}
	return nil
}

func (e *Encoder) writeField(f *field, v *Value, l *level, version uint8) error {
	if !f.PresentAt(int(version)) {
		if v.typ != nil && !bytes.Equal(v.appendJSON(nil), f.initial().value.appendJSON(nil)) {
			return invalid("version %d of %s has no such field, so its value would be lost; choose a version under $versions", version, l.name)
		}
		return nil
	}
	v, err := f.sendable(v)
	if err != nil {
		return err
	}
	return e.writeValue(v, f.typ)
}

func (e *Encoder) writeValue(v *Value, t *valueType) error {
	switch {
	case t.size > 0:
		e.out = t.store(e.out, v.bits)
	case t.class != nil:
		return e.writeNested(v, t)
	case t.elem == nil:
		e.out = codec.AppendBytes(e.out, v.data)
	default:
		e.out = append(codec.AppendCount(e.out, v.length()), v.data...)
		for i := range v.items {
			if err := e.writeValue(&v.items[i], t.elem); err != nil {
				return inElement(i, err)
			}
		}
	}
	return nil
}

func (e *Encoder) writeNested(v *Value, t *valueType) error {
	c, tagged, names := v.typ.class, v.tagged(), v.typ.class.names
	if !t.Virtual {
		// Stock readers expect version bytes in a plain field whenever its class has versions.
		if tagged = tagged || c.versioned; e.opts.OptNonVirt {
			names = ""
		}
	}
	switch {
	case v.wire != nil && v.wire.typeString != nil && isTagged(v.wire.typeString) == tagged:
		e.out = codec.AppendBytes(e.out, v.wire.typeString)
	case tagged:
		e.out = append(append(codec.AppendCount(e.out, len(tag)+len(names)), tag...), names...)
	default:
		e.out = codec.AppendString(e.out, names)
	}
	if err := e.descend(); err != nil {
		return err
	}
	err := e.writeObject(v, t.class, tagged)
	e.depth--
	return err
}
