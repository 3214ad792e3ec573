package source

import (
	"bytes"
	"context"
	"io"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/content"
)

// A cutter cuts a stream into blocks, by size and by time.
type cutter struct {
	reads <-chan read
	rest  read // what did not fit the block before
}

type read struct {
	data []byte
	err  error
}

// newCutter reads in the background, until the input fails or ctx ends.
func newCutter(ctx context.Context, input io.Reader) *cutter {
	reads := make(chan read)
	go func() {
		buffer := make([]byte, content.LiveBlockSize)
		for {
			n, err := input.Read(buffer)
			select {
			case reads <- read{bytes.Clone(buffer[:n]), err}:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return &cutter{reads: reads}
}

// next returns the data of a block, and with the last one an error.
func (c *cutter) next(ctx context.Context) (block []byte, err error) {
	due := time.NewTimer(quietTime)
	defer due.Stop()
	for {
		n := min(len(c.rest.data), content.LiveBlockSize-len(block))
		if len(block) == 0 && n > 0 {
			due.Reset(gatherTime)
		}
		if block, c.rest.data = append(block, c.rest.data[:n]...), c.rest.data[n:]; len(c.rest.data) == 0 && c.rest.err != nil {
			return block, c.rest.err
		} else if len(block) == content.LiveBlockSize {
			return block, nil
		}
		select {
		case c.rest = <-c.reads:
		case <-due.C:
			return block, nil
		case <-ctx.Done():
			return block, ctx.Err()
		}
	}
}
