package mcap

import (
	"bytes"
	"errors"
	"fmt"
)

const (
	// chunkHeadSize covers a chunk's fields up to its data, with a compression
	// name of up to four letters.
	chunkHeadSize = prefixSize + 3*8 + 4 + 4 + len("zstd") + 8
	searchStep    = 64 << 10
)

var errEnd = errors.New("end of data")

// scan goes through a file that has no usable summary. After damage it goes on
// from the next thing that looks like a chunk.
func (r *Reader) scan() error {
	offset := int64(len(magic))
	head, err := r.read(0, offset)
	if err != nil && !errors.Is(err, ErrCutShort) {
		return err
	}
	marked := string(head) == magic
	var c cursor
	for sound := offset; offset < r.size; {
		length, err := r.scanRecord(offset, &c)
		if errors.Is(err, errEnd) {
			break
		}
		if err == nil {
			// Only a chunk proves its own length. If any other record had a
			// wrong one, the search must cover what it claimed.
			if offset += length; c.ref != nil {
				sound = offset
			}
			continue
		}
		next := r.findChunk(sound)
		if next == offset {
			next = r.findChunk(offset + 1)
		}
		if next < offset {
			offset = sound
		}
		r.Damage = append(r.Damage, Damage{Offset: offset, Length: next - offset, Err: err})
		offset, sound = next, next
	}
	if !marked && len(r.chunks) == 0 {
		return ErrNotMCAP
	}
	return nil
}

// scanRecord takes in one record and returns its length. It leaves c.ref set if
// that was a chunk.
func (r *Reader) scanRecord(offset int64, c *cursor) (int64, error) {
	c.ref = nil
	prefix, err := r.read(offset, max(prefixSize, min(int64(chunkHeadSize), r.size-offset)))
	if err != nil {
		return 0, fmt.Errorf("a record is %w", err)
	}
	op, content := prefix[0], le.Uint64(prefix[1:])
	if content > uint64(r.size-offset-prefixSize) {
		return 0, fmt.Errorf("a record is %w", ErrCutShort)
	}
	length := prefixSize + int64(content)
	switch {
	case op == opChunk || shapedAsChunk(prefix):
		return length, r.scanChunk(&chunkRef{offset: offset, length: length}, c)
	case op == opDataEnd && content == 4:
		return length, errEnd
	case op == opMessage:
		return length, errors.New("messages outside chunks are not read")
	case op == opSchema, op == opChannel, op == opMetadata:
		err = r.readNote(offset, length)
	case op != opHeader && op != opMessageIndex && op != opAttachment && op < 0x80:
		err = errMalformed
	}
	if err != nil {
		return length, fmt.Errorf("a record is %w", err)
	}
	return length, nil
}

func (r *Reader) scanChunk(ref *chunkRef, c *cursor) error {
	if err := r.load(ref, c); err != nil || len(c.entries) == 0 {
		return err
	}
	for _, e := range c.entries {
		id := c.message(e).Channel
		r.Counts[id]++
		ref.channels.add(id)
	}
	ref.span = span{c.entries[0].time, c.entries[len(c.entries)-1].time}
	r.chunks = append(r.chunks, ref)
	return nil
}

// shapedAsChunk reports whether the lengths at the start of a record agree as
// those of a chunk do, whatever its opcode.
func shapedAsChunk(record []byte) bool {
	p := parser{b: record[1:]}
	length := p.u64()
	p.take(3*8 + 4)
	name := uint64(len(p.blob()))
	stored := p.u64()
	return !p.bad && name <= 4 && length == 3*8+4+4+name+8+stored
}

// findChunk returns the offset of the next chunk, or the size of the file.
func (r *Reader) findChunk(from int64) int64 {
	for ; from < r.size; from += searchStep {
		b, err := r.read(from, min(int64(searchStep+chunkHeadSize), r.size-from))
		if err != nil {
			continue // a bad sector
		}
		for i := 0; ; i++ {
			skip := bytes.IndexByte(b[i:], opChunk)
			if i += skip; skip < 0 || i >= searchStep {
				break
			}
			if shapedAsChunk(b[i:]) {
				return from + int64(i)
			}
		}
	}
	return r.size
}
