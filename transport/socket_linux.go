package transport

import (
	"cmp"
	"encoding/binary"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// busyStreak is how many batches a reader must get without sleeping before its
// socket is hidden from the poller again.
const busyStreak = 128

// A linuxSocket moves many datagrams a system call, on a descriptor that Go's
// poller knows only while the reader tends to sleep. Otherwise every datagram
// in or out would wake an idle thread of the runtime.
//
// The descriptor is used only under one of the two mutexes, after a look at
// closed, so close cannot hand its number to another file in mid-call.
type linuxSocket struct {
	fd     int
	closed atomic.Bool
	sends  atomic.Bool // whether it ever has

	sendMu sync.Mutex
	sender sender

	receiveMu sync.Mutex
	receiver  receiver
	waiter    waiter
	attempt   func(uintptr) bool // try, bound once
	streak    int
	packets   []Packet // what try got
	err       error
}

// newSystemSocket takes over the descriptor of conn, and closes conn. Unless
// only is zero, it is the usual destination and nothing need be received.
func newSystemSocket(conn *net.UDPConn, n *Network, only netip.AddrPort) (socket, error) {
	defer discard(conn)
	s := &linuxSocket{}
	err := control(conn, func(fd uintptr) (err error) {
		s.fd, err = duplicate(int(fd))
		return err
	})
	if err != nil {
		return nil, err
	}
	// A kernel that lacks these hands over single datagrams, and reports no drops.
	_ = unix.SetsockoptInt(s.fd, unix.SOL_UDP, unix.UDP_GRO, 1)
	_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_RXQ_OVFL, 1)
	if n.arrivals {
		_ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1) // without it Arrived is zero
	}
	s.sender = sender{fd: s.fd, closed: &s.closed, segments: n.segments()}
	// Connecting spares a route look-up for each send. It fails while the link is down.
	if only.IsValid() && unix.Connect(s.fd, &unix.SockaddrInet4{Addr: only.Addr().As4(), Port: int(only.Port())}) == nil {
		s.sender.connected = only
	}
	s.receiver.fd = s.fd
	s.attempt = s.try
	return s, nil
}

func (s *linuxSocket) send(packets []Packet, peers []netip.AddrPort, maxDatagram int) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if s.closed.Load() {
		return net.ErrClosed
	}
	if !s.sends.Load() {
		s.sends.Store(true)
		s.wake() // to wait in the other way
	}
	return s.sender.send(packets, peers, maxDatagram)
}

func (s *linuxSocket) receive(wait bool) ([]Packet, error) {
	s.receiveMu.Lock()
	defer s.receiveMu.Unlock()
	if s.closed.Load() {
		return nil, net.ErrClosed
	}
	sends := s.sends.Load()
	if s.waiter.shown() && (s.streak >= busyStreak || s.waiter.indirect != sends) {
		s.waiter.hide()
	}
	if wait && s.waiter.shown() {
		if err := s.waiter.wait(s.attempt); err != nil {
			return nil, err
		}
	} else if s.packets, s.err = s.receiver.receive(); wait && s.empty() {
		s.streak = 0
		// The caller must look again for a wake that came while there was nothing to wake.
		return nil, cmp.Or(s.waiter.show(s.fd, sends), ErrInterrupted)
	}
	if !s.empty() {
		s.streak++
	}
	return s.packets, s.err
}

func (s *linuxSocket) empty() bool { return len(s.packets) == 0 && s.err == nil }

// try reports whether a waiting receive is over.
func (s *linuxSocket) try(uintptr) bool {
	if s.packets, s.err = s.receiver.receive(); s.empty() {
		s.streak = 0
	}
	return !s.empty()
}

func (s *linuxSocket) wake() { s.waiter.wake() }

func (s *linuxSocket) newDrops() uint32 { return s.receiver.newDrops() }

func (s *linuxSocket) close() {
	s.closed.Store(true)
	s.wake()
	s.receiveMu.Lock()
	defer s.receiveMu.Unlock()
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.waiter.hide()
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
