package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
)

const minInterval = 10 * time.Millisecond

// errDone ends the tracker along with what shows it.
var errDone = errors.New("done")

type topOptions struct {
	watch    ctlenv.WatchOptions
	interval time.Duration
	count    uint
	json     bool
	sort     string
}

func topCommand(env *ctlenv.Env) *cobra.Command {
	var opts topOptions
	cmd := &cobra.Command{
		Use:   "top [TOPIC...]",
		Short: "Show the rate, bandwidth, loss and age of each topic and publisher",
		Long: `Top shows a live table of the named topics, or of all. It only watches, and needs
no IDL. Where its output is not a terminal, it prints one table after another.`,
		Example:           "  opsctl top\n  opsctl top 'Camera*' --sort bandwidth\n  opsctl top --count 1 --json",
		ValidArgsFunction: env.CompleteTopics,
		RunE:              func(cmd *cobra.Command, args []string) error { return top(cmd, env, args, &opts) },
	}
	flags := cmd.Flags()
	flags.DurationVar(&opts.interval, "interval", time.Second, "the time between updates")
	flags.UintVar(&opts.count, "count", 0, "print `N` tables, and stop")
	flags.BoolVar(&opts.json, "json", false, "print a line of JSON in place of each table")
	flags.StringVar(&opts.sort, "sort", string(byName), fmt.Sprint("the order of topics, one of ", orders()))
	opts.watch.AddFlags(cmd)
	return cmd
}

func top(cmd *cobra.Command, env *ctlenv.Env, patterns []string, opts *topOptions) error {
	if !slices.Contains(orders(), order(opts.sort)) {
		return fmt.Errorf("--sort must be one of %v", orders())
	}
	if opts.interval < minInterval {
		return fmt.Errorf("--interval must be at least %v", minInterval)
	}
	stderr, show := cmd.ErrOrStderr(), func(ctx context.Context, t *tracker) error { return printTables(ctx, cmd, t, opts) }
	if out, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(out.Fd())) && !opts.json && opts.count == 0 {
		s := &screen{out: out, interval: opts.interval, layout: layout{order: order(opts.sort)}}
		cmd.SetErr(&s.warning)
		show = s.run
	}
	w, err := watch(cmd, env, patterns, opts.watch)
	if err != nil {
		return err
	}
	defer w.Close()
	cli.Ready(stderr, w.String())
	t := newTracker(w)
	group, ctx := errgroup.WithContext(cmd.Context())
	group.Go(func() error { return t.run(ctx) })
	group.Go(func() error { return show(ctx, t) })
	if err := group.Wait(); !errors.Is(err, errDone) {
		return err
	}
	return nil
}

func printTables(ctx context.Context, cmd *cobra.Command, t *tracker, opts *topOptions) (err error) {
	ticker := time.NewTicker(opts.interval)
	defer ticker.Stop()
	for n := uint(1); ; n++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		s := t.snapshot()
		if opts.json {
			order(opts.sort).apply(s.Topics)
			err = json.NewEncoder(cmd.OutOrStdout()).Encode(s)
		} else {
			var text strings.Builder
			for _, l := range (layout{order: order(opts.sort)}).lines(s) {
				text.WriteString(l.text + "\n")
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), text.String())
		}
		if err != nil {
			return err
		}
		if n == opts.count {
			return errDone
		}
	}
}
