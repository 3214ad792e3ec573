package codec

import (
	"errors"
	"reflect"
	"unsafe"
)

// Validate reports the first value in obj that could not be sent, with the
// path of its field. Generated Validate methods call it.
func Validate(obj Object) error {
	if isNil(obj) {
		return errNil
	}
	t, base := open(obj)
	if err := (validator{}).object(t, base); err != nil {
		return under(t.String(), err)
	}
	return nil
}

type validator struct {
	depth     int
	inDefault bool // constructors fill every virtual field that can be filled, so nil is final
}

func (v validator) object(t *Type, obj *Base) error {
	if v.depth++; v.depth > MaxDepth+1 {
		return errCycle
	}
	for _, c := range t.chain {
		version := obj.version(c)
		if err := c.sendable(obj, version); err != nil {
			return err
		}
		for i := range c.fields {
			if f := &c.fields[i]; f.Class != nil && f.Members == nil && f.present(version) {
				if err := v.nested(f, obj); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (v validator) nested(f *field, obj *Base) error {
	first, n := f.elements(obj)
	for i := range n {
		if err := v.element(f, f.element(first, i)); err != nil {
			return f.at(i, err)
		}
	}
	return nil
}

func (v validator) element(f *field, p unsafe.Pointer) error {
	if f.kind == reflect.Struct {
		return v.object(f.Class, (*Base)(p))
	}
	if v.inDefault && isNil(f.Class.load(p)) {
		return errors.New("needs an object in turn")
	}
	t, obj, err := f.sent(p)
	if err != nil {
		return err
	}
	return v.object(t, obj)
}

// checkDefault says why a new t cannot be sent in place of nil, if it cannot.
func (t *Type) checkDefault() error {
	if !t.buildable() {
		return invalid("it is nil, and there is no default %s to send instead", t)
	}
	if err := (validator{inDefault: true}).object(t, t.initial()); err != nil {
		return invalid("it is nil, and a default %s cannot be sent instead (%v)", t, err)
	}
	return nil
}

// sendable checks the values of t's own fields in obj, which is to travel at a version.
func (t *Type) sendable(obj *Base, version uint8) error {
	if version < t.newest && !obj.wire.chosen {
		// It keeps the version that it came with, which must not swallow what has been set since.
		for _, f := range t.optional {
			if !f.present(version) && f.present(t.newest) && !f.equal(obj, t.initial()) {
				return under(f.Name, invalid("it is set, but the object was received at version %d, which lacks it: "+
					"call codec.Forget to send the newest version, or codec.SetVersion to choose one", version))
			}
		}
	}
	return check(t.checks, obj, version)
}

func (f *field) limited() bool {
	return f.MaxArrLen > 0 || f.elementsLimited()
}

func (f *field) elementsLimited() bool {
	return f.Members != nil || f.IntRange != nil || f.FloatRange != nil || f.Bound > 0 || f.MaxStrLen > 0
}

// check holds those fields of obj that are present at a version to their limits.
func check(fields []*field, obj *Base, version uint8) error {
	for _, f := range fields {
		if !f.present(version) {
			continue
		}
		first, n := f.elements(obj)
		if f.MaxArrLen > 0 && n > f.MaxArrLen {
			return under(f.Name, invalid("%d elements, over the limit of %d", n, f.MaxArrLen))
		}
		if !f.elementsLimited() {
			continue
		}
		for i := range n {
			if err := f.checkElement(f.element(first, i)); err != nil {
				return f.at(i, err)
			}
		}
	}
	return nil
}

func (f *field) checkElement(p unsafe.Pointer) error {
	switch {
	case f.Members != nil:
		if v := f.integer(p); uint64(v) >= uint64(len(f.Members)) {
			return invalid("%d is not a member of its enum", v)
		}
	case f.IntRange != nil:
		if v := f.integer(p); v < f.IntRange[0] || v > f.IntRange[1] {
			return invalid("%d is outside the range %d .. %d", v, f.IntRange[0], f.IntRange[1])
		}
	case f.kind == reflect.Float32:
		return checkFloat(*(*float32)(p), f.FloatRange)
	case f.kind == reflect.Float64:
		return checkFloat(*(*float64)(p), f.FloatRange)
	case f.kind == reflect.String:
		for _, limit := range [...]int{f.Bound, f.MaxStrLen} {
			if n := len(*(*string)(p)); limit > 0 && n > limit {
				return invalid("%d bytes, over the limit of %d", n, limit)
			}
		}
	}
	return nil
}

// checkFloat compares at the field's own precision, so that a limit is itself in range. NaN is not.
func checkFloat[F float32 | float64](v F, limits *[2]float64) error {
	if v >= F(limits[0]) && v <= F(limits[1]) {
		return nil
	}
	return invalid("%v is outside the range %v .. %v", v, limits[0], limits[1])
}
