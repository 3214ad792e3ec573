package store_test

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/store"
)

var (
	sample = flag.String("sample", "", "write samples of the stored formats to this folder")

	must, hash = dhttest.Must, dhttest.Hash
	epoch      = time.Unix(1_800_000_000, 0)
	towns      = []*places.Place{
		{Country: "US", Region: "Oregon", City: "Portland", Latitude: 45.5, Longitude: -122.7},
		{Country: "US", Region: "Oregon", City: "Portland", Latitude: 45.5, Longitude: -122.7},
		{Country: "US", Region: "Maine", City: "Portland"},
		{Country: "SE"},
		nil,
	}
)

// crawl has the peers from one number up to another, who live in the towns in turn.
func crawl(magnet, minute, from, to int) store.Crawl {
	at := epoch.Add(time.Duration(minute) * time.Minute)
	c := store.Crawl{Hash: hash(magnet), Time: at, Due: at.Add(time.Hour)}
	hasher := dhttest.Hasher()
	for i := from; i < to; i++ {
		c.Peers = append(c.Peers, store.Peer{Item: hasher.Item(uint64(i)<<16 | 6881), Place: towns[i%len(towns)]})
	}
	return c
}

func add(t *testing.T, s *store.Store, from, to int) int {
	t.Helper()
	var links []magnet.Link
	for i := from; i < to; i++ {
		links = append(links, magnet.Link{Hash: hash(i), Name: fmt.Sprintf("'%d'; --", i)})
	}
	added, err := s.Add(t.Context(), epoch, links...)
	must(t, err)
	return added
}

// counts returns the peers of magnet 0, and then of each place by level and rank.
func counts(t *testing.T, s *store.Store) []int64 {
	t.Helper()
	found, err := s.Get(t.Context(), hash(0))
	must(t, err)
	peers := []int64{found[0].Total}
	for _, level := range []store.Level{store.World, store.Country, store.Region, store.City} {
		top, err := s.Top(t.Context(), level, 10)
		must(t, err)
		for _, c := range top {
			peers = append(peers, c.Peers)
		}
	}
	return peers
}

// shares is what counts should give for n peers of magnet 0.
func shares(n int64) []int64 {
	return []int64{n, n, n * 3 / 5, n / 5, n * 2 / 5, n / 5, n * 2 / 5, n / 5}
}

