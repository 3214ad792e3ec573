// Package node runs one embedded NATS server, alone or in a cluster, with the
// settings that make it durable and safe.
package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opscast/opscast/services/broker/internal/store"
)

const (
	minStore = 1 << 20
	// Each topic takes a descriptor, and up to a megabyte while it is being read.
	maxTopics = 2000
	// Each topic's snapshot leaves megabytes in pools, which look alive to one collection.
	// So a backup would raise the collector's target with every round, were none forced.
	snapshotsPerCollection = 16
)

// Config says how a broker runs.
type Config struct {
	// Listen is where clients connect, and Data the folder of the store.
	Listen, Data string
	// MaxStore bounds the store. The default is most of the disk's free space.
	MaxStore int64
	// Cluster is where the other brokers connect, and Peers lists that address of
	// every broker. ClusterName is by default made from the list.
	Cluster, ClusterName string
	Peers                []string
	// User, Password and TLS hold for clients and peers alike.
	User, Password string
	TLS            *tls.Config
	// Plain allows listening beyond loopback without TLS.
	Plain  bool
	Logger *slog.Logger
}

// A Node is a running broker.
type Node struct {
	server *server.Server
	lock   io.Closer
	failed chan error
}

// Start returns once the broker accepts clients. A member of a cluster serves
// them only while a majority runs.
func Start(ctx context.Context, c Config) (*Node, error) {
	options, err := c.options()
	if err != nil {
		return nil, err
	}
	n := &Node{failed: make(chan error, 1)}
	if n.lock, err = claim(c.Data, options); err != nil {
		return nil, err
	}
	if n.server, err = server.NewServer(options); err != nil {
		return nil, errors.Join(err, n.lock.Close())
	}
	n.server.SetLogger(logger{cmp.Or(c.Logger, slog.Default()), n.failed, new(atomic.Int64)}, false, false)
	n.server.Start()
	for err == nil && !n.server.ReadyForConnections(50*time.Millisecond) {
		select {
		case err = <-n.failed:
		default:
			err = ctx.Err()
		}
	}
	if err == nil {
		err = n.limit(c)
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// limit bounds the account below the server. At its own limit a server resigns as
// leader and falls behind as follower; at the account's, a write is just refused.
func (n *Node) limit(c Config) error {
	config := n.server.JetStreamConfig()
	if config == nil {
		return errors.New("the store did not start")
	}
	limit := config.MaxStore - config.MaxStore/8
	if c.MaxStore > 0 {
		limit = min(limit, c.MaxStore)
	}
	if c.Cluster != "" {
		limit *= store.Replicas // an account counts every copy
	}
	return n.server.GlobalAccount().UpdateJetStreamLimits(map[string]server.JetStreamAccountLimits{"": {
		MaxStore: limit, MaxMemory: -1, MaxStreams: maxTopics + 1, MaxConsumers: -1, MaxAckPending: -1, MemoryMaxStreamBytes: -1, StoreMaxStreamBytes: -1,
	}})
}

// Name is the broker's own for as long as its store lasts.
func (n *Node) Name() string { return n.server.Name() }

// Addr returns where clients connect.
func (n *Node) Addr() net.Addr { return n.server.Addr() }

// InProcessConn connects to the broker without the network.
func (n *Node) InProcessConn() (net.Conn, error) { return n.server.InProcessConn() }

// Watch returns when ctx ends or the broker can no longer work.
func (n *Node) Watch(ctx context.Context) error {
	for n.server.JetStreamEnabled() {
		select {
		case err := <-n.failed:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
	return errors.New("the store has stopped, as its disk is full or cannot be written")
}

// Close stops the broker.
func (n *Node) Close() error {
	n.server.Shutdown()
	n.server.WaitForShutdown()
	return n.lock.Close()
}

// logger passes on the server's log. The server goes on after Fatalf.
type logger struct {
	*slog.Logger
	failed    chan<- error
	snapshots *atomic.Int64
}

// Noticef is also the only call that the server makes, and waits for, before a snapshot.
func (l logger) Noticef(format string, v ...any) {
	l.Info(fmt.Sprintf(format, v...))
	if strings.HasPrefix(format, "Starting snapshot") && l.snapshots.Add(1)%snapshotsPerCollection == 0 {
		runtime.GC()
	}
}

func (l logger) Errorf(format string, v ...any) { l.Error(fmt.Sprintf(format, v...)) }
func (logger) Debugf(string, ...any)            {}
func (logger) Tracef(string, ...any)            {}

func (l logger) Warnf(format string, v ...any) {
	// That advice is for passwords in a NATS configuration file, of which there is none.
	if !strings.HasPrefix(format, "Plaintext passwords") {
		l.Warn(fmt.Sprintf(format, v...))
	}
}

func (l logger) Fatalf(format string, v ...any) {
	select {
	case l.failed <- fmt.Errorf(format, v...):
	default:
	}
}
