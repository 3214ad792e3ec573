package codec

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A decoding error that wraps none of these means malformed data.
var (
	// ErrMismatch means that sender and receiver disagree about a type.
	ErrMismatch = errors.New("type mismatch")
	// ErrInvalid means that a value breaks a limit of its IDL or cannot be sent.
	ErrInvalid = errors.New("invalid value")
	// ErrUnknownClass means that a virtual field holds a class that is not known here.
	ErrUnknownClass = errors.New("unknown class")
)

// MaxDepth is how deep objects may nest.
const MaxDepth = 200

var (
	errTruncated = errors.New("the data ends early, or a length in it is wrong")
	errTooDeep   = fmt.Errorf("objects nest more than %d deep", MaxDepth)
	errCycle     = invalid("%v; does one contain itself?", errTooDeep)
	errNil       = invalid("the object is nil")
)

const evolveAdvice = "use the same IDL at both ends; to evolve a type, add a subclass, " +
	"add fields under //@version, or give the topic the encoding msgpack"

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalid, fmt.Sprintf(format, args...))
}

func mismatch(format string, args ...any) error {
	return fmt.Errorf("%w: %s: %s", ErrMismatch, fmt.Sprintf(format, args...), evolveAdvice)
}

func unknownClass(name string) error {
	return fmt.Errorf("%w %.100q: add the Types of its generated package to ops.Options.Types", ErrUnknownClass, name)
}

// pathError says where in an object something is wrong. It collects its path
// on the way out of the recursion, so that success costs nothing.
type pathError struct {
	steps []string // innermost first
	err   error
}

func (e *pathError) Unwrap() error { return e.err }

func (e *pathError) Error() string {
	const shown = 6 // steps at each end of a long path
	steps := slices.Clone(e.steps)
	slices.Reverse(steps)
	if len(steps) > 3*shown {
		steps = slices.Replace(steps, shown, len(steps)-shown, "…")
	}
	return strings.Join(steps, ".") + ": " + e.err.Error()
}

// under puts a step in front of the path of err.
func under(step string, err error) error {
	e, ok := errors.AsType[*pathError](err)
	if !ok {
		e = &pathError{err: err}
	}
	e.steps = append(e.steps, step)
	return e
}

// at places err in element i of f.
func (f *field) at(i int, err error) error {
	if !f.array {
		return under(f.Name, err)
	}
	return under(f.Name+"["+strconv.Itoa(i)+"]", err)
}
