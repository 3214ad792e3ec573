package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/opscast/opscast/services/mqtt/internal/api"
	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/gateway"
)

var errStopping = errors.New("the broker is stopping")

// Reload reads the configuration again and applies it. After an error everything is as it was.
func (d *Daemon) Reload() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return errStopping
	}
	c, err := d.load()
	if err != nil {
		return err
	}
	old := d.plan.Load()
	if c.Data != old.Data || c.API.Address != old.API.Address || !slices.Equal(c.API.Hosts, old.API.Hosts) || (c.API.Cert == "") != (old.API.Cert == "") {
		return errors.New("data, api.address, api.hosts and whether the API has TLS only change at a restart")
	}
	p, err := newPlan(c, old.added, d.instance)
	if err != nil {
		return err
	}
	return d.apply(p)
}

// Edit changes the rules and bridges that were made through the API, and stores them.
// The name is the inbox's of the one that changes.
func (d *Daemon) Edit(name string, change func(file api.Additions, added *api.Additions) error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		return errStopping
	}
	p := *d.plan.Load()
	p.added = api.Additions{Rules: slices.Clone(p.added.Rules), Bridges: slices.Clone(p.added.Bridges)}
	if err := change(api.Additions{Rules: p.Rules, Bridges: p.Bridges}, &p.added); err != nil {
		return err
	}
	before := len(p.jobs)
	if err := p.addJobs(d.instance); err != nil || p.faults[name] != nil {
		return errors.Join(err, p.faults[name])
	}
	if err := checkCount(len(p.jobs)); err != nil && len(p.jobs) > before {
		return err
	}
	if err := d.save(p.added); err != nil {
		return err
	}
	d.activate(&p)
	return nil
}

func (d *Daemon) apply(p *plan) error {
	err := d.acquire(p)
	if err == nil {
		d.activate(p)
	} else if old := d.plan.Load(); old != nil {
		if undo := d.acquire(old); undo != nil {
			d.fail(serverError{fmt.Errorf("a reload failed, and so did going back: %w", undo)})
			return err
		}
		d.activate(old)
	}
	return err
}

// acquire does the part of a change that can fail, which is that of sockets. What it opens does not serve yet.
func (d *Daemon) acquire(p *plan) (err error) {
	if err := d.bind(p); err != nil || p.gateway.Equal(d.gatewayPlan) {
		return err
	}
	if d.gateway != nil {
		if err := d.gateway.Close(); err != nil {
			d.log.Warn("closing the gateway", "error", err)
		}
	}
	if d.gateway, d.gatewayPlan = nil, nil; p.gateway == nil {
		return nil
	}
	if d.gateway, err = gateway.Open(p.gateway, d.log); err != nil {
		return fmt.Errorf("gateway: %w", err)
	}
	d.gatewayPlan = p.gateway
	return nil
}

// activate puts a plan in force, once its sockets are open.
func (d *Daemon) activate(p *plan) {
	policy := engine.Policy{Limits: p.Limits}
	if len(p.ACL) > 0 {
		policy.Allow = p.acl.Allows
	}
	d.stopWorkers(p)
	inForce := make(chan struct{})
	defer close(inForce)
	d.startWorkers(p, inForce)
	if d.plan.Store(p); d.gateway != nil {
		policy.Admit = d.gateway.Admit
		d.gateway.Start(d.broker, func() { d.broker.SetPolicy(policy) })
	} else {
		d.broker.SetPolicy(policy)
	}
	wanted := d.tasks()
	d.broker.Do(func(e *engine.Engine) {
		e.KeepInboxes(func(name string) bool { return wanted[name].Inbox != nil })
	})
	d.openDoors(p)
}

type running struct {
	broker.Task
	settings string
	stop     context.CancelFunc
	done     chan struct{}
}

// stopWorkers stops those that p lacks or changes. Their inboxes go on filling.
func (d *Daemon) stopWorkers(p *plan) {
	var stopping []*running
	for name, w := range d.workers {
		if p.jobs[name].settings != w.settings {
			w.stop()
			delete(d.workers, name)
			stopping = append(stopping, w)
		}
	}
	for _, w := range stopping {
		<-w.done
	}
}

// startWorkers opens the inboxes of new workers, which wait for all of the plan to be in force.
func (d *Daemon) startWorkers(p *plan, inForce <-chan struct{}) {
	for name, job := range p.jobs {
		if d.workers[name] != nil {
			continue
		}
		queue := job.Queue()
		queue.Name = name
		ctx, stop := context.WithCancel(context.Background())
		w := &running{d.broker.NewTask(queue), job.settings, stop, make(chan struct{})}
		d.workers[name] = w
		w.Down.Store(true) // until it says otherwise
		go func() {
			defer close(w.done)
			<-inForce
			job.Run(ctx, w.Task)
		}()
	}
}

func (d *Daemon) tasks() map[string]broker.Task {
	tasks := map[string]broker.Task{}
	for name, w := range d.workers {
		tasks[name] = w.Task
	}
	if d.gateway != nil {
		for _, task := range d.gateway.Tasks() {
			tasks[task.Name] = task
		}
	}
	return tasks
}

// Status is for the API.
func (d *Daemon) Status() api.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.plan.Load()
	status := api.Status{File: api.Additions{Rules: p.Rules, Bridges: p.Bridges}, Added: p.added, Faults: p.faults, Tasks: d.tasks()}
	if d.gateway != nil {
		status.OPS = d.gateway.Stats()
	}
	return status
}

// Verify checks the password of a user of the API.
func (d *Daemon) Verify(ctx context.Context, user string, password []byte) error {
	return d.plan.Load().admins.Verify(ctx, user, password)
}
