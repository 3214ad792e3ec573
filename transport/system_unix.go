//go:build unix

package transport

import (
	"net"
	"net/netip"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// listenGroup binds a shareable socket to the group's own address, so that it
// hears neither other groups nor unicast on that port. The net package would
// bind the wildcard address instead.
func listenGroup(group netip.AddrPort, _ Interface) (*net.UDPConn, error) {
	syscall.ForkLock.RLock()
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	file := os.NewFile(uintptr(fd), group.String())
	defer discard(file)
	if err := shareGroupPort(fd); err != nil {
		return nil, os.NewSyscallError("setsockopt", err)
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: group.Addr().As4(), Port: int(group.Port())}); err != nil {
		return nil, os.NewSyscallError("bind", err)
	}
	conn, err := net.FilePacketConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UDPConn), nil
}

func socketOption(fd uintptr, option int) (int, error) {
	return unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, option)
}

// writeNow writes as much as a non-blocking socket takes at once. An error is
// left for the next blocking write to find.
func writeNow(fd uintptr, b []byte) int {
	n, _ := unix.Write(int(fd), b)
	return max(n, 0)
}
