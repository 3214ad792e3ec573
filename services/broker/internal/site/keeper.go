package site

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

const (
	// packSize is the size at which an entry is stored though more samples wait.
	packSize = 768 << 10
	// Each place in a batch keeps the memory of the largest sample that it has held.
	maxBatch      = 256
	maxBatchBytes = 16 << 20
	// reportPeriod is the time between reports of loss, and between checkpoints.
	reportPeriod = time.Second
)

type sample = ops.Sample[*codec.Raw]

// A keeper stores one topic. It has one entry under way at a time, and the samples
// that queue meanwhile make the next, so entries grow with the load.
type keeper struct {
	*post
	log   *store.Topic
	note  *store.Note[checkpoint]
	marks marks

	pack entry.Packer
	lost int64 // since the last entry
	// overlap counts the samples that the earlier keeper had stored too.
	overlap int
	tally   tally
}

// open finds or makes the kept topic. It gets the limits that are asked for now,
// so that one which the user has taken away stops dropping samples.
func (k *keeper) open(ctx context.Context) error {
	t, err := k.conn.OpenKind(ctx, k.kept, store.Samples)
	if errors.Is(err, store.ErrUnknownTopic) {
		t, err = k.conn.Create(ctx, k.kept, store.Samples, k.Settings)
	} else if err == nil && (t.MaxAge != k.Settings.MaxAge || t.MaxSize != k.Settings.MaxSize || k.Settings.Replicas != 0 && t.Replicas != k.Settings.Replicas) {
		err = t.Wrap(t.Update(ctx, k.Settings))
	}
	if err == nil {
		err = k.loadCheckpoint(ctx, t)
	}
	if err == nil {
		k.log = t.Exclusive()
	}
	return err
}

// run stores samples until ctx ends, and then those that had arrived.
func (k *keeper) run(ctx context.Context) error {
	storing, cancel := outlasting(ctx)
	defer cancel()
	defer k.report(0)
	if err := k.insist(storing, func() error { return k.begin(storing) }); err != nil {
		return err
	}
	k.beginning.Store(false)
	batch := make([]sample, max(2, min(maxBatch, maxBatchBytes/k.topic.SampleMaxSize)))
	for ctx.Err() == nil {
		if err := k.keepAWhile(ctx, storing, batch); err != nil {
			return err
		}
		k.saveCheckpoint(ctx)
		k.report(reportPeriod)
	}
	for left := k.sub.Stats().Queued; left > 0; left-- {
		if s, ok := k.sub.TryNext(); ok {
			k.take([]sample{s})
		}
		if k.pack.Size() >= packSize {
			if err := k.flush(storing); err != nil {
				return err
			}
		}
	}
	if err := k.flush(storing); err != nil {
		return err
	}
	k.saveCheckpoint(storing)
	return ctx.Err()
}

func (k *keeper) keepAWhile(ctx, storing context.Context, batch []sample) error {
	ctx, cancel := context.WithTimeout(ctx, reportPeriod)
	defer cancel()
	for ctx.Err() == nil {
		n, err := k.sub.NextBatch(ctx, batch)
		if err != nil {
			break
		}
		k.take(batch[:n])
		if n < len(batch) || k.pack.Size() >= packSize || k.sub.Stats().Queued == 0 {
			if err := k.flush(storing); err != nil {
				return err
			}
		}
	}
	return k.flush(storing)
}

func (k *keeper) take(batch []sample) {
	var last voice
	var of *mark // nil for an echo
	for i := range batch {
		s := &batch[i]
		k.lost += s.Lost
		if v := (voice{s.Source, s.Publisher}); i == 0 || v != last {
			if last, of = v, nil; !k.echoes.has(v, s.Received) {
				of = k.marks.of(v)
			}
		}
		if of == nil {
			continue
		}
		if isNew, missed := k.marks.admit(of, s); isNew {
			k.lost, k.marks.heard = k.lost+missed, s.Received.UnixMicro()
			k.pack.Add(entry.Origin{Publisher: s.Publisher, Format: s.Data.Format, Header: s.Data.Header}, s.Received, s.Data.Data)
		} else if !s.History {
			k.overlap++
		}
	}
}

func (k *keeper) report(period time.Duration) {
	if k.tally.report(k.Logger, k.kept, period); k.overlap > 0 {
		k.Logger.Warn("samples with IDs that the keeper before had stored were left out", "topic", k.kept, "samples", k.overlap)
		k.overlap = 0
	}
}

// flush stores the entry, however long that takes.
func (k *keeper) flush(ctx context.Context) error {
	if k.pack.Count == 0 && k.lost == 0 {
		return nil
	}
	id, summary := rand.Text(), entry.Summary{Keeper: k.ID, Lost: k.lost, Marks: k.marks.takeChanged()}
	k.tally.lost, k.lost = k.tally.lost+k.lost, 0
	k.report(reportPeriod)
	tried := false
	err := k.insist(ctx, func() error {
		if !tried {
			tried = true
			if err := k.append(ctx, id, summary); !errors.Is(err, store.ErrConflict) {
				return err
			}
		}
		return k.appendAgain(ctx, id, summary)
	})
	k.pack.Reset()
	return err
}

// insist repeats work until it succeeds. If ctx ends first, it says what is lost.
func (k *keeper) insist(ctx context.Context, work func() error) error {
	var failure error
	err := k.persist(ctx, "samples of "+k.topic.Name+" are waiting to be kept", func() error {
		failure = work()
		return failure
	})
	if n := k.pack.Count + k.sub.Stats().Queued; err != nil && n > 0 {
		// Not wrapped: this is a loss to report, even if an interrupt led to it.
		return fmt.Errorf("topic %s: stopped with %d samples not kept (%s)", k.topic.Name, n, failure.Error())
	}
	return err
}

// appendAgain follows a failure, after which the entry may be there, the topic may
// have been deleted or restored, or another keeper may have begun.
func (k *keeper) appendAgain(ctx context.Context, id string, s entry.Summary) error {
	if err := k.open(ctx); err != nil {
		return err
	}
	if err := k.checkLease(ctx); err != nil {
		return err
	}
	if done, err := k.log.EndsWith(ctx, id); done || err != nil {
		return err
	}
	return k.append(ctx, id, s)
}

func (k *keeper) append(ctx context.Context, id string, s entry.Summary) error {
	body, err := k.Secrecy.seal(k.pack.Entry(s), k.topic, k.kept)
	if err != nil {
		return err
	}
	return k.log.Append(ctx, id, body)
}
