// Package broker runs an engine: it gives it the time, a lock, a disk and network connections.
package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

const (
	tick = 100 * time.Millisecond
	// maxBacklog is how many bytes may wait for the disk before those who add to them wait too.
	maxBacklog = 16 << 20
)

var warnings = map[engine.Drop]string{
	engine.DropQueueFull:    "a queue is full, and a message is dropped",
	engine.DropRetainedFull: "there is no room to retain a message",
	engine.DropTooLarge:     "a message is larger than its subscriber takes",
	engine.DropDenied:       "a topic is refused",
	engine.DropInvalid:      "a message is refused",
	engine.DropConnection:   "a connection is closed",
}

// A Disk is where a broker's state is kept.
type Disk interface {
	Load(context.Context) (*engine.State, error)
	Commit(context.Context, *engine.State) error
}

// A Broker is a running engine. It is safe for concurrent use.
type Broker struct {
	disk    Disk
	warn    *Warner
	budgets *budgets
	changed bell.Bell // wakes the committer
	stop    chan struct{}
	stopped chan struct{}
	serving sync.WaitGroup

	mu      sync.Mutex
	stored  sync.Cond // signals a change of batch or failure
	engine  *engine.Engine
	batch   uint64 // the last that is on disk
	failure error
	conns   map[*conn]bool // nil once it is closing
	direct  *[]*conn       // set while a reader collects the connections that it will write to
	limits  engine.Limits
}

// New resumes a broker from its disk.
func New(ctx context.Context, disk Disk, policy engine.Policy, log *slog.Logger) (*Broker, error) {
	state, err := disk.Load(ctx)
	if err != nil {
		return nil, err
	}
	b := &Broker{disk: disk, warn: newWarner(log), budgets: newBudgets(), conns: map[*conn]bool{}, limits: policy.Limits,
		changed: bell.New(), stop: make(chan struct{}), stopped: make(chan struct{})}
	b.stored.L = &b.mu
	b.engine = engine.New(policy, state, time.Now(), func(why engine.Drop, who, detail string) {
		if warnings[why] != "" {
			b.warn.Warn(warnings[why], "client", who, "detail", detail)
		}
	})
	return b, nil
}

// Run keeps time and commits changes until Close. It returns early if the disk fails,
// and from then on nothing that needs the disk is acknowledged.
func (b *Broker) Run() error {
	defer close(b.stopped)
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-b.stop:
			return b.commit()
		case <-ticker.C:
			b.Do((*engine.Engine).Expire)
		case <-b.changed:
			if err := b.commit(); err != nil {
				return err
			}
		}
	}
}

// commit stores one batch. What changes meanwhile forms the next, so groups grow with the load.
func (b *Broker) commit() error {
	b.mu.Lock()
	if b.engine.Backlog() == 0 {
		b.mu.Unlock()
		return nil
	}
	changes, batch := b.engine.TakeChanges()
	b.mu.Unlock()
	err := b.disk.Commit(context.Background(), changes)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err != nil {
		b.failure = fmt.Errorf("storing sessions and messages: %w", err)
	} else {
		b.batch = batch
	}
	b.stored.Broadcast()
	return b.failure
}

// Disconnect closes every connection, and takes no more.
func (b *Broker) Disconnect() {
	b.Do(func(*engine.Engine) {
		for c := range b.conns {
			c.state.Close(&packet.Error{Reason: packet.ShuttingDown})
		}
		b.conns = nil
	})
	b.serving.Wait()
}

// Close disconnects every client, and then ends Run, which must have been started.
func (b *Broker) Close() {
	b.Disconnect()
	close(b.stop)
	<-b.stopped
	b.Do(func(*engine.Engine) { b.failure = errors.New("the broker has stopped") })
	b.stored.Broadcast()
}

// Do calls f with sole use of the engine. Every client waits meanwhile.
func (b *Broker) Do(f func(*engine.Engine)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.engine.SetTime(time.Now())
	if f(b.engine); b.engine.Backlog() > 0 {
		b.changed.Ring()
	}
}

// add is Do for what may add to the disk's backlog. If it did, and the disk is far behind, add waits.
func (b *Broker) add(f func(*engine.Engine)) {
	if b.change(f) {
		b.awaitDisk()
	}
}

// change is add for those who wait by themselves.
func (b *Broker) change(f func(*engine.Engine)) (behind bool) {
	b.Do(func(e *engine.Engine) {
		before := e.Backlog()
		f(e)
		behind = e.Backlog() > max(before, maxBacklog)
	})
	return behind
}

func (b *Broker) awaitDisk() {
	_ = b.await(func() bool { return b.engine.Backlog() <= maxBacklog }) // Run reports a failure
}

func (b *Broker) await(done func() bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !done() {
		if b.failure != nil {
			return b.failure
		}
		b.stored.Wait()
	}
	return nil
}

// Await returns once a batch is stored, or the disk has failed.
func (b *Broker) Await(batch uint64) error {
	if batch == 0 {
		return nil
	}
	return b.await(func() bool { return b.batch >= batch })
}

// SetPolicy applies a policy, and disconnects the clients whose credentials no longer hold.
func (b *Broker) SetPolicy(policy engine.Policy) {
	b.Do(func(e *engine.Engine) {
		e.SetPolicy(policy)
		b.limits = policy.Limits
		for c := range b.conns {
			if c.grant.Holds != nil && !c.grant.Holds() {
				c.state.Close(packet.Errorf(packet.NotAuthorized, "its credentials were withdrawn"))
			}
		}
	})
}

// Publish publishes messages in order, and returns once those of QoS 1 and 2 are safe on disk.
// The error holds a *packet.Error for each that was refused; the rest are published all the same.
func (b *Broker) Publish(messages ...*engine.Message) error {
	var errs []error
	var gate uint64
	b.add(func(e *engine.Engine) {
		for _, m := range messages {
			batch, refusal := e.Publish(m)
			if refusal != nil {
				errs = append(errs, refusal)
			}
			if m.QoS > 0 {
				gate = max(gate, batch)
			}
		}
	})
	if err := b.Await(gate); err != nil {
		return err
	}
	return errors.Join(errs...)
}

// Submit is Relay that does not wait for the disk. It returns the batch to Await before m is acknowledged.
func (b *Broker) Submit(m *engine.Message) (batch uint64) {
	b.add(func(e *engine.Engine) { batch, _ = e.Publish(m) })
	return batch
}

// Relay is Publish for those who can do nothing about a refusal, which has been counted and logged.
// Its error is that of the disk.
func (b *Broker) Relay(messages ...*engine.Message) error {
	if err := b.Publish(messages...); !errors.As(err, new(*packet.Error)) {
		return err
	}
	return nil
}
