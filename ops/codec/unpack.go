package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5/msgpcode"

	"github.com/opscast/opscast/ops/internal/packed"
)

// The map entries that are not fields.
const (
	keyEntry  = "$key"
	typeEntry = "$type"

	packedKeyEntry  = "\xa4" + keyEntry
	packedTypeEntry = "\xa5" + typeEntry
)

// unpacker decodes MessagePack. It shares the Reader's limits, classes and first
// error, and its methods too take the bytes that are left and return those left
// afterwards. It reads the slice itself: the library reads through an io.Reader,
// which would leave a subscriber slower than its publisher.
type unpacker struct {
	r *Reader

	seen    []bool // a stack, with a flag for each field of each object that is out of order
	unknown []byte // a stack too, of the entries that no field took
	pairs   int    // how many those are
}

// top reads a whole body, and returns its unknown entries, which last until the next call.
func (u *unpacker) top(body []byte, t *Type, obj *Base) (unknown []byte, pairs int) {
	u.unknown, u.pairs = u.unknown[:0], 0
	if rest := u.object(body, t, obj); len(rest) > 0 {
		u.r.fail(fmt.Errorf("%d bytes follow the map", len(rest)))
	}
	return u.unknown, u.pairs
}

// head reads the start of a value of the given shape, and returns its length, or 0 on failure.
func (u *unpacker) head(b []byte, want packed.Shape, what string) (int, []byte) {
	s, n, rest := packed.Head(b)
	if s != want {
		return 0, u.unexpected(b, what)
	}
	return n, rest
}

func (u *unpacker) unexpected(b []byte, what string) []byte {
	if s, _, _ := packed.Head(b); s == packed.Bad {
		return u.r.Truncated()
	}
	return u.r.fail(fmt.Errorf("%w: expected %s, but found MessagePack code %#02x", ErrMismatch, what, b[0]))
}

func (u *unpacker) text(b []byte) (text, rest []byte) {
	if len(b) > 0 && msgpcode.IsFixedString(b[0]) {
		if end := 1 + int(b[0]&msgpcode.FixedStrMask); end <= len(b) {
			return b[1:end], b[end:]
		}
	}
	n, b := u.head(b, packed.Text, "a string")
	return b[:n], b[n:]
}

func (u *unpacker) string(b []byte, v *string) []byte {
	text, b := u.text(b)
	u.r.setString(v, text)
	return b
}

