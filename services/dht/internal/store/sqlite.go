package store

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/opscast/opscast/internal/sqlite"
	"github.com/opscast/opscast/services/dht/internal/magnet"
)

// A sketch is its row's last column, so that reading the others does not load it.
const schema1 = `
CREATE TABLE magnets (hash BLOB NOT NULL UNIQUE, revision INTEGER NOT NULL UNIQUE, record BLOB NOT NULL, sketch BLOB);
CREATE TABLE schedule (hash BLOB PRIMARY KEY, due INTEGER NOT NULL) WITHOUT ROWID;
CREATE INDEX schedule_due ON schedule (due);
CREATE TABLE places (key TEXT NOT NULL UNIQUE, level TEXT NOT NULL, peers INTEGER NOT NULL, label BLOB NOT NULL, sketch BLOB NOT NULL);
CREATE INDEX places_peers ON places (level, peers);
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;`

const (
	sqliteID       = 0x4f444854 // "ODHT"
	maxConnections = 8
	nextRevision   = `(SELECT coalesce(max(revision), 0) + 1 FROM magnets)`
)

type sqliteBackend struct {
	db *sql.DB
	// writer queues this process's writers fairly, where SQLite would have them poll.
	writer chan struct{}
}

// OpenSQLite opens or makes the store in a file.
func OpenSQLite(ctx context.Context, path string) (*Store, error) {
	db, err := sqlite.Open(ctx, path, sqlite.Format{ID: sqliteID, Migrations: []string{schema1}})
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	return &Store{backend: &sqliteBackend{db, make(chan struct{}, 1)}, limit: MaxMagnets}, nil
}

func (b *sqliteBackend) close() error { return b.db.Close() }

// A transaction prepares each statement once, and does nothing more after an error.
type transaction struct {
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
	err      error
}

func (t *transaction) prepare(query string) *sql.Stmt {
	if t.err == nil && t.prepared[query] == nil {
		t.prepared[query], t.err = t.tx.Prepare(query)
	}
	return t.prepared[query]
}

func (t *transaction) exec(query string, args ...any) {
	if statement := t.prepare(query); t.err == nil {
		_, t.err = statement.Exec(args...)
	}
}

// get reads the row that has a key, and reports whether there is one.
func (t *transaction) get(query string, key any, columns ...any) bool {
	if statement := t.prepare(query); t.err == nil {
		if t.err = statement.QueryRow(key).Scan(columns...); errors.Is(t.err, sql.ErrNoRows) {
			t.err = nil
			return false
		}
	}
	return t.err == nil
}

