package harness

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"
)

const (
	warmUp        = 400 * time.Millisecond
	startWait     = 5 * time.Second         // for the first sample
	overrun       = 1500 * time.Millisecond // by which Pub and Pong outlast the measuring side
	silence       = 200 * time.Millisecond  // after which Ping starts a new round
	maxRoundTrips = 1 << 24
)

var errTimeUp = errors.New("time is up")

// drive plays the role over link until its time is up or parent ends, and writes the result to out.
func (r *Run) drive(parent context.Context, link Link, out io.Writer) error {
	r.link, r.reply, r.epoch = link, r.NewSample(), time.Now()
	if r.Role == Ping {
		// Touched now, so that no page fault is timed.
		r.roundTripNanos = slices.Repeat([]uint32{1}, maxRoundTrips)[:0]
	}
	r.ctx, r.cancel = context.WithCancelCause(parent)
	measured := make(chan time.Duration)
	go func() {
		d := r.keepTime()
		r.cancel(errTimeUp)
		r.stopped.Store(true)
		measured <- d
	}()
	step := [...]func(context.Context) error{Pub: link.Publish, Sub: link.Receive, Ping: r.pingRound, Pong: link.Receive}
	r.cancel(repeat(r.ctx, step[r.Role]))
	elapsed := <-measured

	switch cause := context.Cause(r.ctx); {
	case errors.Is(cause, errTimeUp):
		return r.report(out, elapsed)
	case parent.Err() != nil:
		return nil
	default:
		return cause
	}
}

// repeat calls step until ctx ends or step fails before that.
func repeat(ctx context.Context, step func(context.Context) error) error {
	for ctx.Err() == nil {
		if err := step(ctx); err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

// keepTime sleeps through the run and returns for how long it had recording on.
func (r *Run) keepTime() time.Duration {
	if r.Role != Pub {
		select {
		case <-r.heard:
		case <-time.After(startWait):
		case <-r.ctx.Done():
		}
	}
	if r.Role == Pub || r.Role == Pong {
		sleep(r.ctx, warmUp+r.duration+overrun)
		return 0
	}
	sleep(r.ctx, warmUp)
	start := time.Now()
	r.recording.Store(true)
	sleep(r.ctx, r.duration)
	r.recording.Store(false)
	return time.Since(start)
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// pingRound sends a ping and keeps it bouncing until the other side falls silent.
func (r *Run) pingRound(ctx context.Context) error {
	if r.recording.Load() {
		fmt.Fprintf(os.Stderr, "ping: no reply for %v, restarting\n", silence)
	}
	round, end := context.WithCancel(ctx)
	defer end()
	go func() {
		defer end()
		for seen := r.echoes.Load(); sleep(round, silence) && r.echoes.Load() != seen; {
			seen = r.echoes.Load()
		}
	}()
	r.Stamp(r.reply)
	binary.LittleEndian.PutUint64(r.reply[8:], uint64(time.Since(r.epoch)))
	if err := r.link.Send(ctx, r.reply); err != nil {
		return err
	}
	return repeat(round, r.link.Receive)
}

// echo sends the head of sample back. Ping first notes how long it was away.
func (r *Run) echo(sample []byte) {
	copy(r.reply, sample[:headSize])
	if r.Role == Ping {
		if binary.LittleEndian.Uint64(sample) != r.seq {
			return // from a round that was given up
		}
		now := uint64(time.Since(r.epoch))
		if r.recording.Load() && len(r.roundTripNanos) < maxRoundTrips {
			away := now - binary.LittleEndian.Uint64(sample[8:])
			r.roundTripNanos = append(r.roundTripNanos, uint32(min(away, math.MaxUint32)))
		}
		binary.LittleEndian.PutUint64(r.reply[8:], now)
	}
	if r.echoes.Add(1) == 1 {
		close(r.heard)
	}
	if err := r.link.Send(r.ctx, r.reply); err != nil {
		r.cancel(err)
	}
}

func (r *Run) report(out io.Writer, elapsed time.Duration) (err error) {
	switch r.Role {
	case Sub:
		lost := 100.0
		if r.counted > 0 {
			lost = 100 * float64(r.gaps) / float64(r.counted+r.gaps)
		}
		_, err = fmt.Fprintf(out, `{"delivered_per_s":%.0f,"lost_pct":%.2f}`+"\n", float64(r.counted)/elapsed.Seconds(), lost)
	case Ping:
		trips := r.roundTripNanos
		if len(trips) == 0 {
			return errors.New("no ping was answered")
		}
		slices.Sort(trips)
		_, err = fmt.Fprintf(out, `{"p50_us":%.2f,"p99_us":%.2f}`+"\n",
			float64(trips[len(trips)/2])/1e3, float64(trips[len(trips)*99/100])/1e3)
	}
	return err
}
