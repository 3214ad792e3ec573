//go:build !linux

package main

import (
	"errors"

	"github.com/opscast/opscast/bench/internal/harness"
)

func open(*harness.Run) (harness.Link, error) {
	return nil, errors.New("UDP segmentation offload needs Linux")
}
