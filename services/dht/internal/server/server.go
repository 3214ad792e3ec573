// Package server is the middle of the pipeline. It shares the magnets that are due
// among the crawlers that are alive, and counts their sightings into a store.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/dht/internal/bus"
	"github.com/opscast/opscast/services/dht/internal/catalog"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/pipeline"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/sketch"
	"github.com/opscast/opscast/services/dht/internal/store"
)

const (
	minInterval = time.Second

	period = 100 * time.Millisecond
	// claimTime is how long magnets wait if their server dies. It outlasts an order.
	claimTime = orderTime + 10*time.Second
	maxClaim  = 8192
	// storeTimeout bounds a write that must outlast the order to stop.
	storeTimeout = 30 * time.Second
)

// Options are the settings of a [Server].
type Options struct {
	// Interval is the time from a magnet's crawl to its next.
	Interval time.Duration
	// Hasher has the key of the store's sketches.
	Hasher *sketch.Hasher
	// Locate may be nil, and then no place is counted.
	Locate places.Locator
	Logger *slog.Logger
}

// A Server joins a store to the bus.
type Server struct {
	Store   *store.Store
	Catalog *catalog.Catalog

	id        string
	opts      Options
	status    *ops.Subscriber[*pipeline.Status]
	orders    *ops.Publisher[*pipeline.Order]
	sightings *ops.Subscriber[*pipeline.Sightings]
	faults    rate.Sometimes

	crawls, failed, seen atomic.Int64

	mu     sync.Mutex
	roster roster
}

// New returns a server, which must be run. Its topics close with p.
func New(ctx context.Context, p *ops.Participant, db *store.Store, opts Options) (s *Server, err error) {
	if opts.Interval < minInterval {
		return nil, fmt.Errorf("the interval must be at least %v", minInterval)
	}
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s = &Server{Store: db, id: bus.NewID(), opts: opts, roster: roster{}, faults: rate.Sometimes{Interval: 10 * time.Second}}
	if s.Catalog, err = catalog.Open(ctx, db); err != nil {
		return nil, err
	}
	if s.sightings, err = ops.NewSubscriber[*pipeline.Sightings](p, bus.SightingsTopic, &ops.SubscriberOptions{Name: s.id, Keys: []string{s.id}}); err != nil {
		return nil, err
	}
	if s.orders, err = ops.NewPublisher[*pipeline.Order](p, bus.OrdersTopic, &ops.PublisherOptions{Name: s.id}); err != nil {
		return nil, err
	}
	s.status, err = ops.NewSubscriber[*pipeline.Status](p, bus.StatusTopic, &ops.SubscriberOptions{Name: s.id})
	return s, err
}

// Stats describe the pipeline. The counts are this server's, since it started.
type Stats struct {
	Crawlers     []Crawler `json:"crawlers"`
	Crawls       int64     `json:"crawls"`
	FailedCrawls int64     `json:"failedCrawls"`
	Sightings    int64     `json:"sightings"`
	// Places says whether peers are being located.
	Places bool `json:"places"`
}

// Stats returns the present state.
func (s *Server) Stats() Stats {
	stats := Stats{Crawls: s.crawls.Load(), FailedCrawls: s.failed.Load(), Sightings: s.seen.Load(), Places: s.opts.Locate != nil}
	s.with(func(r roster) { stats.Crawlers = r.list() })
	return stats
}

// Run works until ctx ends. Then it counts what has arrived, and hands back its claims.
func (s *Server) Run(ctx context.Context) error {
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return s.listen(running) })
	group.Go(func() error { return s.ingest(running) })
	group.Go(func() error { return s.repeat(running, s.dispatch) })
	group.Go(func() error { return s.repeat(running, s.Catalog.Refresh) })
	err := group.Wait()

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	var open []magnet.Hash
	s.with(func(r roster) { open = r.expire(time.Now().Add(orderTime)) })
	if failure := s.Store.Schedule(ctx, time.Now(), open...); failure != nil {
		return failure
	}
	return err
}

func (s *Server) with(use func(roster)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use(s.roster)
}

func (s *Server) repeat(ctx context.Context, step func(context.Context) error) error {
	for tick := time.Tick(period); ; {
		s.check(ctx, step(ctx))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		}
	}
}

// check logs a fault of the store or the bus. The server outlasts it: claims run
// out, and their magnets are crawled again.
func (s *Server) check(ctx context.Context, err error) {
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		s.faults.Do(func() { s.opts.Logger.Error("the pipeline is held up", "error", err) })
	}
}

func (s *Server) listen(ctx context.Context) error {
	for {
		status, err := s.status.Next(ctx)
		if err != nil {
			return err
		}
		s.with(func(r roster) { r.hear(time.Now(), status.Data) })
	}
}

func (s *Server) dispatch(ctx context.Context) error {
	now := time.Now()
	var lost []magnet.Hash
	var room int
	s.with(func(r roster) { lost, room = r.expire(now), r.room() })
	if err := s.Store.Schedule(ctx, time.UnixMilli(0), lost...); err != nil {
		return err
	}
	due, err := s.Store.Claim(ctx, now, now.Add(claimTime), min(room, maxClaim))
	if err != nil {
		return err
	}
	orders := make([]*pipeline.Order, len(due))
	for i, hash := range due {
		orders[i] = &pipeline.Order{Server: s.id, Hash: hash}
		s.with(func(r roster) { orders[i].Key = r.assign(now, hash) }) // only expire removes a crawler
	}
	_, err = s.orders.WriteBatch(ctx, orders)
	return err
}

func (s *Server) locate(ip netip.Addr) *places.Place {
	if s.opts.Locate == nil {
		return nil
	}
	return s.opts.Locate(ip)
}
