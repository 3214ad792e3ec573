package mcap

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/zstd"
)

const (
	// chunkSize is the size of the messages at which a chunk ends, and so what one
	// damaged byte costs.
	chunkSize = 1 << 20
	// maxChunkNotes is how much a chunk may hold besides, of schemas and channels.
	maxChunkNotes = 16 << 20
)

// ErrFull means that a file has used all its schema or channel ids.
var ErrFull = errors.New("an MCAP file holds at most 65,535 channels, and as many schemas")

// A Writer writes one file. Its first write error sticks. It is not safe for
// concurrent use.
type Writer struct {
	// Uncompressed may change at any time, and applies from the open chunk on.
	Uncompressed bool
	// TempDir is where a large index waits for Close. Empty means the system's folder.
	TempDir string

	out    io.Writer
	err    error
	offset uint64
	crc    uint32
	zstd   *zstd.Encoder

	schemas  []*Schema
	channels []*writerChannel
	messages uint64
	span     span

	chunk     builder
	chunkSpan span
	chunkData int // how much of it is messages
	inChunk   []*writerChannel
	packed    []byte
	indexes   builder

	chunks, metadata uint32
	chunkIndex       spool
	metadataIndex    builder
}

type writerChannel struct {
	id     uint16
	record builder
	count  uint64
	index  builder // of its messages in the open chunk
}

// NewWriter starts a file.
func NewWriter(out io.Writer, profile, library string) (*Writer, error) {
	enc, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(chunkSize))
	if err != nil {
		return nil, err
	}
	w := &Writer{out: out, zstd: enc}
	w.write(builder(magic).record(opHeader, builder{}.str(profile).str(library)))
	return w, w.err
}

func (w *Writer) write(b []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(b)
		w.offset += uint64(len(b))
		w.crc = crc32.Update(w.crc, crc32.IEEETable, b)
	}
}

// Size returns how many bytes have been written.
func (w *Writer) Size() uint64 { return w.offset }

// AddSchema gives s an id, and returns it.
func (w *Writer) AddSchema(s Schema) (uint16, error) {
	if len(w.schemas) == math.MaxUint16 {
		return 0, ErrFull
	}
	s.ID = uint16(len(w.schemas) + 1)
	w.schemas = append(w.schemas, &s)
	w.chunk = w.chunk.schema(&s)
	return s.ID, w.flushIfFull()
}

// AddChannel gives c an id, and returns it.
func (w *Writer) AddChannel(c Channel) (uint16, error) {
	if len(w.channels) == math.MaxUint16 {
		return 0, ErrFull
	}
	c.ID = uint16(len(w.channels) + 1)
	added := &writerChannel{id: c.ID, record: builder{}.channel(&c)}
	w.channels = append(w.channels, added)
	w.chunk = append(w.chunk, added.record...)
	return c.ID, w.flushIfFull()
}

// Write adds a message to a channel that AddChannel returned. It copies the data.
func (w *Writer) Write(m Message) error {
	if len(m.Data) > MaxMessageSize {
		return fmt.Errorf("a message of %d bytes is over the limit of %d", len(m.Data), MaxMessageSize)
	}
	c := w.channels[m.Channel-1]
	w.chunkSpan.include(m.Time, len(w.inChunk) == 0)
	w.span.include(m.Time, w.messages == 0)
	if len(c.index) == 0 {
		w.inChunk = append(w.inChunk, c)
		w.chunk = append(w.chunk, c.record...)
	}
	c.index = c.index.u64(m.Time).u64(uint64(len(w.chunk)))
	c.count++
	w.messages++
	w.chunkData += prefixSize + messageSize + len(m.Data)
	b := w.chunk.u8(opMessage).u64(uint64(messageSize + len(m.Data)))
	w.chunk = append(b.u16(m.Channel).u32(m.Sequence).u64(m.Time).u64(m.Time), m.Data...)
	return w.flushIfFull()
}

