package monitor

import (
	"embed"
	"fmt"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/dynamic"
)

//go:embed page
var page embed.FS

type monitorOptions struct {
	watch     ctlenv.WatchOptions
	listen    string
	hosts     []string
	clearText bool
}

func monitorCommand(env *ctlenv.Env) *cobra.Command {
	var opts monitorOptions
	cmd := &cobra.Command{
		Use:   "monitor [TOPIC...]",
		Short: "Serve a live web page of the domain, and /metrics",
		Long: `Monitor serves a page with the graph of participants and topics, their rates and
loss and, with --idl, their fields and plots of them. It only watches. The page
has no login, so it listens on loopback unless --listen says otherwise.`,
		Example:           "  opsctl monitor --idl idl\n  opsctl monitor --listen 0.0.0.0:8686 --allow-host robot.local",
		ValidArgsFunction: env.CompleteTopics,
		RunE:              func(cmd *cobra.Command, args []string) error { return serve(cmd, env, args, &opts) },
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.listen, "listen", "127.0.0.1:8686", "the `address` to serve on; a port alone means loopback")
	flags.StringArrayVar(&opts.hosts, "allow-host", nil, "a `name` by which the page is reached, besides localhost and IP addresses")
	flags.BoolVar(&opts.clearText, "clear-text", false, "also show the fields of topics that have a keyFile")
	opts.watch.AddFlags(cmd)
	return cmd
}

func serve(cmd *cobra.Command, env *ctlenv.Env, patterns []string, opts *monitorOptions) error {
	schema, err := env.LoadSchema(patterns...)
	if err != nil {
		return err
	}
	w, err := watch(cmd, env, patterns, opts.watch)
	if err != nil {
		return err
	}
	defer w.Close()
	s := newSite(w, schema, opts.clearText)
	handler, err := s.handler()
	if err != nil {
		return err
	}
	server, err := web.Listen(opts.listen, &web.Options{Hosts: opts.hosts, Logger: cli.Logger(cmd)})
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	if !server.Addr().Addr().IsLoopback() {
		ctlenv.Notef(cmd, "whoever can reach %s can see this domain's data", server.Addr())
	}
	cli.Ready(cmd.ErrOrStderr(), fmt.Sprintf("%s at %s", w, server.URL()))
	group, ctx := errgroup.WithContext(cmd.Context())
	group.Go(func() error { return s.run(ctx) })
	group.Go(func() error { return server.Serve(ctx, handler) })
	return group.Wait()
}

// A site is the page and what it asks for.
type site struct {
	*tracker
	started  time.Time
	decoding sync.Mutex
	decoder  *dynamic.Decoder
}

func newSite(w *ctlenv.Watch, schema *idl.Schema, clearText bool) *site {
	s := &site{tracker: newTracker(w), started: time.Now(), decoder: dynamic.NewDecoder(schema)}
	all := new(int)
	for i, t := range w.Topics {
		switch {
		case schema == nil && t.Encoding != config.EncodingMsgpack:
			s.topics[i].hidden = "Start the monitor with --idl to see the fields."
		case t.KeyFile != "" && !clearText:
			s.topics[i].hidden = "This topic is encrypted, and this page is not. Start the monitor with --clear-text to see its fields."
		default:
			s.topics[i].feed = newFeed(all)
		}
	}
	return s
}

func (s *site) handler() (http.Handler, error) {
	files, err := fs.Sub(page, "page")
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(files))
	mux.Handle("GET /metrics", metricsHandler(s.tracker))
	mux.HandleFunc("GET /api/state", func(w http.ResponseWriter, _ *http.Request) { web.JSON(w, s.snapshot()) })
	mux.HandleFunc("GET /api/samples", s.inspect)
	return mux, nil
}
