package mcap

import (
	"io"
	"os"
)

// spoolMemory is how much of a spool stays in memory.
const spoolMemory = 1 << 20

// A spool holds the chunk index until the file ends. That takes ten bytes for each
// channel of each chunk, which with many topics is gigabytes a day.
type spool struct {
	tail   builder
	file   *os.File
	stored int64
}

// spill moves the tail to a file in dir, once it is large. If that fails the tail
// stays, which is better than ending a recording.
func (s *spool) spill(dir string) {
	if len(s.tail) < spoolMemory {
		return
	}
	if s.file == nil {
		var err error
		if s.file, err = os.CreateTemp(dir, ".mcap-index-"); err != nil {
			return
		}
		_ = os.Remove(s.file.Name()) // so that a kill leaves nothing; Windows must wait for close
	}
	if _, err := s.file.WriteAt(s.tail, s.stored); err == nil {
		s.stored, s.tail = s.stored+int64(len(s.tail)), s.tail[:0]
	}
}

// copyTo passes on all that s holds, in pieces.
func (s *spool) copyTo(write func([]byte)) error {
	piece := make([]byte, min(s.stored, spoolMemory))
	for at := int64(0); at < s.stored; at += spoolMemory {
		piece = piece[:min(s.stored-at, spoolMemory)]
		if _, err := io.ReadFull(io.NewSectionReader(s.file, at, spoolMemory), piece); err != nil {
			return err
		}
		write(piece)
	}
	write(s.tail)
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed now
		_ = os.Remove(s.file.Name())
	}
}
