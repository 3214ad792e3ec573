package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/units"
	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/services/swarm/content"
	"github.com/opscast/opscast/services/swarm/exchange"
	"github.com/opscast/opscast/services/swarm/node"
	"github.com/opscast/opscast/services/swarm/swarmmsg"
	"github.com/opscast/opscast/services/swarm/tracker"
)

// How often progress is shown on a terminal, and elsewhere.
const redrawPeriod, logPeriod = 200 * time.Millisecond, 5 * time.Second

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
	flags.BoolVar(&f.seed, "seed", false, "go on serving other nodes until interrupted")
	flags.DurationVar(&f.opts.Patience, "timeout", time.Minute, "give up after this long without a block; 0 for never")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "show no progress")
	return cmd
}

func (f *getFlags) runGet(cmd *cobra.Command, args []string) (err error) {
	if f.id, err = content.ParseID(strings.TrimSpace(args[0])); err != nil {
		return err
	}
	if f.opts.Path == "" && f.http != "" {
		f.opts.Now = true
	} else if f.opts.Path == "" && isTerminal(cmd.OutOrStdout()) {
		return errors.New("say where it goes: -o FILE, --http PORT, or a pipe")
	} else if f.opts.Path == "" || f.opts.Path == "-" {
		f.opts.Path, f.opts.Stream = "", cmd.OutOrStdout()
		survivePipe()
	}
	return f.run(cmd, swarmmsg.GreetingRoleNode, "0", func(host *exchange.Host, contact tracker.Contact) error {
		group, ctx := errgroup.WithContext(cmd.Context())
		n, err := node.Start(ctx, host, contact, f.id, f.opts)
		if err != nil {
			return err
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
	err := f.await(cmd.Context(), stderr, n)
	if errors.Is(err, context.Canceled) && !f.id.Live && (f.opts.Path != "" || f.opts.Stream != nil) {
		return errors.New("stopped before the file was complete") // a script must not take this for success
	} else if err != nil {
		return err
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

// await shows progress until the node has finished. It does not outwait ctx for a
// write to a pipe that nobody reads.
func (f *getFlags) await(ctx context.Context, stderr io.Writer, n *node.Node) error {
	done := make(chan error, 1)
	go func() { done <- n.Wait() }()
	period, format := logPeriod, "%s\n"
	if isTerminal(stderr) {
		period, format = redrawPeriod, "\r%-60s\r"
		defer fmt.Fprintf(stderr, format, "")
	}
	for tick, before := time.Tick(period), int64(0); ; {
		select {
		case err := <-done:
			return err
		case <-tick:
		}
		if ctx.Err() != nil && f.opts.Stream != nil {
			return ctx.Err()
		}
		s := n.Stats()
		line := fmt.Sprintf("%s fetched, %s/s, %s", size(s.Fetched()), units.Bytes(float64(s.Fetched()-before)/period.Seconds()), cli.Count(s.Peers, "peer"))
		if before = s.Fetched(); !f.id.Live && s.Claimed > 0 {
			line = fmt.Sprintf("%3d%%, %s", min(100, 100*s.Held.Count()/s.Claimed), line)
		}
		fmt.Fprintf(stderr, format, line)
	}
}

func size(bytes int64) string { return units.Bytes(float64(bytes)) }

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// survivePipe makes a closed standard output an error and not a sudden death, so
// that temporary files are removed.
func survivePipe() { signal.Ignore(syscall.SIGPIPE) }
