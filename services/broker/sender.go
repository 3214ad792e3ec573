package broker

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// A Sender stores a stream of messages in order. A lone message leaves at once, and
// those that come while it is being stored go together. Only one entry is ever
// under way, so no retry can overtake another. It is safe for concurrent use.
type Sender struct {
	ctx   context.Context
	topic *store.Topic

	mu            sync.Mutex
	changed       sync.Cond
	next          []byte // the entry that is being filled
	taken, stored int64
	storing       bool
	err           error
}

// NewSender returns a Sender that works until ctx ends.
func (c *Client) NewSender(ctx context.Context, topic string) (*Sender, error) {
	t, err := c.conn.OpenKind(ctx, topic, store.Messages)
	if err != nil {
		return nil, err
	}
	s := &Sender{ctx: ctx, topic: t}
	s.changed.L = &s.mu
	return s, nil
}

// Send queues a copy of a message, and waits if about a megabyte is queued. Once
// storing has failed, nothing more is stored, and every call returns that error.
func (s *Sender) Send(message []byte) error {
	if err := checkSize(message); err != nil {
		return s.topic.Wrap(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && len(s.next) > 0 && len(s.next)+len(message) > MaxMessage {
		s.changed.Wait()
	}
	if s.err != nil {
		return s.err
	}
	s.next = entry.AppendMessage(s.next, message)
	s.taken++
	if !s.storing {
		s.storing = true
		go s.store()
	}
	return nil
}

func (s *Sender) store() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for body := []byte(nil); s.err == nil && len(s.next) > 0; {
		body, s.next = s.next, body[:0]
		taken := s.taken
		s.changed.Broadcast()
		s.mu.Unlock()
		err := s.topic.Append(s.ctx, rand.Text(), body)
		s.mu.Lock()
		if s.err = s.topic.Wrap(err); err == nil {
			s.stored = taken
		}
	}
	s.storing = false
	s.changed.Broadcast()
}

// Flush waits until every message that was sent before is on disk. It returns
// how many the Sender has stored in all, also after a failure.
func (s *Sender) Flush() (stored int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for taken := s.taken; s.err == nil && s.stored < taken; {
		s.changed.Wait()
	}
	return s.stored, s.err
}
