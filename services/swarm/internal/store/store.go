// Package store keeps verified blocks on disk: those of a file that is being
// fetched, the newest of a live channel, and a cache's share of many channels.
package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// ErrAbsent is the error for a block that is not held.
var ErrAbsent = errors.New("the block is not held")

// A Source has blocks of one channel. It is safe for concurrent use.
type Source interface {
	// Held returns which blocks it has.
	Held() interval.Set
	// End returns the number after that of the channel's last block, or 0 if it
	// is not known.
	End() int64
	// Get fills b, whose memory it reuses.
	Get(index int64, b *swarmmsg.Block) error
}

// A Store is a Source that takes more blocks.
type Store interface {
	Source
	// Put keeps a copy of a block that has been verified.
	Put(b *swarmmsg.Block, place content.Place) error
}

// Resize returns b with length n, in the same memory if that is large enough.
func Resize(b []byte, n int) []byte { return slices.Grow(b[:0], n)[:n] }

// A slotFile is a line that names its format, and then slots of equal size. A slot
// is a block's number (8 bytes) and the lengths of its data (4) and proof (2),
// little-endian, then room for the proof, and then perhaps room for the data.
type slotFile struct {
	*os.File
	format              string
	proofRoom, dataRoom int
}

const slotHeader = 8 + 4 + 2

// open opens or makes the file, and refuses one of another format.
func (s *slotFile) open(path string) (err error) {
	if s.File, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	found := make([]byte, len(s.format))
	if n, readErr := s.ReadAt(found, 0); n == 0 && errors.Is(readErr, io.EOF) {
		_, err = s.WriteAt([]byte(s.format), 0)
	} else if string(found) != s.format {
		err = fmt.Errorf("%s does not start with %q: it is damaged, or from another version", path, s.format)
	}
	if err != nil {
		s.Close()
	}
	return err
}

func (s *slotFile) offset(slot int64) int64 {
	return int64(len(s.format)) + slot*int64(slotHeader+s.proofRoom+s.dataRoom)
}

func (s *slotFile) write(slot int64, b *swarmmsg.Block) error {
	head := make([]byte, slotHeader+s.proofRoom)
	binary.LittleEndian.PutUint64(head, uint64(b.Index))
	binary.LittleEndian.PutUint32(head[8:], uint32(len(b.Data)))
	binary.LittleEndian.PutUint16(head[12:], uint16(len(b.Proof)))
	copy(head[slotHeader:], b.Proof)
	_, err := s.WriteAt(head, s.offset(slot))
	if err == nil && s.dataRoom > 0 {
		_, err = s.WriteAt(b.Data, s.offset(slot)+int64(len(head)))
	}
	return err
}

// read fills b. Where slots hold no data, b.Data only gets its length.
func (s *slotFile) read(slot int64, b *swarmmsg.Block) error {
	head := make([]byte, slotHeader+s.proofRoom)
	if _, err := s.ReadAt(head, s.offset(slot)); err != nil {
		return err
	}
	size, proofSize := binary.LittleEndian.Uint32(head[8:]), int(binary.LittleEndian.Uint16(head[12:]))
	if size > content.FileBlockSize || proofSize > s.proofRoom {
		return fmt.Errorf("%s: slot %d is damaged", s.Name(), slot)
	}
	b.Index, b.Proof, b.Data = int64(binary.LittleEndian.Uint64(head)), head[slotHeader:][:proofSize], Resize(b.Data, int(size))
	if s.dataRoom == 0 {
		return nil
	}
	_, err := s.ReadAt(b.Data, s.offset(slot)+int64(len(head)))
	return err
}

// discard closes the file and removes it.
func (s *slotFile) discard() error { return errors.Join(s.Close(), os.Remove(s.Name())) }
