package transport

import (
	"context"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/windows"
)

// listenGroup binds a shareable socket to the group's port. Windows cannot bind
// a group's address, and gives a socket only the groups that it has joined.
func listenGroup(group netip.AddrPort, via Interface) (*net.UDPConn, error) {
	local := netip.IPv4Unspecified()
	if via.loopback() {
		local = via.Addr.Addr()
	}
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return controlRaw(raw, func(fd uintptr) error {
			return windows.SetsockoptInt(windows.Handle(fd), windows.SOL_SOCKET, windows.SO_REUSEADDR, 1)
		})
	}}
	conn, err := config.ListenPacket(context.Background(), "udp4", netip.AddrPortFrom(local, group.Port()).String())
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

func socketOption(fd uintptr, option int) (int, error) {
	return windows.GetsockoptInt(windows.Handle(fd), windows.SOL_SOCKET, option)
}

// writeNow writes nothing, as Go's sockets on Windows have no write that does not wait.
func writeNow(uintptr, []byte) int { return 0 }
