package discovery_test

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/builtin"
	"github.com/opscast/opscast/ops/internal/discovery"
)

const domain = "Test"

var source = netip.MustParseAddrPort("10.0.0.1:5000")

func participant(topics int) *discovery.Participant {
	p := &discovery.Participant{Name: "host (1)", ID: "id", Language: discovery.Language, UDP: netip.MustParseAddrPort("10.0.0.1:6000")}
	for i := range topics {
		e := discovery.Endpoint{Topic: fmt.Sprint("topic", i), Type: "a.B", Transport: "multicast", Address: "239.1.2.3", Port: 7000}
		p.Publishes = append(p.Publishes, e)
		e.Buffer, e.Passive = 1<<20, i%2 == 1
		p.Subscribes = append(p.Subscribes, e)
	}
	return p
}

// hear returns the last change that the messages made.
func hear(t *testing.T, table *discovery.Table, now time.Duration, messages ...*builtin.ParticipantInfoData) (change discovery.Change) {
	t.Helper()
	for _, m := range messages {
		c, err := table.Observe(now, source, m)
		if err != nil {
			t.Fatal(err)
		}
		if c != (discovery.Change{}) {
			change = c
		}
	}
	return change
}

func encode(t testing.TB, m *builtin.ParticipantInfoData) ([]byte, codec.Header) {
	b, header, err := codec.NewEncoder(codec.EncoderOptions{NoStamps: true}).Append(nil, m)
	if err != nil {
		t.Fatal(err)
	}
	return b, *header
}

func TestAnAnnouncementOfAnySizeComesBackFromSingleSegments(t *testing.T) {
	for _, topics := range []int{0, 1, 170, 10_000} {
		p := participant(topics)
		messages := p.Announce(domain, false)
		for _, m := range messages {
			if b, _ := encode(t, m); len(b) > 59_000 {
				t.Errorf("%d topics: a message takes %d bytes", topics, len(b))
			}
		}
		if c := hear(t, discovery.NewTable(domain), 0, messages...); c.New == nil || !reflect.DeepEqual(&c.New.Participant, p) {
			t.Errorf("%d topics in %d messages did not come back", topics, len(messages))
		}
	}
}

func TestAPeersLife(t *testing.T) {
	table := discovery.NewTable(domain)
	many := participant(1000).Announce(domain, false)
	for _, step := range []struct {
		name     string
		messages []*builtin.ParticipantInfoData
		old, new bool
		matches  int
	}{
		{"of another domain", participant(2).Announce("Other", false), false, false, 0},
		{"joins", participant(2).Announce(domain, false), false, true, 2},
		{"says the same", participant(2).Announce(domain, false), false, false, 2},
		{"drops a topic", participant(1).Announce(domain, false), true, true, 0},
		{"loses its first part", many[1:], false, false, 0},
		{"loses its last part", many[:len(many)-1], false, false, 0},
		{"is heard whole", many, true, true, 2},
		{"says goodbye", participant(2).Announce(domain, true), true, false, 0},
	} {
		c := hear(t, table, 0, step.messages...)
		if matches := len(table.Publishers("topic1")) + len(table.Subscribers("topic1")); (c.Old != nil) != step.old || (c.New != nil) != step.new || matches != step.matches {
			t.Errorf("%s: old %v, new %v, %d matches", step.name, c.Old != nil, c.New != nil, matches)
		}
	}
}

func TestASilentPeerExpires(t *testing.T) {
	table := discovery.NewTable(domain)
	hear(t, table, 0, participant(1).Announce(domain, false)...)
	hear(t, table, time.Second, participant(1).Announce(domain, false)...)
	early, due := table.Expire(time.Second+discovery.Timeout), table.Expire(2*time.Second+discovery.Timeout)
	if len(early) != 0 || len(due) != 1 || len(table.Peers())+len(table.Subscribers("topic0")) != 0 {
		t.Errorf("%d left early and %d when due; %d remain", len(early), len(due), len(table.Peers()))
	}
}

func TestTheTableIsBoundedAndRecovers(t *testing.T) {
	for _, padding := range []string{"", strings.Repeat("x", 50_000)} {
		table := discovery.NewTable(domain)
		fill := func() (peers int) {
			for ; peers <= discovery.MaxPeers; peers++ {
				m := &builtin.ParticipantInfoData{Domain: domain, Name: fmt.Sprint(peers), ID: padding}
				if _, err := table.Observe(0, source, m); errors.Is(err, discovery.ErrFull) {
					break
				}
			}
			return peers
		}
		peers := fill()
		table.Expire(time.Hour)
		if again := fill(); peers > discovery.MaxPeers || peers*len(padding) > discovery.MaxBytes || again != peers {
			t.Errorf("it took %d peers of %d bytes, and %d once they had gone", peers, len(padding), again)
		}
	}
}

func TestWhereAnEndpointIsReached(t *testing.T) {
	peer := discovery.Peer{Source: source}
	for e, want := range map[discovery.Endpoint]string{
		{Address: "10.0.0.2", Port: 1}:      "10.0.0.2:1",
		{Address: "0.0.0.0", Port: 1}:       "10.0.0.1:1",
		{Address: "some-host", Port: 1}:     "10.0.0.1:1",
		{Address: "239.1.2.3", Port: 1}:     "",
		{Address: "::1", Port: 1}:           "",
		{Address: "10.0.0.2"}:               "",
		{Address: "10.0.0.2", Port: 65_536}: "",
	} {
		if got, _ := peer.Reach(&e).MarshalText(); string(got) != want {
			t.Errorf("%s:%d is reached at %q, want %q", e.Address, e.Port, got, want)
		}
	}
}

func FuzzMetadata(f *testing.F) {
	whole := participant(2).Announce(domain, false)[0]
	first, header := encode(f, whole)
	for _, mark := range []string{"opscast.left", "opscast.part=0/2", "opscast.part=1/2", "opscast.part=-1/9"} {
		whole.KnownTypes = []string{mark}
		second, _ := encode(f, whole)
		f.Add(first, second)
		first = second
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		table, m := discovery.NewTable(domain), new(builtin.ParticipantInfoData)
		dec := codec.NewDecoder(codec.DecoderOptions{Type: m.OPSType()})
		if err := dec.SetHeader(header); err != nil {
			t.Fatal(err)
		}
		for _, b := range [][]byte{first, second, first} {
			if dec.DecodeInto(b, m) == nil {
				_, _ = table.Observe(0, source, m) // a refusal is as good as any answer
			}
		}
		var topics []string
		for _, p := range table.Peers() {
			for _, e := range p.Subscribes {
				topics = append(topics, e.Topic)
				if at := p.Reach(&e); len(table.Subscribers(e.Topic)) == 0 || at.Addr().IsMulticast() || e.Buffer != 0 && e.Buffer < 64<<10 {
					t.Fatalf("%+v is not indexed, or is believed", e)
				}
			}
		}
		table.Expire(time.Hour)
		for _, topic := range topics {
			if len(table.Peers())+len(table.Subscribers(topic)) > 0 {
				t.Fatalf("something of %q outlives its peer", topic)
			}
		}
	})
}
