// Package filelock keeps two processes from using one file or data folder. A lock
// ends when its file is closed, or its process is gone.
package filelock

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// ErrHeld says that someone else has the lock.
var ErrHeld = errors.New("another process is using it")

// Folder makes a folder for its owner alone, unless it exists, and locks the file
// of that name in it.
func Folder(dir, name string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Lock(file); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", dir, err), file.Close())
	}
	return file, nil
}
