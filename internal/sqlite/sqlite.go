// Package sqlite opens the embedded databases of Opscast's services, and brings
// their formats up to date.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the driver
)

// A Format is one kind of stored database.
type Format struct {
	// ID tells it from the other kinds. It is SQLite's application_id, and not 0.
	ID int32
	// Migrations holds the SQL that makes version 1 from nothing, then version 2
	// from that, and so on. A released one never changes.
	Migrations []string
}

// Open opens or makes the database at path, and the folder that holds it, for
// its owner alone. A transaction is on disk once it has committed, and readers
// do not wait for the writer.
func Open(ctx context.Context, path string, format Format) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// SQLite gives its side files the mode of this one. It is made only if absent,
	// since closing a descriptor drops the locks that this process has on the file.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close() // nothing was written
	}
	source := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{
		"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(FULL)", "foreign_keys(ON)"},
		"_txlock": {"immediate"},
	}.Encode()}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	if err := Update(ctx, db, func(tx *sql.Tx) error { return format.migrate(ctx, tx) }); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	return db, nil
}

// Update runs change in a transaction, which commits unless change fails.
func Update(ctx context.Context, db *sql.DB, change func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after a commit
	if err := change(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (f Format) migrate(ctx context.Context, tx *sql.Tx) error {
	var id int32
	var version, tables int
	const query = `SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version`
	if err := tx.QueryRowContext(ctx, query).Scan(&id, &version, &tables); err != nil {
		return err
	}
	switch fresh := id == 0 && version == 0 && tables == 0; {
	case !fresh && id != f.ID || version < 0:
		return errors.New("this database belongs to another program")
	case version > len(f.Migrations):
		return fmt.Errorf("its format is version %d, and this program knows only up to %d", version, len(f.Migrations))
	case version == len(f.Migrations):
		return nil
	}
	for i, step := range f.Migrations[version:] {
		if _, err := tx.ExecContext(ctx, step); err != nil {
			return fmt.Errorf("making version %d of its format: %w", version+i+1, err)
		}
	}
	_, err := tx.ExecContext(ctx, fmt.Sprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", f.ID, len(f.Migrations)))
	return err
}
