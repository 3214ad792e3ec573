//go:build unix

package broker

import "syscall"

// writeNow writes what the kernel takes at once. An error shows again when the rest is written.
func writeNow(socket syscall.RawConn, b []byte) (n int) {
	_ = socket.Write(func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), b)
		return true
	})
	return max(n, 0)
}
