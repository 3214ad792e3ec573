package site

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// A checkpoint sums up a kept topic's entries before Next, so that a keeper that
// begins has only the rest to read.
type checkpoint struct {
	Next  uint64       `json:"next"`
	Heard int64        `json:"heard"`
	Marks []entry.Mark `json:"marks"`
}

// begin learns how far the earlier keeper came, and stores an entry with no samples.
// After that, one that was only suspended can add nothing.
func (k *keeper) begin(ctx context.Context) error {
	if err := k.open(ctx); err != nil {
		return err
	}
	k.marks = marks{heard: k.note.Value.Heard}
	k.marks.inherit(k.note.Value.Marks)
	if err := k.readBack(ctx); err != nil {
		return err
	}
	if err := k.checkLease(ctx); err != nil {
		return err
	}
	first := entry.Summary{Keeper: k.ID, Heard: k.marks.heard, Began: k.listened.UnixMicro()}
	if err := k.append(ctx, rand.Text(), first); err != nil {
		return err
	}
	k.marks.since, k.marks.heard = time.Now(), max(first.Heard, first.Began)
	reportGap(k.Logger, k.kept, first)
	return nil
}

func (k *keeper) readBack(ctx context.Context) error {
	reader, err := k.log.Read(ctx, store.Position{Entry: min(k.note.Value.Next, k.log.Last+1)})
	if err != nil {
		return err
	}
	defer reader.Close()
	secrecy := Secrecy{KeyFiles: k.Secrecy.KeyFiles, ClearText: true} // nothing is published
	for {
		e, err := reader.TryNext(ctx)
		if errors.Is(err, store.ErrEnd) {
			return nil
		} else if err != nil {
			return err
		}
		samples, summary, err := secrecy.unpack(e.Body, k.kept, k.topic)
		if err != nil {
			k.Logger.Warn("the last entries cannot be read, so history may be kept twice", "topic", k.kept, "cause", err)
			return nil
		}
		k.marks.inherit(summary.Marks)
		if k.marks.heard = max(k.marks.heard, summary.Began); len(samples) > 0 {
			k.marks.heard = samples[len(samples)-1].Received.UnixMicro()
		}
	}
}

// saveCheckpoint is called only while all that the marks tell of is stored.
func (k *keeper) saveCheckpoint(ctx context.Context) {
	if k.note.Value.Next == k.log.Last+1 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	// A failure only gives the next keeper more to read.
	if errors.Is(k.note.Save(ctx, checkpoint{k.log.Last + 1, k.marks.heard, plain(k.marks.latest())}), store.ErrConflict) {
		_ = k.loadCheckpoint(ctx, k.log)
	}
}

func (k *keeper) loadCheckpoint(ctx context.Context, t *store.Topic) error {
	note, err := store.LoadNote[checkpoint](ctx, k.conn, t.ID, "keeper")
	if err == nil {
		k.note = note
	}
	return err
}

// reportGap logs the time, if any, between two keepers.
func reportGap(log *slog.Logger, kept string, s entry.Summary) {
	if s.Heard != 0 && s.Began > s.Heard {
		log.Warn("no keeper ran for a time, and what was published then is lost", "topic", kept, "after", time.UnixMicro(s.Heard), "until", time.UnixMicro(s.Began))
	}
}

// A tally logs losses once a period at most, and leaves none out.
type tally struct {
	lost   int64
	logged time.Time
}

func (t *tally) report(log *slog.Logger, kept string, period time.Duration) {
	if t.lost > 0 && time.Since(t.logged) >= period {
		log.Warn("samples were lost before they could be kept", "topic", kept, "samples", t.lost)
		*t = tally{logged: time.Now()}
	}
}
