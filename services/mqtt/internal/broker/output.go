package broker

import (
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
)

const (
	// A reader that got at most lightRead bytes writes to up to maxDirect connections itself,
	// as waking another thread takes longer than that. Under load other goroutines write beside it.
	lightRead = 8 << 10
	maxDirect = 4
)

// An output is one piece of what a connection is sent.
type output struct {
	bytes   []byte
	written int
	gate    uint64 // the batch that must be stored first, or 0
	closed  bool   // the connection has ended
}

// wake is called by the engine, under the lock.
func (c *conn) wake() {
	if c.state.Closed() && c.cutoff == nil {
		c.cancel()
		c.cutoff = time.AfterFunc(linger, func() { _ = c.net.Close() })
	}
	if c.flushing {
		return
	}
	c.flushing = true
	if direct := c.b.direct; direct != nil && len(*direct) < maxDirect && c.socket != nil {
		*direct = append(*direct, c)
	} else {
		go func() { c.flush(c.take(nil)) }()
	}
}

// take returns what to write after sent. Once that is nothing, and not closed, the next wake starts another writer.
func (c *conn) take(sent []byte) (out output) {
	c.b.Do(func(*engine.Engine) {
		if out.bytes, out.gate = c.state.Take(sent); out.gate <= c.b.batch {
			out.gate = 0
		}
		out.closed = c.state.Closed()
		c.flushing = len(out.bytes) > 0 || out.closed
	})
	return out
}

// flushDirectly writes what needs no waiting, for the disk or for the client, and leaves the rest to a goroutine.
func (c *conn) flushDirectly() {
	out := c.take(nil)
	if len(out.bytes) > 0 && out.gate == 0 {
		if out.written = writeNow(c.socket, out.bytes); out.written == len(out.bytes) {
			out = c.take(out.bytes)
		}
	}
	if len(out.bytes) > 0 || out.closed {
		go c.flush(out)
	}
}

func (c *conn) flush(out output) {
	for len(out.bytes) > 0 && c.write(out) {
		out = c.take(out.bytes)
	}
	if len(out.bytes) == 0 && !out.closed {
		return
	}
	// The reader goes on to the end of what the client sent, which may hold messages and a Disconnect.
	if half, ok := c.net.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // the cutoff closes it in any case
	} else {
		_ = c.net.Close()
	}
	close(c.flushed)
}

func (c *conn) write(out output) bool {
	if c.b.Await(out.gate) != nil {
		return false
	}
	_, err := c.net.Write(out.bytes[out.written:])
	return err == nil
}
