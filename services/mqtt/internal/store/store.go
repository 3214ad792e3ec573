// Package store keeps an engine's state in SQLite.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/internal/filelock"
	"github.com/opscast/opscast/internal/sqlite"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
)

// Each value is a MessagePack map of the fields of its type in package engine.
const version1 = `
CREATE TABLE sessions (key INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE subscriptions (session INTEGER, key TEXT, value BLOB NOT NULL, PRIMARY KEY (session, key)) WITHOUT ROWID;
CREATE TABLE receipts (session INTEGER, key INTEGER, value BLOB NOT NULL, PRIMARY KEY (session, key)) WITHOUT ROWID;
CREATE TABLE messages (key INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE deliveries (key INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE retained (key TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE settings (key TEXT PRIMARY KEY, value BLOB NOT NULL);`

// A Store is the database in a broker's data folder.
type Store struct {
	db   *sql.DB
	lock io.Closer
}

// Open opens or makes the store in dir, and keeps other processes out of it.
func Open(ctx context.Context, dir string) (*Store, error) {
	lock, err := filelock.Folder(dir, "opsmqtt.lock")
	if err != nil {
		return nil, err
	}
	db, err := sqlite.Open(ctx, filepath.Join(dir, "broker.db"), sqlite.Format{ID: 'O'<<24 | 'M'<<16 | 'Q'<<8 | 'T', Migrations: []string{version1}})
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s := &Store{db, lock}
	db.SetMaxOpenConns(1)
	// This spares each commit the work of locking.
	if _, err := db.ExecContext(ctx, "PRAGMA locking_mode = EXCLUSIVE"); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close closes the database.
func (s *Store) Close() error { return errors.Join(s.db.Close(), s.lock.Close()) }

// Load reads the whole state.
func (s *Store) Load(ctx context.Context) (*engine.State, error) {
	state := engine.NewState()
	for _, t := range tablesOf(state) {
		if err := t.load(ctx, s.db); err != nil {
			return nil, fmt.Errorf("reading the stored state: %w", err)
		}
	}
	if !whole(state) {
		return nil, errors.New("the stored state is damaged: a row refers to one that is missing")
	}
	return state, nil
}

func whole(state *engine.State) bool {
	ok := true
	for key := range state.Subscriptions {
		ok = ok && state.Sessions[key.Session] != nil
	}
	for key := range state.Receipts {
		ok = ok && state.Sessions[key.Session] != nil
	}
	for _, d := range state.Deliveries {
		ok = ok && state.Sessions[d.Session] != nil && state.Messages[d.Message] != nil
	}
	return ok
}

// Commit applies a batch of changes, all or none, and returns once they are on disk.
func (s *Store) Commit(ctx context.Context, changes *engine.State) error {
	return sqlite.Update(ctx, s.db, func(tx *sql.Tx) error {
		for _, t := range tablesOf(changes) {
			if err := t.save(ctx, tx); err != nil {
				return err
			}
		}
		return nil
	})
}

// Setting returns what SetSetting stored under a name, or nil.
func (s *Store) Setting(ctx context.Context, name string) (value []byte, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT value FROM settings WHERE key = ?", name).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return value, err
}

// SetSetting stores a value under a name.
func (s *Store) SetSetting(ctx context.Context, name string, value []byte) error {
	_, err := s.db.ExecContext(ctx, "REPLACE INTO settings VALUES (?, ?)", name, value)
	return err
}

type loadSaver interface {
	load(context.Context, *sql.DB) error
	save(context.Context, *sql.Tx) error
}

func tablesOf(s *engine.State) []loadSaver {
	return []loadSaver{
		plain("sessions", s.Sessions), inSession("subscriptions", s.Subscriptions), inSession("receipts", s.Receipts),
		plain("messages", s.Messages), plain("deliveries", s.Deliveries), plain("retained", s.Retained),
	}
}

// A table ties one map of a State to its SQL table.
type table[K comparable, V any] struct {
	name, columns, marks string // the latter two are of the key
	rows                 map[K]*V
	fields               func(*K) []any // points to the parts of a key
}

func plain[K comparable, V any](name string, rows map[K]*V) loadSaver {
	return table[K, V]{name, "key", "?", rows, func(k *K) []any { return []any{k} }}
}

func inSession[T comparable, V any](name string, rows map[engine.Key[T]]*V) loadSaver {
	return table[engine.Key[T], V]{name, "session, key", "?, ?", rows, func(k *engine.Key[T]) []any { return []any{&k.Session, &k.Name} }}
}

func (t table[K, V]) load(ctx context.Context, db *sql.DB) error {
	rows, err := db.QueryContext(ctx, "SELECT "+t.columns+", value FROM "+t.name)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var key K
		var packed []byte
		if err := rows.Scan(append(t.fields(&key), &packed)...); err != nil {
			return err
		}
		t.rows[key] = new(V)
		if err := msgpack.Unmarshal(packed, t.rows[key]); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
	}
	return rows.Err()
}

func (t table[K, V]) save(ctx context.Context, tx *sql.Tx) error {
	if len(t.rows) == 0 {
		return nil
	}
	// The transaction closes its statements.
	replace, err := tx.PrepareContext(ctx, "REPLACE INTO "+t.name+" VALUES ("+t.marks+", ?)")
	if err != nil {
		return err
	}
	remove, err := tx.PrepareContext(ctx, "DELETE FROM "+t.name+" WHERE ("+t.columns+") = ("+t.marks+")")
	if err != nil {
		return err
	}
	for key, value := range t.rows {
		statement, args := remove, t.fields(&key)
		if value != nil {
			packed, err := msgpack.Marshal(value)
			if err != nil {
				return err
			}
			statement, args = replace, append(args, packed)
		}
		if _, err := statement.ExecContext(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
