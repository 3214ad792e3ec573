package store

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The last words of a topic's subjects. An entry is on inline, or on "log.ID" if
// it describes the blob whose parts are on "part.ID".
const (
	logs   = "log.*"
	inline = "log.-"
)

// Append adds an entry of any size, and returns once it is on disk. The id is a
// new random word; repeating a call with the same one adds nothing.
func (t *Topic) Append(ctx context.Context, id string, body []byte) error {
	if len(body) > t.c.maxEntry {
		return t.AppendBlob(ctx, id, Blob{Size: int64(len(body))}, bytes.NewReader(body))
	}
	_, err := t.put(ctx, inline, id, body)
	return err
}

// Exclusive returns the topic for one writer, whose Last follows its appends. They
// fail with ErrConflict once anything else has been added.
func (t *Topic) Exclusive() *Topic {
	own := *t
	own.exclusive = true
	return &own
}

// EndsWith reports whether the newest entry has this id. It tells an Exclusive
// writer what became of an Append, however long ago that was.
func (t *Topic) EndsWith(ctx context.Context, id string) (bool, error) {
	e, err := t.c.get(ctx, t.config.Name, query{Last: t.subject(logs)})
	if errors.Is(err, errNoEntry) {
		return false, nil
	}
	return e.header.Get(writerHeader) == id, err
}

func (t *Topic) put(ctx context.Context, subject, id string, body []byte) (seq uint64, err error) {
	if err := t.c.reserve(ctx, int64(len(body)*t.Replicas)); err != nil {
		return 0, err
	}
	m := &nats.Msg{Subject: t.subject(subject), Data: body, Header: nats.Header{jetstream.MsgIDHeader: {id}}}
	if t.exclusive { // that refuses a repeat too, and the broker need not remember every id
		m.Header = nats.Header{writerHeader: {id}, jetstream.ExpectedLastSeqHeader: {strconv.FormatUint(t.Last, 10)}}
	}
	began := time.Now()
	err = t.c.retry(ctx, func(ctx context.Context) error {
		if !t.exclusive && time.Since(began) > t.config.Duplicates { // the topic has forgotten the id
			return ErrUnavailable
		}
		ack, err := ask[jetstream.PubAck](ctx, t.c, m)
		if errors.Is(err, nats.ErrNoResponders) { // it has no leader, or is gone
			if now, err := t.c.describe(ctx, t.config.Name); errors.Is(err, ErrUnknownTopic) || err == nil && now.ID != t.ID {
				return ErrUnknownTopic
			}
		}
		seq = ack.Sequence
		return err
	})
	if t.exclusive && err == nil {
		t.Last = seq
	}
	return seq, err
}
