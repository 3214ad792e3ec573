//go:build unix && !linux

package transport

import "golang.org/x/sys/unix"

// shareGroupPort lets other sockets bind the port, whichever of the two
// options they ask with.
func shareGroupPort(fd int) error {
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return err
	}
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
}
