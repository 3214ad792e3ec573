package dht

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/server"
	"github.com/opscast/opscast/services/dht/internal/site"
	"github.com/opscast/opscast/services/dht/internal/store"
)

const defaultSubmitRate = 30

// A frontEnd is a server and its site, as both serve and demo run them.
type frontEnd struct {
	listen string
	web    web.Options
	server server.Options
	site   site.Options
}

func (f *frontEnd) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:8070", "the site's `address`")
	cmd.Flags().StringSliceVar(&f.web.Hosts, "host", nil, "a host `name` by which the site may be reached")
}

// run serves, along with some other parts, until one fails or the command is stopped.
func (f *frontEnd) run(cmd *cobra.Command, p *ops.Participant, db *store.Store, parts ...func(context.Context) error) error {
	log := cli.Logger(cmd)
	f.web.Logger, f.server.Logger, f.site.Logger = log, log, log
	srv, err := server.New(cmd.Context(), p, db, f.server)
	if err != nil {
		return err
	}
	listener, err := web.Listen(f.listen, &f.web)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(cmd.Context())
	group.Go(func() error { return listener.Serve(ctx, site.New(srv, f.site)) })
	for _, part := range append(parts, srv.Run) {
		group.Go(func() error { return part(ctx) })
	}
	cli.Ready(cmd.ErrOrStderr(), listener.URL())
	return group.Wait()
}

func serveCommand() *cobra.Command {
	var d domain
	var f frontEnd
	var stored database
	var keyPath, mmdb string
	cmd := &cobra.Command{Use: "serve", Short: "Give crawlers their work, count what they see, and serve the site", Args: cli.Args(0, 0)}
	d.addFlags(cmd)
	f.addFlags(cmd)
	flags := cmd.Flags()
	stored.addFlags(cmd)
	flags.StringVar(&keyPath, "key", "opsdht.key", "the `file` of the secret under which peers are hashed; it is made with the database")
	flags.StringVar(&mmdb, "places", "", "an mmdb `file` of cities or countries, to count peers by place")
	flags.DurationVar(&f.server.Interval, "interval", 10*time.Minute, "the time between crawls of a magnet")
	flags.IntVar(&f.site.SubmitRate, "submit-rate", defaultSubmitRate, "how many `links` one client may submit a minute; 0 closes submissions")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if f.site.SubmitRate < 0 {
			return errors.New("--submit-rate must be 0, which closes submissions, or more")
		}
		if mmdb != "" {
			if f.server.Locate, err = places.Open(mmdb); err != nil {
				return err
			}
		}
		p, err := d.join(cmd)
		if err != nil {
			return err
		}
		defer p.Close() // open orders are handed back to the store
		db, err := stored.open(cmd)
		if err != nil {
			return err
		}
		defer db.Close() // every write has been committed
		if f.server.Hasher, err = useKey(cmd.Context(), db, keyPath); err != nil {
			return err
		}
		return f.run(cmd, p, db)
	}
	return cmd
}
