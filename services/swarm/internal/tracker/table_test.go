package tracker

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

var channelName = content.ID{}.String()

// A scene is a table and a clock. No packet is sent to any of its addresses.
type scene struct {
	*Table
	t   testing.TB
	now time.Time
}

type client struct {
	*scene
	from  netip.AddrPort
	token string
}

func newScene(t testing.TB, opts Options) *scene { return &scene{NewTable(opts), t, time.Unix(1e9, 0)} }

func (s *scene) tryLogin(ip string, request swarmmsg.AnyLogin) (*client, error) {
	c, login := &client{scene: s, from: netip.AddrPortFrom(netip.MustParseAddr(ip), 999)}, request.AsLogin()
	login.Port, login.Padding = max(login.Port, 1), strings.Repeat(".", loginPadding)
	login.Cookie = c.ask(request).(*swarmmsg.Challenge).Cookie
	reply, err := s.Handle(s.now, c.from, request)
	if err == nil {
		c.token = reply.(*swarmmsg.Welcome).Token
	}
	return c, err
}

func (s *scene) login(ip string, request swarmmsg.AnyLogin) *client {
	c, err := s.tryLogin(ip, request)
	if err != nil {
		s.t.Fatal(err)
	}
	return c
}

func (s *scene) node(ip string, blocks ...int64) *client {
	c := s.login(ip, &swarmmsg.Login{})
	c.ask(&swarmmsg.Report{Channel: channelName, Add: blocks})
	return c
}

func (c *client) try(request swarmmsg.AnyTrackerRequest) (swarmmsg.AnyTrackerReply, error) {
	request.AsTrackerRequest().Token = c.token
	return c.Handle(c.now, c.from, request)
}

func (c *client) ask(request swarmmsg.AnyTrackerRequest) swarmmsg.AnyTrackerReply {
	reply, err := c.try(request)
	if err != nil {
		c.t.Fatalf("%T: %v", request, err)
	}
	return reply
}

func (c *client) peers(block int64) *swarmmsg.Peers {
	return c.ask(&swarmmsg.NeedPeers{Channel: channelName, Block: block}).(*swarmmsg.Peers)
}

func lists(t *testing.T, endpoints []int64, want ...string) {
	t.Helper()
	if got := addrsOf(endpoints, nodesInReply); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHoldersComeFirstAndAmongThemTheNearest(t *testing.T) {
	s := newScene(t, Options{Netblocks: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("10.1.0.0/16")}})
	far, near, nearEmpty, asker := s.node("10.2.0.1", 0, 10), s.node("10.1.0.1", 5, 6), s.node("10.1.0.2"), s.node("10.1.0.3", 0, 10)
	s.node("127.0.0.1", 0, 10) // of no use from elsewhere
	s.login("10.9.0.1", &swarmmsg.Login{Origin: true}).ask(&swarmmsg.ResourceList{Resources: []swarmmsg.Resource{{Channel: channelName, Blocks: []int64{0, 10}}}})
	lists(t, asker.peers(5).Nodes, "10.1.0.1:1", "10.2.0.1:1", "10.1.0.2:1")
	lists(t, asker.peers(5).Origins, "10.9.0.1:1")

	nearEmpty.ask(&swarmmsg.DeleteResource{Channel: channelName})
	near.ask(&swarmmsg.Report{Channel: channelName, Add: []int64{6, 9}, Remove: []int64{5, 7}})
	lists(t, asker.peers(6).Nodes, "10.2.0.1:1", "10.1.0.1:1")
	lists(t, asker.peers(7).Nodes, "10.1.0.1:1", "10.2.0.1:1")
	near.ask(&swarmmsg.Report{Channel: channelName, Reset: true})
	lists(t, asker.peers(7).Nodes, "10.2.0.1:1", "10.1.0.1:1")
	far.ask(&swarmmsg.Logout{})
	near.ask(&swarmmsg.ResourceList{Reset: true})
	lists(t, asker.peers(7).Nodes)
	near.ask(&swarmmsg.RequestResource{NeedPeers: swarmmsg.NeedPeers{Channel: channelName}})
	lists(t, asker.peers(7).Nodes, "10.1.0.1:1")
}

func TestTheLeastLoadedCacheComesFirst(t *testing.T) {
	s := newScene(t, Options{})
	a, b, asker := s.login("10.0.0.1", &swarmmsg.CacheRegister{}), s.login("10.0.0.2", &swarmmsg.CacheRegister{}), s.node("10.0.0.3")
	a.ask(&swarmmsg.CacheUpdate{Load: 5})
	lists(t, asker.peers(0).Caches, "10.0.0.2:1", "10.0.0.1:1")
	b.ask(&swarmmsg.CacheUpdate{Load: 6})
	lists(t, asker.peers(0).Caches, "10.0.0.1:1", "10.0.0.2:1")
	a.ask(&swarmmsg.Logout{})
	lists(t, asker.peers(0).Caches, "10.0.0.2:1")
}

func TestSessions(t *testing.T) {
	s := newScene(t, Options{MaxSessions: 2, MaxPerHost: 1})
	first := s.node("10.0.0.1")
	if _, err := s.tryLogin("10.0.0.1", &swarmmsg.Login{}); !errors.Is(err, ops.ErrNoReply) {
		t.Errorf("a repeated login: %v", err)
	}
	s.now = s.now.Add(silence)
	if again := s.login("10.0.0.1", &swarmmsg.Login{}); again.token != first.token {
		t.Error("a later login made a second session")
	}
	_, sameHost := s.tryLogin("10.0.0.1", &swarmmsg.Login{Port: 2})
	second := s.node("10.0.0.2")
	_, third := s.tryLogin("10.0.0.3", &swarmmsg.Login{})
	for _, err := range []error{sameHost, third} {
		if err == nil || !strings.Contains(err.Error(), "the tracker is full") {
			t.Errorf("past a limit: %v", err)
		}
	}
	if _, err := (&client{s, second.from, first.token}).try(&swarmmsg.Logout{}); !errors.Is(err, ops.ErrNoReply) {
		t.Errorf("a token from another address: %v", err)
	}

	s.now = s.now.Add(DefaultIdle)
	second.ask(&swarmmsg.Report{})
	if s.Expire(s.now.Add(time.Second)); s.Stats().Sessions != 1 || s.Stats().Edges != 1 {
		t.Errorf("with one idle: %+v", s.Stats())
	}
	if s.Expire(s.now.Add(time.Hour)); len(s.byKey)+len(s.perHost)+len(s.graph.channels) > 0 {
		t.Errorf("with all idle: %+v", s.Stats())
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	c := newScene(t, Options{}).node("10.0.0.1")
	for _, request := range []swarmmsg.AnyTrackerRequest{
		&swarmmsg.Report{Channel: "../../file"},
		&swarmmsg.Report{Channel: channelName, Add: []int64{5, 1}},
		&swarmmsg.ResourceList{Resources: make([]swarmmsg.Resource, 65)},
		&swarmmsg.NeedPeers{},
		&swarmmsg.CacheUpdate{},
		&swarmmsg.TrackerRequest{},
	} {
		if _, err := c.try(request); err == nil || errors.Is(err, ops.ErrNoReply) {
			t.Errorf("%+v: %v", request, err)
		}
	}
}
