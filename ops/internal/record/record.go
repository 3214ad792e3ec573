// Package record lays samples out back to back, as stream frames and subscriber
// queues hold them.
//
// A sample has a head, which says who sent it and what it is and seldom
// changes, and a body. A record leaves its head out when it is that of the
// record before. A run is a series of records of which the first has a head.
//
//	uvarint  size<<1 | h     size counts the bytes that follow
//	uvarint  length of head  if h is 1
//	bytes    head            if h is 1
//	bytes    body
package record

import (
	"encoding/binary"
	"math/bits"
)

// A short record has no head, and a prefix of two bytes even where one would do.
const (
	ShortPrefix = 2
	MaxShort    = 1<<13 - 1 // the longest body
)

func shortPrefix(n int) uint16 { return uint16(n<<1&0x7f | 0x80 | n>>6<<8) }

// PutShortPrefix writes the prefix of a short record with a body of n bytes.
func PutShortPrefix(b []byte, n int) { binary.LittleEndian.PutUint16(b, shortPrefix(n)) }

// AppendPrefix appends all of a record that comes before a body of n bytes. A
// nil head is left out.
func AppendPrefix(b, head []byte, n int) []byte {
	if head == nil {
		if n <= MaxShort {
			return binary.LittleEndian.AppendUint16(b, shortPrefix(n))
		}
		return binary.AppendUvarint(b, uint64(n)<<1)
	}
	b = binary.AppendUvarint(b, uint64(uvarintLen(len(head))+len(head)+n)<<1|1)
	b = binary.AppendUvarint(b, uint64(len(head)))
	return append(b, head...)
}

// Append appends a record. A nil head is left out.
func Append(b, head, body []byte) []byte {
	return append(AppendPrefix(b, head, len(body)), body...)
}

// Next splits the first record off b. The head is nil if it was left out. It
// reports false if b does not start with a whole record.
func Next(b []byte) (head, body, rest []byte, ok bool) {
	tag, n := binary.Uvarint(b)
	if n <= 0 || tag>>1 > uint64(len(b)-n) {
		return nil, nil, nil, false
	}
	end := n + int(tag>>1)
	body, rest = b[n:end:end], b[end:]
	if tag&1 == 0 {
		return nil, body, rest, true
	}
	size, n := binary.Uvarint(body)
	if n <= 0 || size > uint64(len(body)-n) {
		return nil, nil, nil, false
	}
	return body[n : n+int(size)], body[n+int(size):], rest, true
}

// NextShort is Next for short records alone, and small enough to be inlined.
func NextShort(b []byte) (body, rest []byte, ok bool) {
	if len(b) >= 2 && b[0]&0x81 == 0x80 && b[1] < 0x80 {
		if end := 2 + int(b[0]&0x7f)>>1 + int(b[1])<<6; end <= len(b) {
			return b[2:end], b[end:], true
		}
	}
	return nil, nil, false
}

func uvarintLen(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }
