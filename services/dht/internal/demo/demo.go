// Package demo makes up the swarms of `opsdht demo`: their names, peers, places and past.
package demo

import (
	"context"
	"crypto/sha1"
	"hash/crc32"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/opscast/opscast/services/dht/internal/krpc"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/sketch"
	"github.com/opscast/opscast/services/dht/internal/store"
)

const names = `Harbour Linux 12.1 (amd64 installer)
The Clockmaker's Kite (open movie, 4K)
Street maps of the world, weekly extract
Free Encyclopedia, offline edition
Nocturnes for Prepared Piano [FLAC]
Lantern OS 7 live image (arm64)
Deep-field survey: calibrated mosaics
Birdsong of the Baltic, field recordings
Moss & Granite: 2,000 public-domain textures
Lectures on distributed systems, 1 to 24
Ocean temperatures 1950-2020 (NetCDF)
Tidewater: a free strategy game
Silent comedies, restored, volume 3
Harbour Linux 12.1 (source discs)
Café Étoile: live jazz sessions
Open speech corpus, 40 languages
Lunar elevation model, 5 m
Typefaces under open licences`

const (
	past     = 3 * 24 * time.Hour
	pastStep = 30 * time.Minute
	// pool is how many addresses there are, all in 10.0.0.0/8.
	pool = 1 << 20
)

// A World is the made-up swarms.
type World struct {
	links  []magnet.Link
	cities []places.Place
}

// New returns the world, which is the same every time.
func New() *World {
	w := &World{cities: cities()}
	for name := range strings.SplitSeq(names, "\n") {
		w.links = append(w.links, magnet.Link{Hash: sha1.Sum([]byte(name)), Name: name})
	}
	return w
}

// Swarm returns the present peers of a hash. Any hash has a few.
func (w *World) Swarm(hash krpc.ID) []krpc.Addr { return w.swarmAt(magnet.Hash(hash), time.Now()) }

// swarmAt is a window on a row of peers, which slides, and swells by the day and by the minute.
func (w *World) swarmAt(hash magnet.Hash, at time.Time) []krpc.Addr {
	size := 5 + float64(hash[0]%16)
	if rank := slices.IndexFunc(w.links, func(l magnet.Link) bool { return l.Hash == hash }); rank >= 0 {
		size = 1500 / float64(rank+3)
	}
	wave := func(period time.Duration, phase byte) float64 {
		return math.Sin(2*math.Pi*float64(at.Unix())/period.Seconds() + float64(phase))
	}
	peers := make([]krpc.Addr, int(size*(1+0.22*wave(24*time.Hour, hash[1])+0.18*wave(131*time.Hour, hash[2])+0.02*wave(99300*time.Millisecond, hash[3]))))
	first := int64(hash[4])<<12 + int64(float64(at.Unix())*size/(8*60*60))
	for i := range peers {
		peers[i] = krpc.Addr(10<<24+(first+int64(i))%pool)<<16 | 6881
	}
	return peers
}

// Locate gives any address a city.
func (w *World) Locate(ip netip.Addr) *places.Place {
	share := float64(crc32.ChecksumIEEE(ip.AsSlice())) / (1 << 32)
	return &w.cities[int(math.Pow(share, 1.6)*float64(len(w.cities)))]
}

// Fill gives a store the swarms, with three days of history.
func (w *World) Fill(ctx context.Context, db *store.Store, hasher *sketch.Hasher, now time.Time) error {
	var crawls []store.Crawl
	for i, link := range w.links {
		if _, err := db.Add(ctx, now.Add(-past-time.Duration(link.Hash[5])*time.Hour), link); err != nil {
			return err
		}
		for at := now.Add(-past); at.Before(now); at = at.Add(pastStep) {
			crawl := store.Crawl{Hash: link.Hash, Time: at, Due: now.Add(time.Duration(i) * 200 * time.Millisecond)}
			for _, peer := range w.swarmAt(link.Hash, at) {
				crawl.Peers = append(crawl.Peers, store.Peer{Item: hasher.Item(uint64(peer)), Place: w.Locate(peer.IP())})
			}
			crawls = append(crawls, crawl)
		}
	}
	return db.Record(ctx, crawls)
}
