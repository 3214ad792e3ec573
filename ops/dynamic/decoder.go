package dynamic

import (
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/stamps"
	"github.com/opscast/opscast/ops/codec"
)

const (
	// One value may take this much memory. Real data stays far below it.
	memoryAllowance = 16 << 20
	memoryPerByte   = 128
	valueSize       = int64(unsafe.Sizeof(Value{}))

	maxTypeString        = 4096
	maxCachedTypeStrings = 256
	tag                  = "0 " // starts the type string of an object that has version bytes
)

// A Decoder turns bytes and JSON into values. It is not safe for concurrent use.
// A value lasts until the decoder's next call, and refers to the bytes that it
// was made from.
type Decoder struct {
	catalog
	sent    map[string]*sentType // by type string
	last    *sentType
	untyped *untyped // made when first needed

	// The state of one call.
	in        []byte // what is left to read
	depth     int
	budget    int64
	patterned int64 // bytes made by $pattern
	stamper   stamps.Stamper
	values    arena[Value]
	wires     arena[wire]
	bytes     arena[byte]
}

// NewDecoder returns a Decoder for the classes of a schema, which may be nil.
func NewDecoder(schema *idl.Schema) *Decoder {
	return &Decoder{catalog: catalog{schema: schema, classes: map[string]*class{}}, sent: map[string]*sentType{}}
}

// Decode reads a sample in either encoding, as the most derived class that the
// schema has, and verifies its stamp.
func (d *Decoder) Decode(raw *codec.Raw) (v Value, err error) {
	sent, err := d.resolve(raw.TypeString)
	if err != nil {
		return Value{}, err
	}
	d.start(raw.Data)
	if raw.Format == codec.MessagePack {
		err = d.unpackSample(&v, sent)
	} else {
		err = d.readSample(&v, sent, raw.Stamp)
	}
	if err != nil {
		return Value{}, inField(sent.class.name, err)
	}
	return v, nil
}

func (d *Decoder) start(in []byte) {
	d.in, d.depth, d.budget = in, 0, memoryAllowance+memoryPerByte*int64(len(in))
	d.patterned = 0
	d.values.reset()
	d.wires.reset()
	d.bytes.reset()
}

// An arena hands out memory that lasts until it is reset.
type arena[T any] struct{ chunk []T }

func (a *arena[T]) reset() {
	clear(a.chunk)
	a.chunk = a.chunk[:0]
}

// take returns n zero elements.
func (a *arena[T]) take(n int) []T {
	if cap(a.chunk)-len(a.chunk) < n {
		a.chunk = make([]T, 0, max(n, 2*cap(a.chunk), 64))
	}
	end := len(a.chunk) + n
	a.chunk = a.chunk[:end]
	return a.chunk[end-n : end : end]
}

func (d *Decoder) charge(size int64) error {
	if d.budget -= size; d.budget < 0 {
		return errMemory
	}
	return nil
}

// newObject makes v an object whose fields are all missing.
func (d *Decoder) newObject(v *Value, c *class) error {
	if d.depth > codec.MaxDepth {
		return errTooDeep
	}
	if c.listed > stamps.MaxChain {
		return fmt.Errorf("%s has more than %d classes in its chain", c.name, stamps.MaxChain)
	}
	v.typ, v.items = c.self, d.values.take(len(c.fields))
	return d.charge(int64(len(c.fields)) * valueSize)
}

// newWire returns an object's wire, which starts as that of a new object.
func (d *Decoder) newWire(v *Value) *wire {
	if v.wire == nil {
		c := v.typ.class
		v.wire = &d.wires.take(1)[0]
		v.wire.tagged, v.wire.versions = c.versioned, d.bytes.take(len(c.chain))
		for i := range c.chain {
			v.wire.versions[i] = c.chain[i].newest()
		}
	}
	return v.wire
}

