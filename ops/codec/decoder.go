package codec

import (
	"errors"
	"fmt"
	"unsafe"
)

const (
	maxCachedTypeStrings = 256
	maxTypeString        = 4096
)

var errNoHeader = errors.New("the decoder has no header")

// DecoderOptions configures a Decoder.
type DecoderOptions struct {
	Format Format
	// Type is the class that every sample must be or extend. Nil means the root.
	Type *Type
	// Packages holds more classes for the top level and for virtual fields.
	// Type's own package and those that it imports are always known.
	Packages []*Package
	// Validate refuses samples that break a range, maxarrlen, maxstrlen or enum of the IDL.
	Validate bool
}

// Decoder decodes top-level objects. It is not safe for concurrent use.
// Nothing that it returns refers to the body.
type Decoder struct {
	// flat is set once a sample has shown that the current header is exactly
	// a flat class, which leaves only lengths to check in the next ones.
	flat struct {
		tab  unsafe.Pointer
		read func(*Base, *Reader, []byte, uint8) []byte
	}
	r        Reader
	opts     DecoderOptions
	unpacker *unpacker

	header Header
	sent   *sentType // nil until a header is accepted
	known  map[string]*sentType
}

// sentType is a resolved type string.
type sentType struct {
	names  string
	tagged bool
	best   *Type // the most derived class that is known here
}

// NewDecoder returns a Decoder. Call SetHeader before decoding.
func NewDecoder(opts DecoderOptions) *Decoder {
	if opts.Type == nil {
		opts.Type = &rootType
	}
	d := &Decoder{opts: opts}
	d.r.validate = opts.Validate
	d.r.classes = catalog{}.with(opts.Type.pkg).with(opts.Packages...)
	if opts.Format == MessagePack {
		d.unpacker = &unpacker{r: &d.r}
	}
	return d
}

// SetHeader gives the header of the bodies that follow. It fails, and so does
// decoding until the next call, if they are not of the decoder's Type.
func (d *Decoder) SetHeader(h Header) error {
	if d.sent == nil || h.TypeString != d.header.TypeString {
		d.sent = d.known[h.TypeString]
	}
	d.flat.tab = nil
	if d.sent == nil {
		sent, err := d.resolve(h.TypeString)
		if err != nil {
			return err
		}
		d.sent = sent
		remember(&d.known, h.TypeString, sent, maxCachedTypeStrings)
	}
	if d.r.stamp.Parse(h.Stamp); !d.r.stamp.Present() {
		h.Stamp = ""
	}
	d.header = h
	return nil
}

func (d *Decoder) resolve(typeString string) (*sentType, error) {
	if len(typeString) > maxTypeString {
		return nil, fmt.Errorf("the type string has %d bytes, over the limit of %d", len(typeString), maxTypeString)
	}
	list, names := classNames([]byte(typeString))
	if len(list) == 0 {
		return nil, errors.New("the type string is empty")
	}
	want := d.opts.Type
	sent := &sentType{names: names, tagged: isTagged(typeString), best: want}
	for _, name := range list {
		if t := d.r.classes.lookup(name); t != nil && endsWithChain(names, t) && (want.builtin || t.extends(want)) {
			sent.best = t
			break
		}
	}
	return sent, sent.is(want)
}

// is says why the sample cannot be read as a t, if it cannot.
func (s *sentType) is(t *Type) error {
	switch {
	case t == &rootType, t.builtin && s.best.extends(t) && !s.best.builtin, !t.builtin && endsWithChain(s.names, t):
		return nil
	case t.builtin && s.best.builtin:
		return unknownClass(s.names[:len(s.names)-1]) // a type string does not show these bases
	case (&Header{TypeString: s.names}).Is(t.Name):
		return mismatch("the sender's classes are %.200q, but here they are %q", s.names, t.names)
	}
	return fmt.Errorf("%w: a sample of type %.200q is not a %s", ErrMismatch, s.names[:len(s.names)-1], t)
}

// Decode returns a new object of the most derived class that is known here.
// Where that is only the root, it is a *Raw.
func (d *Decoder) Decode(body []byte) (Object, error) {
	if d.sent == nil {
		return nil, errNoHeader
	}
	return d.decodeNew(body, d.sent.best)
}

// DecodeNew returns a new object of exactly the decoder's Type, a *Raw for the
// root. The fields of a subclass become its spare bytes.
func (d *Decoder) DecodeNew(body []byte) (Object, error) { return d.decodeNew(body, d.opts.Type) }

func (d *Decoder) decodeNew(body []byte, t *Type) (Object, error) {
	obj := t.alloc()
	if err := d.DecodeInto(body, obj); err != nil {
		return nil, err
	}
	return obj, nil
}

// DecodeInto overwrites all of obj, which is a *Raw or of a class in the
// sample's chain. It reuses the slices, virtual objects and spare bytes of obj,
// so they must not be shared. After an error, obj holds nothing of use.
func (d *Decoder) DecodeInto(body []byte, obj Object) error {
	if x := words(obj).usual(d.flat.tab); x != nil {
		if rest := d.flat.read(x, &d.r, d.r.key(body, x), 0); len(rest) == 0 && d.r.err == nil {
			return nil
		}
	}
	return d.decodeAny(body, obj)
}

func (d *Decoder) decodeAny(body []byte, obj Object) error {
	d.r.start(body)
	switch {
	case d.sent == nil:
		return errNoHeader
	case isNil(obj):
		return errNil
	}
	if raw, ok := obj.(*Raw); ok {
		return d.decodeRaw(body, raw)
	}
	t, x := open(obj)
	if t == &rootType {
		return invalid("cannot decode into a %T", obj)
	}
	if t != d.sent.best {
		if err := d.sent.is(t); err != nil {
			return err
		}
	}
	if d.unpacker != nil {
		d.unpack(body, t, x)
	} else {
		d.read(body, t, x)
	}
	if err := d.r.err; err != nil {
		d.r.err = nil
		return under(t.Name, err)
	}
	return nil
}

// read decodes an OPS binary body, leaving any failure in d.r.
func (d *Decoder) read(b []byte, t *Type, obj *Base) {
	r, tagged := &d.r, d.sent.tagged
	r.stamper.Reset()
	b, state := r.object(b, t, obj, nil, tagged)
	whole := len(t.names) == len(d.sent.names)
	switch {
	case r.err != nil:
	case whole && !r.stamp.AgreesWhole(&r.stamper):
		r.err = errLayout()
	case whole && len(b) > 0 && r.stamp.Present():
		r.err = fmt.Errorf("%d bytes follow the last field", len(b))
	case !whole || len(b) > 0:
		obj.keep(state, remainder{t, OPS, d.header, b, 0})
	default:
		obj.wire = state
		if t.flat && !tagged {
			d.flat.tab, d.flat.read = t.tab, t.readFields
		}
	}
}

func (d *Decoder) unpack(body []byte, t *Type, obj *Base) {
	unknown, pairs := d.unpacker.top(body, t, obj)
	if d.r.err == nil && (pairs > 0 || len(t.names) != len(d.sent.names)) {
		obj.keep(nil, remainder{t, MessagePack, d.header, unknown, pairs})
	} else {
		obj.wire = nil
	}
}
