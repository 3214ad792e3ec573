// Package daemon puts a broker together from its configuration, and changes it while it runs.
package daemon

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/services/mqtt/internal/api"
	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/config"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/gateway"
	"github.com/opscast/opscast/services/mqtt/internal/store"
)

// A Daemon is a broker with all that its configuration asks for.
type Daemon struct {
	load   func() (*config.Config, error)
	log    *slog.Logger
	store  *store.Store
	broker *broker.Broker
	plan   atomic.Pointer[plan]
	apiURL string

	ctx     context.Context // ends when the daemon must
	fail    context.CancelCauseFunc
	ran     chan error // the result of the broker's Run
	serving sync.WaitGroup

	mu          sync.Mutex // held while the configuration changes
	instance    string
	listeners   map[doorKey]*listener
	workers     map[string]*running
	gateway     *gateway.Gateway
	gatewayPlan *gateway.Plan
}

// Start starts a broker, which runs until ctx ends. The caller must then Wait.
// Load gives its configuration, now and at each reload.
func Start(ctx context.Context, load func() (*config.Config, error), log *slog.Logger) (*Daemon, error) {
	c, err := load()
	if err == nil {
		err = Check(c) // before any folder is made
	}
	if err != nil {
		return nil, err
	}
	d := &Daemon{load: load, log: log, ran: make(chan error, 1), listeners: map[doorKey]*listener{}, workers: map[string]*running{}}
	if d.store, err = store.Open(ctx, c.Data); err != nil {
		return nil, err
	}
	if d.broker, err = broker.New(ctx, d.store, engine.Policy{Limits: c.Limits}, log); err != nil {
		return nil, errors.Join(err, d.store.Close())
	}
	d.ctx, d.fail = context.WithCancelCause(ctx)
	err = d.start(c)
	// Only now may time pass, or the wills that a crash left could come before the access rules and the inboxes.
	go func() {
		err := d.broker.Run()
		d.fail(nil)
		d.ran <- err
	}()
	if err != nil {
		d.fail(nil)
		return nil, errors.Join(err, d.Wait())
	}
	return d, nil
}

func (d *Daemon) start(c *config.Config) error {
	kept, err := loadSettings(d.ctx, d.store)
	if d.instance = kept.Instance; err != nil {
		return err
	}
	if err := d.save(kept.Added); err != nil {
		return err
	}
	p, err := newPlan(c, kept.Added, d.instance)
	if err != nil {
		return err
	}
	if err := d.apply(p); err != nil {
		return err
	}
	if c.API.Address != "" {
		opts := &web.Options{Hosts: c.API.Hosts, MaxBody: api.MaxBody, Logger: d.log}
		if p.certificate != nil {
			opts.Certificate = func() *tls.Certificate { return &d.plan.Load().certificate[0] }
		}
		server, err := web.Listen(c.API.Address, opts)
		if err != nil {
			return err
		}
		d.apiURL = server.URL()
		d.serveHTTP(server, api.Handler(d.broker, d))
	}
	return d.serveControl(c.Data)
}

// URLs returns where the daemon listens: for clients, and last for the API if that is on.
func (d *Daemon) URLs() (urls []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, l := range d.listeners {
		urls = append(urls, key.scheme+"://"+l.Addr().String())
	}
	if slices.Sort(urls); d.apiURL != "" {
		urls = append(urls, d.apiURL)
	}
	return urls
}

// Wait returns once the daemon has stopped and stored everything. It stops by itself if its disk fails.
func (d *Daemon) Wait() error {
	<-d.ctx.Done()
	d.mu.Lock()
	none := &plan{}
	err := d.bind(none)
	d.broker.Disconnect() // first, so that nothing is acknowledged that the gateway would no longer take
	deadline := time.Now().Add(settleTime)
	d.settle(deadline)
	d.stopWorkers(none)
	d.settle(deadline) // for what the bridges last brought the gateway
	err = errors.Join(err, d.acquire(none))
	d.mu.Unlock()
	d.broker.Close()
	d.serving.Wait()
	if cause, ok := errors.AsType[serverError](context.Cause(d.ctx)); ok {
		err = errors.Join(err, cause)
	}
	return errors.Join(err, <-d.ran, d.store.Close())
}

// settleTime is how long a broker that stops goes on emptying its inboxes.
const settleTime = 2 * time.Second

// settle waits for the inboxes whose other end is there. Some hold their messages
// in memory only, and the wills and events of the stop itself have only just come.
func (d *Daemon) settle(deadline time.Time) {
	tasks := d.tasks()
	for busy := true; busy && time.Now().Before(deadline); {
		busy = false
		d.broker.Do(func(e *engine.Engine) {
			for name, task := range tasks {
				inbox, _ := e.Inbox(name)
				busy = busy || inbox.Queued > 0 && !task.Down.Load()
			}
		})
		if busy {
			time.Sleep(5 * time.Millisecond)
		}
	}
}
