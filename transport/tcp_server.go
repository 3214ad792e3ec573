package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/internal/bell"
)

const (
	// Send waits while every client is more than waitBlocks behind.
	waitBlocks = 2 << 20 / blockSize
	// A client is cut off at maxBehind, which leaves room for one message of
	// 256 MiB in blocks that are not quite full, or when it takes nothing for
	// stallTimeout.
	maxBehind    = 320 << 20
	stallTimeout = 5 * time.Second
	// closePatience is how long Close gives clients to take what is left.
	closePatience = 700 * time.Millisecond
	// retryPeriod is the time between attempts to connect or accept.
	retryPeriod = 100 * time.Millisecond

	// Short sends that follow each other within burstGap are a burst from the
	// burstLength'th on. They are left to the clients' goroutines, which write
	// many at a time.
	burstGap    = 2 * time.Microsecond
	burstLength = 4
	burstBytes  = 4 << 10
)

// A tcpServer is the publisher's end of the tcp transport.
type tcpServer struct {
	*inbox     // stays empty: data flows from server to client only
	network    *Network
	options    Options
	port       uint16 // asked for, or zero
	anywhere   bool   // listens on the wildcard address
	local      atomic.Pointer[netip.AddrPort]
	abandoned  atomic.Bool // Close gave up on a client
	goroutines sync.WaitGroup

	sendMu   sync.Mutex // keeps a Send's frames together while it waits
	lastSend time.Time
	burst    int

	mu       sync.Mutex
	progress sync.Cond // a backlog shrank, a client came or went, or Close was called
	listener *net.TCPListener
	sessions []*session
	pool     blockPool
	tail     *block // where frames are added; nil before the first
	limits   sessionLimits
}

// ListenTCP returns a Conn that sends to every client that connects to local,
// or only to the one that a packet names. Where local has no address it gets
// the interface's, and where it has no port, a free one.
func (n *Network) ListenTCP(local netip.AddrPort, o Options) (Conn, error) {
	l, err := n.linkAt(local, netip.Addr{}, &o)
	if err != nil {
		return nil, err
	}
	s := &tcpServer{inbox: newInbox(), network: n, options: o, port: local.Port(), anywhere: automatic(l.text)}
	s.limits = sessionLimits{clients: maxPeers, behind: maxBehind, stall: stallTimeout}
	s.progress.L = &s.mu
	s.local.Store(&netip.AddrPort{})
	return n.adopt(s, l)
}

func (s *tcpServer) follow(state linkState) error {
	local := *s.local.Load()
	addr := state.Addr.Addr()
	s.mu.Lock()
	defer s.mu.Unlock()
	if bell.Fired(s.done) || addr == local.Addr() {
		return nil
	}
	if s.listener == nil || !s.anywhere {
		if err := s.listen(addr, local.Port()); err != nil {
			return err
		}
	}
	local = netip.AddrPortFrom(addr, addrPort(s.listener.Addr()).Port())
	s.local.Store(&local)
	return nil
}

func (s *tcpServer) listen(addr netip.Addr, lastPort uint16) error {
	if s.anywhere {
		addr = netip.IPv4Unspecified()
	}
	listener, err := listenAgain(netip.AddrPortFrom(addr, s.port), lastPort, func(local netip.AddrPort) (*net.TCPListener, error) {
		return net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(local))
	})
	if err != nil {
		return err
	}
	if s.listener != nil {
		discard(s.listener)
	}
	s.listener = listener
	s.goroutines.Go(func() { s.accept(listener) })
	return nil
}

func (s *tcpServer) accept(listener *net.TCPListener) {
	for {
		conn, err := listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			err = s.admit(conn)
		} else {
			time.Sleep(retryPeriod) // out of descriptors, most likely
		}
		if local := addrPort(listener.Addr()); err != nil && s.network.firstTime(notice{"refusing", int(local.Port())}) {
			s.network.log.Warn("refusing tcp clients", "local", local, "error", err)
		}
	}
}

func (s *tcpServer) admit(conn *net.TCPConn) error {
	s.network.setTCPBuffers(conn, &s.options)
	c, err := newSession(s, conn)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions) >= s.limits.clients {
		err = fmt.Errorf("it has %d, which is the limit", len(s.sessions))
	}
	if err != nil || bell.Fired(s.done) {
		discard(conn)
		return err
	}
	s.sessions = append(s.sessions, c)
	s.progress.Broadcast()
	s.goroutines.Go(c.run)
	return nil
}

