// Package site joins an OPS domain to brokers. It keeps the domain's samples,
// publishes those that other sites have kept, and replays them.
//
// A site keeps only what its own programs publish, and each site fetches from every
// other directly. So a sample crosses one link, and cannot go round.
package site

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/broker/internal/store"
)

const (
	retryPause = 500 * time.Millisecond
	// grace is how long a stopping site tries to store what it holds.
	grace = 5 * time.Second
	// idPrefix is how a replay knows a keeper among the domain's participants.
	idPrefix = "opsbroker-"
)

// Config says what a site keeps and fetches.
type Config struct {
	Domain *config.Domain
	// Name starts the names of the kept topics: see [TopicName].
	Name string
	// ID starts with idPrefix, and tells this program from others that could keep the
	// same topics. One that restarts with the same ID takes over from itself at once.
	ID string
	// Keep are the topics to store, and Fetch those to take from each of Links.
	Keep, Fetch []*config.Topic
	Links       []Link
	// Since, if set, is where a new link starts: see firstReach.
	Since    time.Time
	Settings store.Settings
	Secrecy  Secrecy
	Logger   *slog.Logger
}

// TopicName returns the name under which a site keeps an OPS topic.
func TopicName(site, topic string) string { return site + "/" + topic }

// Check refuses what could never work.
func (c *Config) Check() error {
	for _, t := range slices.Concat(c.Keep, c.Fetch) {
		if err := store.CheckName("topic", TopicName(c.Name, t.Name)); err != nil {
			return err
		}
		if t.Transport == config.InProcess {
			return fmt.Errorf("topic %s is inprocess, so its samples never leave their program", t.Name)
		}
		if _, err := c.Secrecy.keys(t); err != nil {
			return err
		}
	}
	return c.Settings.Check()
}

type site struct {
	Config
	conn        *store.Conn
	participant *ops.Participant
	remotes     []*remote
	began       time.Time
}

// Run works until ctx ends. It calls ready once every topic is being served, here
// or by another program for which this one stands by.
func Run(ctx context.Context, conn *store.Conn, c Config, ready func()) (err error) {
	s := &site{Config: c, conn: conn, began: time.Now()}
	if s.participant, err = join(c.Domain, c.ID, c.Logger); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.participant.Close()) }()
	for _, link := range c.Links {
		r := &remote{Link: link}
		defer r.close()
		s.remotes = append(s.remotes, r)
	}
	if err := s.persist(ctx, "waiting for the brokers", func() error { return conn.PrepareNotes(ctx, c.Settings.Replicas) }); err != nil {
		return err
	}
	topics := slices.Clone(c.Keep)
	for _, t := range c.Fetch {
		if !slices.Contains(topics, t) {
			topics = append(topics, t)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	started := make(chan struct{}, len(topics))
	for _, t := range topics {
		p := &post{site: s, topic: t, kept: TopicName(c.Name, t.Name), started: sync.OnceFunc(func() { started <- struct{}{} })}
		group.Go(func() error {
			err := p.run(ctx)
			if errors.Is(err, context.Canceled) {
				return nil // the group keeps one error, and another topic may have a loss to report
			}
			return err
		})
	}
	for range topics {
		select {
		case <-started:
		case <-ctx.Done():
			return group.Wait()
		}
	}
	ready()
	return group.Wait()
}

// join joins a domain as a relay. Subscribers of a classic topic accept its size
// rounded up to whole segments, so a relay must be able to send as much.
func join(d *config.Domain, id string, log *slog.Logger) (*ops.Participant, error) {
	wide := *d
	wide.Topics = nil
	for _, t := range d.Topics {
		t := *t
		if t.Delivery == config.Classic {
			const segment = config.DefaultSampleMaxSize
			t.SampleMaxSize = min(config.MaxSampleSize, (t.SampleMaxSize+segment-1)/segment*segment)
		}
		wide.Topics = append(wide.Topics, &t)
	}
	return ops.JoinDomain(&wide, &ops.Options{ID: id, Logger: log})
}

// persist repeats work until it succeeds or ctx ends. It logs each new cause of
// failure, and one that lasts once a minute.
func (s *site) persist(ctx context.Context, what string, work func() error) error {
	var cause string
	var logged time.Time
	for {
		err := work()
		if err == nil {
			return nil
		}
		if ctx.Err() == nil && (err.Error() != cause || time.Since(logged) > time.Minute) {
			cause, logged = err.Error(), time.Now()
			s.Logger.Warn(what, "cause", err)
		}
		if err := ctlenv.Sleep(ctx, retryPause); err != nil {
			return err
		}
	}
}

// outlasting returns a context that ends a grace period after ctx does, or with it
// if another program has taken over.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if errors.Is(context.Cause(ctx), errReplaced) {
			cancel()
		} else {
			time.AfterFunc(grace, cancel)
		}
	})
	return longer, func() { stop(); cancel() }
}
