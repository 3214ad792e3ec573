package transport

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A linuxSocket moves many datagrams a system call, on a descriptor that Go's
// poller does not know. If it did, every datagram in or out would wake an idle
// thread of the runtime. To wait, the socket is armed in an epoll descriptor of
// its own, which the poller does watch, and it is disarmed as soon as its
// reader is found to be busy or spinning.
//
// The descriptor is used only under one of the two mutexes, after a look at
// closed, so close cannot hand its number to another file in mid-call.
type linuxSocket struct {
	fd     int
	closed atomic.Bool

	sendMu sync.Mutex
	sender sender

	receiveMu sync.Mutex
	receiver  receiver
	epoll     atomic.Pointer[os.File] // made by the first wait
	epollFD   int
	epollConn syscall.RawConn
	attempt   func(epoll uintptr) bool // tryOrArm, bound once
	armed     bool
	waited    bool // whether the current receive has
	packets   []Packet
	err       error
}

// newSystemSocket takes over the descriptor of conn, and closes conn.
func newSystemSocket(conn *net.UDPConn, n *Network) (socket, error) {
	defer discard(conn)
	s := &linuxSocket{}
	err := control(conn, func(fd uintptr) (err error) {
		s.fd, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
		return os.NewSyscallError("fcntl", err)
	})
	if err != nil {
		return nil, err
	}
	// A kernel that lacks these hands over single datagrams, and reports no drops.
	_ = unix.SetsockoptInt(s.fd, unix.SOL_UDP, unix.UDP_GRO, 1)
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1)
	s.sender = sender{fd: s.fd, closed: &s.closed, segments: n.segments()}
	s.receiver.fd = s.fd
	s.attempt = s.tryOrArm
	return s, nil
}

func (s *linuxSocket) send(packets []Packet, peers []netip.AddrPort, maxDatagram int) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.closed.Load() {
		return net.ErrClosed
	}
	return s.sender.send(packets, peers, maxDatagram)
}

func (s *linuxSocket) receive(wait bool) ([]Packet, error) {
	s.receiveMu.Lock()
	defer s.receiveMu.Unlock()
	switch {
	case s.closed.Load():
		return nil, net.ErrClosed
	case !wait:
		if err := s.arm(false); err != nil {
			return nil, err
		}
		return s.receiver.receive()
	case s.epollConn == nil:
		if err := s.openEpoll(); err != nil {
			return nil, err
		}
		return nil, ErrInterrupted // a wake may have come while there was nothing to wake
	}
	s.waited = false
	err := s.epollConn.Read(s.attempt)
	if err == nil {
		return s.packets, s.err
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		if err = s.epoll.Load().SetReadDeadline(time.Time{}); err == nil {
			err = ErrInterrupted
		}
	}
	return nil, err
}

// tryOrArm reports whether the receive is over. A socket whose reader keeps
// having to wait stays armed, so that a round trip costs no epoll_ctl.
func (s *linuxSocket) tryOrArm(uintptr) bool {
	s.packets, s.err = s.receiver.receive()
	if s.err != nil || len(s.packets) > 0 {
		if !s.waited {
			_ = s.arm(false) // staying armed costs only time
		}
		return true
	}
	s.waited = true
	s.err = s.arm(true)
	return s.err != nil
}

func (s *linuxSocket) arm(on bool) error {
	if s.armed == on {
		return nil
	}
	var event unix.EpollEvent
	if on {
		event.Events = unix.EPOLLIN
	}
	if err := unix.EpollCtl(s.epollFD, unix.EPOLL_CTL_MOD, s.fd, &event); err != nil {
		return os.NewSyscallError("epoll_ctl", err)
	}
	s.armed = on
	return nil
}

func (s *linuxSocket) openEpoll() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	// Go's poller takes on a file only if it is non-blocking.
	if err := errors.Join(unix.SetNonblock(fd, true), unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, s.fd, &unix.EpollEvent{})); err != nil {
		closeDescriptor(fd)
		return os.NewSyscallError("epoll_ctl", err)
	}
	file := os.NewFile(uintptr(fd), "epoll")
	s.epollFD = fd
	s.epoll.Store(file)
	s.epollConn, err = file.SyscallConn()
	return err
}

func (s *linuxSocket) wake() {
	if file := s.epoll.Load(); file != nil {
		_ = file.SetReadDeadline(time.Unix(1, 0)) // fails only once closed, when nobody waits
	}
}

func (s *linuxSocket) newDrops() uint32 { return s.receiver.newDrops() }

func (s *linuxSocket) close() {
	s.closed.Store(true)
	s.wake()
	s.receiveMu.Lock()
	defer s.receiveMu.Unlock()
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if file := s.epoll.Load(); file != nil {
		discard(file)
	}
	closeDescriptor(s.fd)
}

// An mmsghdr is one element of sendmmsg and recvmmsg.
type mmsghdr struct {
	unix.Msghdr
	transferred uint32
}

// transfer calls sendmmsg or recvmmsg. Neither waits, so the scheduler need not be told.
func transfer(call uintptr, fd int, headers []mmsghdr) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(call, uintptr(fd), uintptr(unsafe.Pointer(&headers[0])), uintptr(len(headers)), unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}

// A sockaddr is a struct sockaddr_in.
type sockaddr struct {
	family uint16
	port   [2]byte
	addr   [4]byte
	_      [8]byte
}

func newSockaddr(a netip.AddrPort) sockaddr {
	s := sockaddr{family: unix.AF_INET, addr: a.Addr().As4()}
	binary.BigEndian.PutUint16(s.port[:], a.Port())
	return s
}

func (s *sockaddr) addrPort() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4(s.addr), binary.BigEndian.Uint16(s.port[:]))
}

// A message is what an mmsghdr points to, but for its control messages.
type message struct {
	peer sockaddr
	data unix.Iovec
}

func (m *message) header(data []byte) mmsghdr {
	m.data.Base = unsafe.SliceData(data)
	m.data.SetLen(len(data))
	return mmsghdr{Msghdr: unix.Msghdr{Name: (*byte)(unsafe.Pointer(&m.peer)), Namelen: unix.SizeofSockaddrInet4, Iov: &m.data, Iovlen: 1}}
}
