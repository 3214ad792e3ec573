package ops

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/pool"
	"github.com/opscast/opscast/transport"
)

// Options are the settings of a [Participant].
type Options struct {
	// ID names the participant to its peers. The default is that of OPS,
	// DEFAULT_PARTICIPANT.
	ID string
	// Logger gets warnings, at a limited rate. The default is slog.Default().
	Logger *slog.Logger
	// Types are generated packages with subclasses that may arrive. A topic's
	// own package, and those that it imports, are always known.
	Types []*codec.Package
	// DebugKey turns the OPS debug protocol on, if the domain also has a
	// debugMcPort, and names this program in it. Anyone on the network can then
	// publish and suppress its unencrypted samples.
	DebugKey string
	// ArrivalTimes makes Sample.Received the time at which the system took in the
	// datagram, not that at which it was read. That orders samples across topics,
	// at a small cost. It works on Linux, and not on tcp.
	ArrivalTimes bool

	portable bool // use the socket code of systems other than Linux
}

// A Participant is a program's membership of one domain. It owns the sockets,
// which topics share where they can.
type Participant struct {
	domain  config.Domain
	topics  map[string]*config.Topic
	buffers map[socketKey]bufferWish
	opts    Options
	log     *slog.Logger
	epoch   time.Time
	network *transport.Network
	hub     *transport.Hub
	pool    pool.Pool
	drops   dropLog // of datagrams that belong to no topic
	events  eventChannel
	bursts  atomic.Int32 // writers that have samples waiting for their flusher

	announce  bell.Bell   // metadata has changed
	joined    signal      // a subscriber has been made
	discovery *discoverer // nil if metadata is off
	debug     *debugger   // nil unless turned on

	// mu guards what follows. It is taken before any other lock.
	mu        sync.Mutex
	closed    bool
	serial    int
	writers   map[*writer]int // each with its serial number
	inboxes   map[*inbox]int
	ports     map[socketKey]*port
	listeners map[socketKey]*listener
	lanes     map[socketKey]*sync.RWMutex
	closeOnce func() error
}

// Join reads a configuration file and joins one of its domains. The domain may
// be "" if the file has only one.
func Join(path, domain string, opts *Options) (*Participant, error) {
	file, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	d, err := file.Domain(domain)
	if err != nil {
		return nil, err
	}
	for _, w := range file.Warnings {
		if w.Concerns(d) {
			cmp.Or(valueOf(opts).Logger, slog.Default()).Warn(w.String())
		}
	}
	return JoinDomain(d, opts)
}

// JoinDomain joins a domain that was loaded or built with package config. Later
// changes to d have no effect.
func JoinDomain(d *config.Domain, opts *Options) (*Participant, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	p := &Participant{
		domain: *d, opts: valueOf(opts), epoch: time.Now(), hub: transport.NewHub(),
		topics: map[string]*config.Topic{}, writers: map[*writer]int{}, inboxes: map[*inbox]int{},
		ports: map[socketKey]*port{}, listeners: map[socketKey]*listener{}, lanes: map[socketKey]*sync.RWMutex{},
		events: make(eventChannel, participantEvents), announce: bell.New(),
	}
	p.domain.Topics = make([]*config.Topic, len(d.Topics))
	for i, t := range slices.Backward(d.Topics) {
		p.domain.Topics[i] = new(*t)
		p.topics[t.Name] = p.domain.Topics[i]
	}
	p.buffers = bufferWishes(p.domain.Topics)
	p.opts.ID = cmp.Or(p.opts.ID, "DEFAULT_PARTICIPANT")
	p.log = cmp.Or(p.opts.Logger, slog.Default())
	p.drops.init(p, "")
	p.network = transport.NewNetwork(transport.NetworkOptions{Logger: p.log, Portable: p.opts.portable, ArrivalTimes: p.opts.ArrivalTimes})
	p.closeOnce = sync.OnceValue(p.close)
	if err := p.start(); err != nil {
		_ = p.Close() // nothing has been written
		return nil, fmt.Errorf("domain %s: %w", d.ID, err)
	}
	return p, nil
}

func (p *Participant) start() error {
	if len(p.opts.ID) > maxName {
		return fmt.Errorf("the participant's ID is over %d bytes", maxName)
	}
	if p.domain.MetadataPort != 0 {
		if err := p.startDiscovery(); err != nil {
			return err
		}
	}
	if p.domain.DebugPort != 0 && p.opts.DebugKey != "" {
		return p.startDebug()
	}
	return nil
}

// Close sends what is still queued, and closes every publisher and subscriber.
// Its error tells of samples that could not be sent or were not confirmed.
func (p *Participant) Close() error { return p.closeOnce() }

func (p *Participant) close() error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	writers, inboxes := p.members()

	// Publishers go first and together: each may wait for its subscribers, who
	// may be ours. Internal topics are closed by their owners.
	errs := make([]error, len(writers))
	var wg sync.WaitGroup
	for i, w := range writers {
		if !w.topic.internal {
			wg.Go(func() { errs[i] = w.close() })
		}
	}
	wg.Wait()
	for _, in := range inboxes {
		if !in.topic.internal {
			wg.Go(in.close)
		}
	}
	wg.Wait()
	if p.debug != nil {
		p.debug.close()
	}
	if p.discovery != nil {
		p.discovery.close()
	}
	p.network.Close()
	close(p.events)
	return errors.Join(errs...)
}

// enrol lists a new publisher or subscriber, unless the participant has closed.
func (p *Participant) enrol(add func(serial int)) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	p.serial++
	add(p.serial)
	p.announce.Ring()
	return true
}

// withdraw is the counterpart of enrol.
func (p *Participant) withdraw(remove func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	remove()
	p.announce.Ring()
}

// members returns the publishers and subscribers, oldest first.
func (p *Participant) members() ([]*writer, []*inbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return inOrder(p.writers), inOrder(p.inboxes)
}

// Events reports peers that join and leave.
func (p *Participant) Events() <-chan Event { return p.events }

// now returns the time on the clock that the protocol cores are given.
func (p *Participant) now() time.Duration { return time.Since(p.epoch) }

// inOrder returns the members of a set by their serial numbers.
func inOrder[T comparable](set map[T]int) []T {
	return slices.SortedFunc(maps.Keys(set), func(a, b T) int { return set[a] - set[b] })
}

func valueOf[T any](opts *T) (value T) {
	if opts != nil {
		value = *opts
	}
	return value
}
