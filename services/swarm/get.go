package swarm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/units"
	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/node"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

// How often progress is looked at, and how often it is shown away from a terminal.
const pollPeriod, logPeriod = 200 * time.Millisecond, 5 * time.Second

type getFlags struct {
	network
	opts        node.Options
	id          content.ID
	http        string
	seed, quiet bool
}

func getCommand() *cobra.Command {
	f := &getFlags{}
	cmd := &cobra.Command{
		Use:   "get ID",
		Short: "Fetch a file or live channel, and serve it to other nodes",
		Long:  "Fetch to a file, to standard output, or for a media player. Run it again to resume a file.",
		Args:  cli.Args(1, 1),
		RunE:  f.runGet,
	}
	f.addPeerFlags(cmd, "0")
	flags := cmd.Flags()
	flags.StringVarP(&f.opts.Path, "output", "o", "", "the `file` to write, or - for standard output")
	flags.StringVar(&f.http, "http", "", "serve it to media players at this `address`, until interrupted")
	flags.BoolVar(&f.opts.Replace, "force", false, "replace a file that holds something else")
	flags.BoolVar(&f.opts.Now, "now", false, "start a live channel at the present, not as far back as it is kept")
	flags.DurationVar(&f.opts.Since, "since", 0, "also take a broadcast that ended up to this long ago, and not only one that is on air")
	flags.BoolVar(&f.seed, "seed", false, "go on serving other nodes until interrupted")
	flags.DurationVar(&f.opts.Patience, "timeout", time.Minute, "give up after this long without a block; 0 for never")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress")
	return cmd
}

func (f *getFlags) runGet(cmd *cobra.Command, args []string) (err error) {
	if f.id, err = content.ParseID(strings.TrimSpace(args[0])); err != nil {
		return err
	}
	if f.opts.Since < 0 || f.opts.Patience < 0 {
		return errors.New("--since and --timeout cannot be negative")
	}
	if f.opts.Path == "" && f.http != "" {
		f.opts.Now = true
	} else if f.opts.Path == "" && cli.IsTerminal(cmd.OutOrStdout()) {
		return errors.New("say where it goes: -o FILE, --http PORT, or a pipe")
	} else if f.opts.Path == "" || f.opts.Path == "-" {
		f.opts.Path, f.opts.Stream = "", cmd.OutOrStdout()
	}
	return f.run(cmd, swarmmsg.GreetingRoleNode, "0", func(host *exchange.Host, contact tracker.Contact) error {
		group, ctx := errgroup.WithContext(cmd.Context())
		n, err := node.Start(ctx, host, contact, f.id, f.opts)
		if err != nil {
			return f.unfinished(err)
		}
		ready := fmt.Sprint("node on ", host.Addr())
		if f.http != "" {
			server, err := web.Listen(f.http, &web.Options{Logger: host.Log})
			if err != nil {
				return errors.Join(err, n.Close())
			}
			ready += ", playing at " + server.URL() + "/"
			group.Go(func() error { return server.Serve(ctx, n.Handler()) })
		}
		cli.Ready(cmd.ErrOrStderr(), ready)
		group.Go(func() error { return f.fetch(cmd, n) })
		return errors.Join(group.Wait(), n.Close())
	})
}

func (f *getFlags) fetch(cmd *cobra.Command, n *node.Node) error {
	stderr, started := cmd.ErrOrStderr(), time.Now()
	if f.quiet {
		stderr = io.Discard
	}
	if err := f.await(cmd.Context(), stderr, n); err != nil {
		return f.unfinished(err)
	}
	s := n.Stats()
	fmt.Fprintf(stderr, "complete in %.1f s: %s from nodes, %s from caches, %s from origins\n", time.Since(started).Seconds(),
		size(s.From[swarmmsg.GreetingRoleNode]), size(s.From[swarmmsg.GreetingRoleCache]), size(s.From[swarmmsg.GreetingRoleOrigin]))
	if f.seed || f.http != "" {
		return n.Seed()
	}
	n.Linger()
	return nil
}

// unfinished makes an interrupt a failure if it leaves a file incomplete, so that no
// script takes it for success.
func (f *getFlags) unfinished(err error) error {
	if errors.Is(err, context.Canceled) && (f.opts.Path != "" || f.opts.Stream != nil && !f.id.Live) {
		return errors.New("stopped before the file was complete")
	}
	return err
}

// await shows progress until the node has finished. It does not outwait ctx for a
// write to a pipe that nobody reads.
func (f *getFlags) await(ctx context.Context, stderr io.Writer, n *node.Node) error {
	done := make(chan error, 1)
	go func() { done <- n.Wait() }()
	progress, shown, before := cli.NewProgress(stderr, logPeriod), time.Now(), int64(0)
	defer progress.Clear()
	for tick := time.Tick(pollPeriod); ; {
		select {
		case err := <-done:
			return err
		case <-tick:
		}
		if ctx.Err() != nil && f.opts.Stream != nil {
			return ctx.Err()
		}
		if progress.Due() {
			s := n.Stats()
			progress.Show(f.describe(s, float64(s.Fetched()-before)/time.Since(shown).Seconds()))
			shown, before = time.Now(), s.Fetched()
		}
	}
}

func (f *getFlags) describe(s exchange.Stats, rate float64) string {
	line := fmt.Sprintf("%s fetched, %s/s, %s", size(s.Fetched()), units.Bytes(rate), cli.Count(s.Peers, "peer"))
	if f.id.Live || s.Claimed == 0 {
		return line
	}
	return fmt.Sprintf("%3d%%, %s", min(100, 100*s.Held.Count()/s.Claimed), line)
}

func size(bytes int64) string { return units.Bytes(float64(bytes)) }
