//go:build !linux

package netns

import (
	"errors"
	"os"
)

func openCurrent() (*os.File, error) { return nil, errors.ErrUnsupported }
func openNew() (*os.File, error)     { return nil, errors.ErrUnsupported }
func within(*os.File, func()) error  { return errors.ErrUnsupported }
