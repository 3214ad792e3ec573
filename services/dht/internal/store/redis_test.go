package store_test

import (
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/store"
)

// redisStore returns a store with one magnet, its URL, and a client that goes behind its back.
func redisStore(t *testing.T) (*store.Store, string, *redis.Client) {
	db := dhttest.Redis(t, t.TempDir())
	url := strings.TrimPrefix(db.Flag, "--redis=")
	opts, err := redis.ParseURL(url)
	must(t, err)
	s, client := db.Open(t), redis.NewClient(opts)
	t.Cleanup(func() { must(t, client.Close()) })
	add(t, s, 0, 1)
	return s, url, client
}

func TestAFailedWriteDoesNotHoldUpOtherServers(t *testing.T) {
	s, _, client := redisStore(t)
	damaged := hash(0)
	must(t, client.HSet(t.Context(), "opsdht:sketches", damaged[:], "x").Err())
	if err := s.Record(t.Context(), []store.Crawl{crawl(0, 0, 0, 5)}); err == nil || !strings.Contains(err.Error(), "damaged sketch") {
		t.Errorf("got %v", err)
	}
	same(t, client.Exists(t.Context(), "opsdht:lock", "opsdht:tallies").Val(), "0")
}

func TestALaterFormatIsRefused(t *testing.T) {
	_, url, client := redisStore(t)
	must(t, client.Set(t.Context(), "opsdht:format", "2", 0).Err())
	if _, err := store.OpenRedis(t.Context(), url, ""); err == nil || !strings.Contains(err.Error(), `version "2"`) {
		t.Errorf("got %v", err)
	}
}
