package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/sketch"
)

// A Crawl is the outcome of one lookup.
type Crawl struct {
	Hash magnet.Hash
	// Time is when it ended, and Due when the next should start.
	Time, Due time.Time
	// Peers are distinct.
	Peers []Peer
}

// A Peer is all that is kept of an address. Its Place may be nil.
type Peer struct {
	Item  sketch.Item
	Place *places.Place
}

// Record counts crawls, all or none. It makes no magnet: the peers of an unknown or
// removed one count only towards their places.
func (s *Store) Record(ctx context.Context, crawls []Crawl) error {
	if len(crawls) == 0 {
		return nil
	}
	var rows []row
	byMagnet := make(map[magnet.Hash][]Crawl, len(crawls))
	for _, c := range crawls {
		if byMagnet[c.Hash] == nil {
			rows = append(rows, row{hash: c.Hash})
		}
		byMagnet[c.Hash] = append(byMagnet[c.Hash], c)
	}
	areas := groupByArea(crawls)
	tallies := make([]tally, len(areas))
	for i, a := range areas {
		tallies[i] = tally{level: a.level, key: a.key}
	}
	return s.backend.rewrite(ctx, rows, tallies, func(key string) error {
		if key != s.key {
			return ErrOtherKey
		}
		for i := range rows {
			if err := rows[i].edit(func(m *Magnet) bool { return rows[i].count(m, byMagnet[m.Hash]) }); err != nil {
				return err
			}
		}
		for i, a := range areas {
			if err := tallies[i].count(a); err != nil {
				return fmt.Errorf("%s %q: %w", a.level, a.key, err)
			}
		}
		return nil
	})
}

func (r *row) count(m *Magnet, crawls []Crawl) (changed bool) {
	if m.Removed {
		return false
	}
	last := crawls[len(crawls)-1]
	items := make([]sketch.Item, 0, len(last.Peers))
	for _, c := range crawls {
		m.History = m.History.add(Point{c.Time.Unix(), int64(len(c.Peers))})
		for _, peer := range c.Peers {
			items = append(items, peer.Item)
		}
	}
	m.Countries = map[string]int64{}
	for _, peer := range last.Peers {
		if peer.Place != nil {
			m.Countries[peer.Place.Country]++
		}
	}
	r.sketch, _ = r.sketch.Add(items)
	m.Total = max(r.sketch.Count(), m.Latest().Peers) // which is exact
	m.Crawls += int64(len(crawls))
	r.due = last.Due
	return true
}

func (t *tally) count(a *area) (err error) {
	if err := t.sketch.Check(); err != nil {
		return err
	}
	var changed bool
	if t.sketch, changed = t.sketch.Add(a.items); changed {
		t.peers = t.sketch.Count()
		t.label, err = msgpack.Marshal(&a.place)
	}
	return err
}

// An area is a place at one level, with its share of a batch's peers.
type area struct {
	level Level
	key   string
	place places.Place
	items []sketch.Item
}

// groupByArea gives each peer to every area that it is in.
func groupByArea(crawls []Crawl) (areas []*area) {
	byPlace := map[*places.Place][]*area{}
	byKey := map[string]*area{}
	for _, c := range crawls {
		for _, peer := range c.Peers {
			within, ok := byPlace[peer.Place]
			if !ok {
				within = areasOf(peer.Place)
				for i, a := range within {
					if byKey[a.key] == nil {
						byKey[a.key], areas = a, append(areas, a)
					}
					within[i] = byKey[a.key]
				}
				byPlace[peer.Place] = within
			}
			for _, a := range within {
				a.items = append(a.items, peer.Item)
			}
		}
	}
	return areas
}

func areasOf(p *places.Place) (areas []*area) {
	add := func(level Level, place places.Place) {
		key := strings.Join([]string{string(level), place.Country, place.Region, place.City}, "\t")
		areas = append(areas, &area{level: level, key: key, place: place})
	}
	add(World, places.Place{})
	if p == nil {
		return areas
	}
	add(Country, places.Place{Country: p.Country})
	if p.Region != "" {
		add(Region, places.Place{Country: p.Country, Region: p.Region})
	}
	if p.City != "" {
		add(City, *p)
	}
	return areas
}
