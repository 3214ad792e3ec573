package codec

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/opscast/opscast/ops/internal/packed"
)

// The map entries that are not fields.
const (
	keyEntry  = "$key"
	typeEntry = "$type"
)

// source lets the library read from a slice whose position it shares with the unpacker.
type source struct {
	b   []byte
	pos int
}

func (s *source) left() []byte { return s.b[s.pos:] }

func (s *source) seek(left []byte) { s.pos = len(s.b) - len(left) }

func (s *source) Read(p []byte) (int, error) {
	if s.pos == len(s.b) {
		return 0, io.EOF
	}
	n := copy(p, s.left())
	s.pos += n
	return n, nil
}

func (s *source) ReadByte() (byte, error) {
	if s.pos == len(s.b) {
		return 0, io.EOF
	}
	s.pos++
	return s.b[s.pos-1], nil
}

func (s *source) UnreadByte() error {
	s.pos--
	return nil
}

// unpacker decodes MessagePack. It shares the Reader's limits, classes and first error.
type unpacker struct {
	source
	r   *Reader
	dec *msgpack.Decoder

	seen    []bool // a stack, with a flag for each field of each object being read
	unknown []byte // the top-level entries that no field took
	pairs   int
}

func newUnpacker(r *Reader) *unpacker {
	u := &unpacker{r: r}
	u.dec = msgpack.NewDecoder(&u.source)
	return u
}

// top reads a whole body, and returns its unknown entries, which last until the next call.
func (u *unpacker) top(body []byte, t *Type, obj *Base) (unknown []byte, pairs int) {
	u.source, u.seen, u.unknown, u.pairs = source{b: body}, u.seen[:0], u.unknown[:0], 0
	if u.object(t, obj); u.r.err == nil && u.pos < len(body) {
		u.r.fail(fmt.Errorf("%d bytes follow the map", len(body)-u.pos))
	}
	u.source = source{}
	return u.unknown, u.pairs
}

// expect reads the head of a value of the given shape, and returns its length, or 0 on failure.
func (u *unpacker) expect(want packed.Shape, what string) int {
	s, n, rest := packed.Head(u.left())
	if s != want {
		u.unexpected(what)
		return 0
	}
	u.seek(rest)
	return n
}

func (u *unpacker) unexpected(what string) {
	if s, _, _ := packed.Head(u.left()); s == packed.Bad {
		u.r.Truncated()
	} else {
		u.r.fail(fmt.Errorf("%w: expected %s, but found MessagePack code %#02x", ErrMismatch, what, u.left()[0]))
	}
}

func (u *unpacker) text() []byte {
	n := u.expect(packed.Text, "a string")
	u.pos += n
	return u.b[u.pos-n : u.pos]
}

func (u *unpacker) object(t *Type, obj *Base) {
	r := u.r
	pairs := u.expect(packed.Map, "a map")
	mark, next := len(u.seen), 0
	u.seen = append(u.seen, make([]bool, len(t.all)+1)...) // the last is for the key
	for ; pairs > 0 && r.err == nil; pairs-- {
		i, ok := u.name(t, next)
		switch {
		case !ok:
		case u.seen[mark+i]:
			r.fail(errors.New("a name occurs twice in one map"))
		case i == len(t.all):
			u.seen[mark+i] = true
			r.setString(&obj.Key, u.text())
		default:
			u.seen[mark+i], next = true, i+1
			u.field(t.all[i], obj)
		}
	}
	if r.err == nil {
		u.finish(t, obj, u.seen[mark:])
	}
	u.seen = u.seen[:mark]
}

