package exchange

import (
	"context"
	"errors"
	"io"

	"github.com/opscast/opscast/services/swarm/internal/store"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// A Reader reads, in order, the blocks of a channel that is being fetched.
type Reader struct {
	channel *Channel
	next    int64 // changes under the channel's lock
	block   swarmmsg.Block
}

// NewReader returns a reader that starts at a block. If it leads, the blocks ahead
// of it are fetched first, and a live channel overwrites none that it has yet to read.
func (c *Channel) NewReader(from int64, leads bool) *Reader {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &Reader{channel: c, next: from}
	if leads {
		c.readers[r] = struct{}{}
	}
	return r
}

// Close ends the reader's hold on the channel.
func (r *Reader) Close() {
	r.channel.mu.Lock()
	defer r.channel.mu.Unlock()
	delete(r.channel.readers, r)
}

// MoveTo makes another block the next to be read.
func (r *Reader) MoveTo(index int64) {
	r.channel.mu.Lock()
	defer r.channel.mu.Unlock()
	r.next = index
}

// Next waits for the next block, which is valid until the next call. It passes over
// blocks of a live channel that are no longer to be had. After the last block the
// error is [io.EOF].
func (r *Reader) Next(ctx context.Context) (*swarmmsg.Block, error) {
	for {
		progress, err := r.locate()
		if err != nil {
			return nil, err
		}
		if progress != nil {
			select {
			case <-progress:
				continue
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		if err := r.channel.source.Get(r.next, &r.block); !errors.Is(err, store.ErrAbsent) {
			r.MoveTo(r.next + 1)
			return &r.block, err
		}
	}
}

// locate moves past lost blocks. If the next one is still to come, it returns what
// to wait on.
func (r *Reader) locate() (<-chan struct{}, error) {
	c := r.channel
	c.mu.Lock()
	defer c.mu.Unlock()
	view := c.view()
	if coming := c.goal.Next(view); r.next < coming {
		r.next = min(view.Held.Next(r.next), coming)
	}
	switch {
	case view.Held.Contains(r.next):
		return nil, nil
	case view.End > 0 && r.next >= view.End:
		return nil, io.EOF
	}
	return c.progress, nil
}
