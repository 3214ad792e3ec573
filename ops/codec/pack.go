package codec

import (
	"reflect"
	"unicode/utf8"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/ops/internal/packed"
)

// sink lets the library append to a slice. It never fails, and so neither does an Encoder that writes to it.
type sink struct{ b []byte }

func (s *sink) Write(p []byte) (int, error) {
	s.b = append(s.b, p...)
	return len(p), nil
}

func (s *sink) WriteByte(c byte) error {
	s.b = append(s.b, c)
	return nil
}

// packer encodes objects as MessagePack.
type packer struct {
	sink
	enc   *msgpack.Encoder
	depth int
}

func newPacker() *packer {
	p := new(packer)
	p.enc = msgpack.NewEncoder(&p.sink)
	return p
}

// packedString encodes a field's name ahead of time.
func packedString(s string) string {
	p := newPacker()
	p.text(s)
	return string(p.b)
}

// take returns the output and lets go of the caller's memory.
func (p *packer) take() []byte {
	b := p.b
	p.b = nil
	return b
}

// top appends a top-level object, with room in its map for the entries of rest.
func (p *packer) top(b []byte, t *Type, obj *Base, key string, rest *remainder) ([]byte, error) {
	p.b, p.depth = b, 0
	more := 0
	if rest != nil {
		more = rest.pairs
	}
	p.mapLen(len(t.all)+more, key)
	err := p.fields(t, obj, key)
	return p.take(), err
}

// replaceKey appends a well-formed body with another key.
func (p *packer) replaceKey(b, body []byte, key string) []byte {
	_, pairs, entries := packed.Head(body)
	_, start, end, _ := packed.FindEntry(body, keyEntry)
	first := len(body) - len(entries)
	if end > start {
		pairs--
	} else {
		start, end = first, first
	}
	p.b = b
	p.mapLen(pairs, key)
	p.entry(keyEntry, key)
	return append(append(p.take(), body[first:start]...), body[end:]...)
}

func (p *packer) mapLen(pairs int, key string) {
	if key != "" {
		pairs++
	}
	_ = p.enc.EncodeMapLen(pairs)
}

func (p *packer) entry(name, text string) {
	_ = p.enc.EncodeString(name)
	p.text(text)
}

// text uses bin for what is not UTF-8, which other libraries refuse in a str.
func (p *packer) text(s string) {
	if utf8.ValidString(s) {
		_ = p.enc.EncodeString(s)
		return
	}
	_ = p.enc.EncodeBytesLen(len(s))
	p.b = append(p.b, s...)
}

func (p *packer) fields(t *Type, obj *Base, key string) error {
	if key != "" {
		p.entry(keyEntry, key)
	}
	for _, c := range t.chain {
		if c.checks != nil {
			if err := check(c.checks, obj, obj.version(c)); err != nil {
				return err
			}
		}
	}
	for _, f := range t.all {
		p.b = append(p.b, f.packed.text...)
		first, n := f.elements(obj)
		if f.array && f.kind == reflect.Uint8 {
			_ = p.enc.EncodeBytesLen(n)
			p.b = append(p.b, unsafe.Slice((*byte)(first), n)...)
			continue
		}
		if f.array {
			_ = p.enc.EncodeArrayLen(n)
		}
		for i := range n {
			if err := p.element(f, f.element(first, i)); err != nil {
				return f.at(i, err)
			}
		}
	}
	return nil
}

func (p *packer) element(f *field, v unsafe.Pointer) error {
	switch f.kind {
	case reflect.Bool:
		return p.enc.EncodeBool(*(*bool)(v))
	case reflect.Float32:
		return p.enc.EncodeFloat32(*(*float32)(v))
	case reflect.Float64:
		return p.enc.EncodeFloat64(*(*float64)(v))
	case reflect.String:
		p.text(*(*string)(v))
		return nil
	case reflect.Struct:
		return p.object(f.Class, (*Base)(v), false)
	case reflect.Interface:
		t, obj, err := f.sent(v)
		if err != nil {
			return err
		}
		return p.object(t, obj, true)
	}
	if f.Members == nil {
		return p.enc.EncodeInt(f.integer(v))
	}
	if err := f.checkElement(v); err != nil {
		return err
	}
	return p.enc.EncodeString(f.Members[f.integer(v)])
}

func (p *packer) object(t *Type, obj *Base, virtual bool) error {
	if p.depth++; p.depth > MaxDepth {
		return errCycle
	}
	pairs, rest := len(t.all), obj.remainder(t, MessagePack)
	if rest != nil {
		pairs += rest.pairs
	}
	if virtual {
		p.mapLen(pairs+1, obj.Key)
		p.entry(typeEntry, t.Name)
	} else {
		p.mapLen(pairs, obj.Key)
	}
	err := p.fields(t, obj, obj.Key)
	if rest != nil {
		p.b = append(p.b, rest.data...)
	}
	p.depth--
	return err
}
