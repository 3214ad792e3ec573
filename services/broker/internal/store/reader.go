package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// maxBody bounds an entry that is read into memory: the largest sample, and its company.
	maxBody = 260 << 20
	// pollPeriod covers for a lost wake-up, and notices a deleted topic.
	pollPeriod = time.Second
)

// A Position is the place of a message in its topic: the entry that holds it,
// and its index there. The zero Position is that of the oldest.
type Position struct {
	Entry uint64
	Index int
}

func (p Position) String() string { return fmt.Sprintf("%d:%d", p.Entry, p.Index) }

// Compare orders positions, as [cmp.Compare] does numbers.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Entry, q.Entry), cmp.Compare(p.Index, q.Index))
}

// MarshalText returns the form of String.
func (p Position) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads "ENTRY:INDEX" or "ENTRY".
func (p *Position) UnmarshalText(text []byte) error {
	entry, index, both := strings.Cut(string(text), ":")
	if !both {
		index = "0"
	}
	e, badEntry := strconv.ParseUint(entry, 10, 63)
	i, badIndex := strconv.ParseUint(index, 10, 31)
	if badEntry != nil || badIndex != nil {
		return fmt.Errorf("%q is not a position such as 12 or 12:3", text)
	}
	*p = Position{e, int(i)}
	return nil
}

// An Entry is what one Append or AppendBlob stored.
type Entry struct {
	Seq  uint64
	Time time.Time
	Body []byte
	// File is set in place of Body for a blob with a name.
	File *Blob
	// Gap says that retention removed unread entries before this one.
	Gap bool
}

// At returns the position of the entry's message i of n, or that of the next
// entry if i is n.
func (e *Entry) At(i, n int) Position {
	if i >= n {
		return Position{Entry: e.Seq + 1}
	}
	return Position{e.Seq, i}
}

// Start returns how many of the entry's n messages come before p.
func (e *Entry) Start(p Position, n int) int {
	if p.Entry != e.Seq {
		return 0
	}
	return min(p.Index, n)
}

// Seek returns the position of the first entry that was stored at or after a time.
func (t *Topic) Seek(ctx context.Context, since time.Time) (Position, error) {
	m, err := t.c.get(ctx, t.config.Name, query{Since: since, Next: t.subject(logs)})
	if errors.Is(err, errNoEntry) {
		return Position{Entry: t.Last + 1}, nil
	}
	return Position{Entry: m.Seq}, err
}

// A Stamp tells an entry from one that got its number after a return to a backup.
type Stamp struct {
	Seq  uint64    `json:"entry"`
	Time time.Time `json:"time"`
}

// Reused returns the first entry that is newer than one that was read, but has no
// higher number. It is 0 unless the topic has gone back to a backup since.
func (t *Topic) Reused(ctx context.Context, read Stamp) (seq uint64, err error) {
	newer, err := t.c.get(ctx, t.config.Name, query{Since: read.Time.Add(1), Next: t.subject(logs)})
	if errors.Is(err, errNoEntry) {
		return 0, nil
	} else if err != nil || newer.Seq > read.Seq {
		return 0, err
	}
	same, err := t.c.get(ctx, t.config.Name, query{Seq: read.Seq})
	if err != nil && !errors.Is(err, errNoEntry) || same.Time.Equal(read.Time) { // only a clock went back
		return 0, err
	}
	return newer.Seq, nil
}

// A Reader reads a topic's entries in order, for one goroutine.
type Reader struct {
	t    *Topic
	scan scan
	gap  bool
	wake *nats.Subscription
}

// Read returns a Reader that starts at the entry of a position.
func (t *Topic) Read(ctx context.Context, from Position) (*Reader, error) {
	if from.Entry > t.Last+1 {
		if now, err := t.Refresh(ctx); err != nil {
			return nil, err
		} else if from.Entry > now.Last+1 {
			return nil, fmt.Errorf("position %v is past its end, which is %d", from, now.Last+1)
		}
	}
	return &Reader{t: t, scan: scan{c: t.c, stream: t.config.Name, subjects: t.subject(logs), next: from.Entry}}, nil
}

// Buffered reports whether the next entry has been fetched already.
func (r *Reader) Buffered() bool { return len(r.scan.ahead) > 0 }

// Fetched returns the position that follows all that has been fetched.
func (r *Reader) Fetched() Position {
	if n := len(r.scan.ahead); n > 0 {
		return Position{Entry: r.scan.ahead[n-1].Seq + 1}
	}
	return Position{Entry: r.scan.next}
}

// TryNext returns the next entry, or ErrEnd. After any error the Reader stays
// where it was.
func (r *Reader) TryNext(ctx context.Context) (Entry, error) {
	for {
		fetching := !r.Buffered()
		m, err := r.scan.peek(ctx)
		if errors.Is(err, errNoEntry) {
			return Entry{}, ErrEnd
		} else if err != nil {
			return Entry{}, err
		}
		// Numbers also jump over the parts of blobs.
		if next := r.scan.next; fetching && next > 0 && m.Seq > next {
			now, err := r.t.Refresh(ctx)
			if err != nil {
				r.scan.ahead = nil
				return Entry{}, err
			}
			r.gap = r.gap || now.First > next && now.config.Metadata[limitedKey] != ""
		}
		e, err := r.entry(ctx, m)
		if err != nil && !errors.Is(err, ErrExpired) {
			return Entry{}, fmt.Errorf("entry %d: %w", m.Seq, err)
		}
		r.scan.skip()
		if e.Gap, r.gap = r.gap, err != nil; err == nil {
			return e, nil
		}
	}
}

func (r *Reader) entry(ctx context.Context, m stored) (Entry, error) {
	e := Entry{Seq: m.Seq, Time: m.Time}
	if m.Subject == r.t.subject(inline) {
		e.Body = m.Data
		return e, nil
	}
	blob := &Blob{t: r.t, id: strings.TrimPrefix(m.Subject, r.t.subject("log."))}
	switch err := json.Unmarshal(m.Data, blob); {
	case err != nil:
		return e, err
	case blob.Name != "":
		e.File = blob
		return e, nil
	case blob.Size > maxBody:
		return e, fmt.Errorf("it has %d bytes, and the limit is %d", blob.Size, maxBody)
	}
	var body bytes.Buffer
	err := blob.Copy(ctx, &body)
	e.Body = body.Bytes()
	return e, err
}

// Next is TryNext that waits for an entry.
func (r *Reader) Next(ctx context.Context) (Entry, error) {
	for {
		e, err := r.TryNext(ctx)
		if !errors.Is(err, ErrEnd) {
			return e, err
		}
		if err := r.Wait(ctx); err != nil {
			return e, err
		}
	}
}

// Wait returns when TryNext is worth another call, and after about a second at most.
func (r *Reader) Wait(ctx context.Context) (err error) {
	if r.wake == nil { // an entry may have come before it
		if r.wake, err = r.t.c.nc.SubscribeSync(r.t.wakeSubject()); err != nil {
			return err
		}
		return r.wake.SetPendingLimits(1, -1) // one wake-up stands for all
	}
	switch _, err = nextWithin(ctx, r.wake, pollPeriod); {
	case errors.Is(err, context.DeadlineExceeded):
		_, err = r.t.Refresh(ctx)
	case errors.Is(err, nats.ErrSlowConsumer):
		return nil
	}
	return err
}

// Close stops the wake-ups of Wait.
func (r *Reader) Close() {
	if r.wake != nil {
		_ = r.wake.Unsubscribe() // it fails only if the connection is closed
	}
}
