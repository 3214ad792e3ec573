package classic

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/opscast/opscast/internal/stamps"
	"github.com/opscast/opscast/ops/codec"
)

// ErrTooLarge is wrapped by the errors of TooLarge.
var ErrTooLarge = errors.New("sample is too large")

// TooLarge returns the error for a sample over its topic's limit.
func TooLarge(size, limit int) error {
	return fmt.Errorf("%w: it takes %d bytes, and sampleMaxSize is %d", ErrTooLarge, size, limit)
}

// A Framer turns one publisher's samples into messages.
type Framer struct {
	Packed           bool
	Publisher, Topic string
	MaxSize          int
	NoStamps         bool
	// Check may refuse a header before it is first used.
	Check func(*codec.Header) error

	header   *codec.Header // what template was made for
	envelope Envelope
	template []byte // a segment header and the envelope
	stamps   int    // bytes of template that do not count towards MaxSize
	long     bool   // the last message took several segments
	scratch  []byte
}

// Append appends a segment header and then the whole message. If that is longer
// than one datagram, send it with Cut. On an error b comes back as it was.
func (f *Framer) Append(b []byte, enc *codec.Encoder, obj codec.Object, id int64) ([]byte, error) {
	// The envelope depends on the body, but seldom changes. So the body goes
	// after the last envelope, and moves only if that guess was wrong.
	start := len(b)
	b = append(b, f.template...)
	bodyAt := len(b)
	out, header, err := enc.Append(b, obj)
	if err != nil {
		return b[:start], err
	}
	size := len(out) - start - HeaderSize
	if header != f.header || f.long || size > PieceSize || size-f.stamps > f.MaxSize {
		return f.reframe(out, start, bodyAt, header, id)
	}
	f.putID(out[start:], id)
	return out, nil
}

func (f *Framer) putID(message []byte, id int64) {
	if f.Packed {
		binary.BigEndian.PutUint64(message[HeaderSize+packedIDAt:], uint64(id))
	} else {
		binary.LittleEndian.PutUint64(message[HeaderSize+opsIDAt:], uint64(id))
	}
}

// reframe puts the right envelope before the body at b[bodyAt:].
func (f *Framer) reframe(b []byte, start, bodyAt int, header *codec.Header, id int64) ([]byte, error) {
	if header != f.header {
		if err := f.Check(header); err != nil {
			return b[:start], err
		}
	}
	body := b[bodyAt:]
	e := &f.envelope
	*e = Envelope{
		Packed:     f.Packed,
		Publisher:  append(e.Publisher[:0], f.Publisher...),
		Topic:      append(e.Topic[:0], f.Topic...),
		TypeString: append(e.TypeString[:0], header.TypeString...),
		Stamp:      e.Stamp[:0],
	}
	bare := f.render()
	if size := bare + len(body); size > f.MaxSize {
		return b[:start], TooLarge(size, f.MaxSize)
	}
	if !f.NoStamps {
		f.stamp(header.Stamp, bare, body)
	}
	f.template, f.scratch = f.scratch, f.template
	f.header, f.stamps = header, len(f.template)-HeaderSize-bare
	f.long = e.Guarded() // such an envelope serves one message alone

	if grown := len(f.template) - (bodyAt - start); grown != 0 {
		end := len(b)
		b = slices.Grow(b, max(grown, 0))[:end+grown]
		copy(b[bodyAt+grown:], b[bodyAt:end])
	}
	copy(b[start:], f.template)
	f.putID(b[start:], id)
	return b, nil
}

// stamp adds to the envelope as much as a stock receiver has room for.
func (f *Framer) stamp(stamp string, bare int, body []byte) {
	e := &f.envelope
	short := len(stamp) == 3 // a relay passes on a short stamp as it came
	if short && bare+len(body) <= PieceSize {
		e.Short = [2]byte{stamp[1], stamp[2]}
		f.render()
		return
	}
	if !short {
		e.Stamp = append(e.Stamp, stamp...)
	}
	if e.HasChecksum = bare+len(e.Stamp)+len(body) > PieceSize; e.HasChecksum {
		e.Checksum = crc32.ChecksumIEEE(body)
	}
	if f.render()+len(body) <= Accepted(f.MaxSize, f.Packed) {
		return
	}
	e.Stamp, e.HasChecksum = e.Stamp[:0], false
	switch {
	case bare+len(body) > PieceSize:
		e.Short = shortChecksum(e.Checksum)
	case stamp != "":
		s := stamps.Short(stamp)
		e.Short = [2]byte{s[1], s[2]}
	}
	f.render()
}

// render writes a segment header and the envelope to f.scratch, and returns
// the envelope's length.
func (f *Framer) render() int {
	f.scratch = appendHeader(f.scratch[:0], f.Packed, 1, 0)
	if f.Packed {
		f.scratch = f.envelope.appendPacked(f.scratch)
	} else {
		f.scratch = f.envelope.appendOPS(f.scratch)
	}
	return len(f.scratch) - HeaderSize
}
