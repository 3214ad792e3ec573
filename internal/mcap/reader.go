package mcap

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// maxNotesSize bounds the schemas, channels and metadata of a file, which are all
// kept. Compression, or an index that repeats itself, fits any amount in a small file.
const maxNotesSize = 256 << 20

// ErrNotMCAP means that a file has nothing of the format in it.
var ErrNotMCAP = errors.New("not an MCAP file")

// ErrCutShort is wrapped by the damage of a record that runs past the end of the file.
var ErrCutShort = errors.New("cut short")

var (
	errMalformed = errors.New("malformed")
	errTooLarge  = fmt.Errorf("over the limit of %d MiB", maxRecordSize>>20)
	errTooMany   = fmt.Errorf("past the limit of %d MiB of schemas, channels and metadata", maxNotesSize>>20)
)

// Damage is a part of a file that could not be read.
type Damage struct {
	Offset, Length int64
	Err            error
	// Start and End are the times of the messages that were there, if known.
	Start, End uint64
}

// A Reader reads one file. It is not safe for concurrent use.
type Reader struct {
	Schemas  map[uint16]*Schema
	Channels map[uint16]*Channel
	Metadata []Metadata
	// Counts holds the number of messages of each channel.
	Counts map[uint16]uint64
	// Indexed says that the file ends in a sound summary. Chunks are then checked
	// only as they are read. Otherwise Open has been through all of them.
	Indexed bool
	// Damage grows as it is found.
	Damage []Damage

	in     io.ReaderAt
	size   int64
	chunks []*chunkRef
	zstd   *zstd.Decoder
	stored []byte
	noted  int // bytes of the schemas, channels and metadata that are kept
}

// A chunkRef is the place of a chunk with messages.
type chunkRef struct {
	span
	offset, length int64
	channels       channelMask
	damaged        bool
}

// A channelMask has a bit for each of some channels, which others share.
type channelMask uint64

const allChannels = ^channelMask(0)

func (m *channelMask) add(id uint16) { *m |= 1 << (id % 64) }

// Open reads what a file says about itself.
func Open(in io.ReaderAt, size int64) (*Reader, error) {
	dec, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxRecordSize))
	if err != nil {
		return nil, err
	}
	blank := func() *Reader {
		return &Reader{
			in: in, size: size, zstd: dec,
			Schemas: map[uint16]*Schema{}, Channels: map[uint16]*Channel{}, Counts: map[uint16]uint64{},
		}
	}
	r := blank()
	if r.Indexed = r.readSummary() == nil; r.Indexed {
		return r, nil
	}
	r = blank()
	return r, r.scan()
}

// Span returns the times of the first and last message.
func (r *Reader) Span() (start, end uint64) {
	var s span
	for i, c := range r.chunks {
		s.include(c.start, i == 0)
		s.include(c.end, false)
	}
	return s.start, s.end
}

// read returns bytes that are good until its next call.
func (r *Reader) read(offset, length int64) ([]byte, error) {
	switch {
	case offset < 0 || length < 0 || length > r.size-offset:
		return nil, ErrCutShort
	case length > maxRecordSize:
		return nil, errTooLarge
	}
	r.stored = slices.Grow(r.stored[:0], int(length))[:length]
	_, err := io.ReadFull(io.NewSectionReader(r.in, offset, length), r.stored)
	return r.stored, err
}

func (r *Reader) readSummary() error {
	const tail = int64(footerSize + len(magic))
	b, err := r.read(r.size-tail, tail)
	if err != nil {
		return err
	}
	p := parser{b: b}
	op, footer := p.record()
	start, _, crc := int64(footer.u64()), footer.u64(), footer.u32()
	// Without its checksum a summary is less to be trusted than a scan.
	if op != opFooter || string(p.b) != magic || start == 0 || crc == 0 {
		return errMalformed
	}
	end := r.size - tail
	if start < 0 || start > end {
		return errMalformed
	}
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, io.NewSectionReader(r.in, start, end-start+footerSize-4)); err != nil {
		return err
	}
	if sum.Sum32() != crc {
		return errMalformed
	}
	return r.parseSummary(bufio.NewReaderSize(io.NewSectionReader(r.in, start, end-start), searchStep), end-start)
}

