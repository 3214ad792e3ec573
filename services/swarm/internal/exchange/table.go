package exchange

import (
	"context"
	"fmt"
	"sync"

	"github.com/opscast/opscast/services/swarm/internal/content"
)

// A Table keeps channels open while connections use them.
type Table struct {
	// Start opens a channel. Its keep function is run in a goroutine, with a
	// context that ends when the last user has gone.
	Start func(content.ID) (c *Channel, keep func(context.Context), err error)

	mu      sync.Mutex
	entries map[content.ID]*tableEntry
	keepers sync.WaitGroup
}

type tableEntry struct {
	channel *Channel
	users   int
	stop    context.CancelFunc
}

// Open is for [Service].
func (t *Table) Open(id content.ID) (*Channel, func(), error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	entry := t.entries[id]
	if entry == nil {
		channel, keep, err := t.Start(id)
		if err != nil {
			return nil, nil, fmt.Errorf("channel %v: %w", id, err)
		}
		if t.entries == nil {
			t.entries = map[content.ID]*tableEntry{}
		}
		ctx, stop := context.WithCancel(context.Background())
		entry = &tableEntry{channel: channel, stop: stop}
		t.entries[id] = entry
		t.keepers.Go(func() { keep(ctx) })
	}
	entry.users++
	return entry.channel, func() { t.release(entry) }, nil
}

func (t *Table) release(entry *tableEntry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if entry.users--; entry.users == 0 {
		delete(t.entries, entry.channel.ID)
		entry.stop()
	}
}

// Wait waits for the keep functions, once every channel has been released.
func (t *Table) Wait() { t.keepers.Wait() }
