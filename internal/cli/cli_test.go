package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
)

func TestASignalHidesNoFailure(t *testing.T) {
	stopped := fmt.Errorf("reading: %w", context.Canceled)
	if !onlyStopped(errors.Join(stopped, context.Canceled)) {
		t.Error("a clean stop counts as a failure")
	}
	if onlyStopped(fmt.Errorf("run: %w", errors.Join(stopped, io.ErrShortWrite))) {
		t.Error("a failure while stopping is hidden")
	}
}
