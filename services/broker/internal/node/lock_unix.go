//go:build unix

package node

import (
	"os"

	"golang.org/x/sys/unix"
)

// lockFile takes a lock that ends with the file or the process.
func lockFile(f *os.File) error { return unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) }
