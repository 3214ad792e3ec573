package recording

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

const (
	maxPublishers = 16_384
	// minLoop keeps a recording of one instant from looping at full speed.
	minLoop = 10 * time.Millisecond
	// notableLag is how late a sample may be before that is told.
	notableLag = 250 * time.Millisecond
)

type replayOptions struct {
	window
	speed           float64
	loop, clearText bool
	wait            uint
	remap           map[string]string
}

func replayCommand(env *ctlenv.Env) *cobra.Command {
	var opts replayOptions
	cmd := &cobra.Command{
		Use:   "replay FILE [TOPIC...]",
		Short: "Publish a recording again",
		Long: `Replay publishes the recorded bytes of the named topics, or of all, in their order
and at their pace, under their publishers' names. It needs no IDL.`,
		Example: `  opsctl replay run.mcap
  opsctl replay run.mcap Pose --from 1m30s --to 2m --speed 0.5 --loop
  opsctl replay run.mcap Pose --remap Pose=OldPose --wait 1`,
		RunE: func(cmd *cobra.Command, args []string) error { return replay(cmd, env, args[0], args[1:], &opts) },
	}
	opts.addFlags(cmd)
	flags := cmd.Flags()
	flags.Float64Var(&opts.speed, "speed", 1, "how many times faster than it was recorded; 0 means as fast as possible")
	flags.BoolVar(&opts.loop, "loop", false, "start again at the end, until interrupted")
	flags.UintVar(&opts.wait, "wait", 0, "first wait until each topic has `N` subscribers")
	flags.StringToStringVar(&opts.remap, "remap", nil, "publish a topic on another, as `OLD=NEW`; may be repeated")
	flags.BoolVar(&opts.clearText, "clear-text", false, "allow samples that were encrypted onto a topic with no keyFile")
	return fileThenTopics(env, cmd)
}

func replay(cmd *cobra.Command, env *ctlenv.Env, path string, patterns []string, opts *replayOptions) error {
	if !(opts.speed >= 0) || math.IsInf(opts.speed, 0) {
		return errors.New("--speed must be a number, from 0 up")
	}
	r, err := open(path)
	if err != nil {
		return err
	}
	defer r.Close()
	chosen, err := r.choose(patterns, &opts.window)
	if err != nil {
		return errors.Join(err, r.reportDamage(cmd))
	}
	for old := range opts.remap {
		if !chosen.has(old) {
			return fmt.Errorf("--remap: %s is not among the topics to replay, which are %s", old, list(chosen.topics))
		}
	}
	if n := countPublishers(chosen); n > maxPublishers {
		return fmt.Errorf("that takes %d publishers, over the limit of %d; replay fewer topics", n, maxPublishers)
	}
	domain, err := env.LoadDomain()
	if err != nil {
		return err
	}
	allowStockSizes(domain)
	participant, err := ctlenv.JoinDomain(cmd, domain)
	if err != nil {
		return err
	}
	p := &player{opts: opts, chosen: chosen, meter: newMeter(cmd, chosen.start, chosen.end), publishers: map[*origin]*ctlenv.Publisher{}}
	if err := p.connect(cmd, participant, domain); err != nil {
		return errors.Join(err, participant.Close())
	}
	err = p.run(cmd.Context())
	p.Clear()
	ctlenv.Notef(cmd, "replayed %s", cli.Count(p.samples, "sample"))
	if p.lag > notableLag {
		ctlenv.Notef(cmd, "some were up to %.1f s late; a lower --speed, or fewer topics, keeps the pace", p.lag.Seconds())
	}
	return errors.Join(err, participant.Close(), chosen.report(cmd))
}

func countPublishers(chosen *selection) int {
	pairs := map[[2]string]bool{}
	for _, o := range chosen.origins {
		pairs[[2]string{o.topic, o.publisher}] = true
	}
	return len(pairs)
}

// allowStockSizes lets out whatever the recorder let in. Stock OPS, and so every
// subscriber of a stock topic, rounds sampleMaxSize up to whole segments.
func allowStockSizes(domain *config.Domain) {
	const segment = config.DefaultSampleMaxSize
	for _, t := range domain.Topics {
		if !t.Extended() {
			t.SampleMaxSize = min(config.MaxSampleSize, (t.SampleMaxSize+segment-1)/segment*segment)
		}
	}
}

// A player publishes a selection.
type player struct {
	*meter
	opts       *replayOptions
	chosen     *selection
	publishers map[*origin]*ctlenv.Publisher
	current    *ctlenv.Publisher
	lag        time.Duration // the most that a sample was late
}

