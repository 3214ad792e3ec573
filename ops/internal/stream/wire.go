package stream

import (
	"crypto/sha256"
	"encoding/binary"
)

const (
	magic = "\xc0OS\x01" // the last byte is the version

	headerSize      = 30 // magic, kind, flags, topic, origin, number
	targetSize      = 8
	frameFieldsSize = 14 // first, count, start, end

	// minTail is the least of a record that a frame may end with, so that its
	// length is never split. A shorter tail is padding.
	minTail = 8

	// maxNumber bounds every counter that is read, so that sums cannot overflow.
	maxNumber = 1 << 60
)

type kind uint8

const (
	kindData kind = iota + 1
	kindHeartbeat
	kindWelcome
	kindDismiss
	kindJoin
	kindStatus
)

// addressed reports whether datagrams of the kind name whom they are for.
func (k kind) addressed() bool { return k >= kindWelcome }

// fromReceiver reports whether the kind is feedback.
func (k kind) fromReceiver() bool { return k >= kindJoin }

// The flags of a header. All but the first describe a sender's stream.
const (
	flagKeyed = 1 << iota
	flagReliable
	flagJoin    // receivers must join before they deliver
	flagHistory // the stream is one receiver's history
)

// A header is the part of a datagram that is never encrypted.
type header struct {
	kind   kind
	flags  byte
	topic  uint64
	origin uint64
	// number is a frame's number, or else a stamp: the nanoseconds since its
	// origin was made, and different in each datagram.
	number uint64
	target uint64
}

// TopicID is the number that names a topic in datagrams.
func TopicID(domain, topic string) uint64 {
	sum := sha256.Sum256(topicName(domain, topic))
	return binary.LittleEndian.Uint64(sum[:])
}

func topicName(domain, topic string) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(domain))), domain+topic...)
}

// TopicOf returns the topic of a datagram of this protocol.
func TopicOf(datagram []byte) (id uint64, ok bool) {
	if len(datagram) < headerSize || string(datagram[:len(magic)]) != magic {
		return 0, false
	}
	return binary.LittleEndian.Uint64(datagram[6:]), true
}

func (h *header) put(d []byte) {
	copy(d, magic)
	d[4], d[5] = byte(h.kind), h.flags
	binary.LittleEndian.PutUint64(d[6:], h.topic)
	binary.LittleEndian.PutUint64(d[14:], h.origin)
	binary.LittleEndian.PutUint64(d[22:], h.number)
	if h.kind.addressed() {
		binary.LittleEndian.PutUint64(d[headerSize:], h.target)
	}
}

func (h *header) parse(d []byte) (ok bool) {
	if h.topic, ok = TopicOf(d); !ok {
		return false
	}
	h.kind, h.flags = kind(d[4]), d[5]
	h.origin = binary.LittleEndian.Uint64(d[14:])
	h.number = binary.LittleEndian.Uint64(d[22:])
	if h.kind.addressed() {
		if len(d) < headerSize+targetSize {
			return false
		}
		h.target = binary.LittleEndian.Uint64(d[headerSize:])
	}
	return h.kind >= kindData && h.kind <= kindStatus && h.number < maxNumber
}

// A frame is the body of a data datagram. Its payload is the rest of a record
// that began earlier, up to start; whole records, up to end; and then padding
// or the beginning of a record that goes on in the next frame.
type frame struct {
	first      uint64 // the id of the first record that begins here or later
	count      int    // of whole records
	start, end int
	payload    []byte
	tailSize   int // the full length of the record that begins at end, if any
}

func (f *frame) putFields(b []byte) {
	binary.LittleEndian.PutUint64(b, f.first)
	binary.LittleEndian.PutUint16(b[8:], uint16(f.count))
	binary.LittleEndian.PutUint16(b[10:], uint16(f.start))
	binary.LittleEndian.PutUint16(b[12:], uint16(f.end))
}

func (f *frame) parse(b []byte) bool {
	if len(b) <= frameFieldsSize {
		return false
	}
	f.first = binary.LittleEndian.Uint64(b)
	f.count = int(binary.LittleEndian.Uint16(b[8:]))
	f.start = int(binary.LittleEndian.Uint16(b[10:]))
	f.end = int(binary.LittleEndian.Uint16(b[12:]))
	f.payload, f.tailSize = b[frameFieldsSize:], 0
	if f.first >= maxNumber || f.end > len(f.payload) || f.count > f.end-f.start {
		return false
	}
	if f.end > f.start && (f.count == 0 || f.payload[f.start]&1 == 0) {
		return false
	}
	tail := f.payload[f.end:]
	if len(tail) < minTail {
		return true
	}
	tag, n := binary.Uvarint(tail)
	if n <= 0 || tag&1 == 0 || tag>>1 > uint64(maxRecord(MaxSample)) {
		return false
	}
	f.tailSize = n + int(tag>>1)
	return f.tailSize > len(tail)
}

// maxRecord is the length of the longest record with a body of n bytes.
func maxRecord(n int) int { return n + MaxHead + 2*binary.MaxVarintLen32 }

// cost is what a datagram of n bytes counts for in a window. It follows what
// Linux charges to a socket buffer: a fixed part, and a short datagram's memory
// rounded up to a power of two.
func cost(n int) int64 {
	if n < 16<<10 {
		return int64(2*n + 832)
	}
	return int64(n + 832)
}
