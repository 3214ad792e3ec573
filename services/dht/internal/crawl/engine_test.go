package crawl

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/krpc"
	"github.com/opscast/opscast/services/dht/internal/pipeline"
	"github.com/opscast/opscast/services/dht/internal/simdht"
)

// These tests have no sockets: their addresses are only numbers.

func addr(text string) krpc.Addr { return krpc.AddrFrom(netip.MustParseAddrPort(text)) }

func hosts(first string, n int) (addrs []krpc.Addr) {
	for i := range n {
		addrs = append(addrs, addr(first)+krpc.Addr(i)<<16)
	}
	return addrs
}

func (q query) message() *krpc.Message {
	return &krpc.Message{Target: q.target, Transaction: binary.BigEndian.AppendUint32(nil, q.transaction)}
}

// play runs n lookups to their ends, on a made-up clock. Answer may return nil.
func play(e *engine, n int, answer func(now time.Time, q query) []byte) (results []*pipeline.Sightings) {
	now := time.Unix(1e9, 0)
	for i := range n {
		e.add(job{target: krpc.ID(dhttest.Hash(i)), received: now})
	}
	for len(results) < n {
		queries, wait := e.poll(now, nil)
		for _, q := range queries {
			if reply := answer(now, q); reply != nil {
				e.receive(q.addr, reply)
				wait = 0
			}
		}
		for s := e.result(); s != nil; s = e.result() {
			results, wait = append(results, s), 0
		}
		now = now.Add(wait)
	}
	return results
}

func TestLookupsFindEveryPeerThoughAThirdOfTheNodesAreDead(t *testing.T) {
	nodes, swarm := hosts("10.0.0.1:1", 2000), hosts("10.9.0.1:1", 130) // more than one reply holds
	network := simdht.New(nodes, func(krpc.ID) []krpc.Addr { return swarm })
	e := newEngine(nodes[:1], 1000)
	for _, s := range play(e, 30, func(_ time.Time, q query) []byte {
		if node := slices.Index(nodes, q.addr); node%3 != 1 {
			return network.Answer(nil, node, q.message())
		}
		return nil
	}) {
		if len(s.Peers) != len(swarm)*krpc.AddrSize {
			t.Errorf("%x: %d peers from %d nodes", s.Hash, len(s.Peers)/krpc.AddrSize, s.Nodes)
		}
	}
	if e.status.Queries > 30*80 || e.status.Timeouts == 0 || len(e.open)+e.running > 0 {
		t.Errorf("%+v, with %d queries and %d lookups left", e.status, len(e.open), e.running)
	}
}

func TestTheRateHolds(t *testing.T) {
	nodes := hosts("10.0.0.1:1", 300)
	network, perSecond := simdht.New(nodes, func(krpc.ID) []krpc.Addr { return nil }), map[int64]int{}
	play(newEngine(nodes[:1], 200), 100, func(now time.Time, q query) []byte {
		perSecond[now.Unix()]++
		return network.Answer(nil, slices.Index(nodes, q.addr), q.message())
	})
	for second, n := range perSecond {
		if last := perSecond[second+1] == 0; n > 205 || n < 195 && !last {
			t.Errorf("%d queries in second %d", n, second)
		}
	}
}

func TestRepliesAreFollowedOnlyWithinTheRealm(t *testing.T) {
	var listed []krpc.Addr
	for _, text := range []string{
		"11.0.0.2:1", "11.0.0.2:2", "11.0.0.3:0", "127.0.0.2:1", "10.0.0.2:1", "172.16.0.2:1", "192.168.0.2:1", "100.64.0.2:1",
		"169.254.0.2:1", "0.0.0.0:1", "224.0.0.1:1", "255.255.255.255:1", "240.0.0.1:1", "192.0.0.8:1",
	} {
		listed = append(listed, addr(text))
	}
	for _, c := range []struct {
		bootstrap []krpc.Addr
		followed  []krpc.Addr
		peers     int
	}{
		{hosts("11.0.0.1:1", 1), listed[:1], 2},
		{[]krpc.Addr{addr("10.0.0.1:1"), addr("11.0.0.1:1")}, listed[:1], 2},
		{hosts("10.0.0.1:1", 1), listed[4:8], 7},
		{hosts("127.0.0.1:1", 1), listed[3:4], 7},
	} {
		var asked []krpc.Addr
		e := newEngine(c.bootstrap, 1000)
		s := play(e, 1, func(_ time.Time, q query) []byte {
			asked = append(asked, q.addr)
			m := q.message()
			m.Peers = listed
			for i, a := range listed {
				m.Nodes = append(m.Nodes, krpc.Node{ID: krpc.ID{byte(i)}, Addr: a})
			}
			return m.AppendReply(nil)
		})[0]
		want := slices.Sorted(slices.Values(slices.Concat(c.bootstrap, c.followed)))
		if slices.Sort(asked); !slices.Equal(asked, want) || len(s.Peers) != c.peers*krpc.AddrSize || e.status.Barred == 0 {
			t.Errorf("from %x: asked %x, want %x; %d peers", c.bootstrap, asked, want, len(s.Peers)/krpc.AddrSize)
		}
	}
}

