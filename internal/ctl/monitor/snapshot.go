package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

// A snapshot is the domain at one moment. All its text has been made safe to show.
type snapshot struct {
	Domain string `json:"domain"`
	// Metadata says whether participants announce themselves in this domain.
	Metadata bool                  `json:"metadata"`
	Topics   []*topicState         `json:"topics"`
	Peers    []peerState           `json:"participants"`
	Drops    map[ops.Reason]uint64 `json:"drops,omitempty"`
}

type topicState struct {
	Name      string          `json:"name"`
	Type      string          `json:"type"`
	Route     string          `json:"route"`
	Delivery  config.Delivery `json:"delivery"`
	Encoding  config.Encoding `json:"encoding"`
	Encrypted bool            `json:"encrypted"`
	Skipped   string          `json:"skipped,omitempty"` // why it is not watched
	traffic
	Subscribers int                   `json:"subscribers"` // participants, but for those that only watch
	Publishers  []publisherState      `json:"publishers"`
	Drops       map[ops.Reason]uint64 `json:"drops,omitempty"`
}

type publisherState struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	traffic
}

type peerState struct {
	Name       string   `json:"name"`
	ID         string   `json:"id"`
	Language   string   `json:"language"`
	Address    string   `json:"address"`
	Publishes  []string `json:"publishes"`
	Subscribes []string `json:"subscribes"`
}

func (t *tracker) snapshot() *snapshot {
	w := t.watch
	s := &snapshot{
		Domain: cli.Safe(w.Domain.ID), Metadata: w.Domain.MetadataPort != 0,
		Topics: []*topicState{}, Peers: []peerState{}, Drops: w.Participant.Stats().Drops,
	}
	for _, watched := range w.Topics {
		state := describe(watched.Topic)
		state.Drops = watched.Sub.Stats().Drops
		t.readTraffic(watched.Index, state)
		s.Topics = append(s.Topics, state)
	}
	for _, skipped := range w.Skipped {
		state := describe(skipped.Topic)
		state.Skipped = cli.Safe(strings.TrimPrefix(skipped.Why.Error(), "topic "+skipped.Name+": "))
		s.Topics = append(s.Topics, state)
	}
	slices.SortFunc(s.Topics, func(a, b *topicState) int { return cmp.Compare(a.Name, b.Name) })
	s.addPeers(w.Participant.Peers())
	return s
}

func describe(t *config.Topic) *topicState {
	return &topicState{
		Name: cli.Safe(t.Name), Type: cli.Safe(t.DataType), Route: cli.Safe(ctlenv.Route(t)),
		Delivery: t.Delivery, Encoding: t.Encoding, Encrypted: t.KeyFile != "", Publishers: []publisherState{},
	}
}

func (t *tracker) readTraffic(index int, state *topicState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, topic := time.Now(), &t.topics[index]
	state.traffic = topic.read(now)
	for from, f := range topic.senders {
		state.Publishers = append(state.Publishers, publisherState{cli.Safe(from.name), from.source.String(), f.read(now)})
	}
	slices.SortFunc(state.Publishers, func(a, b publisherState) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Source, b.Source))
	})
}

func (s *snapshot) addPeers(peers []ops.Peer) {
	subscribers := map[string]int{}
	for _, p := range peers {
		state := peerState{
			Name: cli.Safe(p.Name), ID: cli.Safe(p.ID), Language: cli.Safe(p.Language), Address: p.Addr.String(),
			Publishes: topicNames(p.Publishes), Subscribes: topicNames(p.Subscribes),
		}
		for _, topic := range state.Subscribes {
			subscribers[topic]++
		}
		s.Peers = append(s.Peers, state)
	}
	for _, t := range s.Topics {
		t.Subscribers = subscribers[t.Name]
	}
}

func topicNames(endpoints []ops.Endpoint) []string {
	names := []string{}
	for _, e := range ctlenv.Users(endpoints) {
		names = append(names, cli.Safe(e.Topic))
	}
	slices.Sort(names)
	return slices.Compact(names)
}