// nextRecord reads one record, of at most the given size, into the memory of buf.
func nextRecord(in io.Reader, most int64, buf []byte) ([]byte, error) {
	buf = slices.Grow(buf[:0], prefixSize)[:prefixSize]
	if _, err := io.ReadFull(in, buf); err != nil {
		return nil, err
	}
	length := le.Uint64(buf[1:])
	if length > uint64(min(most, maxRecordSize)-prefixSize) {
		return nil, errMalformed
	}
	buf = slices.Grow(buf, int(length))[:prefixSize+length]
	_, err := io.ReadFull(in, buf[prefixSize:])
	return buf, err
}

// parseSummary takes a record at a time, since a summary can be far larger than what is kept of it.
func (r *Reader) parseSummary(in io.Reader, size int64) (err error) {
	counted, total := false, uint64(0)
	for b := []byte(nil); size > 0; size -= int64(len(b)) {
		if b, err = nextRecord(in, size, b); err != nil {
			return err
		}
		op, p := b[0], parser{b: b[prefixSize:]}
		switch op {
		case opChunkIndex:
			c := &chunkRef{span: span{p.u64(), p.u64()}, offset: int64(p.u64()), length: int64(p.u64())}
			for offsets := p.blob(); len(offsets) >= 2+8; offsets = offsets[2+8:] {
				c.channels.add(le.Uint16(offsets))
			}
			if c.channels != 0 || c.end > 0 {
				c.channels = cmp.Or(c.channels, allChannels)
				r.chunks = append(r.chunks, c)
			}
		case opStatistics:
			counted, total = true, p.u64()
			p.take(2 + 4*4 + 2*8)
			for counts := (parser{b: p.blob()}); len(counts.b) > 0; {
				id := counts.u16()
				r.Counts[id] = counts.u64()
			}
		case opMetadataIndex:
			offset, length := int64(p.u64()), int64(p.u64())
			if err := r.readNote(offset, length); err != nil {
				r.Damage = append(r.Damage, Damage{Offset: offset, Length: length, Err: fmt.Errorf("metadata is %w", err)})
			}
		default:
			if err := r.note(op, &p); err != nil {
				return err
			}
		}
		if p.bad {
			return errMalformed
		}
	}
	if !counted || len(r.chunks) == 0 && total > 0 {
		return errMalformed // it does not index all that there is
	}
	return nil
}

// readNote takes in a record that describes messages or the file.
func (r *Reader) readNote(offset, length int64) error {
	b, err := r.read(offset, length)
	if err != nil {
		return err
	}
	whole := parser{b: b}
	op, p := whole.record()
	if whole.bad {
		return errMalformed
	}
	return r.note(op, &p)
}

// note keeps the first sound copy of a schema or channel, and all metadata.
func (r *Reader) note(op byte, p *parser) error {
	size, peek := len(p.b), *p
	switch id := peek.u16(); {
	case op != opSchema && op != opChannel && op != opMetadata:
		return nil
	case op == opSchema && (id == 0 || r.Schemas[id] != nil), op == opChannel && r.Channels[id] != nil:
		return nil
	case size > maxNotesSize-r.noted:
		return errTooMany
	}
	switch op {
	case opSchema:
		if s := p.schema(); !p.bad {
			r.Schemas[s.ID] = s
		}
	case opChannel:
		if c := p.channel(); !p.bad {
			r.Channels[c.ID] = c
		}
	default:
		if m := (Metadata{Name: p.str(), Values: p.dict()}); !p.bad {
			r.Metadata = append(r.Metadata, m)
		}
	}
	if p.bad {
		return errMalformed
	}
	r.noted += size
	return nil
}

// unpack returns the checked records of a chunk, in buf's memory if they fit.
func (r *Reader) unpack(c *chunkRef, buf []byte) ([]byte, error) {
	b, err := r.read(c.offset, c.length)
	if err != nil {
		return nil, fmt.Errorf("a chunk is %w", err)
	}
	whole := parser{b: b}
	op, p := whole.record()
	p.take(2 * 8)
	size, crc, compression, data := p.u64(), p.u32(), p.str(), p.take(p.u64())
	switch {
	case op != opChunk || p.bad:
		return nil, fmt.Errorf("a chunk is %w", errMalformed)
	case compression == "":
		buf = append(buf[:0], data...)
	case compression == "zstd":
		if buf, err = r.zstd.DecodeAll(data, buf[:0]); err != nil {
			return nil, fmt.Errorf("a chunk does not decompress: %w", err)
		}
	default:
		return nil, fmt.Errorf("a chunk has compression %.20q, and only zstd is known", compression)
	}
	if uint64(len(buf)) != size || crc != 0 && crc32.ChecksumIEEE(buf) != crc {
		return nil, errors.New("a chunk fails its checksum")
	}
	return buf, nil
}
