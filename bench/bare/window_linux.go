package main

import (
	"encoding/binary"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// A rate counts only without loss, and at these speeds a socket buffer lasts under a millisecond.
// So the receiver now and then says how far it has come, and the sender stays within a buffer of that.
const (
	reportsPerWindow = 4
	reportWait       = 50 * time.Millisecond // then the sender goes on: there may be no receiver
)

// window is either end of that exchange, in bytes of the sender's stream.
type window struct {
	size, reported uint64
}

// newWindow sizes the window by a receiving socket; both ends get the same buffers.
func newWindow(in int) (window, error) {
	// The kernel reports twice the usable size, the rest being for its bookkeeping.
	n, err := unix.GetsockoptInt(in, unix.SOL_SOCKET, unix.SO_RCVBUF)
	return window{size: uint64(n / 2)}, err
}

// report tells the sender of position, if it has moved far enough.
func (w *window) report(out int, position uint64) error {
	if position < w.reported+w.size/reportsPerWindow {
		return nil
	}
	w.reported = position
	var b [8]byte
	binary.LittleEndian.PutUint64(b[:], position)
	_, err := unix.Write(out, b[:])
	return err
}

// admit busy-polls until the receiver has room for the stream up to position.
func (w *window) admit(in int, position uint64) error {
	for start := time.Now(); position > w.reported+w.size; {
		var b [8]byte
		switch _, err := unix.Read(in, b[:]); {
		case err == nil:
			w.reported = max(w.reported, binary.LittleEndian.Uint64(b[:]))
		case !errors.Is(err, unix.EAGAIN):
			return err
		case time.Since(start) > reportWait:
			w.reported = position - w.size/2
		}
	}
	return nil
}
