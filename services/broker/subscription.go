package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// A Message is one message or file of a topic.
type Message struct {
	Position Position
	// Time is when it was stored.
	Time time.Time
	Data []byte
	// File is set in place of Data for a file, which has yet to be fetched.
	File *File
	// Gap says that retention removed unread messages before this one.
	Gap bool
	// Again says that the subscriber may have had this message before: a reader ended
	// without committing it, or its position is from a backup.
	Again bool

	next Position
}

// A Subscriber is a name, and the position of the next message that it gets.
type Subscriber struct {
	Name     string   `json:"name"`
	Position Position `json:"position"`
}

// bookmark is what is saved of a subscriber.
type bookmark struct {
	Subscriber
	// Handed ends the messages that a reader may have had. It is saved before they
	// are handed over.
	Handed Position `json:"handed,omitzero"`
}

func later(a, b Position) Position { return slices.MaxFunc([]Position{a, b}, Position.Compare) }

// Start moves a subscriber: to Since if that is set, else to the end if End is,
// else to Position.
type Start struct {
	Position Position
	Since    time.Time
	End      bool
}

// A Subscription reads a topic for one subscriber, in one goroutine.
type Subscription struct {
	topic  *store.Topic
	note   *store.Note[bookmark]
	reader *store.Reader
	from   Position
	// The ends of what earlier readers may have had, and of what this one has.
	again, handed Position
	entry         store.Entry
	texts         [][]byte // the messages of entry; a file is one empty text
	index         int
}

// Subscribe resumes where the named subscriber last committed. A new one starts at
// the oldest message. A start that is not nil moves either.
func (c *Client) Subscribe(ctx context.Context, topic, name string, start *Start) (*Subscription, error) {
	if err := store.CheckName("subscriber", name); err != nil {
		return nil, err
	}
	t, err := c.conn.OpenKind(ctx, topic, store.Messages)
	if err != nil {
		return nil, err
	}
	s := &Subscription{topic: t}
	if s.note, err = store.LoadNote[bookmark](ctx, c.conn, t.ID, name); err == nil {
		err = s.begin(ctx, name, start)
	}
	if err != nil {
		return nil, t.Wrap(err)
	}
	return s, nil
}

func (s *Subscription) begin(ctx context.Context, name string, start *Start) (err error) {
	switch {
	case start == nil:
		s.from, s.again = s.note.Value.Position, s.note.Value.Handed
		if !s.note.Restored.IsZero() {
			if s.again, err = s.topic.Seek(ctx, s.note.Restored); err != nil {
				return err
			}
		}
	case !start.Since.IsZero():
		if s.from, err = s.topic.Seek(ctx, start.Since); err != nil {
			return err
		}
	case start.End:
		s.from = Position{Entry: s.topic.Last + 1}
	default:
		s.from = start.Position
	}
	if s.from.Entry == 0 {
		s.from.Entry = max(1, s.topic.First)
	}
	if s.reader, err = s.topic.Read(ctx, s.from); err != nil || start == nil && s.note.Revision > 0 {
		return err
	}
	return s.note.Save(ctx, bookmark{Subscriber: Subscriber{name, s.from}})
}

// Position returns the position that is saved.
func (s *Subscription) Position() Position { return s.note.Value.Position }

// Next waits for the next message, through any outage.
func (s *Subscription) Next(ctx context.Context) (Message, error) {
	for {
		if m, err := s.next(ctx, s.reader.Next); !errors.Is(err, ErrUnavailable) {
			return m, err
		}
	}
}

// TryNext is Next that fails with ErrEnd instead of waiting for a message.
func (s *Subscription) TryNext(ctx context.Context) (Message, error) {
	return s.next(ctx, s.reader.TryNext)
}

// Buffered reports whether the next message has been fetched already. When it has
// not, that is a good moment to Commit.
func (s *Subscription) Buffered() bool { return s.index < len(s.texts) || s.reader.Buffered() }

func (s *Subscription) next(ctx context.Context, read func(context.Context) (store.Entry, error)) (Message, error) {
	for s.index == len(s.texts) {
		e, err := read(ctx)
		if err != nil {
			return Message{}, s.topic.Wrap(err)
		}
		texts := [][]byte{nil}
		if e.File == nil {
			if texts, err = entry.Messages(e.Body); err != nil {
				return Message{}, s.topic.Wrap(fmt.Errorf("position %d: %w", e.Seq, err))
			}
		}
		s.entry, s.texts, s.index = e, texts, e.Start(s.from, len(texts))
	}
	e, n := &s.entry, len(s.texts)
	m := Message{Position: e.At(s.index, n), Time: e.Time, Data: s.texts[s.index], Gap: e.Gap, next: e.At(s.index+1, n)}
	if saved := s.note.Value; m.Position.Compare(saved.Handed) >= 0 {
		if err := s.save(ctx, saved.Position, s.reader.Fetched()); err != nil {
			return Message{}, err
		}
	}
	if m.Again = m.Position.Compare(s.again) < 0; e.File != nil {
		m.File = &File{Name: localName(e.File.Name), Size: e.File.Size, SHA256: e.File.SHA256, blob: e.File, reader: s.note.Value.Name, again: m.Again}
	}
	e.Gap, s.handed = false, m.next
	s.index++
	return m, nil
}

// Commit saves that the subscriber is done with m, and all before it. What was
// read and not committed comes in the next Subscription, with Again set.
func (s *Subscription) Commit(ctx context.Context, m Message) error {
	return s.save(ctx, m.next, s.handed)
}

func (s *Subscription) save(ctx context.Context, position, handed Position) error {
	name := s.note.Value.Name
	if err := s.note.Save(ctx, bookmark{Subscriber{name, position}, later(handed, s.again)}); err != nil {
		return s.topic.Wrap(fmt.Errorf("the position of subscriber %q: %w", name, err))
	}
	return nil
}

// Close ends the Subscription, and commits nothing.
func (s *Subscription) Close() { s.reader.Close() }

// Subscribers lists a topic's subscribers, by name.
func (c *Client) Subscribers(ctx context.Context, topic string) ([]Subscriber, error) {
	t, err := c.conn.Open(ctx, topic)
	if err != nil {
		return nil, err
	}
	subscribers, err := store.Notes[Subscriber](ctx, c.conn, t.ID)
	subscribers = slices.DeleteFunc(subscribers, func(s Subscriber) bool { return s.Name == "" }) // a keeper's or link's own notes
	slices.SortFunc(subscribers, func(a, b Subscriber) int { return strings.Compare(a.Name, b.Name) })
	return subscribers, t.Wrap(err)
}
