package site

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/broker/internal/store"
)

const (
	// peersPeriod is how long a look at the domain's participants is trusted.
	peersPeriod = 100 * time.Millisecond
	// savePeriod is how long a link publishes before it saves its position. Both
	// cannot happen at once, so this is what one that is killed may repeat.
	savePeriod = 20 * time.Millisecond
	// restorePause is less than any return to a backup interrupts a topic for.
	restorePause = time.Second
)

// A Link is another site: its name, and how to reach its brokers.
type Link struct {
	Site, Servers string
	Options       store.Options
}

// A remote is a Link's connection, which its topics share. Once made it mends itself.
type remote struct {
	Link
	mu   sync.Mutex
	conn *store.Conn
}

func (r *remote) connect() (conn *store.Conn, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn == nil || r.conn.Closed() {
		r.conn, err = store.Dial(r.Servers, r.Options)
	}
	return r.conn, err
}

func (r *remote) close() {
	if r.conn != nil {
		r.conn.Close()
	}
}

// A bookmark is how far a site has published another's topic. It is in the site's
// own store, where an outage of the link cannot keep it from being saved.
type bookmark struct {
	Name     string         `json:"name"`
	Position store.Position `json:"position"`
	// Last is the newest entry that it has read.
	Last store.Stamp `json:"last,omitzero"`
}

// A fetcher publishes here one topic that another site keeps. What it cannot
// publish it tries again, so nothing is skipped.
type fetcher struct {
	*site
	remote *remote
	out    *outlet
	// sources holds the fetcher of each remote topic, so that none is fetched twice.
	sources *sync.Map

	source *store.Topic
	note   *store.Note[bookmark]
	at     bookmark // ahead of note until the next save
	// When it last began to publish unsaved samples, and last knew its position to be right.
	began, checked time.Time

	peers  []ops.Peer
	looked time.Time
	warned bool
}

func (f *fetcher) run(ctx context.Context) {
	hosts, _ := store.Hosts(f.remote.Servers) // Dial reports a bad list
	what := fmt.Sprintf("the link for %s from %s is waiting", TopicName(f.remote.Site, f.out.topic.Name), hosts)
	_ = f.persist(ctx, what, func() error { return f.follow(ctx) }) // only ctx ends it
	last, cancel := outlasting(ctx)
	defer cancel()
	if err := f.save(last); err != nil {
		f.Logger.Warn("the link's position is not saved, so its last samples will come again", "topic", f.out.topic.Name, "cause", err)
	}
}

// follow publishes samples until something fails, and says what.
func (f *fetcher) follow(ctx context.Context) error {
	if err := f.save(ctx); errors.Is(err, store.ErrConflict) {
		f.source, f.note = nil, nil // the program that served before saved late: go on from there
	} else if err != nil {
		return err
	}
	if err := f.open(ctx); err != nil {
		return err
	}
	if _, err := f.rewind(ctx); err != nil {
		return err
	}
	for {
		if err := f.read(ctx); err != nil {
			return err
		}
	}
}

