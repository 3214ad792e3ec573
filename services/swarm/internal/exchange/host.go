// Package exchange moves blocks between hosts. Each connection carries one channel,
// both ways, and is the same for nodes, caches and origins.
package exchange

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/ops/link"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	maxConnections = 1024
	maxMessage     = content.FileBlockSize + 4<<10
	dialTimeout    = 5 * time.Second
	// silenceLimit is how long one message may take. A quiet side sends an empty
	// Update every heartbeatPeriod.
	silenceLimit    = 30 * time.Second
	heartbeatPeriod = 5 * time.Second
	acceptPause     = 100 * time.Millisecond
)

var (
	// ErrUnknown means that a host has no such channel.
	ErrUnknown = errors.New("the channel is unknown")
	// ErrRefused is wrapped, with the reason, when a host refuses anything else.
	ErrRefused = errors.New("refused")
)

// A Host is a process's place in the swarm: a listening socket and a role.
type Host struct {
	Log *slog.Logger

	role      swarmmsg.GreetingRole
	number    int64
	listener  net.Listener
	load      atomic.Int32
	sent      atomic.Int64
	buffers   link.Pool
	responses sync.Pool // of *swarmmsg.Response
}

// Listen opens a host at addr.
func Listen(addr string, role swarmmsg.GreetingRole, log *slog.Logger) (*Host, error) {
	listener, err := net.Listen("tcp4", addr)
	if err != nil {
		return nil, err
	}
	h := &Host{Log: log, role: role, number: mathrand.Int64(), listener: listener}
	h.responses.New = func() any { return new(swarmmsg.Response) }
	return h, nil
}

// Addr returns the address that the host listens on.
func (h *Host) Addr() netip.AddrPort { return addrOf(h.listener.Addr()) }

// Role returns the role that the host was given.
func (h *Host) Role() swarmmsg.GreetingRole { return h.role }

// Load returns how many connections the host has accepted and still serves.
func (h *Host) Load() int32 { return h.load.Load() }

// Sent returns the bytes of the blocks that the host has sent.
func (h *Host) Sent() int64 { return h.sent.Load() }

// Close stops listening.
func (h *Host) Close() error { return h.listener.Close() }

func addrOf(a net.Addr) netip.AddrPort {
	addr := a.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(addr.Addr().Unmap(), addr.Port())
}

// A Conn is a connection between two hosts, after its Greeting.
type Conn struct {
	*link.Conn
	Remote   netip.AddrPort
	Greeting swarmmsg.Greeting
	unwatch  func() bool
}

func newConn(ctx context.Context, raw net.Conn, pool *link.Pool) *Conn {
	c := &Conn{Conn: link.New(raw, &link.Options{MaxSize: maxMessage, Timeout: silenceLimit, Pool: pool}), Remote: addrOf(raw.RemoteAddr())}
	c.unwatch = context.AfterFunc(ctx, func() { raw.Close() })
	return c
}

// Close closes the connection.
func (c *Conn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}

// Dial connects to a host. The connection closes when ctx ends.
func Dial(ctx context.Context, to string) (*Conn, error) { return dial(ctx, netip.Addr{}, to, nil) }

func dial(ctx context.Context, from netip.Addr, to string, pool *link.Pool) (*Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, LocalAddr: &net.TCPAddr{IP: from.AsSlice()}}
	raw, err := dialer.DialContext(ctx, "tcp4", to)
	if err != nil {
		return nil, err
	}
	c := newConn(ctx, raw, pool)
	if _, err := c.Receive(&c.Greeting); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Refuse tells the other end why it is not served, and returns that reason.
func (c *Conn) Refuse(why error) error {
	update := &swarmmsg.Update{State: swarmmsg.UpdateStateUnknown}
	if !errors.Is(why, ErrUnknown) {
		update.State, update.Reason = swarmmsg.UpdateStateRefused, "it failed; its log says why"
		if reason, public := strings.CutPrefix(why.Error(), ErrRefused.Error()+": "); public {
			update.Reason = reason
		}
	}
	_ = c.Send(update) // the connection is given up either way
	return why
}

// Refusal returns the error that an Update stands for, if any.
func Refusal(u *swarmmsg.Update) error {
	switch u.State {
	case swarmmsg.UpdateStateUnknown:
		return ErrUnknown
	case swarmmsg.UpdateStateRefused:
		return fmt.Errorf("%w: %q", ErrRefused, u.Reason)
	}
	return nil
}

// A Service is what a host does for those who connect to it. The text of an error
// reaches them only if it starts with [ErrRefused].
type Service struct {
	// Open returns a channel, and a function to call when it is no longer used.
	Open func(content.ID) (*Channel, func(), error)
	// Feed, if set, serves a source that has proved that it has the channel's key.
	Feed func(*Conn, content.ID) error
}

// Serve accepts connections until ctx ends, and returns once they have closed.
func (h *Host) Serve(ctx context.Context, service Service) {
	var served sync.WaitGroup
	defer served.Wait()
	defer context.AfterFunc(ctx, func() { h.Close() })()
	for {
		raw, err := h.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			h.Log.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		if h.load.Load() >= maxConnections {
			raw.Close()
			continue
		}
		h.load.Add(1)
		served.Go(func() {
			defer h.load.Add(-1)
			c := newConn(ctx, raw, &h.buffers)
			defer c.Close()
			h.Log.Info("a connection ended", "from", c.Remote, "why", h.answer(c, service))
		})
	}
}

func (h *Host) answer(c *Conn, service Service) error {
	c.Greeting = swarmmsg.Greeting{Role: h.role, Host: h.number}
	_, _ = rand.Read(c.Greeting.Nonce[:]) // it never fails
	if err := c.Send(&c.Greeting); err != nil {
		return err
	}
	var hello swarmmsg.Hello
	var register swarmmsg.SourceRegister
	first, err := c.Receive(&hello, &register)
	if err != nil {
		return err
	}
	if first == &register {
		return feed(c, &register, service)
	}
	id, err := content.ParseID(hello.Channel)
	if err != nil {
		return c.Refuse(ErrUnknown)
	}
	channel, release, err := service.Open(id)
	if err != nil {
		return c.Refuse(err)
	}
	defer release()
	return channel.serve(newPeer(c, netip.AddrPortFrom(c.Remote.Addr(), uint16(hello.Port)), hello.Host, hello.Role, false))
}

func feed(c *Conn, register *swarmmsg.SourceRegister, service Service) error {
	if service.Feed == nil {
		return c.Refuse(fmt.Errorf("%w: this is not an origin", ErrRefused))
	}
	id, err := content.ParseID(register.Channel)
	if err != nil || !id.Claimed(c.Greeting.Nonce[:], register.Signature[:]) {
		return c.Refuse(fmt.Errorf("%w: only the owner of a channel's key may feed it", ErrRefused))
	}
	return c.Refuse(service.Feed(c, id))
}
