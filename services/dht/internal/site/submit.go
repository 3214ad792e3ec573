package site

import (
	"cmp"
	"encoding/json"
	"errors"
	"hash/maphash"
	"math"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/store"
)

const (
	maxSubmission = 32 << 10
	// clientsAtOnce is how many clients' worth of submissions the whole site takes.
	clientsAtOnce = 50
	buckets       = 1 << 14
)

func (s *site) submit(w http.ResponseWriter, r *http.Request) (summary, error) {
	if s.opts.SubmitRate <= 0 {
		return summary{}, refuse(http.StatusForbidden, "this site takes no submissions")
	}
	now := time.Now()
	if wait := s.limiter.take(now, r.RemoteAddr); wait > 0 {
		seconds := int(math.Ceil(wait.Seconds()))
		w.Header().Set("Retry-After", strconv.Itoa(seconds))
		return summary{}, refuse(http.StatusTooManyRequests, "too many submissions: try again in %d s", seconds)
	}
	link, err := readLink(w, r)
	if err != nil {
		return summary{}, err
	}
	switch added, err := s.Store.Add(r.Context(), now, link); {
	case errors.Is(err, store.ErrFull):
		return summary{}, refuse(http.StatusInsufficientStorage, "%v", err)
	case err != nil:
		return summary{}, err
	case added == 0:
		if found, err := s.Store.Get(r.Context(), link.Hash); len(found) == 0 {
			return summary{}, cmp.Or(err, refuse(http.StatusGone, "this magnet has been removed from the site"))
		}
		return summary{}, &refusal{http.StatusConflict, "this magnet is already being tracked", link.Hash.String()}
	}
	_ = s.Catalog.Refresh(r.Context()) // so that it is listed at once; the server retries, and logs a fault
	return summarize(&store.Magnet{Hash: link.Hash, Name: link.Name, Added: now}), nil
}

func readLink(w http.ResponseWriter, r *http.Request) (magnet.Link, error) {
	var body struct{ Magnet *string }
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxSubmission)).Decode(&body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return magnet.Link{}, refuse(http.StatusRequestEntityTooLarge, "a submission may have %d KiB at most", maxSubmission>>10)
	}
	if err != nil || body.Magnet == nil {
		return magnet.Link{}, refuse(http.StatusBadRequest, `send JSON such as {"magnet": "magnet:?xt=urn:btih:..."}`)
	}
	link, err := magnet.Parse(*body.Magnet)
	if err != nil {
		return link, refuse(http.StatusBadRequest, "%v", err)
	}
	return link, nil
}

// A limiter bounds each client's rate, and the rate of all. It keeps no address: clients
// are hashed into a fixed number of buckets, each the time until which it has spent.
type limiter struct {
	cost time.Duration
	seed maphash.Seed

	mu      sync.Mutex
	clients [buckets]time.Time
	all     time.Time
}

func newLimiter(perMinute int) *limiter {
	return &limiter{cost: time.Minute / time.Duration(max(perMinute, 1)), seed: maphash.MakeSeed()}
}

// take spends one submission, or says how long to wait. A minute's worth may come at once.
func (l *limiter) take(now time.Time, remote string) (wait time.Duration) {
	addr, _ := netip.ParseAddrPort(remote) // net/http gives no other form
	ip := addr.Addr().Unmap()
	network, _ := ip.Prefix(min(ip.BitLen(), 64)) // one IPv6 client has all of a /64
	spend := func(spent time.Time, cost time.Duration) time.Time {
		spent = now.Add(max(spent.Sub(now), 0) + cost)
		wait = max(wait, spent.Sub(now)-time.Minute)
		return spent
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	client := &l.clients[maphash.Comparable(l.seed, network)%buckets]
	if own, all := spend(*client, l.cost), spend(l.all, l.cost/clientsAtOnce); wait == 0 {
		*client, l.all = own, all
	}
	return wait
}
