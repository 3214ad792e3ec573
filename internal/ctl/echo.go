package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
)

// quietTime is how long echo waits before it wonders aloud why nothing comes.
const quietTime = 5 * time.Second

var errEnough = errors.New("enough samples")

type echo struct {
	env     *ctlenv.Env
	watch   ctlenv.WatchOptions
	printer printer
	count   uint64
	timeout time.Duration

	printed atomic.Uint64
	lost    int64
}

func echoCommand(env *ctlenv.Env) *cobra.Command {
	e := &echo{env: env}
	cmd := &cobra.Command{
		Use:   "echo TOPIC...",
		Short: "Print the samples of topics",
		Long: `Print samples as they arrive. In a topic's name, * stands for any text and ? for
one character. Without --idl, only the envelope of an OPS binary sample can be
shown; MessagePack needs no IDL.

Echo only watches: no publisher waits for it.`,
		Example: `  opsctl echo FooTopic1 --idl examples/idl
  opsctl echo '*'                                       # everything, with no IDL
  opsctl echo Pose --idl idl --key left --field position.x,position.y
  opsctl echo Pose --idl idl --json --count 100 --timeout 10s > poses.jsonl`,
		Args:              cli.Args(1, -1),
		ValidArgsFunction: env.CompleteTopics,
		RunE:              e.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&e.printer.json, "json", false, "print one line of JSON a sample, which pub can send again")
	flags.Uint64VarP(&e.count, "count", "n", 0, "stop after `N` samples")
	flags.DurationVar(&e.timeout, "timeout", 0, "stop after this long; fail if there was no sample, or fewer than --count")
	flags.StringArrayVar(&e.watch.Keys, "key", nil, "print only samples with this `key`; may be repeated")
	flags.StringSliceVarP(&e.printer.fields, "field", "f", nil, "print only these `paths`, such as speed,path[0].x")
	flags.BoolVar(&e.printer.full, "full", false, "do not shorten long arrays and strings")
	e.watch.AddFlags(cmd)
	return cmd
}

func (e *echo) run(cmd *cobra.Command, patterns []string) error {
	schema, err := e.env.LoadSchema(patterns...)
	if err != nil {
		return err
	}
	w, err := e.env.Watch(cmd, patterns, e.watch)
	if err != nil {
		return err
	}
	defer func() { _ = w.Close() }() // it has sent no sample
	if err := e.printer.prepare(cmd, schema, w.Topics); err != nil {
		return err
	}
	ctx := cmd.Context()
	if e.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.timeout)
		defer cancel()
	}
	cli.Ready(cmd.ErrOrStderr(), w.String())
	quiet := time.AfterFunc(quietTime, func() {
		if e.printed.Load() == 0 {
			ctlenv.Notef(cmd, "no sample yet%s", whyQuiet(w))
		}
	})
	defer quiet.Stop()
	err = w.Run(ctx, e.print)
	if e.lost > 0 {
		ctlenv.Notef(cmd, "missed %s", cli.Count(e.lost, "sample"))
	}
	return e.verdict(w, err)
}

func (e *echo) print(t *ctlenv.Watched, batch []ctlenv.Sample) error {
	if e.count > 0 {
		batch = batch[:min(uint64(len(batch)), e.count-e.printed.Load())]
	}
	for i := range batch {
		e.lost += batch[i].Lost
	}
	if err := e.printer.print(t, batch); err != nil {
		return err
	}
	if e.printed.Add(uint64(len(batch))) == e.count {
		return errEnough
	}
	return nil
}

// verdict turns the reason why watching ended into the command's result.
func (e *echo) verdict(w *ctlenv.Watch, err error) error {
	timedOut, n := errors.Is(err, context.DeadlineExceeded), e.printed.Load()
	switch {
	case timedOut && n == 0:
		return fmt.Errorf("timeout: no sample in %v%s", e.timeout, whyQuiet(w))
	case timedOut && n < e.count:
		return fmt.Errorf("timeout: only %d of %d samples in %v", n, e.count, e.timeout)
	case !timedOut && !errors.Is(err, errEnough) && !errors.Is(err, context.Canceled):
		return err
	case e.printer.failed > 0:
		return fmt.Errorf("%s could not be decoded", cli.Count(e.printer.failed, "sample"))
	}
	return nil
}

// whyQuiet returns what metadata can say of a silence, to end a message with.
func whyQuiet(w *ctlenv.Watch) string {
	const advice = "; opsctl doctor looks for the cause"
	if w.Domain.MetadataPort == 0 {
		return advice
	}
	for _, peer := range w.Participant.Peers() {
		for _, e := range peer.Publishes {
			if slices.ContainsFunc(w.Topics, func(t *ctlenv.Watched) bool { return t.Name == e.Topic }) {
				return fmt.Sprintf(", though %s publishes %s%s", cli.Safe(ctlenv.PeerName(&peer)), e.Topic, advice)
			}
		}
	}
	return ", and no peer announces a publisher" + advice
}
