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
	maxAllBytes  = 256 << 20 // of all feeds
	keyCost      = 512       // about what a key takes beside its samples
	// Between two requests of a page, a key keeps maxExact samples, and then one each plotSpacing.
	maxExact    = 4096
	maxRecent   = maxExact + 256
	plotSpacing = 4 * time.Millisecond
	// viewLease is how long after a request a key is taken to be on display.
	viewLease = 5 * time.Second
)

// A feed holds the latest sample of each key of a topic and, of the keys that a
// page shows, enough earlier ones to last between its requests.
type feed struct {
	keys   map[string]*keyFeed
	bytes  int
	all    *int // the bytes of all feeds
	serial uint64
	viewed time.Time
	// more says that a key has found no room, and wanted is one that a page awaits.
	more   bool
	wanted string
}

type keyFeed struct {
	name   string // the key, made safe to show
	recent []kept // never empty
	viewed time.Time
	unseen int // samples since then
}

type kept struct {
	raw       codec.Raw
	serial    uint64
	at        time.Time
	publisher string
}

func newFeed(all *int) *feed { return &feed{keys: map[string]*keyFeed{}, all: all} }

func (f *feed) grow(n int) { f.bytes, *f.all = f.bytes+n, *f.all+n }

func (f *feed) heavy() bool { return f.bytes > maxFeedBytes || *f.all > maxAllBytes }

func (f *feed) full() bool { return len(f.keys) >= maxKeys || len(f.keys) > 0 && f.heavy() }

func (f *feed) shown(now time.Time) bool { return now.Sub(f.viewed) < viewLease }

func (f *feed) keep(s *ctlenv.Sample) {
	k := f.keys[s.Data.Key]
	if k == nil {
		if k = f.admit(s.Data.Key); k == nil {
			return
		}
	}
	n, room := len(k.recent), 1
	if s.Received.Sub(k.viewed) < viewLease {
		// Once there are many, the last place takes each new sample, until it is far enough from the one before.
		room, k.unseen = maxRecent, k.unseen+1
		if k.latest().serial > 0 && (k.unseen <= maxExact || n == 1 || k.recent[n-1].at.Sub(k.recent[n-2].at) >= plotSpacing) {
			k.recent = append(k.recent, kept{})
		}
	}
	var spare []byte
	for len(k.recent) > 1 && (len(k.recent) > room || f.heavy()) {
		spare, k.recent[0] = k.recent[0].raw.Data, kept{}
		f.grow(-cap(spare))
		if k.recent = k.recent[1:]; len(k.recent) == 1 {
			k.recent = slices.Clone(k.recent) // which frees the places of the others
		}
	}
	last := k.latest()
	if f.grow(-cap(last.raw.Data)); last.raw.Data != nil {
		spare = last.raw.Data
	}
	f.serial++
	*last = kept{raw: *s.Data, serial: f.serial, at: s.Received, publisher: s.Publisher}
	last.raw.Data = append(spare[:0], s.Data.Data...)
	f.grow(cap(last.raw.Data))
}

// admit returns nil if there is no room. The wanted key takes that of the one least looked at.
func (f *feed) admit(key string) *keyFeed {
	if f.full() {
		if f.more = true; key == "" || key != f.wanted {
			return nil
		}
		f.wanted = ""
		f.forget(slices.MinFunc(slices.Collect(maps.Keys(f.keys)), func(a, b string) int { return f.keys[a].viewed.Compare(f.keys[b].viewed) }))
	}
	f.grow(keyCost + len(key))
	f.keys[key] = &keyFeed{name: cli.Safe(key), recent: make([]kept, 1)}
	return f.keys[key]
}

func (f *feed) forget(key string) {
	for _, s := range f.keys[key].recent {
		f.grow(-cap(s.raw.Data))
	}
	f.grow(-keyCost - len(key))
	delete(f.keys, key)
}

func (k *keyFeed) latest() *kept { return &k.recent[len(k.recent)-1] }

// sweep makes room for new keys, if there is none.
func (f *feed) sweep(now time.Time) {
	if !f.full() {
		return
	}
	for key, k := range f.keys {
		if now.Sub(k.latest().at) > forgetAfter && now.Sub(k.viewed) > viewLease {
			f.forget(key)
		}
	}
}

// view returns the names of all keys, and copies of the samples that the named
// one has had since a serial. If there can be no such key, it takes the first.
func (f *feed) view(name string, after uint64) (names []string, chosen string, samples []kept) {
	var key *keyFeed
	for _, k := range f.keys {
		names = append(names, k.name)
		if key == nil || k.name == name || key.name != name && k.name < key.name {
			key = k
		}
	}
	if slices.Sort(names); key == nil {
		return nil, "", nil
	}
	if key.name != name && name != "" && f.more {
		f.wanted = name
		return names, name, nil
	}
	f.viewed = time.Now()
	if key.viewed, key.unseen = f.viewed, 0; key.name != name || after > f.serial {
		after = 0
	}
	for _, s := range key.recent {
		if s.serial > after {
			s.raw.Data = slices.Clone(s.raw.Data)
			samples = append(samples, s)
		}
	}
	return names, key.name, samples
}
