package server

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/dht/internal/bus"
	"github.com/opscast/opscast/services/dht/internal/crawl"
	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/krpc"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/pipeline"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/simdht"
	"github.com/opscast/opscast/services/dht/internal/store"
)

var must = dhttest.Must

func status(id string, capacity int32) *pipeline.Status {
	s := &pipeline.Status{Capacity: capacity}
	s.Key = id
	return s
}

func fill(tb testing.TB, db *store.Store, magnets int) {
	links := make([]magnet.Link, magnets)
	for i := range links {
		links[i].Hash = dhttest.Hash(i)
	}
	_, err := db.Add(tb.Context(), time.Now(), links...)
	must(tb, err)
}

func TestWorkIsSharedByCapacityAndTakenBack(t *testing.T) {
	r, now, given := roster{}, time.Now(), map[string]int{}
	r.hear(now, status("small", 10))
	r.hear(now, status("large", 30))
	for i := range 20 {
		given[r.assign(now, dhttest.Hash(i))]++
	}
	if given["small"] != 5 || r.room() != 20 || len(r.expire(now.Add(silence))) > 0 {
		t.Fatalf("gave %v, with room for %d", given, r.room())
	}
	for i, after := range []time.Duration{silence + 1, orderTime + 1} {
		r.hear(now.Add(after), status("large", 30))
		if lost := r.expire(now.Add(after)); len(lost) != []int{5, 15}[i] || len(r) != 1 {
			t.Errorf("after %v: %d orders lost, and %d crawlers", after, len(lost), len(r))
		}
	}
}

func TestTwoServersOutliveACrawlerThatDiesWithItsOrders(t *testing.T) {
	t.Parallel()
	const magnets = 40
	d, database := dhttest.Domain(t), dhttest.Redis(t, t.TempDir())
	var servers [2]*Server
	for i := range servers {
		var err error
		servers[i], err = New(t.Context(), opstest.Join(t, d, nil), database.Open(t), Options{Hasher: dhttest.Hasher(), Interval: time.Hour})
		must(t, err)
		dhttest.Run(t, servers[i].Run)
	}
	fill(t, servers[0].Store, magnets)
	doomed, err := ops.NewPublisher[*pipeline.Status](opstest.Join(t, d, nil), bus.StatusTopic, nil)
	must(t, err)
	for _, s := range servers {
		dhttest.Eventually(t, "orders held", 15, func() int {
			must(t, doomed.Write(t.Context(), status("doomed", 15)))
			return append(s.Stats().Crawlers, Crawler{})[0].Orders
		})
	}

	bootstrap, stop, err := simdht.Listen(30, func(hash krpc.ID) []krpc.Addr { return []krpc.Addr{10<<40 | 1, 10<<40 | krpc.Addr(hash[0])<<16 | 2} })
	must(t, err)
	t.Cleanup(stop)
	crawler, err := crawl.New(t.Context(), opstest.Join(t, d, nil), crawl.Options{Bootstrap: []string{bootstrap}, Rate: 5000})
	must(t, err)
	dhttest.Run(t, crawler.Run)
	dhttest.Eventually(t, "crawls and sightings", [2]int64{magnets, 2 * magnets}, func() [2]int64 {
		a, b := servers[0].Stats(), servers[1].Stats()
		return [2]int64{a.Crawls + b.Crawls, a.Sightings + b.Sightings}
	})
	dhttest.Eventually(t, "the other server's catalog", magnets, func() int { return servers[1].Catalog.View().Len() })
}

func TestAFailedLookupIsNoCountAndStoppingHandsBackOrders(t *testing.T) {
	t.Parallel()
	p, db := opstest.Join(t, dhttest.Domain(t), nil), dhttest.SQLite(t, t.TempDir()).Open(t)
	fill(t, db, 3)
	s, err := New(t.Context(), p, db, Options{Hasher: dhttest.Hasher(), Interval: time.Hour})
	must(t, err)
	s.with(func(r roster) { r.hear(time.Now().Add(time.Minute), status("c", 9)) })
	stop := dhttest.Run(t, s.Run)
	dhttest.Eventually(t, "orders held", 3, func() int { return s.Stats().Crawlers[0].Orders })
	pub, err := ops.NewPublisher[*pipeline.Sightings](p, bus.SightingsTopic, &ops.PublisherOptions{Name: "c", Key: s.id})
	must(t, err)
	must(t, pub.Write(t.Context(), &pipeline.Sightings{Hash: dhttest.Hash(0)}))
	dhttest.Eventually(t, "failed crawls", 1, func() int64 { return s.Stats().FailedCrawls })
	stop()
	found, err := db.Get(t.Context(), dhttest.Hash(0))
	must(t, err)
	due, err := db.Claim(t.Context(), time.Now(), time.Now(), 9)
	if must(t, err); found[0].Crawls != 0 || len(due) != 2 {
		t.Errorf("%+v, and %d are due", found, len(due))
	}
}

// BenchmarkIngest sends lookups of 200 new peers over the bus, for 100,000 magnets and
// 4,096 cities, and waits until they are stored.
func BenchmarkIngest(b *testing.B) {
	const magnets, peers, cities = 100_000, 200, 4096
	networks := map[string]places.Place{}
	for i := range cities {
		networks[fmt.Sprintf("10.%d.%d.0/20", i/16, i%16*16)] = places.Place{Country: fmt.Sprint(i % 128), Region: fmt.Sprint(i % 1024), City: fmt.Sprint(i)}
	}
	locate, err := places.Open(dhttest.Places(b, networks))
	must(b, err)
	for kind, create := range dhttest.Databases() {
		b.Run(kind, func(b *testing.B) {
			d, db := dhttest.Domain(b), create(b, b.TempDir()).Open(b)
			fill(b, db, magnets)
			s, err := New(b.Context(), opstest.Join(b, d, nil), db, Options{Hasher: dhttest.Hasher(), Interval: time.Hour, Locate: locate})
			must(b, err)
			dhttest.Run(b, s.Run)
			pub, err := ops.NewPublisher[*pipeline.Sightings](opstest.Join(b, d, nil), bus.SightingsTopic, &ops.PublisherOptions{Key: s.id})
			must(b, err)
			found, sent := &pipeline.Sightings{Nodes: 8}, int64(0)
			start := time.Now()
			for ; b.Loop(); sent++ {
				found.Hash, found.Peers = dhttest.Hash(rand.IntN(magnets)), found.Peers[:0]
				for range peers {
					found.Peers = krpc.Addr(10<<40 | rand.Uint64()>>24).Append(found.Peers)
				}
				must(b, pub.Write(b.Context(), found))
			}
			dhttest.Eventually(b, "sightings stored", sent*peers, func() int64 { return s.Stats().Sightings })
			b.ReportMetric(float64(sent*peers)/time.Since(start).Seconds(), "sightings/s")
			b.ReportMetric(0, "ns/op")
		})
	}
}
