package server

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/pipeline"
)

const (
	maxCrawlers = 1024
	maxCapacity = 4096
	// silence is how long a crawler may go unheard before its work goes to others.
	silence = 3 * time.Second
	// orderTime outlasts a crawler's longest wait and lookup.
	orderTime = 2 * time.Minute
	// rateWindow is the least time over which a crawler's rate is taken.
	rateWindow = time.Second
)

// A Crawler is one that is alive, with its counts since it started.
type Crawler struct {
	ID string `json:"id"`
	// Orders is how many of this server's it holds.
	Orders           int     `json:"orders"`
	QueriesPerSecond float64 `json:"queriesPerSecond"`
	Queries          int64   `json:"queries"`
	Replies          int64   `json:"replies"`
	Timeouts         int64   `json:"timeouts"`
	Junk             int64   `json:"junk"`
	Unsolicited      int64   `json:"unsolicited"`
	Barred           int64   `json:"barred"`
}

type member struct {
	Crawler
	capacity int
	heard    time.Time
	orders   map[magnet.Hash]time.Time // and their deadlines

	windowStart   time.Time
	windowQueries int64
}

func (m *member) room() int { return max(m.capacity-len(m.orders), 0) }

// A roster knows which crawlers are alive, and what each was asked for. It does no I/O.
type roster map[string]*member

func (r roster) hear(now time.Time, s *pipeline.Status) {
	m := r[s.Key]
	if m == nil {
		if len(r) >= maxCrawlers {
			return
		}
		m = &member{orders: map[magnet.Hash]time.Time{}, windowStart: now, windowQueries: s.Queries}
		r[s.Key] = m
	}
	m.heard, m.capacity = now, min(int(s.Capacity), maxCapacity)
	m.Crawler = Crawler{
		ID: s.Key, QueriesPerSecond: m.QueriesPerSecond, Queries: s.Queries, Replies: s.Replies,
		Timeouts: s.Timeouts, Junk: s.Junk, Unsolicited: s.Unsolicited, Barred: s.Barred,
	}
	if window := now.Sub(m.windowStart); window >= rateWindow {
		m.QueriesPerSecond = float64(s.Queries-m.windowQueries) / window.Seconds()
		m.windowStart, m.windowQueries = now, s.Queries
	}
}

// expire forgets silent crawlers, and returns their orders and those that are overdue.
func (r roster) expire(now time.Time) (lost []magnet.Hash) {
	for id, m := range r {
		dead := now.Sub(m.heard) > silence
		maps.DeleteFunc(m.orders, func(hash magnet.Hash, deadline time.Time) bool {
			gone := dead || now.After(deadline)
			if gone {
				lost = append(lost, hash)
			}
			return gone
		})
		if dead {
			delete(r, id)
		}
	}
	return lost
}

func (r roster) room() (room int) {
	for _, m := range r {
		room += m.room()
	}
	return room
}

// assign gives a magnet to the crawler that it loads least, and among equals to any.
// There must be a crawler.
func (r roster) assign(now time.Time, hash magnet.Hash) (crawler string) {
	var best *member
	for _, m := range r {
		if best == nil || (len(m.orders)+1)*best.capacity < (len(best.orders)+1)*m.capacity {
			best = m
		}
	}
	best.orders[hash] = now.Add(orderTime)
	return best.ID
}

func (r roster) finish(crawler string, hash magnet.Hash) {
	if m := r[crawler]; m != nil {
		delete(m.orders, hash)
	}
}

func (r roster) list() []Crawler {
	crawlers := make([]Crawler, 0, len(r))
	for _, m := range r {
		m.Orders = len(m.orders)
		crawlers = append(crawlers, m.Crawler)
	}
	slices.SortFunc(crawlers, func(a, b Crawler) int { return cmp.Compare(a.ID, b.ID) })
	return crawlers
}
