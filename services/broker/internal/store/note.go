package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	notesStream  = "opscast_notes"
	notesRoot    = root + "note."
	writerHeader = "Opscast-Writer"
)

// Leases is the owner of the notes that name a running program. Backups leave them
// out, or its successor would wait for it.
const Leases = "lease"

// PrepareNotes makes the stream that holds all notes, unless it exists.
func (c *Conn) PrepareNotes(ctx context.Context, replicas int) error {
	_, err := c.openStream(ctx, notesStream)
	if !errors.Is(err, ErrUnknownTopic) {
		return err
	}
	config := jetstream.StreamConfig{
		Name: notesStream, Subjects: []string{notesRoot + ">"}, MaxMsgsPerSubject: 1, Replicas: c.replicas,
	}
	if replicas == 2 { // the one cluster that cannot hold three
		config.Replicas = min(c.replicas, replicas)
	}
	if _, err = call[nothing](ctx, c, "STREAM.CREATE."+notesStream, config); errors.Is(err, ErrExists) {
		return nil
	}
	return err
}

// A Note is a small durable value. Saving it fails with ErrConflict if anyone
// else has saved it since it was loaded.
type Note[T any] struct {
	Value T
	// Revision grows with each Save, and is 0 before the first.
	Revision uint64
	// Restored, if set, is when Value came out of a backup. It may be out of date.
	Restored time.Time

	c       *Conn
	subject string
	writer  string // marks the saves of this Note
}

// LoadNote reads the note of an owner, which is a topic's ID, a Token or Leases.
func LoadNote[T any](ctx context.Context, c *Conn, owner, name string) (*Note[T], error) {
	n := &Note[T]{c: c, writer: rand.Text(), subject: notesRoot + owner + "." + Token(name)}
	m, err := c.get(ctx, notesStream, query{Last: n.subject})
	if errors.Is(err, errNoEntry) {
		return n, nil
	}
	if n.Revision = m.Seq; m.header.Get(writerHeader) == indexName {
		n.Restored = m.Time
	}
	return n, cmp.Or(err, json.Unmarshal(m.Data, &n.Value))
}

// Now returns the time on the clock by which the topic's entries are stored.
func (t *Topic) Now(ctx context.Context) (time.Time, error) {
	n, err := LoadNote[nothing](ctx, t.c, t.ID, "clock")
	if err == nil {
		err = n.Overwrite(ctx, n.Value)
	}
	if err != nil {
		return time.Time{}, err
	}
	m, err := t.c.get(ctx, notesStream, query{Last: n.subject})
	return m.Time, err
}

// Save stores a new value, and returns once it is on disk.
func (n *Note[T]) Save(ctx context.Context, value T) error { return n.save(ctx, value, true) }

// Overwrite is Save that pays no heed to others.
func (n *Note[T]) Overwrite(ctx context.Context, value T) error { return n.save(ctx, value, false) }

// Use moves the Note to another connection with the same brokers.
func (n *Note[T]) Use(c *Conn) { n.c = c }

func (n *Note[T]) save(ctx context.Context, value T, guarded bool) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return n.c.retry(ctx, func(ctx context.Context) error {
		m := &nats.Msg{Subject: n.subject, Data: data, Header: nats.Header{writerHeader: {n.writer}}}
		if guarded {
			m.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(n.Revision, 10))
		}
		ack, err := ask[jetstream.PubAck](ctx, n.c, m)
		if errors.Is(err, ErrConflict) {
			return n.reconcile(ctx)
		} else if err == nil {
			n.Value, n.Revision, n.Restored = value, ack.Sequence, time.Time{}
		}
		return err
	})
}

// reconcile tells a rival's save from one of ours whose answer was lost.
func (n *Note[T]) reconcile(ctx context.Context) error {
	m, err := n.c.get(ctx, notesStream, query{Last: n.subject})
	switch {
	case errors.Is(err, errNoEntry), err == nil && m.header.Get(writerHeader) != n.writer:
		return ErrConflict
	case err != nil:
		return err
	}
	n.Revision = m.Seq
	return errBusy
}

// eachNote visits the notes whose subjects fit a pattern.
func (c *Conn) eachNote(ctx context.Context, pattern string, visit func(stored) error) error {
	subjects, err := c.count(ctx, notesStream, pattern)
	if errors.Is(err, ErrUnknownTopic) {
		return nil
	}
	for subject := range subjects {
		m, err := c.get(ctx, notesStream, query{Last: subject})
		if err == nil {
			err = visit(m)
		}
		if err != nil && !errors.Is(err, errNoEntry) {
			return err
		}
	}
	return err
}

// Notes returns the values of all the notes of an owner.
func Notes[T any](ctx context.Context, c *Conn, owner string) (values []T, err error) {
	err = c.eachNote(ctx, notesRoot+owner+".*", func(m stored) error {
		var value T
		err := json.Unmarshal(m.Data, &value)
		values = append(values, value)
		return err
	})
	return values, err
}
