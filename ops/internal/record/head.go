package record

import "encoding/binary"

// A Head says who sent a sample and what it is. Its bytes are the encoding (0
// for OPS binary, 1 for MessagePack) and then the three strings, each after its
// length as a uvarint.
type Head[S string | []byte] struct {
	Packed                       bool
	Publisher, TypeString, Stamp S
}

// Append appends the bytes of h.
func (h Head[S]) Append(b []byte) []byte {
	if h.Packed {
		b = append(b, 1)
	} else {
		b = append(b, 0)
	}
	for _, s := range [...]S{h.Publisher, h.TypeString, h.Stamp} {
		b = binary.AppendUvarint(b, uint64(len(s)))
		b = append(b, s...)
	}
	return b
}

// ParseHead is the inverse of Append. It ignores bytes after the three strings,
// which later versions may use.
func ParseHead[S string | []byte](b S) (h Head[S], ok bool) {
	if len(b) == 0 || b[0] > 1 {
		return h, false
	}
	h.Packed, b = b[0] == 1, b[1:]
	for _, field := range [...]*S{&h.Publisher, &h.TypeString, &h.Stamp} {
		size, n := binary.Uvarint([]byte(b[:min(len(b), binary.MaxVarintLen32)]))
		if n <= 0 || size > uint64(len(b)-n) {
			return Head[S]{}, false
		}
		*field, b = b[n:n+int(size)], b[n+int(size):]
	}
	return h, true
}
