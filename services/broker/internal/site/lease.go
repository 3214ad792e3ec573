package site

import (
	"context"
	"errors"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// Of the programs that could serve a site's topic, only the holder of its lease
// does. A standby counts the looks that find it unrenewed, so clocks need not agree,
// and time in which the store was down does not count.
const (
	renewPeriod = 2 * time.Second
	lookPeriod  = 500 * time.Millisecond
	staleLooks  = 20
)

var errReplaced = errors.New("another program has taken over")

type lease = store.Note[string]

// whileLeased runs work whenever this program holds the lease of t.
func (s *site) whileLeased(ctx context.Context, t *config.Topic, standingBy func(), work func(context.Context) error) error {
	for {
		held, err := s.acquire(ctx, t, standingBy)
		if err != nil {
			return err
		}
		leased, cancel := context.WithCancelCause(ctx)
		renewing := make(chan struct{})
		go func() {
			defer close(renewing)
			for ctlenv.Sleep(leased, renewPeriod) == nil {
				if errors.Is(held.Save(leased, s.ID), store.ErrConflict) {
					cancel(errReplaced)
				}
			}
		}()
		err = work(leased)
		cancel(nil)
		<-renewing
		if !errors.Is(context.Cause(leased), errReplaced) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			_ = held.Save(ctx, "") // else it runs out
			cancel()
			return err
		}
		s.Logger.Warn(errReplaced.Error(), "topic", t.Name, "result", err)
	}
}

func (s *site) acquire(ctx context.Context, t *config.Topic, standingBy func()) (held *lease, err error) {
	var revision uint64
	for looks, told := 0, false; ; looks++ {
		err := s.persist(ctx, "waiting for the brokers", func() (err error) {
			asked := time.Now()
			if held, err = store.LoadNote[string](ctx, s.conn, store.Leases, TopicName(s.Name, t.Name)); err != nil {
				return err
			}
			if held.Revision != revision || time.Since(asked) > renewPeriod {
				revision, looks = held.Revision, 0
			}
			if held.Value == "" || held.Value == s.ID || looks >= staleLooks {
				return held.Save(ctx, s.ID)
			}
			return nil
		})
		if err != nil || held.Value == s.ID {
			return held, err
		}
		if !told {
			told = true
			s.Logger.Warn("standing by, as another program serves this topic of the site", "topic", t.Name, "site", s.Name, "program", held.Value)
			standingBy()
		}
		if err := ctlenv.Sleep(ctx, lookPeriod); err != nil {
			return nil, err
		}
	}
}
