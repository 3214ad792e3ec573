// Package harness is the command line, the clock and the counting of a benchmark driver:
//
//	DRIVER pub|sub|ping|pong SIZE SECONDS
//
// Start sub or pong first. After a warm-up, sub and ping measure for SECONDS and print one JSON
// line; pub and pong run somewhat longer, or until SIGTERM.
//
// A driver supplies a [Link]:
//
//	func main() { harness.Main(open) }
//
//	func open(r *harness.Run) (harness.Link, error) {
//		l := &link{run: r, out: Sample{Payload: r.NewSample()}}
//		// Publish on channel r.Tx and subscribe to r.Rx, each unless it is harness.Unused.
//		return l, nil
//	}
//
//	func (l *link) Publish(ctx context.Context) error {
//		for l.run.Running() {
//			l.run.Stamp(l.out.Payload) // for a batch, stamp each sample in order
//			if err := l.pub.Write(ctx, &l.out); err != nil {
//				return err
//			}
//		}
//		return nil
//	}
//
//	func (l *link) Send(ctx context.Context, sample []byte) error {
//		l.out.Payload = sample
//		return l.pub.Write(ctx, &l.out)
//	}
//
//	func (l *link) Receive(ctx context.Context) error {
//		for {
//			if err := l.sub.NextInto(ctx, &l.in); err != nil {
//				return err
//			}
//			l.run.Received(l.in.Data.Payload)
//		}
//	}
//
//	func (l *link) Close() error { return l.participant.Close() }
package harness

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"
)

// Role is what a driver process does.
type Role int

// The roles, in pairs: Pub sends as fast as it can to Sub; Ping waits for Pong to echo each sample.
const (
	Pub Role = iota
	Sub
	Ping
	Pong
)

// Unused stands for the channel of a direction that the role does not need.
const Unused = -1

const (
	headSize   = 16 // sequence number, then the time of sending
	maxSize    = 1 << 20
	maxSeconds = 600
	grace      = 15 * time.Second // past SECONDS, a driver that hangs is ended
)

// Link is the system under test. One goroutine calls all of its methods. Publish and Receive may
// handle one batch or loop: they are called again until ctx ends, and an error that they return
// after that is ignored.
type Link interface {
	// Publish sends samples numbered by [Run.Stamp], as fast as it can. Only Pub calls it.
	Publish(ctx context.Context) error
	// Send sends one ping or pong at once. It is also called from inside [Run.Received].
	Send(ctx context.Context, sample []byte) error
	// Receive passes each sample that arrives to [Run.Received]. It returns within 100 ms of
	// the end of ctx.
	Receive(ctx context.Context) error
	// Close is called last, after the result has been printed.
	Close() error
}

// Run is one driver process's part in a measurement. Only the goroutine that the [Link] is called
// on may use its methods.
type Run struct {
	Role Role
	// Size is the length of every sample, its sequence number included.
	Size int
	// Tx and Rx are the channels to send and receive on: 0 for data and pings, 1 for pongs, or Unused.
	Tx, Rx int
	// Spin asks for busy polling (SPIN=1).
	Spin bool
	// IfAddr is the address of the interface to use (IFADDR, by default 127.0.0.1).
	IfAddr string

	duration time.Duration
	link     Link
	ctx      context.Context
	cancel   context.CancelCauseFunc

	// The timekeeper shares only these with the hot paths, which then never read the clock
	// for throughput and never store atomically.
	recording, stopped atomic.Bool
	heard              chan struct{} // closed by the first sample

	seq            uint64 // the last number sent by Pub or Ping, or seen by Sub
	counted, gaps  uint64
	echoes         atomic.Uint64
	reply          []byte
	epoch          time.Time
	roundTripNanos []uint32
}

// On reports whether the environment sets the switch name to 1.
func On(name string) bool { return os.Getenv(name) == "1" }

// Env returns the environment variable name, or fallback if it is unset or empty.
func Env(name, fallback string) string {
	if v := os.Getenv(name); v != "" {
		return v
	}
	return fallback
}

// Main runs the role that the command line names over the link that open returns. It exits the
// process on failure and otherwise returns, so the caller's deferred calls run.
func Main(open func(*Run) (Link, error)) {
	r, err := parse(os.Args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v\nusage: %s pub|sub|ping|pong SIZE(%d..%d) SECONDS(<=%d)\n",
			err, os.Args[0], headSize, maxSize, maxSeconds)
		os.Exit(2)
	}
	time.AfterFunc(r.duration+grace, func() { exitOn(errors.New("the driver hangs")) })
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	link, err := open(r)
	exitOn(err)
	fmt.Fprintln(os.Stderr, "ready")
	exitOn(errors.Join(r.drive(ctx, link, os.Stdout), link.Close()))
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
}

func parse(args []string) (*Run, error) {
	if len(args) != 3 {
		return nil, fmt.Errorf("want 3 arguments, got %d", len(args))
	}
	role := slices.Index([]string{"pub", "sub", "ping", "pong"}, args[0])
	if role < 0 {
		return nil, fmt.Errorf("unknown role %q", args[0])
	}
	size, err := strconv.Atoi(args[1])
	if err != nil || size < headSize || size > maxSize {
		return nil, fmt.Errorf("bad SIZE %q", args[1])
	}
	seconds, err := strconv.ParseFloat(args[2], 64)
	if inRange := seconds > 0 && seconds <= maxSeconds; err != nil || !inRange {
		return nil, fmt.Errorf("bad SECONDS %q", args[2])
	}
	return &Run{
		Role:     Role(role),
		Size:     size,
		Tx:       [...]int{Pub: 0, Sub: Unused, Ping: 0, Pong: 1}[role],
		Rx:       [...]int{Pub: Unused, Sub: 0, Ping: 1, Pong: 0}[role],
		Spin:     On("SPIN"),
		IfAddr:   Env("IFADDR", "127.0.0.1"),
		duration: time.Duration(seconds * float64(time.Second)),
		heard:    make(chan struct{}),
	}, nil
}

// NewSample returns a filled buffer of the run's sample size.
func (r *Run) NewSample() []byte { return bytes.Repeat([]byte{0x5a}, r.Size) }

// Running reports whether the run goes on. It is cheaper than asking the context.
func (r *Run) Running() bool { return !r.stopped.Load() }

// Stamp writes the next sequence number at the start of sample.
func (r *Run) Stamp(sample []byte) {
	r.seq++
	binary.LittleEndian.PutUint64(sample, r.seq)
}

// Received counts a complete sample or, for Ping and Pong, answers it. It does not keep sample.
// A sample of the wrong length fails the run.
func (r *Run) Received(sample []byte) {
	if len(sample) != r.Size {
		r.wrongLength(len(sample))
		return
	}
	if r.Role != Sub {
		r.echo(sample)
		return
	}
	seq := binary.LittleEndian.Uint64(sample)
	r.ReceivedRange(seq, seq)
}

// ReceivedRange counts the samples numbered first to last, for a Sub that need not visit each.
// A range that starts with a duplicate or a late sample does not count.
func (r *Run) ReceivedRange(first, last uint64) {
	if first <= r.seq {
		return
	}
	if r.seq == 0 {
		close(r.heard)
		r.seq = first - 1
	}
	if r.recording.Load() {
		r.counted += last - first + 1
		r.gaps += first - r.seq - 1
	}
	r.seq = last
}

func (r *Run) wrongLength(n int) {
	r.cancel(fmt.Errorf("received a sample of %d bytes, want %d", n, r.Size))
}
