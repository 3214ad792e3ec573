package codec

import (
	"fmt"
	"math"

	"github.com/opscast/opscast/ops/internal/packed"
)

// Raw is a top-level object of any class, left as bytes. Relays and tools use
// it. Sending it passes Data on as it is, except that a non-empty Key replaces
// the key in it.
type Raw struct {
	Base
	Format Format
	Header
	// Data is the body: all that follows the type string, or the MessagePack map.
	Data []byte
}

// OPSType describes the root class.
func (*Raw) OPSType() *Type { return &rootType }

// Validate checks what can be checked without knowing the class.
func (r *Raw) Validate() error {
	_, err := r.keyInData()
	return err
}

func (r *Raw) keyInData() ([]byte, error) {
	switch {
	case r == nil:
		return nil, errNil
	case untagged(r.TypeString) == "":
		return nil, invalid("the raw object has no type string")
	case len(r.Data) > math.MaxInt32:
		return nil, errTooLarge
	}
	key, ok := PeekKey(r.Format, r.TypeString, r.Data)
	if !ok {
		return nil, invalid("the data of the raw object is not a body in the %s encoding", r.Format)
	}
	return key, nil
}

// PeekKey returns the key of a top-level object, as a part of body, without
// decoding it. It reports false if the body is malformed that far.
func PeekKey(f Format, typeString string, body []byte) (key []byte, ok bool) {
	if f == MessagePack {
		key, _, _, ok = packed.FindEntry(body, keyEntry)
		return key, ok
	}
	if isTagged(typeString) {
		if len(body) == 0 {
			return nil, false
		}
		body = body[1:]
	}
	key, _, ok = cutString(body)
	return key, ok
}

func (e *Encoder) appendRaw(b []byte, raw *Raw) ([]byte, *Header, error) {
	if raw.Format != e.opts.Format {
		return b, nil, invalid("the raw object is in the %s encoding, but %s is needed", raw.Format, e.opts.Format)
	}
	old, err := raw.keyInData()
	if err != nil {
		return b, nil, err
	}
	header := e.header(headerKey{received: raw.Header})
	switch key := e.key(&raw.Base); {
	case key == "" || key == string(old):
		return append(b, raw.Data...), header, nil
	case raw.Format == MessagePack:
		return e.packer.replaceKey(b, raw.Data, key), header, nil
	default:
		body := raw.Data
		if isTagged(raw.TypeString) {
			b, body = append(b, body[0]), body[1:]
		}
		return append(AppendString(b, key), body[4+len(old):]...), header, nil
	}
}

func (d *Decoder) decodeRaw(body []byte, raw *Raw) error {
	key, ok := PeekKey(d.opts.Format, d.header.TypeString, body)
	if !ok {
		return fmt.Errorf("reading the key: %w", errTruncated)
	}
	d.r.setString(&raw.Key, key)
	raw.wire, raw.Format, raw.Header = nil, d.opts.Format, d.header
	raw.Data = append(raw.Data[:0], body...)
	return nil
}
