package classic

import (
	"bytes"
	"math"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// Our MessagePack envelopes open with the id at its full width, so that it can
// be written and read in place.
const (
	packedIDKey = "\xa2id\xd3"
	packedIDAt  = 1 + len(packedIDKey)
)

// packedChecksumSize is the length of the member "crc", name and value.
const packedChecksumSize = 4 + 5

// appendPacked appends the envelope as a map that lacks only its last value.
func (e *Envelope) appendPacked(b []byte) []byte {
	buf := bytes.NewBuffer(b)
	enc := msgpack.GetEncoder()
	defer msgpack.PutEncoder(enc)
	enc.Reset(buf)
	members := 5
	if e.HasChecksum {
		members++
	}
	// Writes to a bytes.Buffer cannot fail.
	_ = enc.EncodeMapLen(members)
	_ = enc.EncodeString("id")
	_ = enc.EncodeInt64(e.ID)
	for _, s := range [...]string{
		"topic", string(e.Topic), "publisher", string(e.Publisher), "type", string(e.TypeString),
	} {
		_ = enc.EncodeString(s)
	}
	if e.HasChecksum {
		_ = enc.EncodeString("crc")
		_ = enc.EncodeUint32(e.Checksum)
	}
	_ = enc.EncodeString("data")
	return buf.Bytes()
}

// A packedReader reads MessagePack envelopes as any library may write them.
type packedReader struct {
	message []byte
	source  bytes.Reader
	dec     *msgpack.Decoder
}

func (r *packedReader) parse(e *Envelope, message []byte) error {
	r.message = message
	r.source.Reset(message)
	if r.dec == nil {
		r.dec = msgpack.NewDecoder(&r.source)
	}
	*e = Envelope{Packed: true}
	members, err := r.dec.DecodeMapLen()
	for i := 0; err == nil && i < members; i++ {
		var name []byte
		if name, err = r.text(); err != nil {
			break
		}
		if string(name) == "data" && i == members-1 {
			e.Size = len(message) - r.source.Len()
			return nil
		}
		err = r.member(e, name)
	}
	return ErrMalformed
}

func (r *packedReader) member(e *Envelope, name []byte) (err error) {
	switch string(name) {
	case "id":
		e.ID, err = r.dec.DecodeInt64()
	case "topic":
		e.Topic, err = r.text()
	case "publisher":
		e.Publisher, err = r.text()
	case "type":
		e.TypeString, err = r.text()
	case "crc":
		var sum uint64
		if sum, err = r.dec.DecodeUint64(); sum > math.MaxUint32 {
			return ErrMalformed
		}
		e.Checksum, e.HasChecksum = uint32(sum), true
	default:
		// The library's Skip has no limit on depth or length, so an unknown
		// member may be only text or a number.
		if code, _ := r.dec.PeekCode(); msgpcode.IsString(code) || msgpcode.IsBin(code) {
			_, err = r.text()
		} else {
			_, err = r.dec.DecodeFloat64()
		}
	}
	return err
}

// text returns the next string without copying it.
func (r *packedReader) text() ([]byte, error) {
	n, err := r.dec.DecodeBytesLen()
	if err != nil || n < 0 || n > MaxText || n > r.source.Len() {
		return nil, ErrMalformed
	}
	rest := r.message[len(r.message)-r.source.Len():]
	r.source.Reset(rest[n:])
	return rest[:n], nil
}
