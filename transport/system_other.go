//go:build !linux

package transport

import (
	"net"
	"net/netip"
	"time"
)

const (
	// bufferCharge is what the system reports for each byte of buffer granted.
	bufferCharge = 1
	// These settings limit socket buffers on macOS and the BSDs. Windows has no limit.
	receiveBufferSetting = "kern.ipc.maxsockbuf"
	sendBufferSetting    = "kern.ipc.maxsockbuf"
	// minSendBuffer lifts macOS's default of 9,216 bytes, which caps a datagram.
	minSendBuffer = 1 << 16
)

// Pause sleeps for d, with better than millisecond accuracy where the system allows.
func Pause(d time.Duration) { time.Sleep(d) }

// OffloadSegments returns how many datagrams the kernel takes as one packet:
// 1 where it has no segmentation offload.
func OffloadSegments() int { return 1 }

func newSystemSocket(conn *net.UDPConn, _ *Network, _ netip.AddrPort) (socket, error) {
	return newPortableSocket(conn), nil
}

// route asks which source address the system would use for dst. Connecting a
// UDP socket sends nothing.
func route(dst netip.Addr) (index int, source netip.Addr) {
	conn, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(dst, 9)))
	if err != nil {
		return 0, netip.Addr{}
	}
	defer discard(conn)
	return 0, addrPort(conn.LocalAddr()).Addr()
}