// fillArray makes v an array of n elements, each of which comes from read.
func (d *Decoder) fillArray(v *Value, t *valueType, n int, read func(*Decoder, *Value, *valueType) error) error {
	if err := t.checkCount(n); err != nil {
		return err
	}
	v.typ = t
	if t.elem.size > 0 {
		v.data = d.bytes.take(n * t.elem.size)[:0]
		each := &d.values.take(1)[0]
		for i := range n {
			if err := read(d, each, t.elem); err != nil {
				return inElement(i, err)
			}
			v.data = t.elem.store(v.data, each.bits)
		}
		return nil
	}
	if err := d.charge(int64(n) * valueSize); err != nil {
		return err
	}
	v.items = d.values.take(n)
	for i := range v.items {
		if err := read(d, &v.items[i], t.elem); err != nil {
			return inElement(i, err)
		}
	}
	return nil
}

func (t *valueType) checkCount(n int) error {
	if t.Len > 0 && n != t.Len {
		return fmt.Errorf("a fixed array of %d elements has %d", t.Len, n)
	}
	return nil
}

// fillMissing gives field i of an object its initial value, if it has none.
func (d *Decoder) fillMissing(v *Value, i int) error {
	if v.items[i].typ != nil {
		return nil
	}
	p := v.typ.class.fields[i].initial()
	if v.items[i] = p.value; d.depth == 0 { // the schema alone bounds these
		return nil
	}
	return d.charge(p.weight)
}

// subclass returns the named class, if it may stand in a field declared as base.
func (d *Decoder) subclass(name []byte, base *class) (*class, error) {
	c := d.classes[string(name)]
	if c == nil {
		c = d.lookup(string(name))
	}
	switch {
	case c == nil:
		return nil, unknownClass(string(name))
	case !c.extends(base):
		return nil, mismatch("%s is not a %s", c.name, base.name)
	}
	return c, nil
}

// A sentType is a resolved type string.
type sentType struct {
	text   string
	names  string // without the tag or stray spaces
	tagged bool
	listed int
	class  *class // the most derived that is known
	odd    []byte // the text, if an encoder of that class would write another
	first  string // the most derived, known or not
	err    error  // why there is no class
}

func isTagged[S string | []byte](typeString S) bool {
	return len(typeString) > 0 && typeString[0] == tag[0]
}

// usual reports whether a type string is the names alone, or after the tag.
func usual(typeString []byte, names string) bool {
	if isTagged(typeString) {
		return len(typeString) >= len(tag) && typeString[1] == ' ' && string(typeString[len(tag):]) == names
	}
	return string(typeString) == names
}

func (d *Decoder) resolve(typeString string) (*sentType, error) {
	if d.last != nil && d.last.text == typeString {
		return d.last, d.last.err
	}
	if d.last = d.sent[typeString]; d.last != nil {
		return d.last, d.last.err
	}
	sent, err := d.parseTypeString(typeString)
	if err != nil {
		return nil, err
	}
	if len(d.sent) >= maxCachedTypeStrings {
		clear(d.sent)
	}
	d.sent[typeString], d.last = sent, sent
	return sent, sent.err
}

func (d *Decoder) parseTypeString(text string) (*sentType, error) {
	if len(text) > maxTypeString {
		return nil, fmt.Errorf("the type string has %d bytes, over the limit of %d", len(text), maxTypeString)
	}
	list := classNames(text)
	if len(list) == 0 {
		return nil, errors.New("the type string is empty")
	}
	sent := &sentType{text: text, names: strings.Join(list, " ") + " ", tagged: isTagged(text), listed: len(list)}
	sent.first, sent.err = list[0], unknownClass(list[0])
	for _, name := range list {
		switch c := d.lookup(name); {
		case c == nil || c.listed == 0:
		case strings.HasSuffix(" "+sent.names, " "+c.names):
			if sent.class, sent.err = c, nil; !usual([]byte(text), c.names) {
				sent.odd = []byte(text)
			}
			return sent, nil
		default:
			sent.err = mismatch("the sender's classes are %.200q, but here they are %q", sent.names, c.names)
		}
	}
	return sent, nil
}
