package site

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

const (
	// packSize is the size at which an entry is stored though more samples wait.
	packSize = 768 << 10
	// queueBytes holds the samples that come during an election or an outage.
	queueBytes   = 128 << 20
	queueSamples = 2_000_000
	// Each place in a batch keeps the memory of the largest sample that it has held.
	maxBatch      = 256
	maxBatchBytes = 16 << 20
)

type sample = ops.Sample[*codec.Raw]

// A keeper stores one topic. It has one entry under way at a time, and the samples
// that queue meanwhile make the next, so entries grow with the load.
type keeper struct {
	*site
	source *config.Topic
	topic  *store.Topic
	sub    *ops.Subscriber[*codec.Raw]
	echoes *echoes
	marks  *marks
	deafen func()

	pack   entry.Packer
	lost   int64
	warned time.Time
}

func (s *site) newKeeper(ctx context.Context, t *config.Topic, e *echoes) (k *keeper, err error) {
	k = &keeper{site: s, source: t, echoes: e, pack: entry.Packer{Keeper: s.ID}}
	// A broker stays up meanwhile: others may need it for their majority, or to free its store.
	err = s.persist(ctx, "waiting to keep "+t.Name, func() (err error) {
		if err = k.open(ctx); err == nil {
			k.marks, err = loadMarks(ctx, s.conn, k.topic.Name, t.HistoryDepth > 0)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	k.sub, err = ops.NewSubscriber[*codec.Raw](s.participant, t.Name, &ops.SubscriberOptions{
		Name: "opsbroker", QueueSamples: queueSamples, QueueBytes: max(queueBytes, 2*t.SampleMaxSize),
	})
	if err != nil {
		return nil, err
	}
	k.deafen, err = s.conn.Listen(k.topic.Name, func(data []byte) {
		var voices []voice
		if json.Unmarshal(data, &voices) == nil {
			_ = e.add(ctx, voices) // it cannot fail
		}
	})
	if err != nil {
		return nil, errors.Join(err, k.sub.Close())
	}
	return k, nil
}

// open finds or makes the kept topic. It gets the limits that are asked for now,
// so that one which the user has taken away stops dropping samples.
func (k *keeper) open(ctx context.Context) error {
	name := TopicName(k.Name, k.source.Name)
	t, err := k.conn.OpenKind(ctx, name, store.Samples)
	if errors.Is(err, store.ErrUnknownTopic) {
		t, err = k.conn.Create(ctx, name, store.Samples, k.Settings)
	} else if err == nil && (t.MaxAge != k.Settings.MaxAge || t.MaxSize != k.Settings.MaxSize || k.Settings.Replicas != 0) {
		err = t.Wrap(t.Update(ctx, k.Settings))
	}
	if err == nil {
		k.topic = t
	}
	return err
}

func (k *keeper) close() {
	k.deafen()
	_ = k.sub.Close() // a subscriber has nothing to deliver
}

// run stores samples until ctx ends, and then those that had arrived.
func (k *keeper) run(ctx context.Context) error {
	storing, cancel := outlasting(ctx)
	defer cancel()
	batch := make([]sample, max(2, min(maxBatch, maxBatchBytes/k.source.SampleMaxSize)))
	for ctx.Err() == nil {
		n, err := k.sub.NextBatch(ctx, batch)
		if err != nil {
			break
		}
		k.take(batch[:n])
		if n < len(batch) || len(k.pack.Body) >= packSize || k.sub.Stats().Queued == 0 {
			if err := k.flush(storing); err != nil {
				return err
			}
		}
	}
	for left := k.sub.Stats().Queued; left > 0; left-- {
		if s, ok := k.sub.TryNext(); ok {
			k.take([]sample{s})
		}
		if len(k.pack.Body) >= packSize {
			if err := k.flush(storing); err != nil {
				return err
			}
		}
	}
	if err := k.flush(storing); err != nil {
		return err
	}
	k.reportLoss(0)
	return ctx.Err()
}

func (k *keeper) take(batch []sample) {
	var last voice
	var echo bool
	for i := range batch {
		s := &batch[i]
		k.lost += s.Lost
		v := voice{s.Source, s.Publisher}
		if i == 0 || v != last {
			last, echo = v, k.echoes.has(v, s.Received)
		}
		if !echo && k.marks.admit(v, s) {
			k.pack.Add(entry.Origin{Publisher: s.Publisher, Format: s.Data.Format, Header: s.Data.Header}, s.Received, s.Data.Data)
		}
	}
}

func (k *keeper) reportLoss(period time.Duration) {
	if k.lost > 0 && time.Since(k.warned) >= period {
		k.Logger.Warn("samples were lost before they could be kept", "topic", k.source.Name, "samples", k.lost)
		k.lost, k.warned = 0, time.Now()
	}
}

// flush stores the entry, however long that takes.
func (k *keeper) flush(ctx context.Context) error {
	k.reportLoss(10 * time.Second)
	if k.pack.Count == 0 {
		return nil
	}
	id := rand.Text()
	var failure error
	err := k.persist(ctx, "samples of "+k.source.Name+" are waiting to be kept", func() error {
		failure = k.store(ctx, id, failure)
		return failure
	})
	if err != nil {
		// Not wrapped: this is a loss to report, even if an interrupt led to it.
		return fmt.Errorf("topic %s: stopped with %d samples not kept (%s)", k.source.Name, k.pack.Count+k.sub.Stats().Queued, failure.Error())
	}
	k.pack.Reset()
	if err := k.marks.save(ctx); err != nil {
		k.Logger.Warn("history may be kept twice after a restart", "topic", k.source.Name, "cause", err)
	}
	return nil
}

func (k *keeper) store(ctx context.Context, id string, lastFailure error) error {
	if errors.Is(lastFailure, store.ErrUnknownTopic) { // the user has deleted what was kept so far
		if err := k.open(ctx); err != nil {
			return errors.Join(lastFailure, err)
		}
	} else if lastFailure != nil {
		if done, err := k.topic.EndsWith(ctx, id); done || err != nil {
			return err
		}
	}
	body, err := k.Secrecy.seal(k.pack.Body, k.source, k.topic.Name)
	if err != nil {
		return err
	}
	return k.topic.Append(ctx, id, body)
}
