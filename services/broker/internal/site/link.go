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

// peersPeriod is how long a look at the domain's participants is trusted.
const peersPeriod = 100 * time.Millisecond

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
	at     store.Position // ahead of note until the next save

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
	reader, err := f.source.Read(ctx, f.at)
	if err != nil {
		return err
	}
	defer reader.Close()
	for {
		e, err := reader.Next(ctx)
		if err != nil {
			return err
		}
		if err := f.publish(ctx, &e); err != nil {
			return fmt.Errorf("entry %d: %w", e.Seq, err)
		}
		if !reader.Buffered() {
			if err := f.save(ctx); err != nil {
				return err
			}
		}
	}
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
	at := note.Value.Position
	if note.Revision == 0 && !f.Since.IsZero() {
		if at, err = t.Seek(ctx, f.Since); err != nil {
			return err
		}
	}
	note.Value.Name = name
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
	done := len(samples)
	if !f.isNeighbour(keeper) {
		start := e.Start(f.at, len(samples))
		done, err = f.out.write(ctx, samples[start:])
		done += start
	}
	f.at = e.At(done, len(samples))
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
	if f.note == nil || f.at == f.note.Value.Position {
		return nil
	}
	if err := f.out.flush(ctx); err != nil {
		return err
	}
	return f.note.Save(ctx, bookmark{f.note.Value.Name, f.at})
}
