// Package dht is the opsdht command: live analytics of the BitTorrent DHT, with the
// bus as the pipeline between its crawlers and its servers.
package dht

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/dht/internal/bus"
	"github.com/opscast/opscast/services/dht/internal/crawl"
)

const defaultRate = 1000

// Command returns the command and its subcommands.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "opsdht",
		Short: "Count who shares which torrents, over time and by place. It never transfers content.",
	}
	root.AddCommand(demoCommand(), serveCommand(), crawlCommand(), addCommand(), removeCommand(), forgetCommand(), &cobra.Command{
		Use: "config", Short: "Print the built-in configuration, to adapt for several hosts", Args: cli.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), bus.Config)
			return err
		},
	})
	return root
}

// A domain is the one that the flags name, or else the built-in one.
type domain struct{ cli.Domain }

func (d *domain) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.Config, "config", "", "the configuration `file` (default: a built-in one, on loopback)")
	cmd.Flags().StringVar(&d.ID, "domain", "", "the domain's `ID`, if the file has several")
}

func (d *domain) load() (*config.Domain, error) {
	if d.Config == "" && d.ID != "" {
		return nil, errors.New("--domain needs --config")
	} else if d.Config == "" {
		return bus.Domain()
	}
	file, err := config.Load(d.Config)
	if err != nil {
		return nil, err
	}
	return file.Domain(d.ID)
}

func (d *domain) join(cmd *cobra.Command) (*ops.Participant, error) {
	loaded, err := d.load()
	if err != nil {
		return nil, err
	}
	sightings, err := loaded.Topic(bus.SightingsTopic)
	if err != nil {
		return nil, fmt.Errorf("%w; opsdht config prints a file to start from", err)
	}
	if sightings.KeyFile == "" && !staysLocal(sightings) {
		return nil, fmt.Errorf("%s would send peers' addresses over the network as clear text: give its domain a <keyFile>, made by opsctl keygen", d.Config)
	}
	return ops.JoinDomain(loaded, &ops.Options{ID: cmd.CommandPath(), Logger: cli.Logger(cmd)})
}

func staysLocal(t *config.Topic) bool {
	where := t.Address
	if t.Transport == config.Multicast {
		where, _, _ = strings.Cut(t.LocalInterface, "/")
	}
	return where == "localhost" || net.ParseIP(where).IsLoopback()
}

func crawlCommand() *cobra.Command {
	var d domain
	var opts crawl.Options
	cmd := &cobra.Command{Use: "crawl --bootstrap HOST:PORT", Short: "Look up the magnets that servers ask for", Args: cli.Args(0, 0)}
	d.addFlags(cmd)
	cmd.Flags().StringSliceVar(&opts.Bootstrap, "bootstrap", nil, "the DHT `nodes` to start from, as host:port,host:port; there is no default")
	cmd.Flags().IntVar(&opts.Rate, "rate", defaultRate, "the most `queries` a second")
	cmd.Flags().StringVar(&opts.Listen, "listen", "", "the UDP `address` to ask from (default: any port)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(opts.Bootstrap) == 0 {
			return errors.New("name a DHT node to start from with --bootstrap HOST:PORT: none is contacted by default")
		}
		p, err := d.join(cmd)
		if err != nil {
			return err
		}
		defer p.Close() // a server orders again what it does not get
		opts.Logger = cli.Logger(cmd)
		crawler, err := crawl.New(cmd.Context(), p, opts)
		if err != nil {
			return err
		}
		cli.Ready(cmd.ErrOrStderr(), crawler.String())
		err = crawler.Run(cmd.Context())
		s := crawler.Status()
		fmt.Fprintf(cmd.ErrOrStderr(), "%d queries, %d replies, %d timeouts; dropped %d junk, %d unsolicited, %d barred\n",
			s.Queries, s.Replies, s.Timeouts, s.Junk, s.Unsolicited, s.Barred)
		return err
	}
	return cmd
}
