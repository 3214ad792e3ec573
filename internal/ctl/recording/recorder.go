package recording

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/mcap"
	"github.com/opscast/opscast/internal/units"
	"github.com/opscast/opscast/ops"
)

const (
	flushPeriod = 250 * time.Millisecond // what killing the recorder can cost
	syncPeriod  = time.Second            // what a power cut can
	// hurryLag is how far behind the recorder may fall before it stops
	// compressing: a larger file is better than a gap in it.
	hurryLag = 50 * time.Millisecond
)

var errCounted = errors.New("enough samples")

// A recorder moves samples from a watch to a file.
type recorder struct {
	cmd     *cobra.Command
	watch   *ctlenv.Watch
	file    *os.File
	opts    *recordOptions
	started time.Time

	mu      sync.Mutex
	out     *writer
	tracks  []track
	samples uint64
	lost    uint64 // as noted in the file
	warned  bool
}

// A track is the state of one topic.
type track struct {
	origin *origin
	source netip.AddrPort
	time   uint64
	missed uint64 // as told by the samples that followed
	noRoom uint64 // for want of a channel
	noted  uint64 // how much of the loss is in the file
	sound  uint64 // the time of the last sample when that was last checked
}

func newRecorder(cmd *cobra.Command, watch *ctlenv.Watch, file *os.File, out *writer, opts *recordOptions) *recorder {
	out.Uncompressed = opts.noCompress
	return &recorder{cmd: cmd, watch: watch, file: file, opts: opts, out: out, started: time.Now(), tracks: make([]track, len(watch.Topics))}
}

// run records until ctx ends, and then finishes the file.
func (r *recorder) run(ctx context.Context, status *cli.Progress) error {
	defer status.Clear()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return r.watch.Run(running, r.take) })
	group.Go(func() error { return every(running, flushPeriod, func() error { return r.flush(status) }) })
	group.Go(func() error { return every(running, syncPeriod, r.sync) })
	err := group.Wait()
	if errors.Is(err, context.Canceled) {
		err = r.drain()
	}
	if err != nil && !errors.Is(err, errCounted) {
		return err
	}
	if err := r.noteLoss(); err != nil {
		return err
	}
	if err := r.out.Close(); err != nil {
		return err
	}
	return r.sync()
}

func every(ctx context.Context, period time.Duration, do func() error) error {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
			if err := do(); err != nil {
				return err
			}
		}
	}
}

// drain records what had arrived when the recorder was told to stop.
func (r *recorder) drain() error {
	stopped := time.Now()
	for _, t := range r.watch.Topics {
		for s, ok := t.Sub.TryNext(); ok; s, ok = t.Sub.TryNext() {
			if err := r.take(t, []ctlenv.Sample{s}); err != nil {
				return err
			}
			if s.Received.After(stopped) {
				break
			}
		}
	}
	return nil
}

func (r *recorder) take(t *ctlenv.Watched, batch []ctlenv.Sample) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out.Uncompressed = r.opts.noCompress || time.Since(batch[0].Received) > hurryLag
	track := &r.tracks[t.Index]
	for i := range batch {
		s := &batch[i]
		if i == 0 || s.Received != batch[i-1].Received {
			// Times follow the steady clock and never go back, so that ordering
			// by them keeps the order of each topic.
			track.time = max(track.time, r.timeOf(s.Received))
		}
		track.missed += uint64(s.Lost)
		err := r.out.add(&sample{origin: track.originOf(t, s), time: track.time, idLow: uint32(s.ID), data: s.Data.Data})
		if errors.Is(err, mcap.ErrFull) {
			track.noRoom++
		} else if err != nil {
			return err
		} else if r.samples++; r.samples == r.opts.count {
			return errCounted
		}
	}
	return nil
}

func (r *recorder) timeOf(t time.Time) uint64 {
	return uint64(r.started.UnixNano() + int64(t.Sub(r.started)))
}

