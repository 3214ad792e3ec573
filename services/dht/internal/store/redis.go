package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/opscast/opscast/services/dht/internal/magnet"
)

// The keys. Magnets are fields and members by their hash, and places by their key.
const (
	keyFormat   = "opsdht:format"
	keyKey      = "opsdht:key"      // the name of the sketches' key
	keyRecords  = "opsdht:records"  // hash
	keySketches = "opsdht:sketches" // hash, of magnets
	keyTallies  = "opsdht:tallies"  // hash, of places' sketches
	keyLabels   = "opsdht:labels"   // hash
	keyChanges  = "opsdht:changes"  // sorted by revision
	keySchedule = "opsdht:schedule" // sorted by when due
	keyTop      = "opsdht:top:"     // and a level; sorted by peers
	keyLock     = "opsdht:lock"

	redisFormat = "1"
	// lockTime is how long a server that dies while it counts holds up the others.
	lockTime  = 8 * time.Second
	lockRetry = 5 * time.Millisecond
)

// revisionScript starts a script whose first key is keyChanges. Touch gives a magnet the next revision.
// Revisions keep up with the clock, so that they go on rising if Redis restarts from an old snapshot.
const revisionScript = `
local last = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2] or 0
local clock = redis.call('TIME')
local revision = math.max(tonumber(last), clock[1] * 1e6 + clock[2])
local function touch(hash)
	revision = revision + 1
	redis.call('ZADD', KEYS[1], revision, hash)
end`

const touchScript = revisionScript + `
for _, hash in ipairs(ARGV) do touch(hash) end
return 0`

// addScript takes the limit, and then pairs of a hash and a record.
const addScript = revisionScript + `
local new = 0
for i = 2, #ARGV, 2 do new = new + 1 - redis.call('HEXISTS', KEYS[2], ARGV[i]) end
if new > 0 and redis.call('ZCARD', KEYS[3]) + new > tonumber(ARGV[1]) then return -1 end
local added = 0
for i = 2, #ARGV, 2 do
	if redis.call('HSETNX', KEYS[2], ARGV[i], ARGV[i + 1]) == 1 then
		redis.call('ZADD', KEYS[3], 0, ARGV[i])
		touch(ARGV[i])
		added = added + 1
	end
end
return added`

const claimScript = `
local due = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, ARGV[3])
for _, hash in ipairs(due) do redis.call('ZADD', KEYS[1], ARGV[2], hash) end
return due`

const unlockScript = `
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
return 0`

type redisBackend struct{ client *redis.Client }

// OpenRedis opens or makes the store in the database that a redis://, rediss:// or
// unix:// URL names. A password that is not empty replaces the URL's.
func OpenRedis(ctx context.Context, url, password string) (*Store, error) {
	opts, err := redis.ParseURL(url)
	if err != nil { // whose text may hold the password
		return nil, errors.New("the address of Redis must be a URL such as redis://localhost:6379/0")
	}
	if password != "" {
		opts.Password = password
	}
	opts.Protocol = 2 // version 3 lets the server send the client elsewhere
	client := redis.NewClient(opts)
	client.SetNX(ctx, keyFormat, redisFormat, 0) // a failure shows in the next call
	format, err := client.Get(ctx, keyFormat).Result()
	if err == nil && format != redisFormat {
		err = fmt.Errorf("its format is version %q, and this program knows only %s", format, redisFormat)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("redis at %s: %w", opts.Addr, err), client.Close())
	}
	return &Store{backend: redisBackend{client}, limit: MaxMagnets}, nil
}

func (b redisBackend) close() error { return b.client.Close() }

func field(hash magnet.Hash) string { return string(hash[:]) }

// values reads fields of a hash. One that is missing gives nil.
func values(ctx context.Context, client redis.HashCmdable, key string, fields []string) ([][]byte, error) {
	if len(fields) == 0 {
		return nil, nil
	}
	found, err := client.HMGet(ctx, key, fields...).Result()
	result := make([][]byte, len(found))
	for i, value := range found {
		if text, ok := value.(string); ok {
			result[i] = []byte(text)
		}
	}
	return result, err
}

// ranked reads a range of a sorted set, and each member's value in a hash.
func (b redisBackend) ranked(ctx context.Context, span redis.ZRangeArgs, key string) ([]redis.Z, [][]byte, error) {
	members, err := b.client.ZRangeArgsWithScores(ctx, span).Result()
	if err != nil {
		return nil, nil, err
	}
	fields := make([]string, len(members))
	for i, m := range members {
		fields[i], _ = m.Member.(string)
	}
	found, err := values(ctx, b.client, key, fields)
	return members, found, err
}

func (b redisBackend) add(ctx context.Context, rows []row, limit int) (int, error) {
	args := []any{limit}
	for _, r := range rows {
		args = append(args, field(r.hash), r.record)
	}
	added, err := b.client.Eval(ctx, addScript, []string{keyChanges, keyRecords, keySchedule}, args...).Int()
	if added < 0 {
		return 0, ErrFull
	}
	return added, err
}

func (b redisBackend) records(ctx context.Context, hashes []magnet.Hash) ([][]byte, error) {
	fields := make([]string, len(hashes))
	for i, hash := range hashes {
		fields[i] = field(hash)
	}
	return values(ctx, b.client, keyRecords, fields)
}

func (b redisBackend) changed(ctx context.Context, since int64, limit int) ([][]byte, int64, error) {
	span := redis.ZRangeArgs{Key: keyChanges, Start: "(" + strconv.FormatInt(since, 10), Stop: "+inf", ByScore: true, Count: int64(limit)}
	members, records, err := b.ranked(ctx, span, keyRecords)
	if err != nil || len(members) == 0 {
		return nil, 0, err
	}
	return records, int64(members[len(members)-1].Score), nil
}

