package site

import (
	"context"
	"errors"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// Of the programs that could serve a site's topic, only the holder of its lease
// does. A standby listens to the topic as soon as the holder fails to answer, and
// takes over once the lease has gone unrenewed. It times that itself, so clocks
// need not agree, and time in which the store was down does not count.
const (
	renewPeriod = 2 * time.Second
	lookPeriod  = 250 * time.Millisecond
	answerTime  = 500 * time.Millisecond
	// How long a lease outlasts a holder whose connection has closed, and one that is only silent.
	goneTime   = 3 * time.Second
	silentTime = 10 * time.Second
	// maxRenewals is how many a standby listens through, while the holder does not answer.
	maxRenewals = 5
)

var errReplaced = errors.New("another program has taken over")

type lease = store.Note[string]

// whileLeased serves the topic whenever this program holds its lease.
func (p *post) whileLeased(ctx context.Context) error {
	for {
		held, err := p.acquire(ctx)
		if err != nil {
			return err
		}
		leased, cancel := context.WithCancelCause(ctx)
		p.renewed.Store(new(time.Now()))
		renewing := make(chan struct{})
		go func() {
			defer close(renewing)
			for ctlenv.Sleep(leased, renewPeriod) == nil {
				asked := time.Now()
				if err := held.Save(leased, p.ID); err == nil {
					p.renewed.Store(&asked)
				} else if errors.Is(err, store.ErrConflict) {
					cancel(errReplaced)
				}
			}
		}()
		p.resign = cancel
		err = p.serve(leased)
		cancel(nil)
		<-renewing
		if !errors.Is(context.Cause(leased), errReplaced) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			_ = held.Save(ctx, "") // else it runs out
			cancel()
			return err
		}
		p.Logger.Warn(errReplaced.Error(), "topic", p.topic.Name) // which reports what is missing
	}
}

func (p *post) loadLease(ctx context.Context) (*lease, error) {
	return store.LoadNote[string](ctx, p.conn, store.Leases, p.kept)
}

// checkLease ends the serving, and fails, if another program holds the lease. One
// that was suspended must ask this before it accepts what others have written.
func (p *post) checkLease(ctx context.Context) error {
	held, err := p.loadLease(ctx)
	if err == nil && held.Value != p.ID {
		p.resign(errReplaced)
		return errReplaced
	}
	return err
}

// vouch answers a standby only while this program is sure of its lease, and is past
// its own takeover. Until then the standby's queue may yet be needed.
func (p *post) vouch(data []byte) bool {
	if len(data) > 0 {
		return p.hear(data)
	}
	return !p.beginning.Load() && time.Since(*p.renewed.Load()) < goneTime
}

// A vigil is what a standby has seen since the holder last answered.
type vigil struct {
	revision  uint64
	renewals  int
	unrenewed time.Duration
	looked    time.Time
}

func (p *post) acquire(ctx context.Context) (*lease, error) {
	var v vigil
	for told := false; ; told = true {
		answers, gone := p.conn.Probe(ctx, holderChannel(p.kept), nil, answerTime)
		if answers || v.renewals > maxRenewals { // it lives, even if we cannot reach it
			v = vigil{}
			p.deafen()
		}
		if !answers {
			_ = p.listen() // a silent holder may have the topic's port; serve tries again
			if told {
				p.offer()
			}
			var held *lease
			err := p.persist(ctx, "waiting for the brokers", func() (err error) {
				held, err = p.take(ctx, &v, gone)
				return err
			})
			if err != nil || held != nil {
				return held, err
			}
		}
		if !told {
			p.Logger.Warn("standing by, as another program has this topic of the site", "topic", p.topic.Name, "site", p.Name, "listening", !answers)
			p.started()
		}
		if err := ctlenv.Sleep(ctx, lookPeriod); err != nil {
			return nil, err
		}
	}
}

// take returns the lease if it has made it ours, and otherwise nil.
func (p *post) take(ctx context.Context, v *vigil, gone bool) (*lease, error) {
	held, err := p.loadLease(ctx)
	if err != nil {
		return nil, err
	}
	switch step := time.Since(v.looked); {
	case held.Revision != v.revision:
		v.revision, v.renewals, v.unrenewed = held.Revision, v.renewals+1, 0
	case step > renewPeriod:
		v.unrenewed = 0
	default:
		v.unrenewed += step
	}
	v.looked = time.Now()
	free := held.Value == "" || held.Value == p.ID || v.unrenewed >= silentTime || gone && v.unrenewed >= goneTime
	if !free || v.unrenewed < 2*silentTime && p.outranked(ctx) {
		return nil, nil
	}
	if err = held.Save(ctx, p.ID); errors.Is(err, store.ErrConflict) { // another standby was quicker
		return nil, nil
	}
	return held, err
}
