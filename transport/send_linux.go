package transport

import (
	"net"
	"net/netip"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// offloadBytes is the most that goes into one offloaded packet. With its
	// headers it must stay under a device's 64 KiB, or the kernel cuts it up in
	// software.
	offloadBytes = 65400
	// sendBatch is the most packets in one system call.
	sendBatch = 32
	// yieldBytes is how much is sent before the thread offers its core to others.
	yieldBytes = 128 << 10
)

// A sender turns packets into sendmmsg calls with UDP_SEGMENT.
type sender struct {
	fd        int
	closed    *atomic.Bool
	connected netip.AddrPort
	segments  int // the most datagrams in one offloaded packet

	queue     []outgoing // each within the kernel's limits, and for one peer
	headers   []mmsghdr
	failure   error // the first of this send
	unyielded int
	hopeless  bool // whether the rest of this send would fail too
}

type outgoing struct {
	packet Packet
	message
	segment struct {
		unix.Cmsghdr
		size uint16
	}
}

func (s *sender) send(packets []Packet, peers []netip.AddrPort, maxDatagram int) error {
	s.failure, s.hopeless = nil, false
	for _, p := range packets {
		s.unyielded += len(p.Data)
		to := peers
		if p.Addr.IsValid() {
			to = []netip.AddrPort{p.Addr}
		}
		segments := s.segments
		if p.Size > maxDatagram {
			segments = 1 // offload cannot make IP fragments
		}
		for more := true; more && !s.hopeless; more = len(p.Data) > 0 {
			var head Packet
			head, p = p.cut(offloadBytes, segments)
			for _, head.Addr = range to {
				s.enqueue(head)
			}
		}
	}
	s.flush()
	if s.unyielded >= yieldBytes {
		// The kernel tends to wake a local receiver on the sender's core, where
		// it would wait out a time slice while its buffer overflows.
		s.unyielded = 0
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
	}
	return s.failure
}

func (s *sender) enqueue(p Packet) {
	if len(s.queue) == sendBatch {
		s.flush()
	}
	s.queue = append(s.queue, outgoing{packet: p})
}

func (s *sender) flush() {
	if len(s.queue) == 1 && s.queue[0].packet.single() {
		s.sendPlainly(s.queue[0].packet)
	} else {
		s.sendQueue()
	}
	clear(s.queue) // keep none of the caller's memory
	s.queue = s.queue[:0]
}

func (s *sender) sendQueue() {
	s.headers = s.headers[:0]
	for i := range s.queue {
		s.headers = append(s.headers, s.queue[i].prepare())
	}
	for done := 0; done < len(s.queue) && !s.hopeless; {
		// The call stops before a packet that fails, and reports the error only
		// when that packet comes first. None of it has then been sent.
		n, errno := transfer(unix.SYS_SENDMMSG, s.fd, s.headers[done:])
		p := s.queue[done].packet
		switch {
		case errno == 0:
			done += n
		case errno == unix.EAGAIN:
			s.awaitRoom()
		case !p.single() && (errno == unix.EIO || errno == unix.EINVAL || errno == unix.EMSGSIZE):
			// This route cannot offload, or its MTU is smaller than we knew. To
			// ask again each time costs little beside a call for each datagram.
			s.sendPlainly(p)
			done++
		default:
			s.fail(p.Addr, errno)
			done++
		}
	}
}

func (o *outgoing) prepare() mmsghdr {
	o.peer = newSockaddr(o.packet.Addr)
	h := o.header(o.packet.Data)
	if !o.packet.single() {
		o.segment.Level, o.segment.Type, o.segment.size = unix.SOL_UDP, unix.UDP_SEGMENT, uint16(o.packet.Size)
		o.segment.SetLen(unix.CmsgLen(2))
		h.Control = (*byte)(unsafe.Pointer(&o.segment))
		h.SetControllen(unix.CmsgSpace(2))
	}
	return h
}

// sendPlainly makes one sendto call for each datagram of p.
func (s *sender) sendPlainly(p Packet) {
	to, size := new(newSockaddr(p.Addr)), uintptr(unix.SizeofSockaddrInet4)
	if p.Addr == s.connected {
		to, size = nil, 0
	}
	for datagram := range p.Datagrams() {
		for !s.hopeless {
			_, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd),
				uintptr(unsafe.Pointer(unsafe.SliceData(datagram))), uintptr(len(datagram)),
				unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(to)), size)
			if errno != unix.EAGAIN {
				s.fail(p.Addr, errno)
				break
			}
			s.awaitRoom()
		}
	}
}

func (s *sender) fail(to netip.AddrPort, errno unix.Errno) {
	if errno != 0 && s.failure == nil {
		s.failure = sendError(to, errno)
	}
}

// awaitRoom waits for the link to drain the send buffer, or gives up the send.
func (s *sender) awaitRoom() {
	const stepMilliseconds = 20 // between looks at closed
	for start := time.Now(); !s.closed.Load(); {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLOUT}}, stepMilliseconds); n > 0 {
			return
		}
		if time.Since(start) > sendPatience {
			s.failure, s.hopeless = errSendBufferFull, true
			return
		}
	}
	s.failure, s.hopeless = net.ErrClosed, true
}
