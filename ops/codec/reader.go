package codec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/opscast/opscast/internal/stamps"
)

const (
	// Changed strings up to maxCarved bytes share chunks, so that most cost no
	// allocation. A string that is kept holds on to no more than one chunk.
	maxCarved = 256
	chunkSize = 2048

	// The objects of one sample may take this much new memory. Real data comes
	// nowhere near it; counts that are merely plausible could otherwise multiply.
	memoryAllowance = 4 << 20
	memoryPerByte   = 64

	minObjectSize   = 8 // an empty type string and an empty key
	maxCachedStates = 1024
)

// Reader is the state of one object's decoding. Its methods take the bytes that
// are left and return those left afterwards. The first failure sticks and
// leaves no bytes, so generated code need not test for it.
type Reader struct {
	err      error
	depth    int
	budget   int64
	validate bool
	stamper  stamps.Stamper
	stamp    stamps.Stamp // the sender's
	chunk    []byte       // only ever appended to, since strings point into it

	classes catalog
	recent  [8]*Type // of virtual fields
	oldest  int
	states  map[string]*wireState // by versions
}

func (r *Reader) start(body []byte) {
	r.err, r.depth, r.budget = nil, 0, memoryAllowance+memoryPerByte*int64(len(body))
}

func (r *Reader) fail(err error) []byte {
	if r.err == nil {
		r.err = err
	}
	return nil
}

func errFixedCount(n, want int) error {
	return fmt.Errorf("a fixed array of %d elements has %d", want, n)
}

func (r *Reader) setString(v *string, s []byte) {
	if *v != string(s) {
		*v = r.newString(s)
	}
}

func (r *Reader) newString(s []byte) string {
	if len(s) == 0 || len(s) > maxCarved {
		return string(s)
	}
	if cap(r.chunk)-len(r.chunk) < len(s) {
		r.chunk = make([]byte, 0, chunkSize)
	}
	r.chunk = append(r.chunk, s...)
	return unsafe.String(&r.chunk[len(r.chunk)-len(s)], len(s))
}

// afford charges n new values of a size to the sample's budget.
func (r *Reader) afford(n, size int) bool {
	if r.budget -= int64(n) * int64(size); r.budget < 0 {
		r.fail(errors.New("the objects would take memory out of proportion to the data"))
	}
	return r.budget >= 0
}

// reset gives f in obj its initial value, which may hold objects that no data pays for.
func (r *Reader) reset(f *field, obj *Base) { r.afford(1, f.copy(obj, f.owner.initial(), 0)) }

// elements makes f in obj hold n elements, and returns the first.
func (r *Reader) elements(f *field, obj *Base, n int) (first unsafe.Pointer, ok bool) {
	if !f.open {
		if n != f.count {
			r.fail(errFixedCount(n, f.count))
		}
		return f.in(obj), r.err == nil
	}
	if r.err != nil || !f.fits(obj, n) && !r.afford(n, f.stride) {
		return nil, false
	}
	return f.resize(obj, n), true
}

// place returns the t to fill for the virtual element at p, or nil on failure.
func (r *Reader) place(f *field, p unsafe.Pointer, t *Type) *Base {
	if obj := f.held(p, t); obj != nil {
		return obj
	}
	if !t.extends(f.Class) {
		r.fail(mismatch("%s is not a %s here", t, f.Class))
		return nil
	}
	if !r.afford(1, t.size) {
		return nil
	}
	return f.fill(p, t)
}

// Nested reads own field i of class t in obj: objects or file-level enums, one or an array.
func (r *Reader) Nested(b []byte, obj *Base, t *Type, i int) []byte {
	if r.err != nil {
		return nil
	}
	f, n := &t.fields[i], 1
	if f.array {
		n, b = r.count(b, minObjectSize)
	}
	if r.depth++; r.depth > MaxDepth && n > 0 {
		r.fail(errTooDeep)
	}
	first, ok := r.elements(f, obj, n)
	if !ok {
		r.err = under(f.Name, r.err)
		return nil
	}
	for i := range n {
		p := f.element(first, i)
		switch typeString, rest, ok := cutString(b); {
		case !ok:
			r.Truncated()
		case f.kind == reflect.Interface:
			b = r.virtual(rest, f, p, typeString)
		case f.kind == reflect.Int32:
			b = r.enum(rest, (*int32)(p), isTagged(typeString))
		case f.Class.flat && !isTagged(typeString):
			x := (*Base)(p)
			x.wire = nil
			b = f.Class.readFields(x, r, r.key(rest, x), 0)
		default:
			b, (*Base)(p).wire = r.object(rest, f.Class, (*Base)(p), f.Class, isTagged(typeString))
		}
		if r.err != nil {
			r.err = f.at(i, r.err)
			return nil
		}
	}
	r.depth--
	return b
}

// key reads the key of obj, with no call in the usual case that it stays empty.
func (r *Reader) key(b []byte, obj *Base) []byte {
	if obj.Key == "" && len(b) >= 4 && [4]byte(b) == [4]byte{} {
		return b[4:]
	}
	return r.String(b, &obj.Key)
}

func (r *Reader) enum(b []byte, v *int32, tagged bool) []byte {
	if tagged {
		_, b = r.version(b, &rootType)
	}
	_, b, ok := cutString(b)
	if !ok || len(b) < 4 {
		return r.Truncated()
	}
	*v = int32(binary.LittleEndian.Uint32(b))
	return b[4:]
}

