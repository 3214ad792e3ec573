//go:build unix

package store

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// scratchFile makes a file in dir of which not even a crash leaves anything.
func scratchFile(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "opsswarm-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// lockedElsewhere locks a file until it is closed, unless another process has.
func lockedElsewhere(file *os.File) bool {
	return errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}