// setTCPBuffers applies only the user's sizes, since any fixed size ends the system's tuning.
func (n *Network) setTCPBuffers(conn *net.TCPConn, o *Options) {
	if !o.QuietBuffers && (o.ReceiveBuffer > 0 || o.SendBuffer > 0) {
		n.setBuffers(conn, o)
	}
}

func (s *tcpServer) Send(packets []Packet) error {
	if err := checkFrames(packets); err != nil {
		return err
	}
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	inBurst := s.continuesBurst(packets)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range packets {
		s.enqueue(p)
	}
	if bell.Fired(s.done) {
		return net.ErrClosed
	}
	s.flush(!inBurst)
	s.lastSend = time.Now()
	return nil
}

func (s *tcpServer) continuesBurst(packets []Packet) bool {
	s.burst++
	if len(packets) != 1 || len(packets[0].Data) > burstBytes || time.Since(s.lastSend) > burstGap {
		s.burst = 1
	}
	return s.burst >= burstLength
}

// enqueue frames p into the backlog of each client that it is for.
func (s *tcpServer) enqueue(p Packet) {
	for len(p.Data) > 0 && len(s.sessions) > 0 && !bell.Fired(s.done) {
		size := len(p.Data)
		if !p.single() {
			size = p.Size
		}
		fit := s.room() / (headerSize + size)
		if fit == 0 {
			s.flush(true)
			s.awaitFastest()
			s.nextBlock()
			continue
		}
		var head Packet
		head, p = p.cut(blockSize, fit)
		from := len(s.tail.data)
		for datagram := range head.Datagrams() {
			s.tail.data = appendFrame(s.tail.data, datagram)
		}
		for _, c := range s.sessions {
			if !p.Addr.IsValid() || unmap(p.Addr) == c.peer {
				c.backlog.push(span{s.tail, from, len(s.tail.data)})
			}
		}
	}
}

// room is what the tail can still take.
func (s *tcpServer) room() int {
	if s.tail == nil {
		return 0
	}
	if s.tail.users == 1 { // all of it is sent, so start again where the cache is warm
		s.tail.data = s.tail.data[:0]
	}
	return blockSize - len(s.tail.data)
}

func (s *tcpServer) nextBlock() {
	if s.tail == nil { // the first grows with use, so that a quiet server stays small
		s.tail = &block{users: 1}
		return
	}
	s.pool.release(s.tail)
	s.tail = s.pool.get()
}

// flush sets every backlog going: if direct, from this goroutine as far as
// that takes no waiting.
func (s *tcpServer) flush(direct bool) {
	for _, c := range s.sessions {
		c.flush(direct)
	}
}

func (s *tcpServer) awaitFastest() {
	for s.behind(waitBlocks) {
		s.progress.Wait()
	}
}

// behind reports whether every client has more than so many blocks to take.
func (s *tcpServer) behind(blocks int) bool {
	keepsUp := func(c *session) bool { return c.backlog.blocks <= blocks }
	return len(s.sessions) > 0 && !bell.Fired(s.done) && !slices.ContainsFunc(s.sessions, keepsUp)
}

func (s *tcpServer) remove(c *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = slices.DeleteFunc(s.sessions, func(other *session) bool { return other == c })
	c.backlog.drop()
	s.progress.Broadcast()
}

func (s *tcpServer) SetPeers([]netip.AddrPort) {}

func (s *tcpServer) Info() Info {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Info{Local: *s.local.Load(), MaxDatagram: maxFrameData, Peers: len(s.sessions), Behind: s.behind(waitBlocks / 2)}
}

func (s *tcpServer) Close() error {
	s.network.forget(s)
	s.mu.Lock()
	s.close()
	if s.listener != nil {
		discard(s.listener)
	}
	s.progress.Broadcast()
	s.mu.Unlock()
	overdue := time.AfterFunc(closePatience, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, c := range s.sessions {
			if !c.backlog.empty() {
				s.abandoned.Store(true)
			}
			c.abandon()
		}
	})
	defer overdue.Stop()
	s.goroutines.Wait()
	if s.abandoned.Load() {
		return errAbandoned
	}
	return nil
}

var errAbandoned = errors.New("closed before a tcp client had taken everything")