func (r *Reader) virtual(b []byte, f *field, p unsafe.Pointer, typeString []byte) []byte {
	t := r.named(untagged(typeString))
	if t == nil {
		return nil
	}
	obj := r.place(f, p, t)
	if obj == nil {
		return nil
	}
	b, obj.wire = r.object(b, t, obj, f.Class, isTagged(typeString))
	return b
}

// named returns the class of a nested type string, or nil on failure. A known
// base will not do: nothing says where the fields of the subclass end.
func (r *Reader) named(names []byte) *Type {
	for _, t := range &r.recent {
		if t != nil && t.names == string(names) {
			return t
		}
	}
	first, _, _ := bytes.Cut(names, []byte(" "))
	t := r.class(first)
	if t == nil {
		return nil
	}
	if t.names != string(names) {
		if _, joined := classNames(names); joined != t.names {
			r.fail(mismatch("the sender's classes are %.200q, but here they are %q", names, t.names))
			return nil
		}
	}
	r.recent[r.oldest], r.oldest = t, (r.oldest+1)%len(r.recent)
	return t
}

// class returns the class of that name, or nil on failure.
func (r *Reader) class(name []byte) *Type {
	t := r.classes.lookup(name)
	if t != nil {
		return t
	}
	if len(name) == 0 || bytes.ContainsFunc(name, func(c rune) bool { return c < '.' || c > 'z' }) {
		r.fail(errors.New("the type string holds no class name"))
	} else {
		r.fail(unknownClass(string(name)))
	}
	return nil
}

// object reads an object of class t from after its type string, and returns its versions.
// The declared class is that of its field, or nil at top level.
func (r *Reader) object(b []byte, t *Type, obj *Base, declared *Type, tagged bool) ([]byte, *wireState) {
	var versions [stamps.MaxChain + 1]uint8
	if tagged {
		_, b = r.version(b, &rootType)
	}
	b = r.key(b, obj)
	for i, c := range t.chain {
		if tagged && !c.enum {
			versions[i], b = r.version(b, c)
		}
		if r.err != nil {
			return nil, nil
		}
		c.stamp(&r.stamper, versions[i], declared)
		if b = c.readFields(obj, r, b, versions[i]); declared == nil && !c.builtin {
			r.verify(c)
		}
		if c.checks != nil || c.optional != nil {
			r.finish(c, obj, versions[i])
		}
	}
	if !tagged && !t.versioned {
		return b, nil
	}
	return b, r.state(t, tagged, versions[:len(t.chain)])
}

func errLayout() error { return mismatch("the sender's IDL describes this class differently") }

// verify compares the top-level class just read with the stamp. A difference
// explains a failure to read it better than the failure itself does.
func (r *Reader) verify(c *Type) {
	agrees := r.stamp.AgreesSoFar(&r.stamper)
	r.stamper.Next()
	switch {
	case agrees:
	case r.err == nil || !c.nests:
		r.err = errLayout()
	case !errors.Is(r.err, ErrUnknownClass) && !errors.Is(r.err, ErrMismatch) && !errors.Is(r.err, ErrInvalid):
		// The sum lacks the nested objects that were not reached, so it proves nothing.
		r.err = mismatch("the sender's IDL describes this class differently, or the sample is damaged (%v)", r.err)
	}
}

// version reads the version byte of class c. It returns 0 on failure.
func (r *Reader) version(b []byte, c *Type) (uint8, []byte) {
	if len(b) == 0 {
		return 0, r.Truncated()
	}
	if b[0] > c.newest {
		return 0, r.fail(fmt.Errorf("%w: %s was sent at version %d, but the newest here is %d: "+
			"update this IDL, or have the sender call codec.SetVersion", ErrMismatch, c, b[0], c.newest))
	}
	return b[0], b[1:]
}

// finish follows the fields of class c: it resets those that the version lacks, and checks the others.
func (r *Reader) finish(c *Type, obj *Base, version uint8) {
	if r.err != nil {
		return
	}
	for _, f := range c.optional {
		if !f.present(version) {
			r.reset(f, obj)
		}
	}
	if r.err == nil {
		r.check(c, obj, version)
	}
}

func (r *Reader) check(c *Type, obj *Base, version uint8) {
	if r.validate {
		r.err = check(c.checks, obj, version)
	} else if c.bounds != nil {
		r.err = check(c.bounds, obj, version)
	}
}

// state returns the shared wireState for a t received at these versions, or nil if they are the usual ones.
func (r *Reader) state(t *Type, tagged bool, versions []uint8) *wireState {
	usual := tagged == t.versioned
	for i, c := range t.chain {
		usual = usual && versions[i] == c.newest
	}
	if usual {
		return nil
	}
	if !tagged {
		versions = nil
	}
	s := r.states[string(versions)]
	if s == nil {
		s = &wireState{tagged: tagged, versions: string(versions)}
		remember(&r.states, s.versions, s, maxCachedStates)
	}
	return s
}

// remember adds to a cache, which starts afresh when it is full.
func remember[K comparable, V any](cache *map[K]V, key K, value V, limit int) {
	if *cache == nil || len(*cache) >= limit {
		*cache = make(map[K]V)
	}
	(*cache)[key] = value
}
