package store

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A full JetStream account refuses every write, so a subscriber could not even
// save its position. Writers of entries therefore leave this fraction free.
const reservedShare = 16

// space is what a Conn believes it may still write.
type space struct {
	mu      sync.Mutex
	allowed int64
	asked   time.Time
}

// Usage returns the bytes in all replicas together, and the most that entries
// may take, or 0 if the account has no limit. It asks only once.
func (c *Conn) Usage(ctx context.Context) (used, limit int64, err error) {
	a, err := ask[jetstream.AccountInfo](ctx, c, &nats.Msg{Subject: jetstream.DefaultAPIPrefix + "INFO"})
	limit = max(0, a.Limits.MaxStore)
	return int64(a.Store), limit - limit/reservedShare, err
}

// reserve fails with ErrFull if n more bytes would not fit. It asks again after
// a second, or a small part of the reserve, since others write too.
func (c *Conn) reserve(ctx context.Context, n int64) error {
	s := &c.space
	s.mu.Lock()
	defer s.mu.Unlock()
	if n > s.allowed || time.Since(s.asked) > time.Second {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		used, limit, err := c.Usage(ctx)
		switch {
		case err != nil || limit == 0: // the server's own limit still holds
			s.allowed = 1 << 30
		case used+n > limit:
			s.allowed = 0
			return ErrFull
		default:
			s.allowed = min(limit-used, limit/reservedShare/8)
		}
		s.asked = time.Now()
	}
	s.allowed -= n
	return nil
}
