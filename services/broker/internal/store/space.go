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

// countLag is how far behind the brokers of a cluster may be in counting each
// other's copies.
const countLag = 2 * time.Second

// space is what a Conn believes it may still write.
type space struct {
	mu      sync.Mutex
	allowed int64 // before it asks again
	used    int64 // the last answer, and its own writes since
	asked   time.Time
}

// Usage returns the bytes in all replicas together, and the most that entries
// may take, or 0 if the account has no limit. It asks only once.
func (c *Conn) Usage(ctx context.Context) (used, limit int64, err error) {
	a, err := ask[jetstream.AccountInfo](ctx, c, &nats.Msg{Subject: jetstream.DefaultAPIPrefix + "INFO"})
	limit = max(0, a.Limits.MaxStore)
	return int64(a.Store), limit - limit/reservedShare, err
}

// reserve fails with ErrFull if n more bytes would not fit, and otherwise counts
// them as written.
func (c *Conn) reserve(ctx context.Context, n int64) error {
	s := &c.space
	s.mu.Lock()
	defer s.mu.Unlock()
	if n > s.allowed || time.Since(s.asked) > time.Second {
		if err := c.measure(ctx, n); err != nil {
			return err
		}
	}
	s.allowed, s.used = s.allowed-n, s.used+n
	return nil
}

// hasRoom is reserve that counts nothing.
func (c *Conn) hasRoom(ctx context.Context, n int64) error {
	c.space.mu.Lock()
	defer c.space.mu.Unlock()
	return c.measure(ctx, n)
}

// measure asks whether n more bytes fit. It allows only a small part of the reserve
// at a time, since others write too.
func (c *Conn) measure(ctx context.Context, n int64) error {
	s := &c.space
	for s.allowed = 0; ; s.used = 0 {
		brief, cancel := context.WithTimeout(ctx, time.Second)
		used, limit, err := c.Usage(brief)
		cancel()
		if c.replicas == 1 || time.Since(s.asked) > countLag || s.used < used {
			s.used = used
		}
		switch s.asked = time.Now(); {
		case err != nil || limit == 0: // the server's own limit still holds
			s.allowed = 1 << 30
			return nil
		case used+n > limit:
			return ErrFull
		case s.used+n <= limit:
			s.allowed = min(limit-s.used, limit/reservedShare/8)
			return nil
		}
		select { // only our own writes say that it is full: let the brokers' count catch up
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(countLag):
		}
	}
}
