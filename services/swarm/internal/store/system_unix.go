//go:build unix

package store

import (
	"errors"
	"os"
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
