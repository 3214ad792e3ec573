package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"syscall"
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
)

// A Grant is the outcome of a login that succeeded.
type Grant struct {
	// User is empty for an anonymous client.
	User string
	// Holds, if set, reports whether the login would still succeed. It is asked when the policy changes.
	Holds func() bool
}

// An authenticator checks the credentials in a Connect.
type authenticator func(context.Context, *packet.Login) (Grant, *packet.Error)

// A conn has one goroutine that reads, and a second only while there is something to write.
type conn struct {
	b      *Broker
	net    net.Conn
	socket syscall.RawConn // nil under TLS and WebSocket
	in     input
	cancel context.CancelFunc // ends the reader's waiting

	// Under the broker's lock.
	state    *engine.Conn
	grant    Grant
	flushing bool
	cutoff   *time.Timer

	flushed chan struct{} // closed after the last write
}

// serve speaks MQTT on a connection until it ends, and closes it.
func (b *Broker) serve(network net.Conn, authenticate authenticator) {
	defer network.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	c := &conn{b: b, net: network, in: input{net: network, budgets: b.budgets}, cancel: cancel, flushed: make(chan struct{})}
	if tcp, ok := network.(*net.TCPConn); ok {
		c.socket, _ = tcp.SyscallConn() // it does as well without
	}
	var loginSize int
	b.Do(func(e *engine.Engine) {
		if b.conns != nil && len(b.conns) < b.limits.Connections+maxOpening {
			c.state, b.conns[c] = e.Accept(network.RemoteAddr().String(), c.wake), true
			loginSize = min(maxLoginSize, b.limits.PacketBytes)
			b.serving.Add(1)
		}
	})
	if c.state == nil {
		b.warn.Warn("a connection is closed unanswered", "client", network.RemoteAddr())
		return
	}
	defer b.serving.Done()
	c.in.resize(minRead)
	err := c.login(ctx, loginSize, authenticate)
	if err == nil {
		err = c.receive(ctx)
	}
	c.in.free()
	c.finish(err)
}

func (c *conn) login(ctx context.Context, limit int, authenticate authenticator) error {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if err := c.in.allow(loginTimeout); err != nil {
		return err
	}
	if secure, ok := c.net.(*tls.Conn); ok {
		if err := secure.HandshakeContext(ctx); err != nil {
			c.b.warn.Warn("a TLS handshake failed", "client", c.net.RemoteAddr(), "error", err)
			return errors.Join(net.ErrClosed, c.net.Close())
		}
	}
	var frame []byte
	var refusal *packet.Error
	for frame == nil && refusal == nil {
		if err := c.in.read(ctx, c.b.budgets.logins); err != nil {
			return err
		}
		frame, refusal = packet.Split(c.in.bytes, limit)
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
	c.in.consume(len(frame))
	return nil
}

func (c *conn) receive(ctx context.Context) error {
	var direct []*conn
	for first := true; ; first = false {
		var used int
		var more, closed bool
		behind := c.b.change(func(*engine.Engine) {
			if len(c.in.bytes) <= lightRead {
				c.b.direct = &direct
			}
			if c.in.single() {
				used, more = c.state.Adopt(c.in.bytes)
			} else {
				used, more = c.state.Receive(c.in.bytes)
			}
			closed, c.b.direct = c.state.Closed(), nil
		})
		for _, woken := range direct {
			woken.flushDirectly()
		}
		if direct = slices.Delete(direct, 0, len(direct)); behind {
			c.b.awaitDisk()
		}
		if closed {
			return nil
		}
		// Only a whole packet is a sign of life.
		if used > 0 || first {
			if err := c.in.allow(c.state.Patience()); err != nil {
				return err
			}
		}
		if c.in.consume(used); more || used >= maxRead/2 {
			runtime.Gosched() // so that writers and other readers keep up with a flood
		}
		if more {
			continue
		}
		if err := c.in.read(ctx, c.b.budgets.packets); err != nil {
			return err
		}
	}
}

func (c *conn) finish(err error) {
	cause, refused := errors.AsType[*packet.Error](err)
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		cause = &packet.Error{Reason: packet.KeepAliveTimeout}
	}
	c.b.Do(func(*engine.Engine) { c.state.Close(cause) })
	if err == nil || refused {
		// Closing with bytes unread would reset the connection, and the client might never see why.
		_, _ = io.Copy(io.Discard, c.net)
	}
	<-c.flushed
	c.b.Do(func(*engine.Engine) {
		c.cutoff.Stop()
		delete(c.b.conns, c)
	})
}