func (p *player) target(domain *config.Domain, o *origin) (*config.Topic, error) {
	name, remapped := p.opts.remap[o.topic]
	if !remapped {
		name = o.topic
	}
	t, err := domain.Topic(name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s; name the topics to replay, or use --remap", cli.Safe(err.Error()))
	case ctlenv.Format(t) != o.format:
		return nil, topicError(o.topic, fmt.Errorf("it was recorded in the %s encoding, but %s has %s", o.format, t.Name, t.Encoding))
	case t.DataType != "" && !o.header.Is(t.DataType):
		return nil, topicError(o.topic, fmt.Errorf("it has samples of class %.200q, but %s carries %s", o.class(), t.Name, t.DataType))
	case o.encrypted && t.KeyFile == "" && !p.opts.clearText:
		return nil, topicError(o.topic, fmt.Errorf("it was encrypted, but %s has no keyFile; --clear-text sends it all the same", t.Name))
	}
	return t, nil
}

// connect makes every publisher before anything is sent, so that subscribers can
// find each in time for its first sample.
func (p *player) connect(cmd *cobra.Command, participant *ops.Participant, domain *config.Domain) error {
	made, discovered := map[[2]string]*ctlenv.Publisher{}, false
	for _, channel := range slices.Sorted(maps.Keys(p.chosen.origins)) {
		o := p.chosen.origins[channel]
		t, err := p.target(domain, o)
		if err != nil {
			return err
		}
		key := [2]string{t.Name, o.publisher}
		if made[key] == nil {
			if made[key], err = ctlenv.NewPublisher(participant, t, &ops.PublisherOptions{Name: o.publisher}); err != nil {
				return err
			}
		}
		p.publishers[o] = made[key]
		discovered = discovered || ctlenv.Settles(t)
	}
	cli.Ready(cmd.ErrOrStderr(), fmt.Sprintf("replaying %s in %s", cli.Count(len(p.chosen.topics), "topic"), domain.ID))
	if p.opts.wait == 0 && discovered {
		return ctlenv.Sleep(cmd.Context(), ctlenv.SettleTime)
	}
	if p.opts.wait > 0 {
		ctlenv.Notef(cmd, "waiting for %s of %s", cli.Count(uint64(p.opts.wait), "subscriber"), list(p.chosen.topics))
		for _, pub := range made {
			if err := pub.WaitForSubscribers(cmd.Context(), int(p.opts.wait)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *player) run(ctx context.Context) error {
	for {
		before, started := p.samples, time.Now()
		if err := p.pass(ctx, started); err != nil || !p.opts.loop || p.samples == before {
			return err
		}
		// The last sample is followed by a gap of the usual length.
		length := p.chosen.length()
		if err := p.await(ctx, started, max(minLoop, length+length/time.Duration(max(1, p.samples-before-1)))); err != nil {
			return err
		}
	}
}

func (p *player) pass(ctx context.Context, started time.Time) error {
	var raw codec.Raw
	for s := range p.chosen.samples() {
		if err := p.await(ctx, started, time.Duration(s.time-p.start)); err != nil {
			return err
		}
		// Each publisher batches on its own, so one could overtake another.
		pub := p.publishers[s.origin]
		if p.current != nil && p.current != pub {
			if err := p.current.Flush(ctx); p.fatal(err) {
				return err
			}
		}
		p.current, raw = pub, s.raw()
		if err := pub.Write(ctx, &raw); p.fatal(err) {
			return err
		}
		if err := p.count(s.time); err != nil {
			return err
		}
	}
	return nil
}

// fatal lets a loop outlast a link that is down, of which the library warns.
func (p *player) fatal(err error) bool {
	return err != nil && (!p.opts.loop || !errors.Is(err, ops.ErrSendFailed))
}

// await returns when the pass is due to be at a time of the recording.
func (p *player) await(ctx context.Context, started time.Time, at time.Duration) error {
	for p.opts.speed > 0 {
		elapsed := float64(time.Since(started))
		left := float64(at)/p.opts.speed - elapsed
		if left <= 0 {
			p.lag = max(p.lag, time.Duration(-left))
			break
		}
		p.reach(time.Duration(elapsed * p.opts.speed))
		if err := ctlenv.Sleep(ctx, time.Duration(min(left, float64(barPeriod)))); err != nil {
			return err
		}
	}
	return nil
}
