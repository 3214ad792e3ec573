package site

import (
	"cmp"
	"hash/fnv"
	"maps"
	"slices"
	"time"

	"github.com/opscast/opscast/services/broker/internal/entry"
)

// maxMarks is how many of the latest publishers are sure to be remembered.
const maxMarks = 1024

type mark struct {
	entry.Mark
	order uint64 // higher for one that spoke later
	// inherited says that ID is still that of an earlier keeper's time.
	inherited, changed bool
}

// marks know the last sample that was kept of each publisher. With them a keeper
// counts what was missed before it began, and keeps nothing a second time.
type marks struct {
	// since is when the earlier keeper could store no more.
	since time.Time
	// heard is when a keeper last heard anything, in microseconds from 1970.
	heard int64

	all     map[uint64]*mark
	changed []*mark
	order   uint64
}

func (m *marks) find(voice uint64) *mark {
	found := m.all[voice]
	if found == nil {
		if m.all == nil || len(m.all) >= 2*maxMarks {
			latest := m.latest()
			m.all = map[uint64]*mark{}
			for _, old := range latest {
				m.all[old.Voice] = old
			}
		}
		found = &mark{Mark: entry.Mark{Voice: voice, ID: -1}}
		m.all[voice] = found
	}
	m.order++
	found.order = m.order
	return found
}

func (m *marks) latest() []*mark {
	list := slices.SortedFunc(maps.Values(m.all), func(a, b *mark) int { return cmp.Compare(a.order, b.order) })
	return list[max(0, len(list)-maxMarks):]
}

// of returns a publisher's mark. Its name is hashed, as its topic may be encrypted.
func (m *marks) of(v voice) *mark {
	hash := fnv.New64a()
	_, _ = hash.Write(append(v.Source.AppendTo(make([]byte, 0, 128)), " "+v.Publisher...)) // it never fails
	return m.find(hash.Sum64())
}

func (m *marks) inherit(list []entry.Mark) {
	for _, old := range list {
		found := m.find(old.Voice)
		found.ID, found.inherited = old.ID, true
	}
}

// admit reports whether a sample is new, and how many came between it and the last
// that an earlier keeper stored. A low ID alone proves nothing, since a publisher may
// have started again at the same address.
func (m *marks) admit(of *mark, s *sample) (isNew bool, missed int64) {
	if s.ID <= of.ID && (s.History || of.inherited && s.Received.Before(m.since)) {
		return false, 0
	}
	if of.inherited {
		missed, of.inherited = max(0, s.ID-of.ID-1), s.History
	}
	if of.ID = s.ID; !of.changed {
		of.changed, m.changed = true, append(m.changed, of)
	}
	return true, missed
}

// takeChanged returns the marks that have moved since the last call.
func (m *marks) takeChanged() []entry.Mark {
	for _, c := range m.changed {
		c.changed = false
	}
	list := plain(m.changed)
	m.changed = m.changed[:0]
	return list
}

func plain(marks []*mark) []entry.Mark {
	list := make([]entry.Mark, len(marks))
	for i, m := range marks {
		list[i] = m.Mark
	}
	return list
}