func (b *sqliteBackend) update(ctx context.Context, change func(*transaction)) error {
	select {
	case b.writer <- struct{}{}:
		defer func() { <-b.writer }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return sqlite.Update(ctx, b.db, func(tx *sql.Tx) error {
		t := transaction{tx: tx, prepared: map[string]*sql.Stmt{}}
		change(&t)
		return t.err
	})
}

// eachRow calls scan for each row of a query's result.
func eachRow(rows *sql.Rows, scan func() error) error {
	defer rows.Close()
	for rows.Next() {
		if err := scan(); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (b *sqliteBackend) add(ctx context.Context, rows []row, limit int) (added int, err error) {
	err = b.update(ctx, func(t *transaction) {
		for _, r := range rows {
			if t.get(`SELECT 1 FROM magnets WHERE hash = ?`, r.hash[:], new(int)) {
				continue
			}
			t.exec(`INSERT INTO magnets (hash, revision, record) VALUES (?, `+nextRevision+`, ?)`, r.hash[:], r.record)
			t.exec(`INSERT INTO schedule VALUES (?, 0)`, r.hash[:])
			added++
		}
		// No row of magnets is ever deleted, so its numbers spare most calls the count.
		if added > 0 && t.get(`SELECT 1 FROM magnets WHERE rowid > ? LIMIT 1`, limit, new(int)) &&
			t.get(`SELECT 1 WHERE (SELECT count(*) FROM schedule) > ?`, limit, new(int)) {
			t.err = ErrFull
		}
	})
	if err != nil {
		return 0, err
	}
	return added, nil
}

func (b *sqliteBackend) records(ctx context.Context, hashes []magnet.Hash) ([][]byte, error) {
	records := make([][]byte, len(hashes))
	for i, hash := range hashes {
		err := b.db.QueryRowContext(ctx, `SELECT record FROM magnets WHERE hash = ?`, hash[:]).Scan(&records[i])
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return nil, err
		}
	}
	return records, nil
}

func (b *sqliteBackend) changed(ctx context.Context, since int64, limit int) (records [][]byte, revision int64, err error) {
	rows, err := b.db.QueryContext(ctx, `SELECT revision, record FROM magnets WHERE revision > ? ORDER BY revision LIMIT ?`, since, limit)
	if err != nil {
		return nil, 0, err
	}
	err = eachRow(rows, func() error {
		records = append(records, nil)
		return rows.Scan(&revision, &records[len(records)-1])
	})
	return records, revision, err
}

func (b *sqliteBackend) claim(ctx context.Context, now, until time.Time, limit int) (hashes []magnet.Hash, err error) {
	err = b.update(ctx, func(t *transaction) {
		var rows *sql.Rows
		if rows, t.err = t.tx.Query(`SELECT hash FROM schedule WHERE due <= ? ORDER BY due LIMIT ?`, now.UnixMilli(), limit); t.err != nil {
			return
		}
		t.err = eachRow(rows, func() error {
			var hash []byte
			err := rows.Scan(&hash)
			hashes = append(hashes, hashOf(hash))
			return err
		})
		t.schedule(hashes, until)
	})
	return hashes, err
}

func (t *transaction) schedule(hashes []magnet.Hash, due time.Time) {
	for _, hash := range hashes {
		t.exec(`UPDATE schedule SET due = ? WHERE hash = ?`, due.UnixMilli(), hash[:])
	}
}

func (b *sqliteBackend) schedule(ctx context.Context, hashes []magnet.Hash, due time.Time) error {
	return b.update(ctx, func(t *transaction) { t.schedule(hashes, due) })
}

func (b *sqliteBackend) rewrite(ctx context.Context, rows []row, tallies []tally, edit func(key string) error) error {
	return b.update(ctx, func(t *transaction) {
		for i, r := range rows {
			t.get(`SELECT record, sketch FROM magnets WHERE hash = ?`, r.hash[:], &rows[i].record, (*[]byte)(&rows[i].sketch))
		}
		for i, place := range tallies {
			t.get(`SELECT sketch FROM places WHERE key = ?`, place.key, (*[]byte)(&tallies[i].sketch))
		}
		if key := t.key(); t.err == nil {
			t.err = edit(key)
		}
		for _, r := range rows {
			if r.record != nil {
				t.exec(`UPDATE magnets SET revision = `+nextRevision+`, record = ?, sketch = ? WHERE hash = ?`, r.record, []byte(r.sketch), r.hash[:])
			}
			if r.removed {
				t.exec(`DELETE FROM schedule WHERE hash = ?`, r.hash[:])
			} else if r.record != nil {
				t.exec(`INSERT INTO schedule VALUES (?, ?) ON CONFLICT DO UPDATE SET due = excluded.due`, r.hash[:], r.due.UnixMilli())
			}
		}
		for _, place := range tallies {
			if place.label != nil {
				t.exec(`INSERT INTO places VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET peers = excluded.peers, sketch = excluded.sketch`,
					place.key, string(place.level), place.peers, place.label, []byte(place.sketch))
			}
		}
	})
}

func (t *transaction) key() (name string) {
	t.get(`SELECT value FROM settings WHERE name = ?`, "key", &name)
	return name
}

func (b *sqliteBackend) bind(ctx context.Context, key string) (bound string, err error) {
	err = b.update(ctx, func(t *transaction) {
		if key != "" {
			t.exec(`INSERT OR IGNORE INTO settings VALUES ('key', ?)`, key)
		}
		bound = t.key()
	})
	return bound, err
}

func (b *sqliteBackend) forget(ctx context.Context) error {
	return b.update(ctx, func(t *transaction) {
		t.exec(`UPDATE magnets SET sketch = NULL`)
		t.exec(`DELETE FROM places`)
		t.exec(`DELETE FROM settings WHERE name = 'key'`)
	})
}

func (b *sqliteBackend) top(ctx context.Context, level Level, limit int) (tallies []tally, err error) {
	rows, err := b.db.QueryContext(ctx, `SELECT peers, label FROM places WHERE level = ? ORDER BY peers DESC LIMIT ?`, string(level), limit)
	if err != nil {
		return nil, err
	}
	err = eachRow(rows, func() error {
		var t tally
		err := rows.Scan(&t.peers, &t.label)
		tallies = append(tallies, t)
		return err
	})
	return tallies, err
}
