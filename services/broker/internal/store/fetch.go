package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// The most that is read ahead.
const (
	maxFetch      = 1024
	maxFetchBytes = 2 << 20
)

// slowFetch is how long a batch may hold up the line's other traffic, pings included.
const slowFetch = 2 * time.Second

// stored is one NATS message of a stream.
type stored struct {
	Subject string
	Seq     uint64
	Time    time.Time
	Data    []byte
	Hdrs    []byte
	header  nats.Header
}

type query struct {
	Seq      uint64    `json:"seq,omitempty"`
	Since    time.Time `json:"start_time,omitzero"`
	Next     string    `json:"next_by_subj,omitempty"`
	Last     string    `json:"last_by_subj,omitempty"`
	Batch    int       `json:"batch,omitempty"`
	MaxBytes int       `json:"max_bytes,omitempty"`
}

// get asks the stream's leader for one message, so "there is none" is the truth.
func (c *Conn) get(ctx context.Context, stream string, q query) (stored, error) {
	reply, err := call[struct{ Message stored }](ctx, c, "STREAM.MSG.GET."+stream, q)
	m := reply.Message
	if err == nil && len(m.Hdrs) > 0 {
		m.header, err = nats.DecodeHeadersMsg(m.Hdrs)
	}
	return m, err
}

// A scan walks through the messages of some subjects.
type scan struct {
	c                *Conn
	stream, subjects string
	next             uint64
	batch            int // starts at one, and grows while the line keeps up
	ahead            []stored
}

// peek returns the next message, or errNoEntry.
func (s *scan) peek(ctx context.Context) (stored, error) {
	if len(s.ahead) == 0 {
		q := query{Seq: max(1, s.next), Next: s.subjects}
		began := time.Now()
		s.ahead = s.fetch(ctx, q)
		if s.batch = min(max(8, 8*len(s.ahead), s.batch), maxFetch); time.Since(began) > slowFetch {
			s.batch = len(s.ahead) / 2
		}
		if len(s.ahead) == 0 {
			m, err := s.c.get(ctx, s.stream, q)
			if err != nil {
				return m, err
			}
			s.ahead = []stored{m}
		}
	}
	return s.ahead[0], nil
}

// skip moves past the message that peek returned.
func (s *scan) skip() { s.next, s.ahead = s.ahead[0].Seq+1, s.ahead[1:] }

// fetch is the fast way: any replica streams a batch, with no JSON around it. A
// replica may be behind or fail, so the result is only some of what comes next.
func (s *scan) fetch(ctx context.Context, q query) (batch []stored) {
	q.Batch, q.MaxBytes = max(1, s.batch), maxFetchBytes
	request, _ := json.Marshal(q) // it has nothing that could fail
	inbox, err := s.c.nc.SubscribeSync(s.c.nc.NewInbox())
	if err != nil {
		return nil
	}
	defer func() { _ = inbox.Unsubscribe() }()
	if s.c.nc.PublishRequest(jetstream.DefaultAPIPrefix+"DIRECT.GET."+s.stream, inbox.Subject, request) != nil {
		return nil
	}
	for previous := uint64(0); len(batch) < q.Batch; {
		limited, cancel := s.c.expect(ctx, firstTimeout)
		m, err := inbox.NextMsgWithContext(limited)
		cancel()
		if err != nil {
			break
		}
		seq, badSeq := strconv.ParseUint(m.Header.Get(jetstream.SequenceHeader), 10, 64)
		at, badTime := time.Parse(time.RFC3339Nano, m.Header.Get(jetstream.TimeStampHeaer))
		// Each message names the one before, which shows a loss on the way.
		before := cmp.Or(m.Header.Get(jetstream.LastSequenceHeader), "0")
		if errors.Join(badSeq, badTime) != nil || before != strconv.FormatUint(previous, 10) {
			break // also at the status message that ends the batch
		}
		batch, previous = append(batch, stored{Subject: m.Header.Get(jetstream.SubjectHeader), Seq: seq, Time: at, Data: m.Data}), seq
	}
	return batch
}

func nextWithin(ctx context.Context, inbox *nats.Subscription, d time.Duration) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	return inbox.NextMsgWithContext(ctx)
}