// WriteMetadata writes m at once.
func (w *Writer) WriteMetadata(m Metadata) error {
	record := builder{}.record(opMetadata, builder{}.str(m.Name).dict(m.Values))
	w.metadataIndex = w.metadataIndex.record(opMetadataIndex, builder{}.u64(w.offset).u64(uint64(len(record))).str(m.Name))
	w.metadata++
	w.write(record)
	return w.err
}

func (w *Writer) flushIfFull() error {
	if w.chunkData < chunkSize && len(w.chunk)-w.chunkData < maxChunkNotes {
		return w.err
	}
	return w.Flush()
}

// Flush ends the open chunk, so that a reader finds all that was written even if
// Close is never called.
func (w *Writer) Flush() error {
	if len(w.chunk) == 0 {
		return w.err
	}
	compression, data := "", []byte(w.chunk)
	if !w.Uncompressed {
		w.packed = w.zstd.EncodeAll(w.chunk, w.packed[:0])
		compression, data = "zstd", w.packed
	}
	start, size, stored := w.offset, uint64(len(w.chunk)), uint64(len(data))
	times := builder{}.u64(w.chunkSpan.start).u64(w.chunkSpan.end)
	head := slices.Clone(times).u64(size).u32(crc32.ChecksumIEEE(w.chunk)).str(compression).u64(stored)
	w.write(append(builder{opChunk}.u64(uint64(len(head))+stored), head...))
	w.write(data)
	entry := times.u64(start).u64(w.offset - start)
	entry = entry.blob(w.writeMessageIndexes()).u64(uint64(len(w.indexes))).str(compression).u64(stored).u64(size)
	w.chunkIndex.tail = w.chunkIndex.tail.record(opChunkIndex, entry)
	w.chunkIndex.spill(w.TempDir)
	w.chunks++
	w.chunk, w.inChunk, w.chunkSpan, w.chunkData = w.chunk[:0], w.inChunk[:0], span{}, 0
	return w.err
}

// writeMessageIndexes returns the map from channel to the offset of its index.
func (w *Writer) writeMessageIndexes() (offsets builder) {
	w.indexes = w.indexes[:0]
	for _, c := range w.inChunk {
		offsets = offsets.u16(c.id).u64(w.offset + uint64(len(w.indexes)))
		w.indexes = w.indexes.u8(opMessageIndex).u64(uint64(2 + 4 + len(c.index))).u16(c.id).blob(c.index)
		c.index = nil // channels come and go, so none keeps memory
	}
	w.write(w.indexes)
	return offsets
}

// Close writes the summary, which ends the file. It does not close the output.
func (w *Writer) Close() error {
	defer w.chunkIndex.close()
	if err := w.Flush(); err != nil {
		return err
	}
	w.write(builder{}.record(opDataEnd, builder{}.u32(w.crc)))
	var schemas, channels, offsets builder
	for _, s := range w.schemas {
		schemas = schemas.schema(s)
	}
	for _, c := range w.channels {
		channels = append(channels, c.record...)
	}
	summaryStart := w.offset
	w.crc = 0
	for _, group := range []struct {
		op byte
		spool
	}{
		{opSchema, spool{tail: schemas}}, {opChannel, spool{tail: channels}}, {opStatistics, spool{tail: w.statistics()}},
		{opChunkIndex, w.chunkIndex}, {opMetadataIndex, spool{tail: w.metadataIndex}},
	} {
		start := w.offset
		if err := group.copyTo(w.write); err != nil {
			return err
		}
		if w.offset > start {
			offsets = offsets.record(opSummaryOffset, builder{group.op}.u64(start).u64(w.offset-start))
		}
	}
	w.write(offsets.u8(opFooter).u64(footerSize - prefixSize).u64(summaryStart).u64(w.offset))
	w.write(append(builder{}.u32(w.crc), magic...))
	return w.err
}

func (w *Writer) statistics() builder {
	var counts builder
	for _, c := range w.channels {
		counts = counts.u16(c.id).u64(c.count)
	}
	const attachments = 0
	return builder{}.record(opStatistics, builder{}.u64(w.messages).
		u16(uint16(len(w.schemas))).u32(uint32(len(w.channels))).u32(attachments).u32(w.metadata).u32(w.chunks).
		u64(w.span.start).u64(w.span.end).blob(counts))
}
