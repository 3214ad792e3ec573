// Package mcap writes and reads MCAP files, as specified at https://mcap.dev/spec.
//
// The files that it writes are chunked, compressed with zstd, and indexed. Each
// chunk has a checksum and repeats the channels that it uses, so the reader can
// deliver whatever is intact of a file that is cut short or damaged.
package mcap

import (
	"encoding/binary"
	"maps"
	"slices"
)

const magic = "\x89MCAP0\r\n"

const (
	opHeader        = 0x01
	opFooter        = 0x02
	opSchema        = 0x03
	opChannel       = 0x04
	opMessage       = 0x05
	opChunk         = 0x06
	opMessageIndex  = 0x07
	opChunkIndex    = 0x08
	opAttachment    = 0x09
	opStatistics    = 0x0B
	opMetadata      = 0x0C
	opMetadataIndex = 0x0D
	opSummaryOffset = 0x0E
	opDataEnd       = 0x0F
)

const (
	prefixSize  = 1 + 8         // of every record: opcode and length
	messageSize = 2 + 4 + 8 + 8 // of a message, before its data
	footerSize  = prefixSize + 8 + 8 + 4

	// MaxMessageSize is the size of the largest message.
	MaxMessageSize = 384 << 20
	// maxRecordSize bounds all that is held in memory in one piece.
	maxRecordSize = 512 << 20
)

var le = binary.LittleEndian

// A Schema describes the messages of a channel.
type Schema struct {
	ID             uint16
	Name, Encoding string
	Data           []byte
}

// A Channel is a stream of messages on a topic.
type Channel struct {
	ID              uint16
	SchemaID        uint16 // 0 if it has none
	Topic, Encoding string
	Metadata        map[string]string
}

// A Message is one item of a channel.
type Message struct {
	Channel  uint16
	Sequence uint32
	Time     uint64 // when it was logged, in nanoseconds
	Data     []byte
}

// Metadata is a named set of facts about a file.
type Metadata struct {
	Name   string
	Values map[string]string
}

// A span is the times of the first and last of some messages.
type span struct{ start, end uint64 }

func (s *span) include(t uint64, first bool) {
	if first {
		s.start, s.end = t, t
	}
	s.start, s.end = min(s.start, t), max(s.end, t)
}

// builder appends the types of the format.
type builder []byte

func (b builder) u8(v byte) builder    { return append(b, v) }
func (b builder) u16(v uint16) builder { return le.AppendUint16(b, v) }
func (b builder) u32(v uint32) builder { return le.AppendUint32(b, v) }
func (b builder) u64(v uint64) builder { return le.AppendUint64(b, v) }
func (b builder) str(s string) builder { return append(b.u32(uint32(len(s))), s...) }
func (b builder) blob(v []byte) builder {
	return append(b.u32(uint32(len(v))), v...)
}

func (b builder) dict(m map[string]string) builder {
	var entries builder
	for _, k := range slices.Sorted(maps.Keys(m)) {
		entries = entries.str(k).str(m[k])
	}
	return b.blob(entries)
}

func (b builder) record(op byte, content builder) builder {
	return append(b.u8(op).u64(uint64(len(content))), content...)
}

func (b builder) schema(s *Schema) builder {
	return b.record(opSchema, builder{}.u16(s.ID).str(s.Name).str(s.Encoding).blob(s.Data))
}

func (b builder) channel(c *Channel) builder {
	return b.record(opChannel, builder{}.u16(c.ID).u16(c.SchemaID).str(c.Topic).str(c.Encoding).dict(c.Metadata))
}

// A parser takes the types of the format off the front of its bytes. Once they
// run short it is bad, and returns zeros.
type parser struct {
	b   []byte
	bad bool
}

func (p *parser) take(n uint64) []byte {
	if n > uint64(len(p.b)) {
		p.b, p.bad = nil, true
		return nil
	}
	taken := p.b[:n:n]
	p.b = p.b[n:]
	return taken
}

func (p *parser) uint(size uint64) uint64 {
	var v [8]byte
	copy(v[:], p.take(size))
	return le.Uint64(v[:])
}

func (p *parser) u16() uint16  { return uint16(p.uint(2)) }
func (p *parser) u32() uint32  { return uint32(p.uint(4)) }
func (p *parser) u64() uint64  { return p.uint(8) }
func (p *parser) blob() []byte { return p.take(p.uint(4)) }
func (p *parser) str() string  { return string(p.blob()) }

func (p *parser) dict() map[string]string {
	m := map[string]string{}
	entries := parser{b: p.blob()}
	for len(entries.b) > 0 {
		k := entries.str()
		m[k] = entries.str()
	}
	p.bad = p.bad || entries.bad
	return m
}

func (p *parser) record() (op byte, content parser) {
	op = byte(p.uint(1))
	return op, parser{b: p.take(p.u64())}
}

func (p *parser) schema() *Schema {
	return &Schema{ID: p.u16(), Name: p.str(), Encoding: p.str(), Data: slices.Clone(p.blob())}
}

func (p *parser) channel() *Channel {
	return &Channel{ID: p.u16(), SchemaID: p.u16(), Topic: p.str(), Encoding: p.str(), Metadata: p.dict()}
}
