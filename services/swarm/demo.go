package swarm

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/swarm/internal/cache"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/node"
	"github.com/opscast/opscast/services/swarm/internal/origin"
	"github.com/opscast/opscast/services/swarm/internal/source"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

const (
	demoNodes      = 6
	demoFileSize   = 32 << 20
	demoFrames     = 50
	demoFrameSize  = 40_000
	demoFramePause = 40 * time.Millisecond
	demoPatience   = 30 * time.Second
)

// A demo is every role in one process, on free ports of loopback.
type demo struct {
	out           io.Writer
	log           *slog.Logger
	dir           string
	servers       *errgroup.Group
	contact       tracker.Contact
	origin, cache *exchange.Host
}

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Run every role on loopback, and show where the blocks came from", Args: cli.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "opsswarm-demo-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			domain := tracker.DefaultDomain()
			domain.MetadataPort = 0 // with that, and a tracker on udp alone, no real swarm hears of the demo
			p, err := join(cmd, domain)
			if err != nil {
				return err
			}
			defer p.Close()
			ctx, stop := context.WithCancel(cmd.Context())
			d := &demo{out: cmd.OutOrStdout(), log: cli.Logger(cmd), dir: dir, servers: &errgroup.Group{}}
			err = d.run(ctx, p)
			stop()
			if failed := d.servers.Wait(); !errors.Is(failed, context.Canceled) {
				err = errors.Join(err, failed)
			}
			return err
		},
	}
}

func (d *demo) run(ctx context.Context, p *ops.Participant) error {
	file := make([]byte, demoFileSize)
	_, _ = rand.Read(file) // it never fails
	id, err := d.start(ctx, p, file)
	if err != nil {
		return err
	}
	fmt.Fprintf(d.out, "A file of %s, to %d nodes\n", size(demoFileSize), demoNodes)
	if err := d.spread(ctx, id, file); err != nil {
		return err
	}

	key, stream := content.NewKey(), file[:demoFrames*demoFrameSize]
	s, err := source.Dial(ctx, d.origin.Addr().String(), key, d.log)
	if err != nil {
		return err
	}
	d.servers.Go(func() error { return s.Feed(ctx, pacedReader{bytes.NewReader(stream)}) })
	fmt.Fprintf(d.out, "\nA live stream of %v, to %d nodes\n", demoFrames*demoFramePause, demoNodes)
	return d.spread(ctx, key.ID(), stream)
}

type pacedReader struct{ io.Reader }

func (r pacedReader) Read(p []byte) (int, error) {
	time.Sleep(demoFramePause)
	return r.Reader.Read(p[:min(len(p), demoFrameSize)])
}

// start runs a tracker, a cache and an origin of the file, and returns its ID.
func (d *demo) start(ctx context.Context, p *ops.Participant, file []byte) (id content.ID, err error) {
	server, err := tracker.Listen(p, loopback+":0", tracker.Options{})
	if err != nil {
		return id, err
	}
	d.contact = tracker.Contact{Participant: p, Address: server.Addr().String()}
	d.servers.Go(func() error { return server.Serve(ctx) })

	if d.cache, err = d.listen(swarmmsg.GreetingRoleCache); err != nil {
		return id, err
	}
	c, err := cache.New(d.cache, d.contact, cache.Options{Dir: d.dir, Size: 2 * demoFileSize})
	if err != nil {
		return id, err
	}
	d.servers.Go(func() error { return c.Run(ctx) })

	path := filepath.Join(d.dir, "file")
	if err := os.WriteFile(path, file, 0o600); err != nil {
		return id, err
	}
	if d.origin, err = d.listen(swarmmsg.GreetingRoleOrigin); err != nil {
		return id, err
	}
	o, err := origin.New(ctx, d.origin, d.contact, origin.Options{Dir: d.dir, Paths: []string{path}})
	if err != nil {
		return id, err
	}
	d.servers.Go(func() error { return o.Run(ctx) })
	return o.Files()[0].ID, nil
}

func (d *demo) listen(role swarmmsg.GreetingRole) (*exchange.Host, error) {
	return exchange.Listen(loopback+":0", role, d.log)
}

// A checker is a writer that must be given exactly its bytes.
type checker struct{ rest []byte }

func (c *checker) Write(p []byte) (int, error) {
	var same bool
	if c.rest, same = bytes.CutPrefix(c.rest, p); !same {
		return 0, errors.New("a node got other bytes than were sent")
	}
	return len(p), nil
}

// spread has every node fetch a channel, and prints where they got it.
func (d *demo) spread(ctx context.Context, id content.ID, want []byte) error {
	originBefore, cacheBefore := d.origin.Sent(), d.cache.Sent()
	var nodes [demoNodes]*node.Node
	var checkers [demoNodes]checker
	var fetching errgroup.Group
	for i := range nodes {
		host, err := d.listen(swarmmsg.GreetingRoleNode)
		if err != nil {
			return err
		}
		checkers[i].rest = want
		if nodes[i], err = node.Start(ctx, host, d.contact, id, node.Options{Stream: &checkers[i], Since: demoPatience, Patience: demoPatience}); err != nil {
			return errors.Join(err, host.Close())
		}
		defer nodes[i].Close()
		fetching.Go(nodes[i].Wait)
	}
	if err := fetching.Wait(); err != nil {
		return err
	}
	rows := [][]string{{"NODE", "FROM NODES", "FROM THE CACHE", "FROM THE ORIGIN"}}
	for i, n := range nodes {
		if missing := len(checkers[i].rest); missing > 0 {
			return fmt.Errorf("a node lacks %d bytes", missing)
		}
		row := []string{fmt.Sprint(i + 1)}
		for _, fetched := range n.Stats().From {
			row = append(row, size(fetched))
		}
		rows = append(rows, row)
	}
	if err := cli.PrintTable(d.out, rows); err != nil {
		return err
	}
	copies := func(sent int64) float64 { return float64(sent) / float64(len(want)) }
	_, err := fmt.Fprintf(d.out, "All %d copies are identical. The origin sent %.2f of them, and the cache %.2f.\n",
		demoNodes, copies(d.origin.Sent()-originBefore), copies(d.cache.Sent()-cacheBefore))
	return err
}