// read publishes entries, and returns nil if it has to start again further back.
func (f *fetcher) read(ctx context.Context) error {
	reader, err := f.source.Read(ctx, f.at.Position)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		fetching := !reader.Buffered()
		e, err := reader.TryNext(ctx)
		end := errors.Is(err, store.ErrEnd)
		if err != nil && !end {
			return err
		}
		if end && time.Since(f.checked) > restorePause || !end && fetching && e.Time.Sub(f.at.Last.Time) > restorePause {
			if moved, err := f.rewind(ctx); moved || err != nil {
				return err
			}
		}
		if end {
			err = reader.Wait(ctx)
		} else if err = f.publish(ctx, &e); err != nil {
			err = fmt.Errorf("entry %d: %w", e.Seq, err)
		} else if !reader.Buffered() {
			err = f.save(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// rewind moves to the first new entry, if the other site has gone back to a backup
// and so uses the numbers of entries again.
func (f *fetcher) rewind(ctx context.Context) (moved bool, err error) {
	if f.checked = time.Now(); f.at.Last.Seq == 0 {
		return false, nil
	}
	seq, err := f.source.Reused(ctx, f.at.Last)
	if seq == 0 {
		return false, err
	}
	f.Logger.Warn("the other site has gone back to a backup; the link goes on with what it has kept since", "topic", f.source.Name)
	f.at.Position, f.at.Last.Seq = store.Position{Entry: seq}, seq-1
	return true, nil
}

func (f *fetcher) open(ctx context.Context) error {
	conn, err := f.remote.connect()
	if err != nil {
		return err
	}
	t, err := conn.OpenKind(ctx, TopicName(f.remote.Site, f.out.topic.Name), store.Samples)
	if errors.Is(err, store.ErrUnknownTopic) {
		return fmt.Errorf("%w; does that site keep it, and under that site name?", err)
	} else if err != nil {
		return err
	}
	if f.source != nil && f.source.ID == t.ID {
		f.source = t
		return nil
	}
	if own, err := f.conn.Open(ctx, TopicName(f.Name, f.out.topic.Name)); err == nil && own.ID == t.ID {
		return errors.New("it leads back to this site")
	}
	if first, _ := f.sources.LoadOrStore(t.ID, f); first != f {
		return errors.New("another link leads to the same site")
	}
	name := "site " + f.Name
	note, err := store.LoadNote[bookmark](ctx, f.conn, t.ID, name)
	if err != nil {
		return err
	}
	at := note.Value
	if at.Name = name; note.Revision == 0 && !f.Since.IsZero() {
		if at.Position, err = t.Seek(ctx, f.Since); err != nil {
			return err
		}
		at.Last = store.Stamp{Seq: at.Position.Entry - 1, Time: f.Since}
	}
	f.source, f.note, f.at = t, note, at
	return f.save(ctx)
}

func (f *fetcher) publish(ctx context.Context, e *store.Entry) error {
	if e.Gap {
		f.Logger.Warn("retention at the other site removed samples before they were fetched", "topic", f.source.Name)
	}
	keeper, samples, err := f.Secrecy.unpack(e.Body, f.source.Name, f.out.topic)
	if err != nil {
		return err
	}
	f.at.Last, f.checked = store.Stamp{Seq: e.Seq, Time: e.Time}, time.Now()
	done := e.Start(f.at.Position, len(samples))
	if f.isNeighbour(keeper) {
		done = len(samples)
	}
	for f.at.Position = e.At(done, len(samples)); done < len(samples) && err == nil; {
		if f.began.IsZero() {
			f.began = time.Now()
		}
		var n int
		n, err = f.out.writeSome(ctx, samples[done:])
		done += n
		if f.at.Position = e.At(done, len(samples)); err == nil && time.Since(f.began) > savePeriod {
			err = f.save(ctx)
		}
	}
	return err
}

// isNeighbour reports whether the other site's keeper is in this very domain. Its
// samples have then been heard here, and would go round for ever.
func (f *fetcher) isNeighbour(keeper string) bool {
	if time.Since(f.looked) > peersPeriod {
		f.peers, f.looked = f.participant.Peers(), time.Now()
	}
	near := slices.ContainsFunc(f.peers, func(p ops.Peer) bool { return p.ID == keeper })
	if near && !f.warned {
		f.warned = true
		f.Logger.Warn("the other site is on this network, so its samples are not published again", "topic", f.source.Name)
	}
	return near
}

func (f *fetcher) save(ctx context.Context) error {
	if f.note == nil || f.at.Position == f.note.Value.Position && f.at.Last.Time.Equal(f.note.Value.Last.Time) {
		return nil
	}
	if err := f.out.flush(ctx); err != nil {
		return err
	}
	f.began = time.Time{}
	return f.note.Save(ctx, f.at)
}
