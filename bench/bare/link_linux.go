package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/opscast/opscast/bench/internal/harness"
)

const (
	// The kernel cuts one send into at most this many datagrams; older ones into half as many.
	maxSegments = 128
	perCall     = 8 // messages in one system call
	offsetSize  = 8 // a packed datagram starts with its position in the stream
)

type link struct {
	run      *harness.Run
	out, in  int
	polled   *os.File // in, when Go's network poller waits for it
	packed   bool
	datagram int // the length of every datagram
	batch    batch
	window   window
	position uint64 // in the stream of samples: of the next byte to send, or to expect
	intact   uint64 // from where the packed stream has arrived with no gap
}

func open(r *harness.Run) (harness.Link, error) {
	local, err := netip.ParseAddr(r.IfAddr)
	if err != nil || !local.Is4() {
		return nil, fmt.Errorf("IFADDR %q is not an IPv4 address", r.IfAddr)
	}
	limit, err := datagramLimit(local)
	if err != nil {
		return nil, err
	}
	l := &link{run: r, datagram: r.Size}
	roundTrips := r.Role == harness.Ping || r.Role == harness.Pong
	switch {
	case roundTrips && r.Size > maxDatagram:
		return nil, fmt.Errorf("a ping must fit one datagram of %d bytes", maxDatagram)
	case !roundTrips && (harness.On("PACK") || r.Size > limit):
		l.packed, l.datagram = true, limit
	}
	// Pub and Sub use the pongs' channel for the window.
	tx := 0
	if r.Role == harness.Sub || r.Role == harness.Pong {
		tx = 1
	}
	if l.out, err = openSender(local, tx); err != nil {
		return nil, err
	}
	if l.in, err = openReceiver(local, 1-tx); err != nil {
		return nil, err
	}
	if l.window, err = newWindow(l.in); err != nil {
		return nil, err
	}
	if r.Role == harness.Pub {
		return l, l.sizeSends()
	}
	l.batch = newBatch(perCall, maxDatagram)
	if roundTrips && !r.Spin {
		// The poller spins a little before it sleeps, and so answers sooner than a blocking call.
		l.polled = os.NewFile(uintptr(l.in), "socket")
	}
	return l, nil
}

// sizeSends turns segmentation on and finds the largest send that the kernel takes, by sending it.
func (l *link) sizeSends() error {
	segments := min(maxSegments, maxDatagram/l.datagram)
	if segments > 1 {
		if err := unix.SetsockoptInt(l.out, unix.SOL_UDP, unix.UDP_SEGMENT, l.datagram); err != nil {
			return fmt.Errorf("UDP_SEGMENT: %w", err)
		}
	}
	count := max(1, min(perCall, int(l.window.size)/reportsPerWindow/maxDatagram))
	l.batch = newBatch(count, segments*l.datagram)
	err := l.Publish(context.Background())
	if errors.Is(err, unix.EINVAL) && segments > maxSegments/2 {
		l.batch = newBatch(count, maxSegments/2*l.datagram)
		return nil
	}
	return err
}

func (l *link) Publish(context.Context) error {
	for _, buffer := range l.batch.buffers {
		for ; len(buffer) > 0; buffer = buffer[l.datagram:] {
			if l.packed {
				binary.LittleEndian.PutUint64(buffer, l.position)
				l.position += uint64(l.datagram - offsetSize)
			} else {
				l.run.Stamp(buffer)
				l.position += uint64(l.datagram)
			}
		}
	}
	if err := l.window.admit(l.in, l.position); err != nil {
		return err
	}
	for rest := l.batch.messages; len(rest) > 0; {
		n, err := transfer(unix.SYS_SENDMMSG, l.out, rest)
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

func (l *link) Send(_ context.Context, sample []byte) error {
	_, err := unix.Write(l.out, sample)
	return err
}

// Receive busy-polls unless a blocking round trip is being timed: waking a reader slows the sender.
func (l *link) Receive(ctx context.Context) error {
	if l.polled != nil {
		return l.receivePolled(ctx)
	}
	messages := l.batch.messages
	if l.run.Role != harness.Sub {
		messages = messages[:1] // looking for a second would delay the answer
	}
	n, err := transfer(unix.SYS_RECVMMSG, l.in, messages)
	for i, m := range messages[:n] {
		l.deliver(l.batch.buffers[i][:m.length])
	}
	if err != nil || l.run.Role != harness.Sub {
		return err
	}
	return l.window.report(l.out, l.position)
}

func (l *link) receivePolled(ctx context.Context) error {
	if err := l.polled.SetReadDeadline(time.Time{}); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = l.polled.SetReadDeadline(time.Now()) })()
	for {
		n, err := l.polled.Read(l.batch.buffers[0])
		if err != nil {
			return err
		}
		l.deliver(l.batch.buffers[0][:n])
	}
}

// deliver counts the samples in a run of datagrams that the kernel handed over as one.
func (l *link) deliver(datagrams []byte) {
	for ; len(datagrams) >= l.datagram; datagrams = datagrams[l.datagram:] {
		if !l.packed {
			l.run.Received(datagrams[:l.datagram])
			l.position = binary.LittleEndian.Uint64(datagrams) * uint64(l.datagram)
			continue
		}
		start := binary.LittleEndian.Uint64(datagrams)
		if start != l.position {
			l.intact = start
		}
		l.position = start + uint64(l.datagram-offsetSize)
		if first, last := completed(l.intact, start, l.position, uint64(l.run.Size)); first <= last {
			l.run.ReceivedRange(first, last)
		}
	}
}

// completed returns the numbers, counted from 1, of the samples that end in the stream's bytes
// from start up to end and that begin no earlier than intact.
func completed(intact, start, end, size uint64) (first, last uint64) {
	return max(start/size, (intact+size-1)/size) + 1, end / size
}

// Close leaves the sockets to the end of the process.
func (l *link) Close() error { return nil }
