// Package store keeps magnets, their schedule and their counts, in SQLite or Redis.
// It is never given an address: a peer is a sketch's item and a place.
package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/sketch"
)

// MaxMagnets is how many magnets a store takes.
const MaxMagnets = 500_000

// ErrFull is the error of an Add past the limit.
var ErrFull = errors.New("this site tracks as many magnets as it can")

// ErrOtherKey is the error for sketches that were made under another key, or forgotten.
var ErrOtherKey = errors.New("the database's counts of distinct peers have another key")

// A Magnet is a link and what is known of its swarm.
type Magnet struct {
	Hash  magnet.Hash `msgpack:"hash"`
	Name  string      `msgpack:"name"`
	Added time.Time   `msgpack:"added"`
	// Total is the distinct peers of all its crawls.
	Total   int64   `msgpack:"total"`
	Crawls  int64   `msgpack:"crawls"`
	History History `msgpack:"history"`
	// Countries has the peers of the last crawl, by country code.
	Countries map[string]int64 `msgpack:"countries"`
	// Removed leaves only the hash, which keeps the magnet from being submitted again.
	Removed bool `msgpack:"removed,omitempty"`
}

// Latest returns the last crawl, or zeros.
func (m *Magnet) Latest() Point {
	if len(m.History) == 0 {
		return Point{}
	}
	return m.History[len(m.History)-1]
}

// A Level is a size of place.
type Level string

// The levels. World has one place, with every peer.
const (
	World   Level = "world"
	Country Level = "country"
	Region  Level = "region"
	City    Level = "city"
)

// A Count is the distinct peers ever seen in a place.
type Count struct {
	places.Place
	Peers int64 `json:"peers"`
}

// A row is a stored magnet. Its record is nil if there is no such magnet.
type row struct {
	hash    magnet.Hash
	record  []byte
	sketch  sketch.Sketch
	due     time.Time
	removed bool // it leaves the schedule
}

// A tally is a stored place. Only one that has a label is written.
type tally struct {
	level  Level
	key    string
	peers  int64
	label  []byte
	sketch sketch.Sketch
}

// A backend holds bytes, and makes each call atomic among all its users.
type backend interface {
	// add stores those that are new, due at once, unless there would be more than limit.
	add(ctx context.Context, rows []row, limit int) (added int, err error)
	records(ctx context.Context, hashes []magnet.Hash) ([][]byte, error)
	changed(ctx context.Context, since int64, limit int) (records [][]byte, revision int64, err error)
	claim(ctx context.Context, now, until time.Time, limit int) ([]magnet.Hash, error)
	schedule(ctx context.Context, hashes []magnet.Hash, due time.Time) error
	// rewrite fills in the records and sketches, calls edit with the name of their key,
	// and writes them back.
	rewrite(ctx context.Context, rows []row, tallies []tally, edit func(key string) error) error
	// bind names the sketches' key, if they have none and key is not "". It returns the name.
	bind(ctx context.Context, key string) (string, error)
	// forget drops every sketch, the places, and the name of the key.
	forget(ctx context.Context) error
	// top returns only the labels and peers.
	top(ctx context.Context, level Level, limit int) ([]tally, error)
	close() error
}

// A Store is safe for concurrent use, also by several servers.
type Store struct {
	backend backend
	limit   int
	key     string
}

// Close closes the database.
func (s *Store) Close() error { return s.backend.close() }

// Keyed reports whether the sketches have a key.
func (s *Store) Keyed(ctx context.Context) (bool, error) {
	key, err := s.backend.bind(ctx, "")
	return key != "", err
}

// UseKey gives a name for the key under which items are made, or fails with
// [ErrOtherKey]. Under two keys each peer would count twice. It comes before Record.
func (s *Store) UseKey(ctx context.Context, name string) (err error) {
	if s.key, err = s.backend.bind(ctx, name); err == nil && s.key != name {
		return ErrOtherKey
	}
	return err
}

// Forget starts the counts of distinct peers afresh, with no key.
func (s *Store) Forget(ctx context.Context) error { return s.backend.forget(ctx) }

// Add stores the links that are new, first in line for a crawl, and returns how many are.
func (s *Store) Add(ctx context.Context, now time.Time, links ...magnet.Link) (added int, err error) {
	rows := make([]row, len(links))
	for i, link := range links {
		rows[i].hash = link.Hash
		if rows[i].record, err = msgpack.Marshal(&Magnet{Hash: link.Hash, Name: link.Name, Added: now}); err != nil {
			return 0, err
		}
	}
	return s.backend.add(ctx, rows, s.limit)
}

// Get returns those of the magnets that exist, in order.
func (s *Store) Get(ctx context.Context, hashes ...magnet.Hash) ([]Magnet, error) {
	if len(hashes) == 0 {
		return nil, nil
	}
	records, err := s.backend.records(ctx, hashes)
	if err != nil {
		return nil, err
	}
	magnets, err := decodeMagnets(records)
	return slices.DeleteFunc(magnets, func(m Magnet) bool { return m.Removed }), err
}

// Changed returns up to limit magnets that were added, crawled, renamed or removed after a revision, and
// the revision to go on from. The first is 0.
func (s *Store) Changed(ctx context.Context, since int64, limit int) ([]Magnet, int64, error) {
	records, revision, err := s.backend.changed(ctx, since, limit)
	if err != nil {
		return nil, since, err
	}
	magnets, err := decodeMagnets(records)
	return magnets, max(revision, since), err
}

// Claim takes up to limit magnets that are due, longest due first. Nobody gets them
// again before until, unless they are scheduled or recorded.
func (s *Store) Claim(ctx context.Context, now, until time.Time, limit int) ([]magnet.Hash, error) {
	if limit <= 0 {
		return nil, nil
	}
	return s.backend.claim(ctx, now, until, limit)
}

// Schedule sets when magnets are next due.
func (s *Store) Schedule(ctx context.Context, due time.Time, hashes ...magnet.Hash) error {
	if len(hashes) == 0 {
		return nil
	}
	return s.backend.schedule(ctx, hashes, due)
}

// Top returns up to limit places of a level, most peers first. The limit is at least 1.
func (s *Store) Top(ctx context.Context, level Level, limit int) ([]Count, error) {
	tallies, err := s.backend.top(ctx, level, limit)
	if err != nil {
		return nil, err
	}
	counts := make([]Count, len(tallies))
	for i, t := range tallies {
		counts[i].Peers = t.peers
		if err := msgpack.Unmarshal(t.label, &counts[i].Place); err != nil {
			return nil, fmt.Errorf("damaged place: %w", err)
		}
	}
	return counts, nil
}

func hashOf[B []byte | string](raw B) (hash magnet.Hash) {
	copy(hash[:], raw)
	return hash
}

func decodeMagnets(records [][]byte) ([]Magnet, error) {
	magnets := make([]Magnet, 0, len(records))
	for _, record := range records {
		if record != nil {
			var m Magnet
			if err := msgpack.Unmarshal(record, &m); err != nil {
				return nil, fmt.Errorf("damaged magnet: %w", err)
			}
			magnets = append(magnets, m)
		}
	}
	return magnets, nil
}
