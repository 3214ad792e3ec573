package dynamic

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/opscast/opscast/ops/codec"
)

var (
	errTruncated = errors.New("the data ends early, or a length in it is wrong")
	errTooDeep   = fmt.Errorf("objects nest more than %d deep", codec.MaxDepth)
	errMemory    = errors.New("the objects would take memory out of proportion to the data")
	errTwice     = errors.New("it is given twice")
	errLayout    = mismatch("the sender's IDL describes this class differently")
	errNoPreset  = invalid("it needs a value, since there is no default object to send instead")
)

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{codec.ErrInvalid}, args...)...)
}

func mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: "+format, append([]any{codec.ErrMismatch}, args...)...)
}

func unknownClass(name string) error {
	return fmt.Errorf("%w %.100q: it is not in the IDL", codec.ErrUnknownClass, name)
}

// A pathError says where in an object something is wrong.
type pathError struct {
	path string
	err  error
}

func (e *pathError) Unwrap() error { return e.err }

func (e *pathError) Error() string {
	const shown = 100 // bytes at each end of a long path
	path := strings.TrimPrefix(e.path, ".")
	if len(path) > 3*shown {
		path = path[:shown] + "…" + path[len(path)-shown:]
	}
	return path + ": " + e.err.Error()
}

func within(step string, err error) error {
	if e, ok := errors.AsType[*pathError](err); ok {
		return &pathError{step + e.path, e.err}
	}
	return &pathError{step, err}
}

// inField and inElement put a step in front of the path of err.
func inField(name string, err error) error { return within("."+name, err) }
func inElement(i int, err error) error     { return within("["+strconv.Itoa(i)+"]", err) }
