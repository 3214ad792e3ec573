package swarm

import (
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/swarm/internal/cache"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/origin"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

func serveCommand() *cobra.Command {
	var n network
	var opts origin.Options
	var allow []string
	cmd := &cobra.Command{
		Use:   "serve [FILE|FOLDER...]",
		Short: "Be the origin of files and live channels",
		Long: "Serve the files, and print the ID of each. With none named, serve those of the last run.\n" +
			"Also take live channels from opsswarm source.",
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		opts.Paths = args
		if opts.Allow, err = parseAll("allow", allow, parseLiveID); err != nil {
			return err
		}
		return n.run(cmd, swarmmsg.GreetingRoleOrigin, originPort, func(host *exchange.Host, contact tracker.Contact) error {
			o, err := origin.New(cmd.Context(), host, contact, opts)
			if err != nil {
				return err
			}
			for _, file := range o.Files() {
				fmt.Fprintf(cmd.OutOrStdout(), "%v  %s\n", file.ID, cli.Safe(file.Path))
			}
			cli.Ready(cmd.ErrOrStderr(), fmt.Sprintf("origin on %v, with %s", host.Addr(), cli.Count(len(o.Files()), "file")))
			defer printSent(cmd, host)
			return o.Run(cmd.Context())
		})
	}
	n.addPeerFlags(cmd, originPort)
	cmd.Flags().StringVar(&opts.Dir, "data", "opsswarm-data", "the `folder` for the catalogue and live channels")
	cmd.Flags().StringSliceVar(&allow, "allow", nil, "the `ID` of a live channel that may be fed from another machine; may be repeated")
	return cmd
}

func parseLiveID(text string) (content.ID, error) {
	id, err := content.ParseID(text)
	if err == nil && !id.Live {
		err = fmt.Errorf("%v names a file, not a live channel", id)
	}
	return id, err
}

func printSent(cmd *cobra.Command, host *exchange.Host) {
	fmt.Fprintf(cmd.ErrOrStderr(), "sent %d bytes\n", host.Sent())
}

func cacheCommand() *cobra.Command {
	var n network
	var opts cache.Options
	var parents []string
	var mebibytes uint32
	cmd := &cobra.Command{Use: "cache", Short: "Stand between origins and nodes", Args: cli.Args(0, 0)}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		opts.Size = int64(mebibytes) << 20
		if opts.Parents, err = parseAll("parent", parents, resolve); err != nil {
			return err
		}
		if err := os.MkdirAll(opts.Dir, 0o700); err != nil {
			return err
		}
		return n.run(cmd, swarmmsg.GreetingRoleCache, "0", func(host *exchange.Host, contact tracker.Contact) error {
			c, err := cache.New(host, contact, opts)
			if err != nil {
				return err
			}
			cli.Ready(cmd.ErrOrStderr(), fmt.Sprint("cache on ", host.Addr()))
			defer printSent(cmd, host)
			return c.Run(cmd.Context())
		})
	}
	n.addPeerFlags(cmd, "0")
	cmd.Flags().StringVar(&opts.Dir, "data", os.TempDir(), "the `folder` for the store, which lasts only while the cache runs")
	cmd.Flags().Uint32Var(&mebibytes, "size", 1024, "the size of the store, in `MiB`")
	cmd.Flags().StringSliceVar(&parents, "parent", nil, "the `host:port` of a cache or origin to fetch from; may be repeated")
	return cmd
}

func resolve(text string) (netip.AddrPort, error) {
	addr, err := net.ResolveTCPAddr("tcp4", complete(text, loopback, originPort))
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(addr.AddrPort().Addr().Unmap(), addr.AddrPort().Port()), nil
}
