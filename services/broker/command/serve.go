package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/services/broker/internal/node"
	"github.com/opscast/opscast/services/broker/internal/site"
	"github.com/opscast/opscast/services/broker/internal/store"
)

func (s *session) serve() *cobra.Command {
	var config node.Config
	var domain siteFlags
	cmd := &cobra.Command{
		Use:   "serve --data DIR",
		Short: "Run a broker, alone or in a cluster",
		Example: `  opsbroker serve --data store
  opsbroker serve --data a --listen :4281 --cluster :6281 --peers :6281,:6282,:6283
  opsbroker serve --data store --keep 'Pose*' --max-age 7d`,
		Args: cli.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("server") {
				return errors.New("serve runs a broker of its own, at --listen; keep joins a domain to one that is running")
			}
			o, err := s.options(s.credentials)
			if err != nil {
				return err
			}
			here, err := domain.resolve(cmd, s)
			if err != nil {
				return err
			}
			config.User, config.Password, config.Plain, config.Logger = o.User, o.Password, o.Plain, cli.Logger(cmd)
			if s.cert != "" {
				config.TLS = o.TLS
			}
			return serve(cmd, config, here)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Listen, "listen", defaultAddress, "the `address` for clients; :PORT is on loopback")
	flags.StringVar(&config.Data, "data", "", "the `folder` of the store")
	flags.Var((*size)(&config.MaxStore), "max-store", "refuse new messages beyond this (default about 60% of the disk's free space)")
	flags.StringVar(&config.Cluster, "cluster", "", "this broker's `address` for its peers")
	flags.StringSliceVar(&config.Peers, "peers", nil, "the --cluster `addresses` of all brokers, this one too")
	flags.StringVar(&config.ClusterName, "cluster-name", "", "the cluster's `name`, needed only once --peers has changed")
	flags.StringSliceVar(&domain.keep, "keep", nil, "the domain's `topics` to store; * and ? match any text and any character")
	domain.addFlags(cmd)
	return cmd
}

func serve(cmd *cobra.Command, config node.Config, here *site.Config) error {
	n, err := node.Start(cmd.Context(), config)
	if err != nil {
		return err
	}
	defer n.Close()
	conn, err := store.Dial(defaultAddress, store.Options{User: config.User, Password: config.Password, InProcess: n})
	if err != nil {
		return err
	}
	defer conn.Close()
	group, ctx := errgroup.WithContext(cmd.Context())
	group.Go(func() error {
		if err := n.Watch(ctx); ctx.Err() == nil {
			return err
		}
		return nil // leave the result to the site, which may have a loss to report
	})
	group.Go(func() error { sweep(ctx, conn, config.Logger); return nil })
	listening := fmt.Sprintf("broker on %v", n.Addr())
	// A member of a cluster cannot keep anything until others, who may be waiting
	// for this line, have started.
	if here == nil || config.Cluster != "" {
		cli.Ready(cmd.ErrOrStderr(), listening)
	}
	if here != nil {
		here.ID = n.Name()
		group.Go(func() error {
			return site.Run(ctx, conn, *here, func() { cli.Ready(cmd.ErrOrStderr(), listening+", "+describeSite(here)) })
		})
	}
	return group.Wait()
}

// sweep frees, now and then, the space of files whose senders died.
func sweep(ctx context.Context, conn *store.Conn, log *slog.Logger) {
	for pause := time.Minute; ctlenv.Sleep(ctx, pause) == nil; pause = store.Abandoned {
		topics, err := conn.Topics(ctx)
		for _, t := range topics {
			err = errors.Join(err, t.Wrap(t.Sweep(ctx, store.Abandoned)))
		}
		if err != nil && ctx.Err() == nil {
			log.Warn("could not look for the remains of interrupted files", "cause", err)
		}
	}
}
