package ctlenv

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

// Sample is a sample that is still in bytes.
type Sample = ops.Sample[*codec.Raw]

// WatchOptions are the settings of a Watch.
type WatchOptions struct {
	// TakeUDP allows binding the port of a udp topic with a fixed address, which
	// only one program can have. Giving the topic's exact name allows it too.
	TakeUDP bool
	// Active makes the watcher a subscriber like any other: it acknowledges, and
	// publishers of reliable topics wait for it.
	Active bool
	// Keys and QueueBytes are as in ops.SubscriberOptions.
	Keys       []string
	QueueBytes int

	named []string // the patterns that were given
}

// AddFlags gives a command the flags --take-udp and --active.
func (o *WatchOptions) AddFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.TakeUDP, "take-udp", false, "also bind the ports of fixed udp topics, which their real subscribers then cannot")
	cmd.Flags().BoolVar(&o.Active, "active", false, "acknowledge, and make publishers of reliable topics wait for this command")
}

// A Watch is a participant with a subscriber for each chosen topic.
type Watch struct {
	Domain      *config.Domain
	Participant *ops.Participant
	Topics      []*Watched
	Skipped     []Skipped

	active bool
}

// Watched is one topic of a Watch.
type Watched struct {
	*config.Topic
	// Index is its place in Watch.Topics.
	Index int
	Sub   *ops.Subscriber[*codec.Raw]

	shed   atomic.Uint64
	untold atomic.Int64 // losses that no sample has shown yet
}

// Skipped is a chosen topic that is not watched.
type Skipped struct {
	*config.Topic
	Why error
}

// Watch joins the domain and subscribes to the topics that fit the patterns, as
// in Choose. Those that cannot be opened are named on standard error and
// skipped; it is an error if that leaves none. The caller says when it is
// ready, and closes the Watch.
func (e *Env) Watch(cmd *cobra.Command, patterns []string, opts WatchOptions) (*Watch, error) {
	d, err := e.LoadDomain()
	if err != nil {
		return nil, err
	}
	w, err := WatchDomain(cmd, d, patterns, opts)
	if err != nil {
		return nil, err
	}
	if len(w.Topics) == 0 && len(w.Skipped) == 1 {
		return nil, errors.Join(w.Skipped[0].Why, w.Close())
	}
	for _, s := range w.Skipped {
		Notef(cmd, "skipped %v", s.Why)
	}
	for _, t := range w.Topics {
		if ownsPort(t.Topic) {
			Notef(cmd, "topic %s: no other subscriber can have udp port %d while this runs", t.Name, t.Port)
		}
	}
	if len(w.Topics) == 0 {
		return nil, errors.Join(fmt.Errorf("there is no topic to watch in domain %s", d.ID), w.Close())
	}
	return w, nil
}

// WatchDomain is Env.Watch for a domain that is already loaded. It leaves the
// skipped topics to the caller, even if they are all.
func WatchDomain(cmd *cobra.Command, d *config.Domain, patterns []string, opts WatchOptions) (*Watch, error) {
	AddProtocolTopics(d, patterns...)
	topics, err := Choose(d, patterns)
	if err != nil {
		return nil, err
	}
	p, err := JoinDomain(cmd, d)
	if err != nil {
		return nil, err
	}
	opts.named = patterns
	return Subscribe(p, d, topics, cmd.CommandPath(), opts), nil
}

// Subscribe makes a Watch of a participant that has joined d. The name is what
// publishers call its subscribers.
func Subscribe(p *ops.Participant, d *config.Domain, topics []*config.Topic, name string, opts WatchOptions) *Watch {
	w := &Watch{Domain: d, Participant: p, active: opts.Active}
	for _, t := range topics {
		if sub, err := subscribe(p, t, name, opts); err != nil {
			w.Skipped = append(w.Skipped, Skipped{t, err})
		} else {
			w.Topics = append(w.Topics, &Watched{Topic: t, Index: len(w.Topics), Sub: sub})
		}
	}
	return w
}

// ownsPort reports whether a topic's subscriber binds a port that it cannot share.
func ownsPort(t *config.Topic) bool { return t.Transport == config.UDP && !t.Dynamic() }

func subscribe(p *ops.Participant, t *config.Topic, name string, opts WatchOptions) (*ops.Subscriber[*codec.Raw], error) {
	switch {
	case t.Transport == config.InProcess:
		return nil, fmt.Errorf("topic %s: it is inprocess, so its samples never leave their program", t.Name)
	case ownsPort(t) && !opts.TakeUDP && !slices.Contains(opts.named, t.Name):
		return nil, fmt.Errorf("topic %s: only one program can listen on udp %s:%d; if its subscriber is not running, name the topic or use --take-udp",
			t.Name, t.Address, t.Port)
	}
	return ops.NewSubscriber[*codec.Raw](p, t.Name, &ops.SubscriberOptions{
		Name: name, Passive: !opts.Active, Keys: opts.Keys, QueueBytes: opts.QueueBytes,
	})
}

// String says what is watched, for the line of cli.Ready.
func (w *Watch) String() string {
	if len(w.Topics) == 1 {
		return fmt.Sprintf("%s in %s", w.Topics[0].Name, w.Domain.ID)
	}
	return fmt.Sprintf("%s in %s", cli.Count(len(w.Topics), "topic"), w.Domain.ID)
}

// Close leaves the domain.
func (w *Watch) Close() error { return w.Participant.Close() }
