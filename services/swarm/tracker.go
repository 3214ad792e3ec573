package swarm

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

// shortestIdle is longer than the pause between a member's reports.
const shortestIdle = 2 * time.Second

type trackerFlags struct {
	network
	opts      tracker.Options
	netblocks []string
	period    time.Duration
}

func trackerCommand() *cobra.Command {
	f := &trackerFlags{}
	cmd := &cobra.Command{Use: "tracker", Short: "Tell nodes where to fetch", Args: cli.Args(0, 0), RunE: f.runTracker}
	f.AddFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "", "the `address` for requests by udp (default: that of the topic "+tracker.UDPRequestTopic+")")
	flags.IntVar(&f.opts.MaxSessions, "max-sessions", tracker.DefaultMaxSessions, "the most sessions")
	flags.IntVar(&f.opts.MaxPerHost, "max-per-host", tracker.DefaultMaxPerHost, "the most sessions of one IP address")
	flags.DurationVar(&f.opts.Idle, "idle", tracker.DefaultIdle, "how long a silent session lasts")
	flags.StringSliceVar(&f.netblocks, "netblock", nil, "a `network` whose nodes prefer one another, such as 10.1.0.0/16; may be repeated")
	flags.DurationVar(&f.period, "stats", time.Minute, "how often to print statistics; 0 for never")
	return cmd
}

func (f *trackerFlags) runTracker(cmd *cobra.Command, _ []string) (err error) {
	if f.opts.MaxSessions < 1 || f.opts.MaxPerHost < 1 || f.opts.Idle < shortestIdle {
		return errors.New("--max-sessions and --max-per-host must be at least 1, and --idle at least " + shortestIdle.String())
	}
	if f.opts.Netblocks, err = parseAll("netblock", f.netblocks, netip.ParsePrefix); err != nil {
		return err
	}
	d, err := f.domain(cmd)
	if err != nil {
		return err
	}
	address, err := udpAddress(d, f.listen)
	if err != nil {
		return err
	}
	p, err := join(cmd, d)
	if err != nil {
		return err
	}
	defer p.Close()
	server, err := tracker.Listen(p, address, f.opts)
	if err == nil {
		err = server.ListenMulticast()
	}
	if err != nil {
		return err
	}
	cli.Ready(cmd.ErrOrStderr(), fmt.Sprintf("tracker on %v, and on the topic %s", server.Addr(), tracker.RequestTopic))
	served := make(chan error)
	go func() { served <- server.Serve(cmd.Context()) }()
	for tick := time.Tick(f.period); ; {
		select {
		case now := <-tick:
			printStats(cmd.OutOrStdout(), now, server.Stats())
		case err := <-served:
			return err
		}
	}
}

func printStats(out io.Writer, now time.Time, s tracker.Stats) {
	fmt.Fprintf(out, "%s sessions=%d caches=%d channels=%d memberships=%d requests=%d refused=%d ignored=%d expired=%d\n",
		now.Format(time.RFC3339), s.Sessions, s.Caches, s.Channels, s.Edges, s.Requests, s.Refused, s.Ignored, s.Expired)
}
