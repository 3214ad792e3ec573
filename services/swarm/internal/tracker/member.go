package tracker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	reportPeriod = time.Second
	// maxQuiet bounds how long it takes to notice that the tracker has restarted.
	maxQuiet = 3 * time.Second
	// A request is sent again after firstWait, and then after twice as long.
	firstWait = 250 * time.Millisecond
	attempts  = 3
	// resourcesInList keeps a list of whole files within one Ethernet frame.
	resourcesInList = 10
)

var errNoAnswer = errors.New("no tracker answers")

// A Contact is the way to a tracker.
type Contact struct {
	Participant *ops.Participant
	// Address is the tracker's host:port, or "" to ask by multicast.
	Address string
}

// A Self is what a member tells the tracker about.
type Self interface {
	Role() swarmmsg.GreetingRole
	// Addr is where it serves blocks. The tracker takes only the port.
	Addr() netip.AddrPort
	Load() int32
}

// Holdings is the blocks that a member has of each channel.
type Holdings map[content.ID]interval.Set

// A Member keeps a session at the tracker. Whenever that is lost, it logs in and
// reports everything again, which is how a restarted tracker recovers.
type Member struct {
	client *ops.Client[swarmmsg.AnyTrackerRequest, swarmmsg.AnyTrackerReply]
	self   Self
	log    *slog.Logger
	holds  func() Holdings
	kick   bell.Bell

	mu       sync.Mutex // is held during calls
	token    string
	quiet    time.Duration
	called   time.Time
	reported Holdings // nil until the tracker has been sent a list
	load     int32
}

// NewMember returns a member that reports what holds returns. It lasts as long as
// the participant.
func NewMember(to Contact, self Self, holds func() Holdings, log *slog.Logger) (*Member, error) {
	topic := RequestTopic
	if to.Address != "" {
		topic = UDPRequestTopic
	}
	client, err := ops.NewClient[swarmmsg.AnyTrackerRequest, swarmmsg.AnyTrackerReply](to.Participant, topic, ReplyTopic,
		&ops.ClientOptions{Name: strings.ToLower(self.Role().String()), Address: to.Address, Direct: true})
	if err != nil {
		return nil, err
	}
	return &Member{client: client, self: self, log: log, holds: holds, kick: bell.New()}, nil
}

// Run reports changes until ctx ends, and then logs out.
func (m *Member) Run(ctx context.Context) {
	var failed error
	for tick := time.Tick(reportPeriod); ; {
		err := m.Report(ctx)
		if err != nil && failed == nil && ctx.Err() == nil {
			m.log.Warn("cannot report to the tracker, and will keep trying", "error", err)
		}
		failed = err
		select {
		case <-tick:
		case <-m.kick:
		case <-ctx.Done():
			m.logout(context.WithoutCancel(ctx))
			return
		}
	}
}

// Changed has Run report now.
func (m *Member) Changed() { m.kick.Ring() }

func (m *Member) logout(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.token != "" {
		ctx, cancel := context.WithTimeout(ctx, firstWait)
		defer cancel()
		_, _ = m.call(ctx, &swarmmsg.Logout{}) // failing that, the session expires
	}
}

// call asks until it is answered. The tracker is silent to a token that it does not
// know, so silence ends the session.
func (m *Member) call(ctx context.Context, request swarmmsg.AnyTrackerRequest) (swarmmsg.AnyTrackerReply, error) {
	request.AsTrackerRequest().Token, m.called = m.token, time.Now()
	for attempt := range attempts {
		wait, cancel := context.WithTimeout(ctx, firstWait<<attempt)
		reply, err := m.client.Call(wait, request)
		cancel()
		if ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return reply, err
		}
	}
	m.token = ""
	return nil, errNoAnswer
}

// ask is call, for a request whose answer is yes or no.
func (m *Member) ask(ctx context.Context, request swarmmsg.AnyTrackerRequest) error {
	_, err := m.call(ctx, request)
	return err
}

