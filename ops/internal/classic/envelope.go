package classic

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
)

// opsPrefix opens every OPS envelope: its own type string and an empty key.
const opsPrefix = "\x18\x00\x00\x00ops.protocol.OPSMessage \x00\x00\x00\x00"

// Offsets in an OPS envelope.
const (
	opsShortAt = len(opsPrefix) // messageType and publisherPriority
	opsIDAt    = opsShortAt + 2
)

// checksumMark opens an address field that holds a checksum.
const checksumMark = "crc:"

// An Envelope is all of a message that comes before the body.
type Envelope struct {
	Packed                              bool
	ID                                  int64
	Publisher, Topic, TypeString, Stamp []byte
	// Short holds the two bytes that stock OPS ignores. Where there was no room
	// for stamps they carry a short checksum in a message of several segments,
	// and a short stamp in others.
	Short       [2]byte
	Checksum    uint32 // of the body
	HasChecksum bool
	Size        int // of the envelope on the wire
}

// Guarded reports whether Verify can tell that segments do not belong together.
func (e *Envelope) Guarded() bool { return e.HasChecksum || e.Short != [2]byte{} }

// Verify checks the body of a message of several segments.
func (e *Envelope) Verify(body []byte) error {
	if !e.Guarded() {
		return nil
	}
	sum := crc32.ChecksumIEEE(body)
	if e.HasChecksum && sum != e.Checksum || !e.HasChecksum && shortChecksum(sum) != e.Short {
		return ErrChecksum
	}
	return nil
}

func shortChecksum(sum uint32) [2]byte {
	low := max(uint16(sum), 1) // zero means no checksum
	return [2]byte{byte(low), byte(low >> 8)}
}

func (e *Envelope) appendOPS(b []byte) []byte {
	b = append(b, opsPrefix...)
	b = append(b, e.Short[:]...)
	b = binary.LittleEndian.AppendUint64(b, uint64(e.ID))
	var scratch [len(checksumMark) + 8]byte
	address := scratch[:0]
	if e.HasChecksum {
		var sum [4]byte
		binary.BigEndian.PutUint32(sum[:], e.Checksum)
		address = hex.AppendEncode(append(address, checksumMark...), sum[:])
	}
	for _, s := range [...][]byte{e.Publisher, e.Topic, e.Stamp, address, e.TypeString} {
		b = binary.LittleEndian.AppendUint32(b, uint32(len(s)))
		b = append(b, s...)
	}
	return b
}

func (e *Envelope) parseOPS(message []byte) error {
	// Stock receivers manage without the final space of a type string, and
	// ignore the envelope's key.
	var name, key, address []byte
	rest, ok := cutStrings(message, &name, &key)
	if !ok || string(bytes.TrimRight(name, " ")) != "ops.protocol.OPSMessage" || len(rest) < 10 {
		return ErrMalformed
	}
	*e = Envelope{Short: [2]byte(rest), ID: int64(binary.LittleEndian.Uint64(rest[2:]))}
	if rest, ok = cutStrings(rest[10:], &e.Publisher, &e.Topic, &e.Stamp, &address, &e.TypeString); !ok {
		return ErrMalformed
	}
	if digits, ok := bytes.CutPrefix(address, []byte(checksumMark)); ok {
		var sum [4]byte
		if len(digits) != 2*len(sum) {
			return ErrMalformed
		}
		if _, err := hex.Decode(sum[:], digits); err != nil {
			return ErrMalformed
		}
		e.Checksum, e.HasChecksum = binary.BigEndian.Uint32(sum[:]), true
	}
	e.Size = len(message) - len(rest)
	return nil
}

func cutStrings(b []byte, into ...*[]byte) (rest []byte, ok bool) {
	for _, s := range into {
		if len(b) < 4 {
			return nil, false
		}
		n := binary.LittleEndian.Uint32(b)
		if n > MaxText || int(n) > len(b)-4 {
			return nil, false
		}
		*s, b = b[4:4+n], b[4+n:]
	}
	return b, true
}

// A Parser reads envelopes. It is quickest on one that differs from the last in
// its id alone, as those of a burst do.
type Parser struct {
	// Envelope is the last one read. Its memory is the Parser's own.
	Envelope
	raw    []byte
	idAt   int // where raw has an id of eight bytes, or 0
	packed packedReader
}

// Parse reads the envelope that opens a message or its first piece. It reports
// whether anything but the id differs from the envelope before.
func (p *Parser) Parse(packed bool, message []byte) (changed bool, err error) {
	if at, n := p.idAt, len(p.raw); at > 0 && packed == p.Packed && len(message) >= n &&
		string(message[:at]) == string(p.raw[:at]) && string(message[at+8:n]) == string(p.raw[at+8:]) {
		p.ID = p.idOf(message[at:])
		return false, nil
	}
	p.idAt = 0
	if packed {
		err = p.packed.parse(&p.Envelope, message)
	} else {
		err = p.parseOPS(message)
	}
	if err != nil {
		return true, err
	}
	p.keep(message)
	return true, nil
}

func (p *Parser) idOf(b []byte) int64 {
	if p.Packed {
		return int64(binary.BigEndian.Uint64(b))
	}
	return int64(binary.LittleEndian.Uint64(b))
}

// Repeats takes the datagram whose envelope was last parsed, and those that
// follow it in memory. It counts how many of these in a row have its length,
// header and envelope, but for ids that go up by one.
func (p *Parser) Repeats(datagram, following []byte) (n int) {
	at, end := HeaderSize+p.idAt, HeaderSize+p.Size
	for ; p.idAt > 0 && len(following) >= len(datagram); following = following[len(datagram):] {
		if p.idOf(following[at:]) != p.ID+int64(n)+1 ||
			string(following[:at]) != string(datagram[:at]) || string(following[at+8:end]) != string(datagram[at+8:end]) {
			break
		}
		n++
	}
	return n
}

// keep moves the envelope into the Parser's own memory.
func (p *Parser) keep(message []byte) {
	p.raw = append(p.raw[:0], message[:p.Size]...)
	for _, s := range [...]*[]byte{&p.Publisher, &p.Topic, &p.TypeString, &p.Stamp} {
		if len(*s) > 0 {
			at := cap(message) - cap(*s)
			*s = p.raw[at : at+len(*s)]
		}
	}
	switch {
	case p.Packed && len(p.raw) > packedIDAt && string(p.raw[1:packedIDAt]) == packedIDKey:
		p.idAt = packedIDAt
	case !p.Packed && bytes.HasPrefix(p.raw, []byte(opsPrefix)):
		p.idAt = opsIDAt
	}
}