func startsWith(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

// packedName is a field's name in MessagePack. Its first bytes are also a word,
// which spares most names a call to compare them.
type packedName struct {
	text       string
	word, mask uint64
}

func newPackedName(name string) packedName {
	n := packedName{text: packedString(name)}
	for i := range min(len(n.text), 8) {
		n.word |= uint64(n.text[i]) << (8 * i)
		n.mask |= math.MaxUint8 << (8 * i)
	}
	return n
}

func (n *packedName) starts(b []byte) bool {
	if len(n.text) <= 8 && len(b) >= 8 {
		return binary.LittleEndian.Uint64(b)&n.mask == n.word
	}
	return startsWith(b, n.text)
}

// object reads a map. For as long as its entries are in the order that we write,
// they need no search, and none can be a repeat.
func (u *unpacker) object(b []byte, t *Type, obj *Base) []byte {
	var pairs int
	if len(b) > 0 && msgpcode.IsFixedMap(b[0]) {
		pairs, b = int(b[0]&msgpcode.FixedMapMask), b[1:]
	} else {
		pairs, b = u.head(b, packed.Map, "a map")
	}
	if pairs > 0 && startsWith(b, packedTypeEntry) {
		if _, rest, ok := packed.CutText(b[len(packedTypeEntry):]); ok {
			pairs, b = pairs-1, rest
		}
	}
	keyed := pairs > 0 && startsWith(b, packedKeyEntry)
	if keyed {
		pairs, b = pairs-1, u.string(b[len(packedKeyEntry):], &obj.Key)
	} else if obj.Key != "" {
		obj.Key = ""
	}
	done := 0
	for _, f := range t.all[:min(pairs, len(t.all))] {
		if !f.packed.starts(b) {
			break
		}
		done, b = done+1, u.field(b[len(f.packed.text):], f, obj)
	}
	if done < pairs || done < len(t.all) {
		b = u.unordered(b, t, obj, pairs-done, done, keyed)
	}
	for _, c := range t.chain {
		if c.checks != nil && u.r.err == nil {
			u.r.check(c, obj, c.newest)
		}
	}
	if u.r.err != nil {
		return nil
	}
	return b
}

// unordered reads the pairs that are left after the first fields, and resets what the map lacks.
func (u *unpacker) unordered(b []byte, t *Type, obj *Base, pairs, done int, keyed bool) []byte {
	r, mark := u.r, len(u.seen)
	u.seen = append(u.seen, make([]bool, len(t.all)+1)...)
	seen := u.seen[mark:]
	seen[len(t.all)] = keyed
	for next := done; pairs > 0 && r.err == nil; pairs-- {
		i, value, ok := t.entry(b, next)
		switch {
		case !ok:
			b = u.skip(b)
		case i < done || seen[i]:
			r.fail(errors.New("a name occurs twice in one map"))
		case i == len(t.all):
			seen[i], b = true, u.string(value, &obj.Key)
		default:
			seen[i], next, b = true, i+1, u.field(value, t.all[i], obj)
		}
	}
	for i := done; i < len(t.all) && r.err == nil; i++ {
		if !seen[i] {
			r.reset(t.all[i], obj)
		}
	}
	u.seen = u.seen[:mark]
	return b
}

// entry reads the name of an entry and returns its index in t.all, or len(t.all)
// for the key. It reports false for any other entry.
func (t *Type) entry(b []byte, likely int) (i int, value []byte, ok bool) {
	if likely < len(t.all) && t.all[likely].packed.starts(b) {
		return likely, b[len(t.all[likely].packed.text):], true
	}
	name, value, _ := packed.CutText(b)
	if string(name) == keyEntry {
		return len(t.all), value, true
	}
	i, ok = t.byKey[string(name)]
	return i, value, ok
}

// skip passes over an entry, and keeps it for a relay.
func (u *unpacker) skip(b []byte) []byte {
	rest, ok := packed.Skip(b, 2)
	if !ok {
		return u.r.Truncated()
	}
	if name, _, _ := packed.CutText(b); string(name) != typeEntry {
		u.unknown = append(u.unknown, b[:len(b)-len(rest)]...)
		u.pairs++
	}
	return rest
}

func (u *unpacker) field(b []byte, f *field, obj *Base) []byte {
	switch {
	case len(b) > 0 && b[0] == msgpcode.Nil:
		u.r.reset(f, obj)
		b = b[1:]
	case f.array:
		return u.array(b, f, obj)
	default:
		b = u.element(b, f, f.in(obj))
	}
	if u.r.err != nil {
		u.r.err = under(f.Name, u.r.err)
		return nil
	}
	return b
}

func (u *unpacker) array(b []byte, f *field, obj *Base) []byte {
	r := u.r
	shape, n, rest := packed.Head(b)
	whole := shape == packed.Text && f.kind == reflect.Uint8
	if shape != packed.Array && !whole {
		u.unexpected(b, "an array")
	}
	first, ok := r.elements(f, obj, n)
	switch {
	case !ok:
		r.err = under(f.Name, r.err)
		return nil
	case whole:
		return rest[copy(unsafe.Slice((*byte)(first), n), rest):]
	}
	for i := range n {
		if rest = u.element(rest, f, f.element(first, i)); r.err != nil {
			r.err = f.at(i, r.err)
			return nil
		}
	}
	return rest
}

func (u *unpacker) element(b []byte, f *field, p unsafe.Pointer) []byte {
	switch f.kind {
	case reflect.Float64:
		if len(b) > 8 && b[0] == msgpcode.Double {
			*(*uint64)(p) = binary.BigEndian.Uint64(b[1:])
			return b[9:]
		}
	case reflect.Float32:
		if len(b) > 4 && b[0] == msgpcode.Float {
			*(*uint32)(p) = binary.BigEndian.Uint32(b[1:])
			return b[5:]
		}
	case reflect.String:
		return u.string(b, (*string)(p))
	case reflect.Bool:
		if len(b) == 0 || b[0] != msgpcode.True && b[0] != msgpcode.False {
			return u.unexpected(b, "a boolean")
		}
		*(*bool)(p) = b[0] == msgpcode.True
		return b[1:]
	case reflect.Struct, reflect.Interface:
		return u.nested(b, f, p)
	}
	if f.Members != nil {
		return u.member(b, f, p)
	}
	return u.number(b, f, p)
}

func (u *unpacker) member(b []byte, f *field, p unsafe.Pointer) []byte {
	name, b := u.text(b)
	i, ok := f.positions()[string(name)]
	if !ok {
		return u.r.fail(fmt.Errorf("%w: its enum has no member %.100q here", ErrMismatch, name))
	}
	f.setInteger(p, i)
	return b
}

func (u *unpacker) nested(b []byte, f *field, p unsafe.Pointer) []byte {
	r, t := u.r, f.Class
	if r.depth++; r.depth > MaxDepth {
		return r.fail(errTooDeep)
	}
	if f.kind == reflect.Interface {
		if t = u.class(b, f.Class); t == nil {
			return nil
		}
		if p = unsafe.Pointer(r.place(f, p, t)); p == nil {
			return nil
		}
	}
	obj, mark, pairs := (*Base)(p), len(u.unknown), u.pairs
	if b = u.object(b, t, obj); u.pairs == pairs {
		obj.wire = nil
	} else if r.afford(1, remainderSize) {
		obj.keep(nil, remainder{owner: t, format: MessagePack, data: u.unknown[mark:], pairs: u.pairs - pairs})
		u.unknown, u.pairs = u.unknown[:mark], pairs
	}
	r.depth--
	return b
}

// class looks ahead for the class of the object in a virtual field. It returns nil on failure.
func (u *unpacker) class(b []byte, declared *Type) *Type {
	switch name, start, end, ok := packed.FindEntry(b, typeEntry); {
	case !ok:
		u.unexpected(b, "a map with a class name under "+typeEntry)
	case end > start:
		return u.r.class(name)
	case declared.buildable():
		return declared
	default:
		u.r.fail(fmt.Errorf("a map in a virtual %s needs a %s entry", declared, typeEntry))
	}
	return nil
}
