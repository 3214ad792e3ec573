package site

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"unicode/utf8"

	"golang.org/x/text/language"

	"github.com/opscast/opscast/services/dht/internal/catalog"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/server"
	"github.com/opscast/opscast/services/dht/internal/store"
)

const (
	pageSize    = 25
	maxPageSize = 100
	maxPlaces   = 500
	trendPoints = 24
	maxWords    = 64
)

type status struct {
	server.Stats
	Magnets int   `json:"magnets"`
	Peers   int64 `json:"peers"`
	Demo    bool  `json:"demo"`
}

func (s *site) status(_ http.ResponseWriter, r *http.Request) (status, error) {
	answer := status{Stats: s.Stats(), Magnets: s.Catalog.View().Len(), Demo: s.opts.Demo}
	world, err := s.Store.Top(r.Context(), store.World, 1)
	if len(world) > 0 {
		answer.Peers = world[0].Peers
	}
	return answer, err
}

// A summary is a magnet in a list. Times are Unix seconds, and Crawled is 0 before the first crawl.
type summary struct {
	Hash    string  `json:"hash"`
	Name    string  `json:"name"`
	Link    string  `json:"link"`
	Added   int64   `json:"added"`
	Crawled int64   `json:"crawled"`
	Crawls  int64   `json:"crawls"`
	Peers   int64   `json:"peers"`
	Total   int64   `json:"total"`
	Trend   []int64 `json:"trend"`
}

func summarize(m *store.Magnet) summary {
	trend := make([]int64, 0, trendPoints)
	for _, point := range m.History[max(len(m.History)-trendPoints, 0):] {
		trend = append(trend, point.Peers)
	}
	return summary{
		Hash: m.Hash.String(), Name: m.Name, Link: magnet.Link{Hash: m.Hash, Name: m.Name}.String(), Added: m.Added.Unix(),
		Crawled: m.Latest().Time, Crawls: m.Crawls, Peers: m.Latest().Peers, Total: m.Total, Trend: trend,
	}
}

type listing struct {
	Total   int       `json:"total"`
	Page    int       `json:"page"`
	Limit   int       `json:"limit"`
	Magnets []summary `json:"magnets"`
}

func (s *site) list(_ http.ResponseWriter, r *http.Request) (l listing, err error) {
	order, ok := map[string]catalog.Order{"": catalog.Top, "top": catalog.Top, "latest": catalog.Latest}[r.FormValue("order")]
	if !ok {
		return l, refuse(http.StatusBadRequest, "order must be top or latest")
	}
	search, err := searchOf(r)
	if err != nil {
		return l, err
	}
	if l.Page, err = number(r, "page", 1, store.MaxMagnets); err != nil {
		return l, err
	}
	if l.Limit, err = number(r, "limit", pageSize, maxPageSize); err != nil {
		return l, err
	}
	hashes, total := s.Catalog.View().List(order, search, (l.Page-1)*l.Limit, l.Limit)
	magnets, err := s.Store.Get(r.Context(), hashes...)
	l.Total, l.Magnets = total, make([]summary, len(magnets))
	for i := range magnets {
		l.Magnets[i] = summarize(&magnets[i])
	}
	if order == catalog.Top { // the store may be a moment ahead of the catalog
		slices.SortStableFunc(l.Magnets, func(a, b summary) int { return cmp.Compare(b.Peers, a.Peers) })
	}
	return l, err
}

func searchOf(r *http.Request) (string, error) {
	search := r.FormValue("q")
	if link, err := magnet.Parse(search); err == nil {
		return link.Hash.String(), nil
	}
	if utf8.RuneCountInString(search) > magnet.MaxName || len(magnet.Words(search)) > maxWords {
		return "", refuse(http.StatusBadRequest, "a search may have %d characters and %d words at most", magnet.MaxName, maxWords)
	}
	return search, nil
}

// number reads a parameter that is from 1 to most.
func number(r *http.Request, name string, usual, most int) (int, error) {
	n, err := strconv.Atoi(cmp.Or(r.FormValue(name), strconv.Itoa(usual)))
	if err != nil || n < 1 || n > most {
		return 0, refuse(http.StatusBadRequest, "%s must be a number from 1 to %d", name, most)
	}
	return n, nil
}

// A count is a place's peers. Numeric is its country's code as maps have it.
type count struct {
	store.Count
	Numeric int `json:"numeric"`
}

func numbered(c store.Count) count {
	region, _ := language.ParseRegion(c.Country) // an unknown one has the number 0
	return count{c, region.M49()}
}

type detail struct {
	summary
	History   []store.Point `json:"history"`
	Countries []count       `json:"countries"`
}

func (s *site) detail(_ http.ResponseWriter, r *http.Request) (d detail, err error) {
	hash, err := magnet.ParseHash(r.PathValue("hash"))
	if err != nil {
		return d, refuse(http.StatusBadRequest, "%v", err)
	}
	found, err := s.Store.Get(r.Context(), hash)
	if len(found) == 0 {
		return d, cmp.Or(err, refuse(http.StatusNotFound, "this magnet is not tracked"))
	}
	m := &found[0]
	d = detail{summarize(m), append([]store.Point{}, m.History...), []count{}}
	for _, code := range slices.Sorted(maps.Keys(m.Countries)) {
		d.Countries = append(d.Countries, numbered(store.Count{Place: places.Place{Country: code}, Peers: m.Countries[code]}))
	}
	slices.SortStableFunc(d.Countries, func(a, b count) int { return cmp.Compare(b.Peers, a.Peers) })
	return d, nil
}

func (s *site) places(_ http.ResponseWriter, r *http.Request) ([]count, error) {
	level := store.Level(r.PathValue("level"))
	if level != store.Country && level != store.Region && level != store.City {
		return nil, refuse(http.StatusNotFound, "the levels are country, region and city")
	}
	limit, err := number(r, "limit", pageSize, maxPlaces)
	if err != nil {
		return nil, err
	}
	top, err := s.Store.Top(r.Context(), level, limit)
	counts := make([]count, len(top))
	for i, c := range top {
		counts[i] = numbered(c)
	}
	return counts, err
}
