// Package crawl looks up magnets in the BitTorrent DHT. A crawler takes its orders
// from the bus, and publishes the peers that it sees. It never contacts a peer.
package crawl

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/dht/internal/bus"
	"github.com/opscast/opscast/services/dht/internal/krpc"
	"github.com/opscast/opscast/services/dht/internal/pipeline"
)

// The limits of [Options.Rate].
const (
	MinRate = 10
	MaxRate = 200_000
)

const socketBuffer = 4 << 20

// Options are the settings of a [Crawler].
type Options struct {
	// Bootstrap names, as host:port, the only nodes that it knows at first.
	Bootstrap []string
	// Listen is the address that it asks from. The default is any port, on loopback
	// if the bootstrap nodes are.
	Listen string
	// Rate is the most queries a second.
	Rate   int
	Logger *slog.Logger
}

// A Crawler joins an engine to a socket and to the bus.
type Crawler struct {
	id        string
	log       *slog.Logger
	conn      *net.UDPConn
	orders    *ops.Subscriber[*pipeline.Order]
	sightings *ops.Publisher[*pipeline.Sightings]
	status    *ops.Publisher[*pipeline.Status]

	toSend, toReport         bell.Bell
	sendFaults, failedLookup rate.Sometimes

	mu     sync.Mutex
	engine *engine
}

// New returns a crawler, which must be run. Its topics close with p.
func New(ctx context.Context, p *ops.Participant, opts Options) (*Crawler, error) {
	if opts.Rate < MinRate || opts.Rate > MaxRate {
		return nil, fmt.Errorf("the rate must be from %d to %d queries a second", MinRate, MaxRate)
	}
	c := &Crawler{
		id: bus.NewID(), log: cmp.Or(opts.Logger, slog.Default()), toSend: bell.New(), toReport: bell.New(),
		sendFaults: rate.Sometimes{Interval: time.Minute}, failedLookup: rate.Sometimes{Interval: time.Minute},
	}
	bootstrap, err := resolve(ctx, opts.Bootstrap, c.log)
	if err != nil {
		return nil, err
	}
	c.engine = newEngine(bootstrap, opts.Rate)
	if c.orders, err = ops.NewSubscriber[*pipeline.Order](p, bus.OrdersTopic, &ops.SubscriberOptions{Name: c.id, Keys: []string{c.id}}); err != nil {
		return nil, err
	}
	if c.sightings, err = ops.NewPublisher[*pipeline.Sightings](p, bus.SightingsTopic, &ops.PublisherOptions{Name: c.id}); err != nil {
		return nil, err
	}
	if c.status, err = ops.NewPublisher[*pipeline.Status](p, bus.StatusTopic, &ops.PublisherOptions{Name: c.id, Key: c.id}); err != nil {
		return nil, err
	}
	return c, c.listen(opts.Listen)
}

func (c *Crawler) listen(addr string) error {
	if c.engine.realm == loopback {
		addr = cmp.Or(addr, "127.0.0.1:0")
	}
	conn, err := net.ListenPacket("udp4", cmp.Or(addr, ":0"))
	if err != nil {
		return err
	}
	c.conn = conn.(*net.UDPConn)
	_ = c.conn.SetReadBuffer(socketBuffer) // the system's limit will do
	return nil
}

// String gives the crawler's id and address.
func (c *Crawler) String() string { return fmt.Sprintf("crawler %s on %s", c.id, c.conn.LocalAddr()) }

// Status returns the crawler's counts.
func (c *Crawler) Status() (status pipeline.Status) {
	c.with(func(e *engine) { status = e.status })
	return status
}

// Run crawls until ctx ends.
func (c *Crawler) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = c.conn.Close() })
	for _, part := range []func(context.Context) error{c.takeOrders, c.send, c.receive, c.report, c.announce} {
		group.Go(func() error { return part(ctx) })
	}
	return group.Wait()
}

func (c *Crawler) with(use func(*engine)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	use(c.engine)
	if len(c.engine.finished) > 0 {
		c.toReport.Ring()
	}
}

func (c *Crawler) takeOrders(ctx context.Context) error {
	for {
		order, err := c.orders.Next(ctx)
		if err != nil {
			return err
		}
		c.with(func(e *engine) { e.add(job{order.Data.Hash, order.Data.Server, time.Now()}) })
		c.toSend.Ring()
	}
}

func (c *Crawler) send(ctx context.Context) error {
	var queries []query
	var datagram []byte
	var wait time.Duration
	message := krpc.Message{Sender: c.engine.self, Transaction: make([]byte, 4)}
	for timer := time.NewTimer(0); ; timer.Reset(wait) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-timer.C:
		case <-c.toSend:
		}
		c.with(func(e *engine) { queries, wait = e.poll(time.Now(), queries[:0]) })
		for _, q := range queries {
			message.Target = q.target
			binary.BigEndian.PutUint32(message.Transaction, q.transaction)
			datagram = message.AppendQuery(datagram[:0])
			if _, err := c.conn.WriteToUDPAddrPort(datagram, q.addr.AddrPort()); err != nil && ctx.Err() == nil {
				// Only the cause: the whole error has the node's address, and nodes are peers too.
				c.sendFaults.Do(func() { c.log.Warn("cannot send a query", "error", errors.Unwrap(err)) })
			}
		}
	}
}

func (c *Crawler) receive(ctx context.Context) error {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := c.conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return ctx.Err()
		}
		if err == nil { // other errors are echoes of ICMP, which concern one node
			c.with(func(e *engine) { e.receive(krpc.AddrFrom(from), buffer[:n]) })
			c.toSend.Ring()
		}
	}
}

func (c *Crawler) report(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.toReport:
		}
		var result *pipeline.Sightings
		if c.with(func(e *engine) { result = e.result() }); result == nil {
			continue
		}
		c.toSend.Ring()
		if result.Nodes == 0 {
			c.failedLookup.Do(func() {
				c.log.Warn("too few nodes answered a lookup: check the bootstrap nodes, and that UDP gets out")
			})
		}
		c.checkWrite(ctx, c.sightings.Write(ctx, result))
	}
}

func (c *Crawler) announce(ctx context.Context) error {
	for tick := time.Tick(bus.StatusPeriod); ; {
		status := c.Status()
		c.checkWrite(ctx, c.status.Write(ctx, &status))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
		}
	}
}

// checkWrite outlasts a link that is down: servers order again what they do not get.
func (c *Crawler) checkWrite(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		c.sendFaults.Do(func() { c.log.Warn("cannot publish", "error", err) })
	}
}