func TestJunkAndUnsolicitedRepliesAreCountedAndIgnored(t *testing.T) {
	e := newEngine(hosts("10.0.0.1:1", 1), 1000)
	s := play(e, 1, func(_ time.Time, q query) []byte {
		m := q.message()
		honest := m.AppendReply(nil)
		m.Peers = hosts("10.9.0.1:1", 3)
		e.receive(q.addr, []byte("hello"))
		e.receive(q.addr+1, m.AppendReply(nil))
		e.receive(q.addr, m.AppendQuery(nil))
		m.Transaction[0]++
		e.receive(q.addr, m.AppendReply(nil))
		e.receive(q.addr, honest)
		return honest // again
	})[0]
	if len(s.Peers) > 0 || s.Nodes != 1 || e.status.Junk != 1 || e.status.Unsolicited != 4 || e.status.Replies != 1 {
		t.Errorf("got %+v and %+v", s, e.status)
	}
}

func TestEndlessRepliesEndAtTheLimits(t *testing.T) {
	for _, peersEach := range []int{0, 200} {
		e, n := newEngine(hosts("10.0.0.1:1", 1), 1000), krpc.Addr(0)
		s := play(e, 1, func(_ time.Time, q query) []byte {
			n++
			m, closer := q.message(), q.target
			closer[2], closer[3] = closer[2]^^byte(n>>8), closer[3]^^byte(n)
			m.Nodes, m.Peers = []krpc.Node{{ID: closer, Addr: addr("10.1.0.0:1") + n}}, hosts("10.9.0.1:1", peersEach)
			for i := range m.Peers {
				m.Peers[i] += n
			}
			return m.AppendReply(nil)
		})[0]
		if peers := len(s.Peers) / krpc.AddrSize; peersEach == 0 && n != maxQueries || peersEach > 0 && peers != maxPeers {
			t.Errorf("%d queries and %d peers", n, peers)
		}
	}
}

func TestARouterAloneDoesNotMakeASwarmEmpty(t *testing.T) {
	nodes := hosts("10.0.0.1:1", 20)
	network := simdht.New(nodes, func(krpc.ID) []krpc.Addr { return nil })
	for _, s := range play(newEngine(nodes[:1], 1000), 3, func(_ time.Time, q query) []byte {
		if q.addr != nodes[0] {
			return nil
		}
		return network.Answer(nil, 0, q.message())
	}) {
		if s.Nodes != 0 {
			t.Errorf("got %+v", s)
		}
	}
}

func TestALinkThatFailsDuringALookupGivesTheWholeCountOrNone(t *testing.T) {
	nodes := hosts("10.0.0.1:1", 2000)
	network := simdht.New(nodes, func(krpc.ID) []krpc.Addr { return nil })
	target := krpc.ID(dhttest.Hash(0))
	holders := slices.SortedFunc(slices.Values(network.Nodes), func(a, b krpc.Node) int { return target.Compare(&a.ID, &b.ID) })[:8]
	for _, outage := range []time.Duration{time.Millisecond, 3 * time.Second, 9 * time.Second, time.Hour} {
		for answers := 1; answers < 40; answers++ {
			asked, back := 0, time.Time{}
			s := play(newEngine(nodes[:1], 1000), 1, func(now time.Time, q query) []byte {
				if asked++; asked == answers+1 {
					back = now.Add(outage)
				}
				if now.Before(back) {
					return nil
				}
				m := q.message()
				network.Answer(nil, slices.Index(nodes, q.addr), m)
				if slices.ContainsFunc(holders, func(n krpc.Node) bool { return n.Addr == q.addr }) {
					m.Peers = []krpc.Addr{q.addr} // which no other node knows
				}
				return m.AppendReply(nil)
			})[0]
			if peers := len(s.Peers) / krpc.AddrSize; peers != len(holders) && (s.Nodes > 0 || outage < queryTimeout) {
				t.Errorf("down for %v after %d answers: %d nodes vouch for %d peers", outage, answers, s.Nodes, peers)
			}
		}
	}
}

func TestAnEmptySwarmIsCountedThoughHalfOfTheNodesAreDead(t *testing.T) {
	nodes := hosts("10.0.0.1:1", 2000)
	network := simdht.New(nodes, func(krpc.ID) []krpc.Addr { return nil })
	for _, s := range play(newEngine(nodes[:1], 1000), 50, func(_ time.Time, q query) []byte {
		if node := slices.Index(nodes, q.addr); node%2 == 0 {
			return network.Answer(nil, node, q.message())
		}
		return nil
	}) {
		if s.Nodes == 0 {
			t.Errorf("%x failed", s.Hash)
		}
	}
}

func TestSilenceIsAFailureAndSparesTheBootstrapNode(t *testing.T) {
	e := newEngine(hosts("10.0.0.1:1", 1), 1000)
	for _, s := range play(e, 500, func(time.Time, query) []byte { return nil }) {
		if s.Nodes != 0 {
			t.Fatalf("got %+v", s)
		}
	}
	if e.status.Queries > int64(maxWait/queryTimeout)+1 {
		t.Errorf("%d queries", e.status.Queries)
	}
}
