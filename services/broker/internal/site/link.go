package site

import (
	"cmp"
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
	// A link claims as many samples at a time as it can publish in claimTime, and no
	// more than maxClaim. That is what one that is killed may leave out.
	claimTime = 20 * time.Millisecond
	maxClaim  = 8192
	// maxBacklog is the bytes after which no more entries join a backlog.
	maxBacklog = 2 << 20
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
	mu      sync.Mutex
	conn    *store.Conn
	err     error // of the last dial, which all that waited for it share
	dialled time.Time
}

func (r *remote) connect() (*store.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if (r.conn == nil || r.conn.Closed()) && time.Since(r.dialled) >= retryPause {
		r.conn, r.err = store.Dial(r.Servers, r.Options)
		r.dialled = time.Now()
	}
	return r.conn, r.err
}

func (r *remote) close() {
	if r.conn != nil {
		r.conn.Close()
	}
}

// A fetcher publishes here one topic that another site keeps. What it cannot
// publish it tries again, so nothing is skipped.
type fetcher struct {
	*post
	remote *remote
	out    *outlet
	// sources holds the fetcher of each remote topic, so that none is fetched twice.
	sources *sync.Map

	source    *store.Topic
	note      *store.Note[bookmark]
	receipt   *store.Note[receipt]
	at, saved bookmark
	window    int       // how many samples to claim
	checked   time.Time // when it last knew its position to be right

	told  time.Time // of the last entry whose losses were logged
	tally tally

	peers  []ops.Peer
	looked time.Time
	warned bool
}

func (f *fetcher) run(ctx context.Context) {
	hosts, _ := store.Hosts(f.remote.Servers) // Dial reports a bad list
	what := fmt.Sprintf("the link for %s from %s is waiting", TopicName(f.remote.Site, f.topic.Name), hosts)
	_ = f.persist(ctx, what, func() error { return f.follow(ctx) }) // only ctx ends it
	last, cancel := outlasting(ctx)
	defer cancel()
	f.finish(last)
}

// follow publishes samples until something fails, and says what.
func (f *fetcher) follow(ctx context.Context) error {
	if err := f.settle(ctx, claimTime); err != nil {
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
		} else {
			b, unread := f.gather(ctx, reader, e)
			err = cmp.Or(f.publish(ctx, &b), unread)
		}
		if f.tally.report(f.Logger, TopicName(f.remote.Site, f.topic.Name), reportPeriod); err != nil {
			return err
		}
		// The next fetch may wait for a long time.
		if err := f.settle(ctx, claimTime); err != nil {
			return err
		}
	}
}

// gather unpacks an entry, and those that were fetched with it. With an error it
// returns all that came before.
func (f *fetcher) gather(ctx context.Context, reader *store.Reader, e store.Entry) (b backlog, _ error) {
	for {
		samples, summary, err := f.Secrecy.unpack(e.Body, f.source.Name, f.topic)
		if err != nil {
			return b, fmt.Errorf("entry %d: %w", e.Seq, err)
		}
		start := e.Start(f.at.Position, len(samples))
		if start == 0 && e.Time.After(f.told) {
			f.told, f.tally.lost = e.Time, f.tally.lost+summary.Lost
			reportGap(f.Logger, f.source.Name, summary)
		}
		if e.Gap {
			f.Logger.Warn("retention at the other site removed samples before they were fetched", "topic", f.source.Name)
		}
		if len(samples) > 0 && f.isNeighbour(summary.Keeper) {
			start = len(samples)
		}
		if b.add(e, samples, start); !reader.Buffered() || b.bytes >= maxBacklog {
			return b, nil
		}
		if e, err = reader.TryNext(ctx); errors.Is(err, store.ErrEnd) {
			return b, nil
		} else if err != nil {
			return b, err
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
	t, err := conn.OpenKind(ctx, TopicName(f.remote.Site, f.topic.Name), store.Samples)
	if errors.Is(err, store.ErrUnknownTopic) {
		return fmt.Errorf("%w; does that site keep it, and under that site name?", err)
	} else if err != nil {
		return err
	}
	if f.source != nil && f.source.ID == t.ID {
		f.source = t
		f.receipt.Use(conn)
		return nil
	}
	if own, err := f.conn.Open(ctx, f.kept); err == nil && own.ID == t.ID {
		return errors.New("it leads back to this site")
	}
	if first, _ := f.sources.LoadOrStore(t.ID, f); first != f {
		return errors.New("another link leads to the same site")
	}
	return f.resume(ctx, conn, t)
}

func (f *fetcher) publish(ctx context.Context, b *backlog) error {
	if len(b.spans) == 0 {
		return nil
	}
	f.checked, f.at.reach = time.Now(), b.after(0)
	for done, ready := 0, 0; done < len(b.samples); {
		if done == ready {
			n, err := f.out.prepare(ctx, b.samples[done:])
			if err != nil {
				return fmt.Errorf("entry %d: %w", f.at.Position.Entry, err)
			}
			ready += n
		}
		end := min(ready, done+f.window)
		if err := f.claim(ctx, b, done, end); err != nil {
			return err
		}
		if done = end; done < len(b.samples) {
			if err := f.confirm(ctx, claimTime); err != nil {
				return err
			}
		}
	}
	return nil
}

// claim saves that the samples from done to end are going out, and publishes them.
func (f *fetcher) claim(ctx context.Context, b *backlog, done, end int) error {
	claim, full := f.at.past(end-done, b.after(end)), end-done == f.window
	if err := f.acknowledge(ctx, claim.Last.Time); err != nil {
		return err
	}
	var spent time.Duration
	for saved := (time.Time{}); done < end; {
		if time.Since(saved) > renewPeriod { // also after a suspension, when another may have gone ahead
			saved, f.saved = time.Now(), bookmark{}
			if err := f.save(ctx, claim); err != nil {
				return err
			}
		}
		began := time.Now()
		n, err := f.out.writeSome(ctx, b.samples[done:end])
		done, spent = done+n, spent+time.Since(began)
		if f.at = f.at.past(n, b.after(done)); err != nil {
			return fmt.Errorf("entry %d: %w", f.at.Position.Entry, err)
		}
	}
	if spent > claimTime {
		f.window = max(1, f.window/2)
	} else if full && spent < claimTime/2 {
		f.window = min(maxClaim, 2*f.window)
	}
	return nil
}

// confirm clears the doubt, if within d the subscribers have all that was published.
func (f *fetcher) confirm(ctx context.Context, d time.Duration) error {
	if f.at.Doubt.Count == 0 {
		return nil
	}
	confirmed, err := f.out.confirm(ctx, d)
	if confirmed {
		f.at.Doubt = doubt{}
	}
	return err
}

// settle saves how far the link has really come.
func (f *fetcher) settle(ctx context.Context, patience time.Duration) error {
	unsent := f.confirm(ctx, patience)
	return cmp.Or(f.save(ctx, f.at), unsent)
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