func (b redisBackend) claim(ctx context.Context, now, until time.Time, limit int) ([]magnet.Hash, error) {
	due, err := b.client.Eval(ctx, claimScript, []string{keySchedule}, now.UnixMilli(), until.UnixMilli(), limit).StringSlice()
	hashes := make([]magnet.Hash, len(due))
	for i, member := range due {
		hashes[i] = hashOf(member)
	}
	return hashes, err
}

func dueAt(hash magnet.Hash, due time.Time) redis.Z {
	return redis.Z{Member: field(hash), Score: float64(due.UnixMilli())}
}

func (b redisBackend) schedule(ctx context.Context, hashes []magnet.Hash, due time.Time) error {
	members := make([]redis.Z, len(hashes))
	for i, hash := range hashes {
		members[i] = dueAt(hash, due)
	}
	return b.client.ZAddXX(ctx, keySchedule, members...).Err()
}

func (b redisBackend) top(ctx context.Context, level Level, limit int) ([]tally, error) {
	members, labels, err := b.ranked(ctx, redis.ZRangeArgs{Key: keyTop + string(level), Start: 0, Stop: limit - 1, Rev: true}, keyLabels)
	tallies := make([]tally, len(labels))
	for i, label := range labels {
		tallies[i] = tally{peers: int64(members[i].Score), label: label}
	}
	return tallies, err
}

func boundKey(ctx context.Context, client redis.StringCmdable) (string, error) {
	key, err := client.Get(ctx, keyKey).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return key, err
}

func (b redisBackend) bind(ctx context.Context, key string) (string, error) {
	if key != "" {
		if err := b.client.SetNX(ctx, keyKey, key, 0).Err(); err != nil {
			return "", err
		}
	}
	return boundKey(ctx, b.client)
}

// forget drops the lock too, so that a rewrite which is under way writes nothing.
func (b redisBackend) forget(ctx context.Context) error {
	keys := []string{keyKey, keyLock, keySketches, keyTallies, keyLabels}
	for _, level := range []Level{World, Country, Region, City} {
		keys = append(keys, keyTop+string(level))
	}
	return b.client.Unlink(ctx, keys...).Err()
}

// rewrite takes turns with other servers, since every batch touches the same few
// sketches. It watches its lock, so one that outlasts it writes nothing.
func (b redisBackend) rewrite(ctx context.Context, rows []row, tallies []tally, edit func(key string) error) error {
	token, err := b.lock(ctx)
	if err != nil {
		return err
	}
	err = b.client.Watch(ctx, func(tx *redis.Tx) error {
		if holder, err := tx.Get(ctx, keyLock).Result(); holder != token {
			return errors.Join(errors.New("lost the lock on the counts"), err)
		}
		if err := load(ctx, tx, rows, tallies); err != nil {
			return err
		}
		key, err := boundKey(ctx, tx)
		if err != nil {
			return err
		}
		if err := edit(key); err != nil {
			return err
		}
		_, err = tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
			save(ctx, pipe, rows, tallies)
			return pipe.Del(ctx, keyLock).Err()
		})
		return err
	}, keyLock)
	if err != nil {
		b.client.Eval(ctx, unlockScript, []string{keyLock}, token) // if this fails too, the lock runs out
	}
	return err
}

func (b redisBackend) lock(ctx context.Context) (token string, err error) {
	for token = rand.Text(); ; time.Sleep(lockRetry) {
		if won, err := b.client.SetNX(ctx, keyLock, token, lockTime).Result(); won || err != nil {
			return token, err
		}
	}
}

func load(ctx context.Context, tx *redis.Tx, rows []row, tallies []tally) error {
	hashes, keys := make([]string, len(rows)), make([]string, len(tallies))
	for i, r := range rows {
		hashes[i] = field(r.hash)
	}
	for i, t := range tallies {
		keys[i] = t.key
	}
	records, recordsErr := values(ctx, tx, keyRecords, hashes)
	ofMagnets, magnetsErr := values(ctx, tx, keySketches, hashes)
	ofPlaces, placesErr := values(ctx, tx, keyTallies, keys)
	if err := cmp.Or(recordsErr, magnetsErr, placesErr); err != nil {
		return err
	}
	for i := range rows {
		rows[i].record, rows[i].sketch = records[i], ofMagnets[i]
	}
	for i := range tallies {
		tallies[i].sketch = ofPlaces[i]
	}
	return nil
}

func save(ctx context.Context, pipe redis.Pipeliner, rows []row, tallies []tally) {
	var touched []any
	for _, r := range rows {
		if r.record != nil {
			pipe.HSet(ctx, keyRecords, field(r.hash), r.record)
			pipe.HSet(ctx, keySketches, field(r.hash), []byte(r.sketch))
			touched = append(touched, field(r.hash))
		}
		if r.removed {
			pipe.ZRem(ctx, keySchedule, field(r.hash))
		} else if r.record != nil {
			pipe.ZAdd(ctx, keySchedule, dueAt(r.hash, r.due))
		}
	}
	pipe.Eval(ctx, touchScript, []string{keyChanges}, touched...)
	for _, t := range tallies {
		if t.label != nil {
			pipe.HSet(ctx, keyTallies, t.key, []byte(t.sketch))
			pipe.HSetNX(ctx, keyLabels, t.key, t.label)
			pipe.ZAdd(ctx, keyTop+string(t.level), redis.Z{Member: t.key, Score: float64(t.peers)})
		}
	}
}
