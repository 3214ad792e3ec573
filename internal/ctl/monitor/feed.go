package monitor

import (
	"maps"
	"slices"
	"time"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/codec"
)

const (
	maxKeys      = 256
	maxFeedBytes = 32 << 20
	maxRecent    = 256
	plotSpacing  = 4 * time.Millisecond
	// viewLease is how long after a request a key is taken to be on display.
	viewLease = 5 * time.Second
)

// A feed holds the latest sample of each key of a topic and, of the keys that a
// page shows, enough earlier ones to last between its requests.
type feed struct {
	keys   map[string]*keyFeed
	bytes  int
	serial uint64
}

type keyFeed struct {
	name   string // the key, made safe to show
	recent []kept // never empty
	viewed time.Time
}

type kept struct {
	raw       codec.Raw
	serial    uint64
	at        time.Time
	publisher string
}

func (f *feed) keep(s *ctlenv.Sample) {
	k := f.keys[s.Data.Key]
	if k == nil {
		if len(f.keys) == maxKeys || f.bytes > maxFeedBytes {
			return
		}
		k = &keyFeed{name: cli.Safe(s.Data.Key), recent: make([]kept, 1)}
		f.keys[s.Data.Key] = k
	}
	n, room := len(k.recent), 1
	if s.Received.Sub(k.viewed) < viewLease {
		// The last place takes each new sample, until it is far enough from the one before.
		if room = maxRecent; n == 1 && k.recent[0].serial > 0 || n > 1 && k.recent[n-1].at.Sub(k.recent[n-2].at) >= plotSpacing {
			k.recent = append(k.recent, kept{})
		}
	}
	var spare []byte
	for len(k.recent) > 1 && (len(k.recent) > room || f.bytes > maxFeedBytes) {
		spare, k.recent[0] = k.recent[0].raw.Data, kept{}
		f.bytes, k.recent = f.bytes-cap(spare), k.recent[1:]
	}
	last := &k.recent[len(k.recent)-1]
	if f.bytes -= cap(last.raw.Data); last.raw.Data != nil {
		spare = last.raw.Data
	}
	f.serial++
	*last = kept{raw: *s.Data, serial: f.serial, at: s.Received, publisher: s.Publisher}
	last.raw.Data = append(spare[:0], s.Data.Data...)
	f.bytes += cap(last.raw.Data)
}

func (k *keyFeed) latest() *kept { return &k.recent[len(k.recent)-1] }

// sweep makes room for new keys, if there is none.
func (f *feed) sweep(now time.Time) {
	if len(f.keys) < maxKeys && f.bytes <= maxFeedBytes {
		return
	}
	maps.DeleteFunc(f.keys, func(_ string, k *keyFeed) bool {
		stale := now.Sub(k.latest().at) > forgetAfter
		for i := 0; stale && i < len(k.recent); i++ {
			f.bytes -= cap(k.recent[i].raw.Data)
		}
		return stale
	})
}

// view returns the names of all keys, and copies of the samples that the named
// one has had since a serial. If there is no such key, it takes the first.
func (f *feed) view(name string, after uint64) (names []string, chosen string, samples []kept) {
	var key *keyFeed
	for _, k := range f.keys {
		names = append(names, k.name)
		if key == nil || k.name == name || key.name != name && k.name < key.name {
			key = k
		}
	}
	if key == nil {
		return nil, "", nil
	}
	if key.viewed = time.Now(); key.name != name || after > f.serial {
		after = 0
	}
	for _, s := range key.recent {
		if s.serial > after {
			s.raw.Data = slices.Clone(s.raw.Data)
			samples = append(samples, s)
		}
	}
	slices.Sort(names)
	return names, key.name, samples
}
