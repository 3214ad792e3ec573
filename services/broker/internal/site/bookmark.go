package site

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/opscast/opscast/services/broker/internal/store"
)

// receiptLead is how far a receipt reaches past the entries that have been fetched,
// so that a busy link writes few.
const receiptLead = time.Second

// A reach is how far a link has come in another site's topic.
type reach struct {
	// Position is that of the first sample which has certainly not been published.
	Position store.Position `json:"position"`
	// Last is the newest entry that it has read.
	Last store.Stamp `json:"last,omitzero"`
}

func (p reach) before(q reach) bool {
	return cmp.Or(p.Last.Time.Compare(q.Last.Time), p.Position.Compare(q.Position)) < 0
}

// A doubt is the samples, up to a bookmark's position, that subscribers may lack.
type doubt struct {
	From  store.Position `json:"from"`
	Count int            `json:"count"`
}

// A bookmark is a link's reach, in its own site's store. Publishing and saving cannot
// be one step, so it is saved first, with the samples about to go out as a doubt. A
// link that is killed thus repeats nothing, and its successor says what may be missing.
type bookmark struct {
	Name string `json:"name"`
	// Link names its receipt, as sites' names may be alike.
	Link string `json:"link"`
	reach
	Doubt doubt `json:"doubt,omitzero"`
}

// past returns the bookmark after n more samples, which end at a reach.
func (b bookmark) past(n int, end reach) bookmark {
	if b.Doubt.Count == 0 && n > 0 {
		b.Doubt.From = b.Position
	}
	b.reach, b.Doubt.Count = end, b.Doubt.Count+n
	return b
}

// A receipt is a link's reach in the other site's store, where it is still right after
// the link's own has gone back to a backup.
type receipt struct {
	reach
	// Until is a time of that store. The link may go as far without another receipt.
	// It is zero if the link has stopped.
	Until time.Time `json:"until,omitzero"`
}

// resume loads the link's reach in a topic, and reports what may have been missed.
func (f *fetcher) resume(ctx context.Context, conn *store.Conn, t *store.Topic) error {
	name := "site " + f.Name
	note, err := store.LoadNote[bookmark](ctx, f.conn, t.ID, name)
	if err == nil {
		err = f.checkLease(ctx)
	}
	if err != nil {
		return err
	}
	at := note.Value
	at.Name, at.Link = name, cmp.Or(at.Link, rand.Text())
	theirs, err := store.LoadNote[receipt](ctx, conn, t.ID, "link "+at.Link)
	switch {
	case err != nil:
	case note.Revision == 0:
		at.reach, err = f.firstReach(ctx, t)
	case !note.Restored.IsZero():
		err = f.skipPublished(ctx, t, &at, theirs)
	}
	if err != nil {
		return err
	}
	if at.Doubt.Count > 0 {
		f.Logger.Warn("the link was cut short, so some samples may not have been published; they are not repeated",
			"topic", t.Name, "samples", at.Doubt.Count, "from", at.Doubt.From, "before", at.Position)
	}
	at.Doubt = doubt{}
	f.source, f.note, f.receipt, f.at, f.saved = t, note, theirs, at, bookmark{}
	return f.save(ctx, at) // from now on, a link that was only suspended can claim nothing
}

// firstReach is where a new link starts. Like a new subscriber, it gets what is older
// than itself only from a topic with history, and so replays no old command.
func (f *fetcher) firstReach(ctx context.Context, t *store.Topic) (reach, error) {
	switch {
	case !f.Since.IsZero():
		return reachAt(ctx, t, f.Since)
	case f.topic.HistoryDepth > 0:
		return reach{}, nil
	}
	now, err := t.Now(ctx) // the two sites' clocks may differ
	if err != nil {
		return reach{}, err
	}
	return reachAt(ctx, t, now.Add(-time.Since(f.began)))
}

// reachAt returns the reach of the first entry that was stored after a time.
func reachAt(ctx context.Context, t *store.Topic, since time.Time) (reach, error) {
	position, err := t.Seek(ctx, since.Add(1))
	return reach{position, store.Stamp{Seq: position.Entry - 1, Time: since}}, err
}

// skipPublished moves a bookmark from a backup past all that the link may have
// published since that was made.
func (f *fetcher) skipPublished(ctx context.Context, t *store.Topic, at *bookmark, theirs *store.Note[receipt]) error {
	r := theirs.Value
	if at.before(r.reach) {
		at.reach, at.Doubt = r.reach, doubt{}
	}
	if r.Until.IsZero() {
		return nil
	}
	if theirs.Restored.After(r.Until) { // the receipt is from a backup too
		r.Until = theirs.Restored
	}
	end, err := reachAt(ctx, t, r.Until)
	if err == nil && at.before(end) && at.Position != end.Position {
		f.Logger.Warn("this site is from a backup, so some samples may not have been published; they are not repeated",
			"topic", t.Name, "from", at.Position, "before", end.Position)
		at.reach = end
	}
	return err
}

// save stores a bookmark, unless it is there already.
func (f *fetcher) save(ctx context.Context, b bookmark) error {
	if f.note == nil || b == f.saved {
		return nil
	}
	f.saved = bookmark{} // after a failure, either may be there
	err := f.note.Save(ctx, b)
	if err == nil {
		f.saved = b
	} else if errors.Is(err, store.ErrConflict) {
		f.source, f.note = nil, nil // resume finds out who wrote it
	}
	return err
}

// acknowledge makes sure that the receipt covers an entry of the given time.
func (f *fetcher) acknowledge(ctx context.Context, stored time.Time) error {
	if f.receipt.Restored.IsZero() && !stored.After(f.receipt.Value.Until) {
		return nil
	}
	sure := f.at.reach
	if f.at.Doubt.Count > 0 {
		sure.Position = f.at.Doubt.From
	}
	return f.receipt.Overwrite(ctx, receipt{sure, stored.Add(receiptLead)})
}

// finish saves the reach of a link that is stopping.
func (f *fetcher) finish(ctx context.Context) {
	if f.tally.report(f.Logger, TopicName(f.remote.Site, f.topic.Name), 0); f.note == nil {
		return
	}
	if err := f.settle(ctx, time.Second); err != nil {
		f.Logger.Warn("the link's last position is not saved", "topic", f.topic.Name, "cause", err)
	} else if f.at.Doubt.Count == 0 {
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		defer cancel()
		_ = f.receipt.Overwrite(ctx, receipt{reach: f.at.reach}) // else the last one holds
	}
}
