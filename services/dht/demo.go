package dht

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/services/dht/internal/bus"
	"github.com/opscast/opscast/services/dht/internal/crawl"
	"github.com/opscast/opscast/services/dht/internal/demo"
	"github.com/opscast/opscast/services/dht/internal/simdht"
	"github.com/opscast/opscast/services/dht/internal/sketch"
)

const (
	demoNodes    = 64
	demoInterval = 4 * time.Second
)

func demoCommand() *cobra.Command {
	var f frontEnd
	cmd := &cobra.Command{Use: "demo", Short: "Run a made-up DHT, a crawler and the site, all on loopback", Args: cli.Args(0, 0)}
	f.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return runDemo(cmd, &f) }
	return cmd
}

func runDemo(cmd *cobra.Command, f *frontEnd) error {
	fmt.Fprintln(cmd.ErrOrStderr(), "This is a demo: its DHT, torrents, peers and history are made up, and nothing is kept.")
	ctx, world := cmd.Context(), demo.New()
	folder, err := os.MkdirTemp("", "opsdht-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	db, err := openEmbedded(ctx, folder)
	if err != nil {
		return err
	}
	defer db.Close()
	f.server.Hasher = sketch.NewHasher(keyfile.Generate())
	if err := world.Fill(ctx, db, f.server.Hasher, time.Now()); err != nil {
		return err
	}
	bootstrap, stop, err := simdht.Listen(demoNodes, world.Swarm)
	if err != nil {
		return err
	}
	defer stop()
	p, err := joinAlone(cmd)
	if err != nil {
		return err
	}
	defer p.Close()
	crawler, err := crawl.New(ctx, p, crawl.Options{Bootstrap: []string{bootstrap}, Rate: defaultRate, Logger: cli.Logger(cmd)})
	if err != nil {
		return err
	}
	f.server.Interval, f.server.Locate = demoInterval, world.Locate
	f.site.SubmitRate, f.site.Demo = defaultSubmitRate, true
	return f.run(cmd, p, db, crawler.Run)
}

// joinAlone keeps the topics within the process, so that a real server on this machine
// gets no made-up peers.
func joinAlone(cmd *cobra.Command) (*ops.Participant, error) {
	d, err := bus.Domain()
	if err != nil {
		return nil, err
	}
	d.MetadataPort = 0
	for _, topic := range d.Topics {
		topic.Transport = config.InProcess
	}
	return ops.JoinDomain(d, &ops.Options{Logger: cli.Logger(cmd)})
}