func (m *Member) login(ctx context.Context) error {
	login := &swarmmsg.Login{Port: int32(m.self.Addr().Port()), Origin: m.self.Role() == swarmmsg.GreetingRoleOrigin, Padding: strings.Repeat(".", loginPadding)}
	var request swarmmsg.AnyLogin = login
	if m.self.Role() == swarmmsg.GreetingRoleCache {
		request = &swarmmsg.CacheRegister{Login: *login}
	}
	reply, err := m.call(ctx, request)
	if challenge, ok := reply.(*swarmmsg.Challenge); ok {
		request.AsLogin().Cookie = challenge.Cookie
		reply, err = m.call(ctx, request)
	}
	welcome, ok := reply.(*swarmmsg.Welcome)
	if err != nil {
		return err
	} else if !ok {
		return errors.New("the tracker did not accept its own cookie: are two of them answering?")
	}
	m.token, m.reported, m.load = welcome.Token, nil, -1
	m.quiet = min(time.Duration(welcome.IdleMs)*time.Millisecond/4, maxQuiet)
	return nil
}

// Report brings the tracker up to date.
func (m *Member) Report(ctx context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.token == "" {
		if err := m.login(ctx); err != nil {
			return err
		}
	}
	holdings := m.holds()
	if err := m.list(ctx, holdings); err != nil {
		return err
	}
	for id := range m.reported {
		if err := m.update(ctx, id, holdings); err != nil {
			return err
		}
	}
	if load := m.self.Load(); m.self.Role() == swarmmsg.GreetingRoleCache && load != m.load {
		m.load = load
		return m.ask(ctx, &swarmmsg.CacheUpdate{Load: load})
	}
	if time.Since(m.called) >= m.quiet {
		return m.ask(ctx, &swarmmsg.Report{})
	}
	return nil
}

// list reports the channels that the tracker has not been told of.
func (m *Member) list(ctx context.Context, holdings Holdings) error {
	if m.reported == nil {
		if err := m.ask(ctx, &swarmmsg.ResourceList{Reset: true}); err != nil {
			return err
		}
		m.reported = Holdings{}
	}
	fresh := slices.DeleteFunc(slices.Collect(maps.Keys(holdings)), func(id content.ID) bool {
		_, known := m.reported[id]
		return known
	})
	for ids := range slices.Chunk(fresh, resourcesInList) {
		list, told := &swarmmsg.ResourceList{}, Holdings{}
		for _, id := range ids {
			told[id] = holdings[id].Limit(maxSpans)
			list.Resources = append(list.Resources, swarmmsg.Resource{Channel: id.String(), Blocks: told[id].Pairs()})
		}
		if err := m.ask(ctx, list); err != nil {
			return err
		}
		maps.Copy(m.reported, told)
	}
	return nil
}

func (m *Member) update(ctx context.Context, id content.ID, holdings Holdings) error {
	blocks, held := holdings[id]
	told := m.reported[id]
	if blocks = blocks.Limit(maxSpans); !held {
		delete(m.reported, id)
		return m.ask(ctx, &swarmmsg.DeleteResource{Channel: id.String()})
	} else if slices.Equal(blocks, told) {
		return nil
	}
	m.reported[id] = blocks
	return m.ask(ctx, &swarmmsg.Report{Channel: id.String(), Add: blocks.Subtract(told).Pairs(), Remove: told.Subtract(blocks).Pairs()})
}

// Peers is where a channel may be fetched, the best first.
type Peers struct{ Nodes, Caches, Origins []netip.AddrPort }

// Peers asks where to fetch a block, or any block if that is negative. A node joins
// the channel by asking; a cache is told only of origins.
func (m *Member) Peers(ctx context.Context, id content.ID, block int64) (Peers, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.token == "" {
		if err := m.login(ctx); err != nil {
			return Peers{}, err
		}
	}
	need := swarmmsg.NeedPeers{Channel: id.String(), Block: block}
	var request swarmmsg.AnyTrackerRequest = &need
	if _, joined := m.reported[id]; m.self.Role() == swarmmsg.GreetingRoleCache {
		request = &swarmmsg.CacheNeedPeers{NeedPeers: need}
	} else if !joined {
		request = &swarmmsg.RequestResource{NeedPeers: need}
	}
	reply, err := m.call(ctx, request)
	peers, ok := reply.(*swarmmsg.Peers)
	if err != nil {
		return Peers{}, err
	} else if !ok {
		return Peers{}, fmt.Errorf("the tracker answered with a %v", reply.OPSType())
	}
	return Peers{addrsOf(peers.Nodes, nodesInReply), addrsOf(peers.Caches, cachesInReply), addrsOf(peers.Origins, originsInReply)}, nil
}

func addrsOf(endpoints []int64, most int) (addrs []netip.AddrPort) {
	for _, e := range endpoints[:min(len(endpoints), most)] {
		addrs = append(addrs, endpoint(e).addrPort())
	}
	return addrs
}
