package discovery

import (
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/opscast/opscast/ops/internal/builtin"
)

const (
	// Period is the time between announcements when nothing changes.
	Period = time.Second
	// Timeout is the silence after which a peer has left.
	Timeout = 5 * time.Second
)

// Limits of the table. Past them, announcements that would grow it are refused.
const (
	MaxPeers = 4096
	MaxBytes = 64 << 20
)

// Why an announcement is refused.
var (
	ErrFull      = errors.New("the table of peers is full")
	ErrMalformed = errors.New("malformed announcement")
)

// A Peer is a participant that has been heard. It never changes: a new
// announcement makes a new Peer.
type Peer struct {
	Participant
	Source netip.AddrPort
}

// Reach returns where a peer's udp or tcp endpoint is, if it has an address.
func (p *Peer) Reach(e *Endpoint) netip.AddrPort {
	return reachable(e.Address, e.Port, p.Source.Addr())
}

// A Change is a peer that joined (no Old), left (no New) or changed.
type Change struct{ Old, New *Peer }

// A Match is an endpoint with its owner.
type Match struct {
	*Endpoint
	Peer *Peer
}

// A Table holds the peers of one domain.
type Table struct {
	domain                  string
	entries                 map[identity]*entry
	publishers, subscribers map[string][]Match // by topic
	bytes                   int
}

// Stock participants of one process may share a socket.
type identity struct {
	source   netip.AddrPort
	name, id string
}

type entry struct {
	peer, partial       *Peer
	bytes, partialBytes int
	nextPart            int
	heard               time.Duration
}

// NewTable returns an empty table.
func NewTable(domain string) *Table {
	return &Table{
		domain: domain, entries: map[identity]*entry{},
		publishers: map[string][]Match{}, subscribers: map[string][]Match{},
	}
}

// Publishers returns those of a topic, valid until the table next changes.
func (t *Table) Publishers(topic string) []Match { return t.publishers[topic] }

// Subscribers is the counterpart of Publishers.
func (t *Table) Subscribers(topic string) []Match { return t.subscribers[topic] }

// Peers returns all, in no order.
func (t *Table) Peers() []*Peer {
	var peers []*Peer
	for _, e := range t.entries {
		if e.peer != nil {
			peers = append(peers, e.peer)
		}
	}
	return peers
}

// Observe takes an announcement. The Change is zero if it told nothing new.
func (t *Table) Observe(now time.Duration, source netip.AddrPort, m *builtin.ParticipantInfoData) (Change, error) {
	if m.Domain != t.domain {
		return Change{}, nil
	}
	who := identity{source, m.Name, m.ID}
	if slices.Contains(m.KnownTypes, markLeft) {
		return t.remove(who), nil
	}
	index, count := partOf(m)
	if count == 0 {
		return Change{}, ErrMalformed
	}
	e, size := t.entries[who], sizeOf(m)
	if e != nil {
		e.heard = now
	}
	if t.bytes+size > MaxBytes || e == nil && len(t.entries) >= MaxPeers {
		return Change{}, ErrFull
	}
	if e == nil {
		e = &entry{heard: now}
		t.entries[who] = e
	}
	if index != e.nextPart {
		t.dropPartial(e)
	}
	if index != e.nextPart {
		return Change{}, nil // a part was lost; the next round mends that
	}
	t.addPart(e, source, m, size)
	if e.nextPart < count {
		return Change{}, nil
	}
	return t.commit(e), nil
}

func (t *Table) addPart(e *entry, source netip.AddrPort, m *builtin.ParticipantInfoData, size int) {
	if e.partial == nil {
		e.partial = &Peer{Source: source, Participant: Participant{
			Name: m.Name, ID: m.ID, Language: m.LanguageImplementation,
			UDP: reachable(m.IP, int(m.McUDPPort), source.Addr()),
		}}
	}
	e.partial.Publishes = appendEndpoints(e.partial.Publishes, m.PublishTopics)
	e.partial.Subscribes = appendEndpoints(e.partial.Subscribes, m.SubscribeTopics)
	e.nextPart++
	e.partialBytes += size
	t.bytes += size
}

func (t *Table) dropPartial(e *entry) {
	t.bytes -= e.partialBytes
	e.partial, e.partialBytes, e.nextPart = nil, 0, 0
}

func (t *Table) commit(e *entry) Change {
	old, fresh, size := e.peer, e.partial, e.partialBytes
	t.dropPartial(e)
	if old != nil && old.UDP == fresh.UDP &&
		slices.Equal(old.Publishes, fresh.Publishes) && slices.Equal(old.Subscribes, fresh.Subscribes) {
		return Change{}
	}
	t.unindex(old)
	t.bytes += size - e.bytes
	e.peer, e.bytes = fresh, size
	index(t.publishers, fresh, fresh.Publishes)
	index(t.subscribers, fresh, fresh.Subscribes)
	return Change{Old: old, New: fresh}
}

// Expire removes the peers that have been silent for Timeout.
func (t *Table) Expire(now time.Duration) []Change {
	var changes []Change
	for who, e := range t.entries {
		if now-e.heard > Timeout {
			if c := t.remove(who); c.Old != nil {
				changes = append(changes, c)
			}
		}
	}
	return changes
}

func (t *Table) remove(who identity) Change {
	e := t.entries[who]
	if e == nil {
		return Change{}
	}
	delete(t.entries, who)
	t.dropPartial(e)
	t.bytes -= e.bytes
	t.unindex(e.peer)
	return Change{Old: e.peer}
}

func index(byTopic map[string][]Match, p *Peer, endpoints []Endpoint) {
	for i := range endpoints {
		e := &endpoints[i]
		byTopic[e.Topic] = append(byTopic[e.Topic], Match{e, p})
	}
}

func (t *Table) unindex(p *Peer) {
	if p == nil {
		return
	}
	drop := func(byTopic map[string][]Match, endpoints []Endpoint) {
		done := make(map[string]bool)
		for _, e := range endpoints {
			if done[e.Topic] {
				continue
			}
			done[e.Topic] = true
			byTopic[e.Topic] = slices.DeleteFunc(byTopic[e.Topic], func(m Match) bool { return m.Peer == p })
			if len(byTopic[e.Topic]) == 0 {
				delete(byTopic, e.Topic)
			}
		}
	}
	drop(t.publishers, p.Publishes)
	drop(t.subscribers, p.Subscribes)
}

func sizeOf(m *builtin.ParticipantInfoData) int {
	size := len(m.Name) + len(m.ID) + len(m.LanguageImplementation)
	for _, entries := range [...][]builtin.TopicInfoData{m.PublishTopics, m.SubscribeTopics} {
		for i := range entries {
			t := &entries[i]
			size += entryOverhead + len(t.Name) + len(t.Type) + len(t.Transport) + len(t.Address)
		}
	}
	return size
}
