package broker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

const (
	// loginTimeout covers the handshakes, the Connect packet and the check of its password.
	loginTimeout = 10 * time.Second
	maxLoginSize = 256 << 10
	// maxOpening is how many connections beyond the limit may be waiting for their answer.
	maxOpening = 1024
	// linger is how long a client has to read its last packets.
	linger = 2 * time.Second

	minRead, maxRead = 512, 64 << 10
)

// A Grant is the outcome of a login that succeeded.
type Grant struct {
	// User is empty for an anonymous client.
	User string
	// Holds, if set, reports whether the login would still succeed. It is asked when the policy changes.
	Holds func() bool
}

// An Authenticator checks the credentials in a Connect.
type Authenticator func(context.Context, *packet.Login) (Grant, *packet.Error)

// A conn has one goroutine that reads, and a second only while there is something to write.
type conn struct {
	b   *Broker
	net net.Conn
	in  []byte // read, and not yet handled

	// Under the broker's lock.
	state    *engine.Conn
	grant    Grant
	flushing bool
	cutoff   *time.Timer

	flushed chan struct{} // closed after the last write
}

// Serve speaks MQTT on a connection until it ends, and closes it.
func (b *Broker) Serve(network net.Conn, authenticate Authenticator) {
	defer network.Close()
	c := &conn{b: b, net: network, in: make([]byte, 0, minRead), flushed: make(chan struct{})}
	var loginSize int
	b.Do(func(e *engine.Engine) {
		if b.conns != nil && len(b.conns) < b.limits.Connections+maxOpening {
			c.state, b.conns[c] = e.Accept(network.RemoteAddr().String(), c.wake), true
			loginSize = min(maxLoginSize, b.limits.PacketBytes)
			b.serving.Add(1)
		}
	})
	if c.state == nil {
		return
	}
	defer b.serving.Done()
	err := c.login(loginSize, authenticate)
	if err == nil {
		err = c.receive()
	}
	c.finish(err)
}

func (c *conn) login(limit int, authenticate Authenticator) error {
	ctx, cancel := context.WithTimeout(context.Background(), loginTimeout)
	defer cancel()
	if err := c.net.SetReadDeadline(time.Now().Add(loginTimeout)); err != nil {
		return err
	}
	var frame []byte
	var refusal *packet.Error
	for frame == nil && refusal == nil {
		if err := c.read(); err != nil {
			return err
		}
		frame, refusal = packet.Split(c.in, limit)
	}
	var p packet.Packet
	var grant Grant
	if refusal == nil {
		refusal = p.Parse(frame, packet.V311)
	}
	if refusal == nil && p.Login != nil {
		grant, refusal = authenticate(ctx, p.Login)
	}
	c.b.add(func(*engine.Engine) {
		if c.grant = grant; grant.Holds != nil && !grant.Holds() { // the policy changed during the check
			refusal = &packet.Error{Reason: packet.NotAuthorized}
		}
		c.state.Connect(&p, grant.User, refusal)
	})
	c.consume(len(frame))
	return nil
}

func (c *conn) receive() error {
	for first := true; ; first = false {
		var used int
		var more, closed bool
		var deadline time.Time
		c.b.add(func(*engine.Engine) {
			used, more = c.state.Receive(c.in)
			closed = c.state.Closed()
		})
		if closed {
			return nil
		}
		if patience := c.state.Patience(); patience > 0 {
			deadline = time.Now().Add(patience)
		}
		// Only a whole packet is a sign of life.
		if used > 0 || first {
			if err := c.net.SetReadDeadline(deadline); err != nil {
				return err
			}
		}
		if c.consume(used); more || used >= maxRead/2 {
			runtime.Gosched() // so that writers and other readers keep up with a flood
		}
		if more {
			continue
		}
		if err := c.read(); err != nil {
			return err
		}
	}
}

// read appends to c.in, which grows only as bytes come.
func (c *conn) read() error {
	if len(c.in) == cap(c.in) {
		c.resize(2 * cap(c.in))
	}
	n, err := c.net.Read(c.in[len(c.in):cap(c.in)])
	if c.in = c.in[:len(c.in)+n]; n > 0 {
		return nil
	}
	return err
}

// consume drops handled bytes, and fits the buffer to the traffic so that quiet connections cost little.
func (c *conn) consume(used int) {
	if used == 0 {
		return
	}
	filled, size := len(c.in), cap(c.in)
	c.in = c.in[:copy(c.in, c.in[used:])]
	switch {
	case filled == size && size < maxRead:
		c.resize(2 * size)
	case size > maxRead && len(c.in) < maxRead:
		c.resize(maxRead)
	case filled < size/16 && size > minRead:
		c.resize(size / 2)
	}
}

func (c *conn) resize(size int) { c.in = append(make([]byte, 0, size), c.in...) }

// wake is called by the engine, under the lock.
func (c *conn) wake() {
	if c.state.Closed() && c.cutoff == nil {
		c.cutoff = time.AfterFunc(linger, func() { _ = c.net.Close() })
	}
	if !c.flushing {
		c.flushing = true
		go c.flush()
	}
}

func (c *conn) flush() {
	var out []byte
	var gate uint64
	for closed := false; ; {
		c.b.Do(func(*engine.Engine) {
			out, gate = c.state.Take(out)
			closed = c.state.Closed()
			c.flushing = len(out) > 0 || closed
		})
		if len(out) == 0 && !closed {
			return
		}
		if len(out) == 0 || !c.write(out, gate) {
			break
		}
	}
	// The reader goes on to the end of what the client sent, which may hold messages and a Disconnect.
	if half, ok := c.net.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // the cutoff closes it in any case
	} else {
		_ = c.net.Close()
	}
	close(c.flushed)
}

func (c *conn) write(out []byte, gate uint64) bool {
	if c.b.awaitBatch(gate) != nil {
		return false
	}
	_, err := c.net.Write(out)
	return err == nil
}

func (c *conn) finish(err error) {
	var cause *packet.Error
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		cause = &packet.Error{Reason: packet.KeepAliveTimeout}
	}
	c.b.Do(func(*engine.Engine) { c.state.Close(cause) })
	if err == nil {
		// Closing with bytes unread would reset the connection, and the client might never see why.
		_, _ = io.Copy(io.Discard, c.net)
	}
	<-c.flushed
	c.b.Do(func(*engine.Engine) {
		c.cutoff.Stop()
		delete(c.b.conns, c)
	})
}
