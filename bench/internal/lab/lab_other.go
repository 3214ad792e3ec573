//go:build !linux

package lab

import (
	"context"
	"errors"

	"github.com/opscast/opscast/bench/internal/suite"
)

var errNotLinux = errors.New("measuring needs Linux, for its network namespaces; --list and --runs 0 work anywhere")

// Enter refuses: only Linux has network namespaces.
func Enter() error { return errNotLinux }

// Machine refuses, as Enter does.
func Machine() (string, error) { return "", errNotLinux }

func (l *Lab) exchange(context.Context, suite.Row, suite.Entrant) (suite.Run, error) {
	return suite.Run{}, errNotLinux
}
