package site

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/services/dht/internal/demo"
	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/server"
	"github.com/opscast/opscast/services/dht/internal/store"
)

var must = dhttest.Must

func serve(tb testing.TB, db *store.Store, submitRate int) (url string) {
	srv, err := server.New(tb.Context(), opstest.Join(tb, dhttest.Domain(tb), nil), db, server.Options{Interval: time.Hour})
	must(tb, err)
	listener, err := web.Listen("0", nil)
	must(tb, err)
	dhttest.Run(tb, srv.Run)
	dhttest.Run(tb, func(ctx context.Context) error { return listener.Serve(ctx, New(srv, Options{SubmitRate: submitRate})) })
	return listener.URL()
}

// call gets a URL, or posts to it if there is a body, and returns the status and the answer.
func call(tb testing.TB, url, body string) string {
	request, err := http.NewRequest(map[bool]string{true: "GET", false: "POST"}[body == ""], url, strings.NewReader(body))
	must(tb, err)
	response, err := http.DefaultClient.Do(request)
	must(tb, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(tb, err)
	return fmt.Sprint(response.StatusCode, " ", string(answer))
}

func TestTheAPI(t *testing.T) {
	url, hash := serve(t, dhttest.SQLite(t, t.TempDir()).Open(t), 6), dhttest.Hash(1).String()
	submit := func(link string) string {
		body, _ := json.Marshal(map[string]string{"magnet": link})
		return string(body)
	}
	for _, step := range [][3]string{
		{"magnets", "", `200 {"total":0,"page":1,"limit":25,"magnets":[]}`},
		{"magnets", submit("magnet:?xt=urn:btih:" + hash + "&dn=A+film&tr=secret"), `200 {"hash":"` + hash + `","name":"A film","link":"magnet:?xt=urn:btih:` + hash + `\u0026dn=A%20film",`},
		{"magnets", submit(strings.ToUpper(hash)), `409 {"error":"this magnet is already being tracked","hash":"` + hash},
		{"magnets", submit("magnet:?xt=urn:btih:12"), `400 {"error":"an info hash has 40`},
		{"magnets", "magnet=x", `400 {"error":"send JSON`},
		{"magnets", submit(strings.Repeat("x", maxSubmission)), "413 "},
		{"magnets?q=FILM", "", `200 {"total":1,`},
		{"magnets?q=" + strings.Repeat("a+", maxWords+1), "", "400 "},
		{"magnets?page=0", "", `400 {"error":"page must be`},
		{"magnets?limit=101", "", `400 {"error":"limit must be`},
		{"magnets?order=x", "", `400 {"error":"order must be`},
		{"magnets/" + hash, "", `200 {"hash":"` + hash},
		{"magnets/" + dhttest.Hash(2).String(), "", "404 "},
		{"magnets/x", "", "400 "},
		{"places/city", "", "200 []"},
		{"places/street", "", "404 "},
		{"magnet", "", `404 {"error":"the API has`},
		{"status", "", `200 {"crawlers":[],`},
	} {
		if got := call(t, url+"/api/"+step[0], step[1]); !strings.HasPrefix(got, step[2]) {
			t.Errorf("%s %.80s: got %s, want %s", step[0], step[1], got, step[2])
		}
	}
	dhttest.Eventually(t, "submitting on", "429", func() string { return call(t, url+"/api/magnets", submit(hash))[:3] })
}

func TestSubmissionsAreLimitedForEachAndForAll(t *testing.T) {
	l, now := newLimiter(2), time.Now()
	got := []time.Duration{
		l.take(now, "[2001:db8::1]:1"), l.take(now, "[2001:db8::2]:2"), l.take(now, "[2001:db8::3]:3"), l.take(now.Add(30*time.Second), "[2001:db8::3]:3"),
	}
	if !slices.Equal(got, []time.Duration{0, 0, 30 * time.Second, 0}) {
		t.Errorf("waits: %v", got)
	}
	taken := 0
	for i := range 250 {
		if l.take(now.Add(time.Hour), fmt.Sprintf("192.0.2.%d:1", i)) == 0 {
			taken++
		}
	}
	if taken != 2*clientsAtOnce {
		t.Errorf("took %d from many clients", taken)
	}
}

// BenchmarkPages asks over HTTP, of 100,000 crawled magnets whose names all share a word.
func BenchmarkPages(b *testing.B) {
	const magnets = 100_000
	links, crawls := make([]magnet.Link, magnets), make([]store.Crawl, magnets)
	peers := make([]store.Peer, 50)
	for i := range links {
		links[i] = magnet.Link{Hash: dhttest.Hash(i), Name: fmt.Sprintf("Open.Collection.part%d.of.series%d.2020.1080p.Linux", i, i%300)}
		crawls[i] = store.Crawl{Hash: links[i].Hash, Time: time.Now(), Peers: peers[:rand.IntN(len(peers))]}
	}
	for kind, create := range dhttest.Databases() {
		b.Run(kind, func(b *testing.B) {
			db := create(b, b.TempDir()).Open(b)
			_, err := db.Add(b.Context(), time.Now(), links...)
			must(b, err)
			for batch := range slices.Chunk(crawls, 8192) {
				must(b, db.Record(b.Context(), batch))
			}
			must(b, demo.New().Fill(b.Context(), db, dhttest.Hasher(), time.Now()))
			url := serve(b, db, 0)
			for name, path := range map[string]string{
				"top": "magnets", "deep": "magnets?order=latest&page=3999", "common": "magnets?q=linux+1080p+open&page=2000", "rare": "magnets?q=part777",
				"detail": "magnets/" + links[7].Hash.String(), "cities": "places/city?limit=100", "status": "status",
			} {
				b.Run(name, func(b *testing.B) { timeCalls(b, url+"/api/"+path) })
			}
		})
	}
}

func timeCalls(b *testing.B, url string) {
	var worst time.Duration
	for b.Loop() {
		start := time.Now()
		if got := call(b, url, ""); !strings.HasPrefix(got, "200") {
			b.Fatal(got)
		}
		worst = max(worst, time.Since(start))
	}
	b.ReportMetric(worst.Seconds()*1000, "worst-ms")
}
