package origin

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opscast/opscast/internal/sqlite"
	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

// maxFiles is how many files an origin may serve.
const maxFiles = tracker.MaxChannels - maxLive

const catalogueID = 0x4f505357 // "OPSW"

const catalogueV1 = `
CREATE TABLE files (path TEXT PRIMARY KEY, hash BLOB NOT NULL, size INTEGER NOT NULL, modified INTEGER NOT NULL) STRICT;
CREATE INDEX files_by_hash ON files (hash);
CREATE TABLE proofs (hash BLOB NOT NULL, block INTEGER NOT NULL, proof BLOB, PRIMARY KEY (hash, block)) STRICT, WITHOUT ROWID;`

// An Entry is a file of the catalogue.
type Entry struct {
	ID   content.ID
	Path string
	Size int64

	modified int64
}

// A catalogue finds files, and the proofs of their blocks, by content hash.
type catalogue struct{ db *sql.DB }

// openCatalogue keeps other origins out of dir, since they would replace the
// catalogue and write to the rings.
func openCatalogue(ctx context.Context, dir string) (catalogue, error) {
	db, err := sqlite.Open(ctx, filepath.Join(dir, "catalogue.db"), sqlite.Format{ID: catalogueID, Migrations: []string{catalogueV1}})
	if err != nil {
		return catalogue{}, fmt.Errorf("opening the data folder, which only one origin can use at a time: %w", err)
	}
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, "PRAGMA locking_mode = EXCLUSIVE; BEGIN IMMEDIATE; COMMIT"); err != nil {
		return catalogue{}, errors.Join(fmt.Errorf("locking %s: %w", dir, err), db.Close())
	}
	return catalogue{db}, nil
}

// entries returns the files that a clause of this package selects.
func (c catalogue) entries(ctx context.Context, clause string, args ...any) (entries []Entry, err error) {
	rows, err := c.db.QueryContext(ctx, "SELECT path, hash, size, modified FROM files "+clause, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var e Entry
		var hash []byte
		if err := rows.Scan(&e.Path, &hash, &e.Size, &e.modified); err != nil {
			return nil, err
		}
		copy(e.ID.Bytes[:], hash)
		entries = append(entries, e)
	}
	return entries, rows.Err()
}

func (c catalogue) proof(id content.ID, index int64) (proof []byte, err error) {
	err = c.db.QueryRow("SELECT proof FROM proofs WHERE hash = ? AND block = ?", id.Bytes[:], index).Scan(&proof)
	return proof, err
}

// distrust has a file hashed again at the next start, whatever its time says.
func (c catalogue) distrust(path string) error {
	_, err := c.db.Exec("UPDATE files SET modified = -1 WHERE path = ?", path)
	return err
}

// set makes the catalogue hold just these files. It hashes them, unless it is to trust
// one whose size and time are as before.
func (c catalogue) set(ctx context.Context, paths []string, trust bool) error {
	known, err := c.entries(ctx, "")
	if err != nil {
		return err
	}
	stale := map[string]Entry{}
	for _, e := range known {
		stale[e.Path] = e
	}
	return sqlite.Update(ctx, c.db, func(tx *sql.Tx) error {
		for _, path := range paths {
			if err := refresh(ctx, tx, path, stale[path], trust); err != nil {
				return err
			}
			delete(stale, path)
		}
		for path := range stale {
			if _, err := tx.Exec("DELETE FROM files WHERE path = ?", path); err != nil {
				return err
			}
		}
		_, err := tx.Exec("DELETE FROM proofs WHERE hash NOT IN (SELECT hash FROM files)")
		return err
	})
}

func (e Entry) describes(info fs.FileInfo) bool {
	return e.Size == info.Size() && e.modified == info.ModTime().UnixNano()
}

func refresh(ctx context.Context, tx *sql.Tx, path string, known Entry, trust bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || trust && known.describes(info) {
		return err
	}
	if content.FileBlocks(info.Size()) > content.MaxFileBlocks {
		return fmt.Errorf("%s: %w", path, content.ErrTooLarge)
	}
	tree, err := content.HashFile(ctx, file)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	e := Entry{ID: tree.ID, Path: path, Size: tree.Size, modified: info.ModTime().UnixNano()}
	if info, err = file.Stat(); err != nil || !e.describes(info) {
		return errors.Join(err, fmt.Errorf("%s changed while it was read", path))
	}
	if _, err := tx.Exec("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", path, e.ID.Bytes[:], e.Size, e.modified); err != nil || e.ID == known.ID {
		return err
	}
	insert, err := tx.Prepare("INSERT OR IGNORE INTO proofs VALUES (?, ?, ?)")
	if err != nil {
		return err
	}
	defer insert.Close()
	for index := range content.FileBlocks(tree.Size) {
		if _, err := insert.Exec(e.ID.Bytes[:], index, tree.Proof(index)); err != nil {
			return err
		}
	}
	return nil
}

// expand returns the named files and those in the named folders. In a folder it
// leaves out hidden names, links, keys and the origin's own data.
func expand(names []string, data fs.FileInfo) (paths []string, err error) {
	for _, name := range names {
		root, err := filepath.EvalSymlinks(name)
		if err == nil {
			root, err = filepath.Abs(root)
		}
		if err != nil {
			return nil, err
		}
		err = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			switch hidden := path != root && strings.HasPrefix(filepath.Base(path), "."); {
			case err != nil && !hidden:
				return err
			case info != nil && info.IsDir() && (hidden || os.SameFile(info, data)):
				return filepath.SkipDir
			case hidden || info.IsDir():
			case path != root && holdsKey(path, info):
			case info.Mode().IsRegular():
				if paths = append(paths, path); len(paths) > maxFiles {
					return fmt.Errorf("an origin serves at most %d files", maxFiles)
				}
			case path == root:
				return fmt.Errorf("%s is not a regular file or a folder", name)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths), nil
}

// holdsKey reports whether a file is a private key in PEM form, as a source's is,
// or the key of a topic.
func holdsKey(path string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() || info.Size() > keyfile.MaxSize {
		return false
	}
	text, _ := os.ReadFile(path) // hashing reports a file that cannot be read
	_, notTopicKey := keyfile.Parse(text)
	return notTopicKey == nil || bytes.Contains(text, []byte("PRIVATE KEY-----"))
}