func (k *track) originOf(t *ctlenv.Watched, s *ctlenv.Sample) *origin {
	o, high := k.origin, int32(s.ID>>32)
	if o == nil || o.idHigh != high || k.source != s.Source || o.publisher != s.Publisher || o.header != s.Data.Header {
		k.source, k.origin = s.Source, &origin{
			topic: t.Name, publisher: s.Publisher, source: s.Source.String(),
			format: s.Data.Format, header: s.Data.Header, idHigh: high, encrypted: encrypted(t),
		}
	}
	return k.origin
}

func (r *recorder) flush(status *cli.Progress) error {
	r.mu.Lock()
	err := r.out.Flush()
	if err == nil {
		err = r.noteLoss()
	}
	line, warn := r.String(), r.lost > 0 && !r.warned
	r.warned = r.lost > 0
	r.mu.Unlock()
	if warn { // while there is still time to do something
		status.Clear()
		ctlenv.Notef(r.cmd, "warning: samples are being lost: %s", line)
	}
	status.Show(line) // a terminal may block
	return err
}

func (r *recorder) sync() error {
	if !isRegular(r.file) {
		return nil
	}
	return r.file.Sync()
}

// missing returns how many samples of a topic are not in the file, and why.
func (r *recorder) missing(t *ctlenv.Watched) (n uint64, reasons []string) {
	drops, track := t.Sub.Stats().Drops, &r.tracks[t.Index]
	for _, reason := range []ops.Reason{ops.DropMissing, ops.DropQueueFull, ops.DropTooLarge, ops.DropWrongType} {
		dropped := drops[reason]
		if reason == ops.DropQueueFull {
			dropped += t.Shed()
		}
		if dropped > 0 {
			n, reasons = n+dropped, append(reasons, fmt.Sprint(dropped, " ", reason))
		}
	}
	if track.noRoom > 0 {
		reasons = append(reasons, fmt.Sprintf("%d since %v", track.noRoom, mcap.ErrFull))
	}
	// The counters know of a loss before the next sample does, but not of every kind.
	return max(n, track.missed) + track.noRoom, reasons
}

func (r *recorder) noteLoss() error {
	var news []loss
	for _, t := range r.watch.Topics {
		track := &r.tracks[t.Index]
		if n, _ := r.missing(t); n > track.noted {
			news = append(news, loss{t.Name, n - track.noted, track.sound, r.timeOf(time.Now())})
			r.lost, track.noted = r.lost+n-track.noted, n
		}
		track.sound = track.time
	}
	return r.out.addLost(news)
}

func (r *recorder) String() string {
	return fmt.Sprintf("%s in %.1f s, %s, %d lost",
		cli.Count(r.samples, "sample"), time.Since(r.started).Seconds(), units.Bytes(float64(r.out.Size())), r.lost)
}

func (r *recorder) reportLoss() {
	for _, t := range r.watch.Topics {
		if n, reasons := r.missing(t); n > 0 {
			ctlenv.Notef(r.cmd, "topic %s: %s", t.Name, strings.Join(append([]string{"lost " + cli.Count(n, "sample")}, reasons...), "; "))
		}
	}
	stats := r.watch.Participant.Stats()
	reportDatagrams(r.cmd, "domain "+r.watch.Domain.ID, stats.Drops)
	for _, s := range stats.Subscribers {
		reportDatagrams(r.cmd, "topic "+s.Topic, s.Drops)
	}
	r.out.reportUndecoded(r.cmd)
}

// reportDatagrams names the drops that count as lost samples only if a later
// sample of the same publisher shows the gap.
func reportDatagrams(cmd *cobra.Command, where string, drops map[ops.Reason]uint64) {
	for _, reason := range []ops.Reason{
		ops.DropKernel, ops.DropIncomplete, ops.DropChecksum, ops.DropMalformed, ops.DropWrongKey, ops.DropForeign, ops.DropOverLimit,
	} {
		if drops[reason] > 0 {
			ctlenv.Notef(cmd, "%s: %d dropped as %s, so more samples may be missing than are counted", where, drops[reason], reason)
		}
	}
}

func (w *writer) reportUndecoded(cmd *cobra.Command) {
	if w.undecoded.n > 0 {
		ctlenv.Notef(cmd, "%s kept as bytes but not as JSON; the first: %v", cli.Count(w.undecoded.n, "sample"), w.undecoded.first)
	}
}
