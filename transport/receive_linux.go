package transport

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// A fullSlot holds any datagram, and any run that UDP_GRO joins.
	fullSlot = 1 << 16
	maxSlots = batchBytes / fullSlot
	// A quiet socket has one smallSlot, and pays for that with a second call to
	// see that each packet fits. It is quiet up to quietRate packets a second.
	smallSlot = 2048
	quietRate = 100
)

// A receiver turns recvmmsg calls into packets. It has no buffer until
// something arrives, and then one that grows with the traffic.
type receiver struct {
	fd       int
	slotSize int
	slots    []incoming
	headers  []mmsghdr
	packets  []Packet
	filled   int  // slots that the last call used
	lone     bool // the last arrival was one short packet

	second   time.Time // when a quiet socket began to count
	arrivals int

	drops, reportedDrops uint32 // the kernel's count, which wraps
}

type incoming struct {
	message
	buf []byte
	// control has room for SO_RXQ_OVFL and UDP_GRO, which each carry 32 bits,
	// and for SO_TIMESTAMPNS.
	control [3]controlMessage
}

// A controlMessage is a header and the longest value that may follow one.
type controlMessage struct {
	unix.Cmsghdr
	value unix.Timespec
}

// receive returns what has arrived, without waiting.
func (r *receiver) receive() ([]Packet, error) {
	if r.slotSize < fullSlot {
		if errno := r.fitNext(); errno != 0 {
			return nil, receiveError(errno)
		}
	} else if r.filled == len(r.slots) && r.filled < maxSlots {
		r.allocate(2*r.filled, fullSlot)
	}
	headers := r.headers
	if r.filled == 0 && r.lone {
		headers = headers[:1] // looking for a second would only delay the first
	}
	n, errno := transfer(unix.SYS_RECVMMSG, r.fd, headers)
	if errno != 0 {
		r.filled = 0
		return nil, receiveError(errno)
	}
	r.filled = n
	for i := range n {
		r.packets[i] = r.unpack(&r.slots[i], &r.headers[i])
	}
	r.lone = n == 1 && len(r.packets[0].Data) <= smallSlot
	return r.packets[:n], nil
}

func receiveError(errno unix.Errno) error {
	if errno == unix.EAGAIN || errno == unix.EINTR {
		return nil
	}
	return os.NewSyscallError("recvmmsg", errno)
}

// fitNext makes room for the next packet of a quiet socket.
func (r *receiver) fitNext() unix.Errno {
	size, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(r.fd), 0, 0, unix.MSG_PEEK|unix.MSG_TRUNC|unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		return errno
	}
	if now := time.Now(); now.Sub(r.second) > time.Second {
		r.second, r.arrivals = now, 0
	}
	r.arrivals++
	if size > smallSlot || r.arrivals > quietRate {
		r.allocate(1, fullSlot)
	} else if r.slotSize == 0 {
		r.allocate(1, smallSlot)
	}
	return 0
}

func (r *receiver) allocate(count, size int) {
	r.slotSize = size
	r.slots, r.headers, r.packets = make([]incoming, count), make([]mmsghdr, count), make([]Packet, count)
	buf := make([]byte, count*size)
	for i := range r.slots {
		slot, h := &r.slots[i], &r.headers[i]
		slot.buf = buf[i*size:][:size]
		*h = slot.header(slot.buf)
		h.Control = (*byte)(unsafe.Pointer(&slot.control))
		h.SetControllen(int(unsafe.Sizeof(slot.control)))
	}
}

// unpack reads a filled slot, and readies its header for the next call.
func (r *receiver) unpack(slot *incoming, h *mmsghdr) Packet {
	p := Packet{Data: slot.buf[:h.transferred:h.transferred], Addr: slot.peer.addrPort()}
	for at := 0; at < int(h.Controllen); {
		c := (*controlMessage)(unsafe.Add(unsafe.Pointer(&slot.control), at))
		at += unix.CmsgSpace(int(c.Len) - unix.SizeofCmsghdr)
		switch value := *(*uint32)(unsafe.Pointer(&c.value)); {
		case c.Level == unix.SOL_SOCKET && c.Type == unix.SCM_TIMESTAMPNS:
			p.Arrived = c.value.Nano()
		case c.Level == unix.SOL_UDP && c.Type == unix.UDP_GRO:
			p.Size = int(value)
		case c.Level == unix.SOL_SOCKET && c.Type == unix.SO_RXQ_OVFL && int32(value-r.drops) > 0:
			r.drops = value
		}
	}
	h.SetControllen(int(unsafe.Sizeof(slot.control)))
	return p
}

func (r *receiver) newDrops() uint32 {
	n := r.drops - r.reportedDrops
	r.reportedDrops = r.drops
	return n
}
