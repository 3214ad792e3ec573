// Package classic is the wire format of classic delivery: a message is an
// envelope and a body, cut into segments of one datagram each. It does no I/O.
package classic

import (
	"encoding/binary"
	"errors"
)

const (
	// HeaderSize is the length of a segment's header.
	HeaderSize = 14
	// PieceSize is the share of a message that a full segment carries.
	PieceSize = 59986
	// MaxText bounds each string of an envelope, so that the whole of it lies
	// in the first segment.
	MaxText = 4096

	magicOPS    = "opsp\x05\x00"
	magicPacked = "opsm\x01\x00"
)

// Why a datagram or message is refused.
var (
	ErrForeign   = errors.New("not a segment of a known format")
	ErrMalformed = errors.New("malformed segment or envelope")
	ErrChecksum  = errors.New("segments do not add up to the message's checksum")
)

// A Segment is a parsed datagram.
type Segment struct {
	Packed       bool // the message is MessagePack, not OPS binary
	Count, Index int
	Piece        []byte
}

// Parse fills s from a datagram, whose memory it shares.
func (s *Segment) Parse(datagram []byte) error {
	if len(datagram) <= HeaderSize {
		return ErrForeign
	}
	s.Packed = string(datagram[:6]) == magicPacked
	if !s.Packed && string(datagram[:6]) != magicOPS {
		return ErrForeign
	}
	s.Count = int(int32(binary.LittleEndian.Uint32(datagram[6:])))
	s.Index = int(int32(binary.LittleEndian.Uint32(datagram[10:])))
	s.Piece = datagram[HeaderSize:]
	if s.Index < 0 || s.Index >= s.Count || len(s.Piece) > PieceSize {
		return ErrMalformed
	}
	if s.Index < s.Count-1 && len(s.Piece) != PieceSize {
		return ErrMalformed
	}
	return nil
}

func appendHeader(b []byte, packed bool, count, index int) []byte {
	if packed {
		b = append(b, magicPacked...)
	} else {
		b = append(b, magicOPS...)
	}
	b = binary.LittleEndian.AppendUint32(b, uint32(count))
	return binary.LittleEndian.AppendUint32(b, uint32(index))
}

// Segments returns how many segments a message of n bytes takes.
func Segments(n int) int { return max(1, (n+PieceSize-1)/PieceSize) }

// Accepted returns the longest message that a receiver takes on a topic with
// the given sampleMaxSize. For OPS binary it is the rule of stock OPS;
// MessagePack always has room for its checksum.
func Accepted(sampleMaxSize int, packed bool) int {
	if packed {
		return sampleMaxSize + packedChecksumSize
	}
	return Segments(sampleMaxSize) * PieceSize
}

// Cut returns datagram i of a message that a Framer made. It writes the header
// over the end of datagram i-1, which must have been sent by then.
func Cut(message []byte, i int) []byte {
	packed := string(message[:6]) == magicPacked
	start := i * PieceSize
	appendHeader(message[start:start], packed, Segments(len(message)-HeaderSize), i)
	return message[start:min(len(message), start+HeaderSize+PieceSize)]
}