// name reads the name of an entry and returns its index in t.all, or len(t.all)
// for the key. It passes over any other entry, and then reports false.
func (u *unpacker) name(t *Type, likely int) (int, bool) {
	b := u.left()
	if likely < len(t.all) {
		if key := t.all[likely].packedKey; len(b) >= len(key) && string(b[:len(key)]) == key {
			u.pos += len(key)
			return likely, true
		}
	}
	name, value, _ := packed.CutText(b)
	if string(name) == keyEntry {
		u.seek(value)
		return len(t.all), true
	}
	if i, ok := t.byKey[string(name)]; ok {
		u.seek(value)
		return i, true
	}
	rest, ok := packed.Skip(b, 2)
	if !ok {
		u.r.Truncated()
	} else if u.r.depth == 0 && string(name) != typeEntry {
		u.unknown = append(u.unknown, b[:len(b)-len(rest)]...)
		u.pairs++
	}
	u.seek(rest)
	return 0, false
}

// finish resets what the map lacked, and checks the rest.
func (u *unpacker) finish(t *Type, obj *Base, seen []bool) {
	for i, f := range t.all {
		if !seen[i] {
			f.reset(obj)
		}
	}
	if !seen[len(t.all)] {
		obj.Key = ""
	}
	for _, c := range t.chain {
		if c.checks != nil && u.r.err == nil {
			u.r.check(c, obj, c.newest)
		}
	}
}

func (u *unpacker) field(f *field, obj *Base) {
	r, b := u.r, u.left()
	if len(b) > 0 && b[0] == msgpcode.Nil {
		u.pos++
		f.reset(obj)
		return
	}
	first, n := f.in(obj), 1
	if f.array {
		if first, n = u.array(f, obj); r.err != nil {
			r.err = under(f.Name, r.err)
			return
		}
	}
	for i := range n {
		if u.element(f, f.element(first, i)); r.err != nil {
			r.err = f.at(i, r.err)
			return
		}
	}
}

// array sizes f in obj, and returns the elements that remain to be read.
func (u *unpacker) array(f *field, obj *Base) (first unsafe.Pointer, n int) {
	if f.kind == reflect.Uint8 {
		if data, rest, ok := packed.CutText(u.left()); ok {
			if first, ok = u.r.elements(f, obj, len(data)); ok {
				copy(unsafe.Slice((*byte)(first), len(data)), data)
			}
			u.seek(rest)
			return nil, 0
		}
	}
	n = u.expect(packed.Array, "an array")
	first, _ = u.r.elements(f, obj, n)
	return first, n
}

func (u *unpacker) element(f *field, p unsafe.Pointer) {
	switch {
	case f.Members != nil:
		name := u.text()
		i := slices.IndexFunc(f.Members, func(m string) bool { return m == string(name) })
		if i < 0 {
			u.r.fail(fmt.Errorf("%w: its enum has no member %.100q here", ErrMismatch, name))
		}
		f.setInteger(p, int64(i))
	case f.Class != nil:
		u.nested(f, p)
	case f.kind == reflect.String:
		u.r.setString((*string)(p), u.text())
	case f.kind == reflect.Bool:
		if b := u.left(); len(b) == 0 || b[0] != msgpcode.True && b[0] != msgpcode.False {
			u.unexpected("a boolean")
			return
		}
		*(*bool)(p), _ = u.dec.DecodeBool()
	default:
		u.number(f, p)
	}
}

func (u *unpacker) nested(f *field, p unsafe.Pointer) {
	r, t := u.r, f.Class
	if r.depth++; r.depth > MaxDepth {
		r.fail(errTooDeep)
		return
	}
	if f.kind == reflect.Interface {
		if t = u.class(f.Class); t == nil {
			return
		}
		if p = unsafe.Pointer(r.place(f, p, t)); p == nil {
			return
		}
	}
	obj := (*Base)(p)
	obj.wire = nil
	u.object(t, obj)
	r.depth--
}

// class looks ahead for the class of the object in a virtual field. It returns nil on failure.
func (u *unpacker) class(declared *Type) *Type {
	switch name, start, end, ok := packed.FindEntry(u.left(), typeEntry); {
	case !ok:
		u.unexpected("a map with a class name under " + typeEntry)
	case end > start:
		return u.r.class(name)
	case declared.buildable():
		return declared
	default:
		u.r.fail(fmt.Errorf("a map in a virtual %s needs a %s entry", declared, typeEntry))
	}
	return nil
}