func same[T any](t *testing.T, got T, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestContract(t *testing.T) {
	for kind, create := range dhttest.Databases() {
		for name, test := range map[string]func(*testing.T, dhttest.Database){
			"adding": testAdding, "counting": testCounting, "claims": testClaims, "servers": testSeveralServers, "million": testAMillionPeers,
			"editing": testEditing, "keys": testKeys,
		} {
			t.Run(kind+"/"+name, func(t *testing.T) { test(t, create(t, t.TempDir())) })
		}
	}
}

func testAdding(t *testing.T, db dhttest.Database) {
	s := db.Open(t)
	s.SetLimit(5)
	same(t, []int{add(t, s, 0, 3), add(t, s, 2, 5), add(t, s, 0, 1)}, "[3 2 0]")
	if _, err := s.Add(t.Context(), epoch, magnet.Link{Hash: hash(9)}); !errors.Is(err, store.ErrFull) {
		t.Errorf("past the limit: %v", err)
	}
	must(t, s.Record(t.Context(), []store.Crawl{crawl(1, 0, 0, 0), crawl(9, 0, 0, 1)}))
	var pages []string
	for since := int64(0); len(pages) < 3; {
		changed, revision, err := s.Changed(t.Context(), since, 3)
		must(t, err)
		names := ""
		for _, m := range changed {
			names += m.Name[1:2]
		}
		pages, since = append(pages, names), revision
	}
	same(t, pages, "[023 41 ]")
	found, err := s.Get(t.Context(), hash(4), hash(9), hash(1))
	if must(t, err); len(found) != 2 || found[0].Name != "'4'; --" || !found[0].Added.Equal(epoch) || found[1].Crawls != 1 {
		t.Errorf("got %v", found)
	}
}

func testEditing(t *testing.T, db dhttest.Database) {
	s, ctx := db.Open(t), t.Context()
	s.SetLimit(3)
	add(t, s, 0, 3)
	must(t, s.Record(ctx, []store.Crawl{crawl(0, 0, 0, 5), crawl(1, 0, 0, 5)}))
	removed, err := s.Remove(ctx, magnet.Link{Hash: hash(0)}, magnet.Link{Hash: hash(0)}, magnet.Link{Hash: hash(9)})
	must(t, errors.Join(err, s.Record(ctx, []store.Crawl{crawl(0, 1, 0, 5)}), s.Schedule(ctx, epoch, hash(0))))
	found, getErr := s.Get(ctx, hash(0))
	due, err := s.Claim(ctx, epoch.Add(9*time.Hour), epoch, 9)
	must(t, errors.Join(getErr, err))
	same(t, []int{removed, len(found), len(due), add(t, s, 0, 1), add(t, s, 3, 4)}, "[1 0 2 0 1]")

	s.SetLimit(9)
	added, renamed, err := s.Put(ctx, epoch, magnet.Link{Hash: hash(0), Name: "back"}, magnet.Link{Hash: hash(1), Name: "new"}, magnet.Link{Hash: hash(2)})
	must(t, errors.Join(err, s.Record(ctx, []store.Crawl{crawl(0, 2, 7, 9), crawl(1, 2, 7, 9)})))
	found, err = s.Get(ctx, hash(0), hash(1), hash(2))
	must(t, err)
	same(t, fmt.Sprintln(added, renamed, found[0].Name, found[0].Total, found[1].Name, found[1].Total, found[2].Name), "1 1 back 2 new 7 '2'; --\n")
}

func testKeys(t *testing.T, db dhttest.Database) {
	first, second, ctx := db.Open(t), db.Open(t), t.Context()
	add(t, first, 0, 1)
	must(t, errors.Join(first.UseKey(ctx, "a"), first.Record(ctx, []store.Crawl{crawl(0, 0, 0, 50)})))
	same(t, second.UseKey(ctx, "b"), store.ErrOtherKey.Error())
	must(t, errors.Join(second.Forget(ctx), second.UseKey(ctx, "b"), second.Record(ctx, []store.Crawl{crawl(0, 1, 50, 60)})))
	same(t, first.Record(ctx, []store.Crawl{crawl(0, 2, 0, 50)}), store.ErrOtherKey.Error())
	same(t, counts(t, second), fmt.Sprint(shares(10)))
}

func testCounting(t *testing.T, db dhttest.Database) {
	s := db.Open(t)
	add(t, s, 0, 2)
	must(t, s.UseKey(t.Context(), "sample"))
	must(t, s.Record(t.Context(), []store.Crawl{crawl(0, 0, 0, 50), crawl(1, 0, 0, 20), crawl(0, 1, 40, 80)}))
	must(t, s.Record(t.Context(), []store.Crawl{crawl(0, 2, 70, 100)}))
	checkCounted(t, s)
}

func checkCounted(t *testing.T, s *store.Store) {
	same(t, counts(t, s), fmt.Sprint(shares(100)))
	found, err := s.Get(t.Context(), hash(0))
	must(t, err)
	same(t, found[0].History, "[{1800000000 50} {1800000060 40} {1800000120 30}]")
	same(t, found[0].Countries, "map[SE:6 US:18]")
	top, err := s.Top(t.Context(), store.City, 1)
	must(t, err)
	same(t, top, "[{{US Oregon Portland 45.5 -122.7} 40}]")
}

func testClaims(t *testing.T, db dhttest.Database) {
	s := db.Open(t)
	claim := func(minute time.Duration, limit int) []magnet.Hash {
		now := epoch.Add(minute * time.Minute)
		hashes, err := s.Claim(t.Context(), now, now.Add(2*time.Minute), limit)
		must(t, err)
		return hashes
	}
	add(t, s, 0, 3)
	same(t, []int{len(claim(0, 0)), len(claim(0, 2)), len(claim(0, 2)), len(claim(1, 9))}, "[0 2 1 0]")
	must(t, s.Record(t.Context(), []store.Crawl{crawl(0, 0, 0, 1)}))
	must(t, s.Schedule(t.Context(), epoch, hash(2), hash(9)))
	same(t, claim(2, 9), fmt.Sprint([]magnet.Hash{hash(2), hash(1)}))
	same(t, len(claim(60, 9)), "3")
}

func testSeveralServers(t *testing.T, db dhttest.Database) {
	first := db.Open(t)
	add(t, first, 0, 60)
	var servers sync.WaitGroup
	var claimed [3][]magnet.Hash
	for n := range claimed {
		s := db.Open(t)
		servers.Go(func() {
			for i := n * 10; i < n*10+10; i++ {
				hashes, err := s.Claim(t.Context(), epoch, epoch.Add(time.Hour), 2)
				claimed[n] = append(claimed[n], hashes...)
				if err := errors.Join(err, s.Record(t.Context(), []store.Crawl{crawl(0, i, i*10, i*10+10)})); err != nil {
					t.Error(err)
				}
			}
		})
	}
	servers.Wait()
	same(t, counts(t, first), fmt.Sprint(shares(300)))
	times := map[magnet.Hash]int{}
	for _, h := range slices.Concat(claimed[:]...) {
		if times[h]++; times[h] > 1 {
			t.Errorf("%v was claimed twice", h)
		}
	}
	if len(times) < 59 { // magnet 0 may be recorded first
		t.Errorf("%d magnets were claimed", len(times))
	}
}

func testAMillionPeers(t *testing.T, db dhttest.Database) {
	const n, step = 1_000_000, 125_000
	s := db.Open(t)
	add(t, s, 0, 1)
	for from := 0; from < n; from += step {
		must(t, s.Record(t.Context(), []store.Crawl{crawl(0, from/step, max(from-step/10, 0), from+step)}))
	}
	before := counts(t, s)
	t.Logf("counted %v of %v", before, shares(n))
	for i, want := range shares(n) {
		if math.Abs(float64(before[i])/float64(want)-1) > 0.02 {
			t.Errorf("counted %d of %d", before[i], want)
		}
	}
	must(t, s.Close())
	db.Restart()
	s = db.Open(t)
	same(t, counts(t, s), fmt.Sprint(before))
	must(t, s.Record(t.Context(), []store.Crawl{crawl(0, 9, 0, step)}))
	same(t, counts(t, s), fmt.Sprint(before)) // so the sketches were kept too
}

func TestVersion1Opens(t *testing.T) {
	for kind, create := range dhttest.Databases() {
		t.Run(kind, func(t *testing.T) {
			if *sample != "" {
				db := create(t, *sample)
				testCounting(t, db)
				db.Restart()
				return
			}
			folder := t.TempDir()
			must(t, os.CopyFS(folder, os.DirFS("testdata/v1")))
			s := create(t, folder).Open(t)
			checkCounted(t, s)
			same(t, s.UseKey(t.Context(), "other"), store.ErrOtherKey.Error())
			must(t, s.UseKey(t.Context(), "sample"))
			must(t, s.Record(t.Context(), []store.Crawl{crawl(0, 3, 0, 105)}))
			same(t, counts(t, s), fmt.Sprint(shares(105)))
		})
	}
}
