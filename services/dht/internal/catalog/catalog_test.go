package catalog

import (
	"errors"
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/store"
)

func TestRankingAndSearchFollowTheStore(t *testing.T) {
	s := dhttest.SQLite(t, t.TempDir()).Open(t)
	c, err := Open(t.Context(), s)
	dhttest.Must(t, err)
	for i, name := range []string{"Harbour.Linux-12", "Café Linux", "東京の夜", ""} {
		_, err := s.Add(t.Context(), time.Unix(int64(i), 0), magnet.Link{Hash: dhttest.Hash(i), Name: name})
		dhttest.Must(t, err)
	}
	for _, step := range [][2]int{{0, 9}, {1, 5}, {2, 7}, {0, 1}} {
		dhttest.Must(t, s.Record(t.Context(), []store.Crawl{{Hash: dhttest.Hash(step[0]), Peers: make([]store.Peer, step[1]), Time: time.Unix(9, 0)}}))
		dhttest.Must(t, c.Refresh(t.Context()))
	}
	for _, test := range []struct {
		order         Order
		search        string
		offset, total int
		want          []int
	}{
		{Top, "", 0, 4, []int{2, 1, 0}}, {Top, " ", 3, 4, []int{3}}, {Top, "", 9, 4, nil}, {Latest, "", 0, 4, []int{3, 2, 1}},
		{Top, "LINUX", 0, 2, []int{1, 0}}, {Top, "linux", 1, 2, []int{0}}, {Top, "lin cafe", 0, 1, []int{1}}, {Top, "東京", 0, 1, []int{2}},
		{Top, "inux", 0, 0, nil}, {Top, "%", 0, 0, nil}, {Top, "' OR 1=1 --", 0, 0, nil}, {Top, dhttest.Hash(3).String(), 0, 1, []int{3}},
	} {
		page, total := c.View().List(test.order, test.search, test.offset, 3)
		if total != test.total || !slices.EqualFunc(page, test.want, func(h magnet.Hash, n int) bool { return h == dhttest.Hash(n) }) {
			t.Errorf("%+v: got %v of %d", test, page, total)
		}
	}
}

func TestANameThatUnfoldsIntoManyWordsStaysSmall(t *testing.T) {
	name := strings.Repeat("\ufdfa", magnet.MaxName) // a ligature of four words
	c := &Catalog{byHash: map[magnet.Hash]*entry{}, seed: maphash.MakeSeed()}
	if e := c.replace(&store.Magnet{Name: name}); len(e.words) > len(name) || !matcher("\ufdfa")(e) {
		t.Errorf("%d bytes became %d, or are not found", len(name), len(e.words))
	}
}

func TestAFollowerRanksAsANewCatalogDoes(t *testing.T) {
	s, random := dhttest.SQLite(t, t.TempDir()).Open(t), rand.New(rand.NewPCG(1, 2))
	follower, err := Open(t.Context(), s)
	for step := range 150 {
		dhttest.Must(t, err)
		switch link := (magnet.Link{Hash: dhttest.Hash(random.IntN(12)), Name: strconv.Itoa(random.IntN(2))}); random.IntN(4) {
		case 0:
			_, err = s.Remove(t.Context(), link)
		case 1:
			_, _, err = s.Put(t.Context(), time.Unix(int64(step/9), 0), link)
		default:
			err = s.Record(t.Context(), []store.Crawl{{Hash: link.Hash, Peers: make([]store.Peer, random.IntN(3)), Time: time.Unix(9, 0)}})
		}
		if step%3 == 0 {
			fresh, err := Open(t.Context(), s)
			dhttest.Must(t, errors.Join(err, follower.Refresh(t.Context())))
			for order, search := range []string{Top: "", Latest: "1"} {
				got, _ := follower.View().List(Order(order), search, 0, 99)
				if want, _ := fresh.View().List(Order(order), search, 0, 99); !slices.Equal(got, want) {
					t.Fatalf("step %d: got %v, want %v", step, got, want)
				}
			}
		}
	}
}
