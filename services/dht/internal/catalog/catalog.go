// Package catalog ranks and searches a store's magnets. It keeps a few words on each
// in memory, so that a page costs the same with any store.
package catalog

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/store"
)

const changesAtOnce = 4096

// An entry never changes, apart from replaced, which only Refresh uses.
type entry struct {
	hash         magnet.Hash
	replaced     bool
	name         uint64 // a hash, by which to notice a new one
	words        string // each after a space
	peers, added int64
}

// An Order is a way to rank magnets.
type Order int

// The orders.
const (
	Top    Order = iota // most peers in the last crawl first
	Latest              // last added first
)

func (o Order) compare(a, b *entry) int {
	if o == Top && a.peers != b.peers {
		return cmp.Compare(b.peers, a.peers)
	}
	if a.added != b.added {
		return cmp.Compare(b.added, a.added)
	}
	return bytes.Compare(a.hash[:], b.hash[:])
}

// A View is the catalog at one moment.
type View struct {
	revision int64
	ranked   [2][]*entry // by Order
}

// A Catalog follows a store. Readers never wait for it.
type Catalog struct {
	store *store.Store
	view  atomic.Pointer[View]

	refreshing sync.Mutex
	byHash     map[magnet.Hash]*entry
	seed       maphash.Seed
}

// Open reads the whole store.
func Open(ctx context.Context, s *store.Store) (*Catalog, error) {
	c := &Catalog{store: s, byHash: map[magnet.Hash]*entry{}, seed: maphash.MakeSeed()}
	c.view.Store(&View{})
	return c, c.Refresh(ctx)
}

// View returns what the last Refresh saw.
func (c *Catalog) View() *View { return c.view.Load() }

// Refresh takes in what has changed in the store, whichever server changed it.
func (c *Catalog) Refresh(ctx context.Context) (err error) {
	c.refreshing.Lock()
	defer c.refreshing.Unlock()
	view := *c.View()
	var changes []*entry
	for more := true; more; {
		var magnets []store.Magnet
		var revision int64
		if magnets, revision, err = c.store.Changed(ctx, view.revision, changesAtOnce); err != nil {
			break // what was read still counts
		}
		for i := range magnets {
			if old := c.byHash[magnets[i].Hash]; old != nil {
				changes = append(changes, old)
			}
			changes = append(changes, c.replace(&magnets[i]))
		}
		view.revision, more = revision, len(magnets) == changesAtOnce
	}
	if len(changes) > 0 {
		for order, old := range view.ranked {
			view.ranked[order] = Order(order).merge(old, changes)
		}
		c.view.Store(&view)
	}
	return err
}

// replace returns the entry of a magnet. That of a removed one is itself replaced, by none.
func (c *Catalog) replace(m *store.Magnet) *entry {
	e := &entry{hash: m.Hash, replaced: m.Removed, name: maphash.String(c.seed, m.Name), peers: m.Latest().Peers, added: m.Added.UnixNano()}
	old := c.byHash[m.Hash]
	if old != nil {
		old.replaced = true
	}
	if old != nil && old.name == e.name {
		e.words = old.words
	} else {
		e.words = " " + strings.Join(distinctWords(m.Name), " ")
	}
	if c.byHash[m.Hash] = e; m.Removed {
		delete(c.byHash, m.Hash)
	}
	return e
}

// merge returns a new ranking, without the changes that are replaced and with the others.
// It copies the runs between them unread, so a small change is quick.
func (o Order) merge(old, changes []*entry) []*entry {
	slices.SortFunc(changes, o.compare)
	merged := make([]*entry, 0, len(old)+len(changes))
	for _, e := range changes {
		at, found := slices.BinarySearchFunc(old, e, o.compare)
		if merged, old = append(merged, old[:at]...), old[at:]; found { // it is e, or what e replaces
			old = old[1:]
		}
		if !e.replaced {
			merged = append(merged, e)
		}
	}
	return append(merged, old...)
}

// Len returns the number of magnets.
func (v *View) Len() int { return len(v.ranked[Top]) }

// List returns a page of the magnets that match a search, and how many do. Each word of
// the search must start a word of the name. A link or a hash finds its magnet, and an
// empty search all.
func (v *View) List(order Order, search string, offset, limit int) (page []magnet.Hash, total int) {
	ranked := v.ranked[order]
	if search = strings.TrimSpace(search); search == "" {
		for _, e := range ranked[min(offset, len(ranked)):min(offset+limit, len(ranked))] {
			page = append(page, e.hash)
		}
		return page, len(ranked)
	}
	matches := matcher(search)
	for _, e := range ranked {
		if matches(e) {
			if total >= offset && len(page) < limit {
				page = append(page, e.hash)
			}
			total++
		}
	}
	return page, total
}

func matcher(search string) func(*entry) bool {
	if link, err := magnet.Parse(search); err == nil {
		return func(e *entry) bool { return e.hash == link.Hash }
	}
	words := distinctWords(search)
	for i := range words {
		words[i] = " " + words[i]
	}
	return func(e *entry) bool {
		for _, word := range words {
			if !strings.Contains(e.words, word) {
				return false
			}
		}
		return len(words) > 0
	}
}

// distinctWords leaves out repeats, since one character can unfold into several words.
func distinctWords(text string) []string {
	words := magnet.Words(text)
	slices.Sort(words)
	return slices.Compact(words)
}
