package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/opscast/opscast/internal/bell"
)

// A cutOff is a reason of our own to end a connection, which the user should hear.
type cutOff struct{ error }

// readFailure tells a peer's faults from its mere leaving.
func readFailure(err error, o *Options) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return cutOff{fmt.Errorf("no heartbeat for %v", o.HeartbeatTimeout)}
	case errors.Is(err, errBadFrame):
		return cutOff{err}
	}
	return err
}

// expectHeartbeat limits the next read from a version 2 peer.
func expectHeartbeat(conn net.Conn, o *Options) {
	if limit := o.silence(); limit > 0 {
		_ = conn.SetReadDeadline(time.Now().Add(limit)) // the read reports a closed connection
	}
}

// cutOffLogPeriod spaces the warnings about peers, which may come back ten times a second.
const cutOffLogPeriod = time.Second

// logEnd reports why a connection ended.
func (n *Network) logEnd(peer netip.AddrPort, cause error) {
	log := n.log.Debug
	if _, ours := errors.AsType[cutOff](cause); ours {
		n.mu.Lock()
		if time.Since(n.lastCutOff) >= cutOffLogPeriod {
			n.lastCutOff, log = time.Now(), n.log.Warn
		}
		n.mu.Unlock()
	}
	log("tcp connection ended", "peer", peer, "reason", cause)
}

type sessionLimits struct {
	clients int
	behind  int // bytes
	stall   time.Duration
}

// A session is a tcp server's connection to one client.
type session struct {
	server *tcpServer
	conn   *net.TCPConn
	raw    syscall.RawConn
	peer   netip.AddrPort
	ctx    context.Context
	end    context.CancelCauseFunc
	queued bell.Bell
	probed bell.Bell
	direct func(fd uintptr) // writeDirectly, bound once

	// The server's mutex guards these.
	backlog backlog
	writing bool // the backlog is in the hands of the session's goroutine
}

func newSession(s *tcpServer, conn *net.TCPConn) (*session, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	c := &session{server: s, conn: conn, raw: raw, peer: addrPort(conn.RemoteAddr()), queued: bell.New(), probed: bell.New()}
	c.backlog.pool, c.direct = &s.pool, c.writeDirectly
	c.ctx, c.end = context.WithCancelCause(context.Background())
	return c, nil
}

func (c *session) run() {
	s := c.server
	s.options.notify(c.peer, true)
	var halves sync.WaitGroup
	halves.Go(func() { c.end(readFailure(c.read(), &s.options)) })
	halves.Go(func() {
		if err := c.write(); err != nil {
			c.end(err)
		}
	})
	<-c.ctx.Done()
	cause := context.Cause(c.ctx)
	if _, ours := errors.AsType[cutOff](cause); ours {
		_ = c.conn.SetLinger(0) // or the kernel would go on holding data for it
	}
	discard(c.conn)
	halves.Wait()
	s.remove(c)
	s.network.logEnd(c.peer, cause)
	s.options.notify(c.peer, false)
}

// read follows the client's probe and heartbeats, and ignores data as OPS does.
func (c *session) read() error {
	in := bufio.NewReaderSize(c.conn, 512)
	header := make([]byte, headerSize)
	for version2 := false; ; {
		if _, err := io.ReadFull(in, header); err != nil {
			return err
		}
		length, data, err := parseHeader(header)
		if err != nil {
			return err
		}
		if !data && !version2 {
			version2 = true
			c.probed.Ring()
		}
		if version2 {
			expectHeartbeat(c.conn, &c.server.options)
		}
		if _, err := in.Discard(length); err != nil {
			return err
		}
	}
}

// write sends what Send could not, and heartbeats. When the server closes it
// sends the rest and then only ends our half, because a full close would answer
// the client's next heartbeat with a reset, and so destroy data still under way.
func (c *session) write() error {
	var beat <-chan time.Time
	for {
		due := false
		select {
		case <-c.ctx.Done():
			return nil
		case <-c.server.done:
			if err := c.drain(); err != nil {
				return err
			}
			return c.conn.CloseWrite()
		case <-c.queued:
		case <-beat:
			due = true
		case <-c.probed:
			beat = time.Tick(c.server.options.HeartbeatPeriod)
			due = beat != nil
		}
		if due {
			c.queueHeartbeat()
		}
		if err := c.drain(); err != nil {
			return err
		}
	}
}

func (c *session) queueHeartbeat() {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room() < len(heartbeatFrame) {
		s.nextBlock()
	}
	from := len(s.tail.data)
	s.tail.data = append(s.tail.data, heartbeatFrame...)
	c.backlog.push(span{s.tail, from, len(s.tail.data)})
}

// drain writes until the backlog is empty.
func (c *session) drain() error {
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	for c.writing = true; !c.backlog.empty(); {
		b, patience := c.backlog.next(), s.limits.stall
		s.mu.Unlock()
		err := c.writeAll(b, patience)
		s.mu.Lock()
		if err != nil {
			return err
		}
		c.backlog.advance(len(b))
		s.progress.Broadcast()
	}
	c.writing = false
	return nil
}

// writeAll writes b, however slowly, unless the client takes nothing for patience.
func (c *session) writeAll(b []byte, patience time.Duration) error {
	const looks = 5 // the system wakes a writer only for much room, so look for a little too
	for idle := 0; idle < looks; {
		if err := c.conn.SetWriteDeadline(time.Now().Add(patience / looks)); err != nil {
			return err
		}
		n, err := c.conn.Write(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if idle++; n > 0 {
			b, idle = b[n:], 0
		}
	}
	return cutOff{fmt.Errorf("it took no data for %v", patience)}
}

// flush is called with the server's mutex held.
func (c *session) flush(direct bool) {
	if limit := c.server.limits.behind; c.backlog.blocks*blockSize > limit {
		c.end(cutOff{fmt.Errorf("it fell more than %d MiB behind the other clients", limit>>20)})
	}
	if c.writing || c.backlog.empty() {
		return
	}
	if direct {
		_ = c.raw.Control(c.direct) // fails once closed, and then the session is ending
	}
	if !c.backlog.empty() {
		c.writing = true
		c.queued.Ring()
	}
}

func (c *session) writeDirectly(fd uintptr) {
	for !c.backlog.empty() {
		b := c.backlog.next()
		n := writeNow(fd, b)
		if c.backlog.advance(n); n < len(b) {
			return
		}
	}
}

// abandon ends a session that outlasts Close. The server's mutex is held.
func (c *session) abandon() {
	if c.backlog.empty() {
		c.end(net.ErrClosed) // the kernel has it all, and goes on sending
	} else {
		c.end(cutOff{errors.New("it had not taken all its data when the publisher closed")})
	}
}
