package codec

import (
	"math"
	"unsafe"

	"github.com/opscast/opscast/internal/stamps"
)

const maxCachedHeaders = 1024

var errTooLarge = invalid("the object takes more than %d bytes", math.MaxInt32)

// EncoderOptions configures an Encoder. The zero value is OPS binary with stamps.
type EncoderOptions struct {
	Format Format
	// OptNonVirt leaves the class names out of plain fields.
	OptNonVirt bool
	NoStamps   bool
	// Key, if not empty, is sent in place of each top-level object's key.
	Key string
}

// Encoder encodes top-level objects. It is not safe for concurrent use.
type Encoder struct {
	// flat is the last class sent whose encoding cannot fail and whose header is constant.
	flat struct {
		tab    unsafe.Pointer
		append func(*Base, *Writer, []byte, uint8) []byte
		header *Header
	}
	opts   EncoderOptions
	w      Writer
	packer *packer

	recent  [4]*cachedHeader // spares the map while a few classes alternate
	oldest  int
	headers map[headerKey]*cachedHeader
}

// headerKey is all that a header depends on.
type headerKey struct {
	sums     uint64
	class    *Type // nil for a Raw
	tagged   bool
	received Header // of an object that is being relayed
}

type cachedHeader struct {
	key headerKey
	Header
}

// NewEncoder returns an Encoder.
func NewEncoder(opts EncoderOptions) *Encoder {
	e := &Encoder{opts: opts, w: Writer{lean: opts.OptNonVirt}}
	if opts.Format == MessagePack {
		e.packer = newPacker()
	}
	return e
}

// Append appends the body of obj to b: in OPS binary all that follows the type
// string, in MessagePack the data map. It never changes obj. It refuses a value
// that breaks a limit of its IDL, and then returns b as it was.
//
// The header must not be changed. It is the same pointer for as long as its contents are the same.
func (e *Encoder) Append(b []byte, obj Object) ([]byte, *Header, error) {
	x := words(obj).usual(e.flat.tab)
	if x == nil {
		return e.appendAny(b, obj)
	}
	start := len(b)
	b = e.flat.append(x, nil, AppendString(b, e.key(x)), 0)
	if len(b)-start > math.MaxInt32 {
		return b[:start], nil, errTooLarge
	}
	return b, e.flat.header, nil
}

func (e *Encoder) key(obj *Base) string {
	if e.opts.Key != "" {
		return e.opts.Key
	}
	return obj.Key
}

func (e *Encoder) appendAny(b []byte, obj Object) ([]byte, *Header, error) {
	if isNil(obj) {
		return b, nil, errNil
	}
	if raw, ok := obj.(*Raw); ok {
		return e.appendRaw(b, raw)
	}
	t, x := open(obj)
	key := headerKey{class: t}
	rest := x.remainder(t, e.opts.Format)
	if rest != nil && rest.header.TypeString != "" {
		key.received = rest.header
	} else if !t.buildable() {
		return b, nil, errUnbuildable(t)
	}
	var out []byte
	var err error
	if e.packer != nil {
		out, err = e.packer.top(b, t, x, e.key(x), rest)
	} else {
		out, err = e.w.top(b, t, x, e.key(x))
		key.tagged, key.sums = x.tagged(t), e.w.stamper.Fingerprint()
	}
	if rest != nil {
		out = append(out, rest.data...)
	}
	if err == nil && len(out)-len(b) > math.MaxInt32 {
		err = errTooLarge
	}
	if err != nil {
		return b, nil, under(t.Name, err)
	}
	header := e.header(key)
	if t.flat && x.wire == nil && e.packer == nil {
		e.flat.tab, e.flat.append, e.flat.header = t.tab, t.appendFields, header
	}
	return out, header, nil
}

func (e *Encoder) header(key headerKey) *Header {
	for _, h := range &e.recent {
		if h != nil && h.key.sums == key.sums && h.key == key {
			return &h.Header
		}
	}
	h := e.headers[key]
	if h == nil {
		h = &cachedHeader{key, e.newHeader(key)}
		remember(&e.headers, key, h, maxCachedHeaders)
	}
	e.recent[e.oldest], e.oldest = h, (e.oldest+1)%len(e.recent)
	return &h.Header
}

func (e *Encoder) newHeader(key headerKey) Header {
	h := key.received
	switch {
	case key.class == nil:
		h.Stamp = new(stamps.Stamper).Relayed(h.Stamp)
	case h.TypeString != "":
		h.Stamp = e.w.stamper.Relayed(h.Stamp)
	case key.tagged:
		h = Header{tag + key.class.names, e.w.stamper.String()}
	default:
		h = Header{key.class.names, e.w.stamper.String()}
	}
	if e.opts.NoStamps || e.packer != nil {
		h.Stamp = ""
	}
	return h
}
