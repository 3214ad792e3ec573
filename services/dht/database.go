package dht

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/services/dht/internal/sketch"
	"github.com/opscast/opscast/services/dht/internal/store"
)

// A database is the one that the flags name.
type database struct {
	folder, redis string
	mustExist     bool
}

func (d *database) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.folder, "data", "opsdht-data", "the `folder` of the embedded database")
	cmd.Flags().StringVar(&d.redis, "redis", "", "keep the data in Redis, at a `URL` such as redis://localhost:6379/0 (password: $OPSDHT_REDIS_PASSWORD)")
}

func (d *database) open(cmd *cobra.Command) (*store.Store, error) {
	if !cmd.Flags().Changed("redis") {
		if _, err := os.Stat(d.folder); err != nil && d.mustExist {
			return nil, fmt.Errorf("name the database with --data or --redis: %w", err)
		}
		return openEmbedded(cmd.Context(), d.folder)
	}
	if cmd.Flags().Changed("data") {
		return nil, errors.New("give --data or --redis, not both")
	}
	logging.Disable() // it would print each failed attempt; the errors reach our own log
	return store.OpenRedis(cmd.Context(), d.redis, os.Getenv("OPSDHT_REDIS_PASSWORD"))
}

func openEmbedded(ctx context.Context, folder string) (*store.Store, error) {
	return store.OpenSQLite(ctx, filepath.Join(folder, "dht.db"))
}

// useKey returns the hasher of a database's sketches. It makes the key's file only for a
// database that has no key yet.
func useKey(ctx context.Context, db *store.Store, path string) (*sketch.Hasher, error) {
	keyed, err := db.Keyed(ctx)
	if err != nil {
		return nil, err
	}
	keys, err := keyfile.Load(path)
	if missing := errors.Is(err, fs.ErrNotExist); missing && keyed {
		err = store.ErrOtherKey
	} else if missing {
		keys = []keyfile.Key{keyfile.Generate()}
		err = keyfile.Create(path, keys...)
	}
	if err == nil {
		err = db.UseKey(ctx, fmt.Sprintf("%08x", keys[0].ID()))
	}
	if errors.Is(err, store.ErrOtherKey) {
		return nil, fmt.Errorf("%s is missing, or is not this database's key: name the right file with --key. If it is lost, opsdht forget starts the counts of distinct peers afresh", path)
	} else if err != nil {
		return nil, err
	}
	return sketch.NewHasher(keys[0]), nil
}
