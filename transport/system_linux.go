package transport

import (
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// bufferCharge is what the system reports for each byte of buffer granted:
	// Linux doubles it, to cover its own bookkeeping.
	bufferCharge         = 2
	receiveBufferSetting = "net.core.rmem_max"
	sendBufferSetting    = "net.core.wmem_max"
	minSendBuffer        = 0
)

// Pause sleeps for d, with better than millisecond accuracy where the system allows.
func Pause(d time.Duration) {
	// An idle Go runtime rounds its timers up to a millisecond, so the last one
	// is left to the kernel.
	end := time.Now().Add(d)
	time.Sleep(d - time.Millisecond)
	if rest := time.Until(end); rest > 0 {
		left := unix.NsecToTimespec(int64(rest))
		for unix.Nanosleep(&left, &left) == unix.EINTR {
			continue
		}
	}
	time.Sleep(time.Until(end)) // time remains only on the clock of testing/synctest
}

// OffloadSegments returns how many datagrams the kernel takes as one packet:
// 1 where it has no segmentation offload.
func OffloadSegments() int {
	const older, newer = 64, 128
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0")))
	if err != nil {
		return 1
	}
	defer discard(conn)
	err = control(conn, func(fd uintptr) error { return unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, 1) })
	if err != nil {
		return 1
	}
	if _, err := conn.WriteTo(make([]byte, newer), conn.LocalAddr()); err != nil {
		return older
	}
	return newer
}

// shareGroupPort lets other sockets bind the port, and keeps out what only
// they have joined, such as the same group on another interface.
func shareGroupPort(fd int) error {
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_MULTICAST_ALL, 0)
}

// closeDescriptor closes a descriptor that has nothing to flush, and so nothing to report.
func closeDescriptor(fd int) { _ = unix.Close(fd) }
