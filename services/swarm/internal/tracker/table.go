// Package tracker tells nodes where to fetch. A [Table] is the tracker's whole
// logic, with no I/O; a [Server] puts one on the network; a [Member] is its client.
package tracker

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// The defaults of [Options].
const (
	DefaultMaxSessions = 200_000
	DefaultMaxPerHost  = 1024
	DefaultIdle        = 30 * time.Second
)

const (
	// silence is how long after a Welcome a repeated login is ignored.
	silence = time.Second
	// loginPadding is more than a Challenge can hold that its request did not.
	loginPadding = 256
	cookiePeriod = time.Minute
	maxCaches    = 1024
)

// Options are the settings of a tracker. Zero means the default.
type Options struct {
	// MaxSessions bounds all sessions, and MaxPerHost those of one IP address.
	MaxSessions, MaxPerHost int
	// Idle is how long a session outlives its last request.
	Idle time.Duration
	// Netblocks are networks whose members are near one another. An address
	// belongs to the smallest that holds it.
	Netblocks []netip.Prefix
}

// Stats are a tracker's counts.
type Stats struct {
	Sessions, Caches, Channels, Edges int
	// Requests counts all of them, also those that were Refused or Ignored.
	Requests, Refused, Ignored, Expired int64
}

// A sessionKey is where requests come from, and the port on which blocks are served.
type sessionKey struct {
	source netip.AddrPort
	port   uint16
}

type session struct {
	sessionKey
	token           string
	addr            endpoint
	role            swarmmsg.GreetingRole
	netblock        int // an index from 1, or 0 for none
	load            int32
	welcomed, heard time.Time
	edges           roster
}

// A Table is the sessions of a tracker and what they hold. It is not safe for
// concurrent use.
type Table struct {
	opts    Options
	secret  []byte
	byToken map[string]*session
	byKey   map[sessionKey]*session
	perHost map[netip.Addr]int
	caches  []*session // the least loaded first
	graph   graph
	stats   Stats
}

// NewTable returns a table with no sessions.
func NewTable(opts Options) *Table {
	opts.MaxSessions = cmp.Or(opts.MaxSessions, DefaultMaxSessions)
	opts.MaxPerHost = cmp.Or(opts.MaxPerHost, DefaultMaxPerHost)
	opts.Idle = cmp.Or(opts.Idle, DefaultIdle)
	opts.Netblocks = slices.SortedFunc(slices.Values(opts.Netblocks), func(a, b netip.Prefix) int { return b.Bits() - a.Bits() })
	return &Table{
		opts: opts, secret: []byte(rand.Text()),
		byToken: map[string]*session{}, byKey: map[sessionKey]*session{}, perHost: map[netip.Addr]int{},
		graph: graph{channels: map[content.ID]*channel{}, edges: map[ends]*edge{}, maxEdges: edgesPerSession*opts.MaxSessions + MaxChannels},
	}
}

// Stats returns the present counts.
func (t *Table) Stats() Stats {
	s := t.stats
	s.Sessions, s.Caches, s.Channels, s.Edges = len(t.byToken), len(t.caches), len(t.graph.channels), len(t.graph.edges)
	return s
}

// Handle answers a request. A nil reply is a plain yes, and an error is a refusal
// or [ops.ErrNoReply]. All that an address can get before it has shown that it
// receives is a Challenge.
func (t *Table) Handle(now time.Time, from netip.AddrPort, request swarmmsg.AnyTrackerRequest) (reply swarmmsg.AnyTrackerReply, err error) {
	s := t.byToken[request.AsTrackerRequest().Token]
	if login, ok := request.(swarmmsg.AnyLogin); ok {
		reply, err = t.login(now, from, login)
	} else if s == nil || s.source != from {
		err = ops.ErrNoReply
	} else if err = request.Validate(); err == nil {
		s.heard = now
		reply, err = t.serve(s, request)
	}
	if t.stats.Requests++; errors.Is(err, ops.ErrNoReply) {
		t.stats.Ignored++
	} else if err != nil {
		t.stats.Refused++
	}
	return reply, err
}

func (t *Table) cookie(from netip.AddrPort, at time.Time) string {
	mac := hmac.New(sha256.New, t.secret)
	fmt.Fprint(mac, from, at.Truncate(cookiePeriod).Unix())
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

func (t *Table) login(now time.Time, from netip.AddrPort, request swarmmsg.AnyLogin) (swarmmsg.AnyTrackerReply, error) {
	login, fresh := request.AsLogin(), t.cookie(from, now)
	if given := []byte(login.Cookie); !hmac.Equal(given, []byte(fresh)) && !hmac.Equal(given, []byte(t.cookie(from, now.Add(-cookiePeriod)))) {
		if len(login.Padding) < loginPadding {
			return nil, ops.ErrNoReply
		}
		return &swarmmsg.Challenge{Cookie: fresh}, nil
	}
	if err := request.Validate(); err != nil {
		return nil, err
	}
	key := sessionKey{from, uint16(login.Port)}
	s := t.byKey[key]
	if s == nil {
		var err error
		if s, err = t.open(key, roleOf(request)); err != nil {
			return nil, err
		}
	} else if now.Sub(s.welcomed) < silence {
		return nil, ops.ErrNoReply
	}
	s.welcomed, s.heard = now, now
	return &swarmmsg.Welcome{Token: s.token, IdleMs: int32(min(t.opts.Idle, 24*time.Hour).Milliseconds())}, nil
}

func roleOf(login swarmmsg.AnyLogin) swarmmsg.GreetingRole {
	if _, ok := login.(*swarmmsg.CacheRegister); ok {
		return swarmmsg.GreetingRoleCache
	} else if login.AsLogin().Origin {
		return swarmmsg.GreetingRoleOrigin
	}
	return swarmmsg.GreetingRoleNode
}

func (t *Table) open(key sessionKey, role swarmmsg.GreetingRole) (*session, error) {
	ip := key.source.Addr()
	switch {
	case len(t.byToken) >= t.opts.MaxSessions:
		return nil, fmt.Errorf("the tracker is full: its limit of sessions is %d", t.opts.MaxSessions)
	case t.perHost[ip] >= t.opts.MaxPerHost:
		return nil, fmt.Errorf("the tracker is full: its limit of sessions from %v is %d", ip, t.opts.MaxPerHost)
	case role == swarmmsg.GreetingRoleCache && len(t.caches) >= maxCaches:
		return nil, fmt.Errorf("the tracker is full: its limit of caches is %d", maxCaches)
	}
	s := &session{
		sessionKey: key, token: rand.Text(), addr: endpointOf(ip, key.port), role: role,
		netblock: 1 + slices.IndexFunc(t.opts.Netblocks, func(p netip.Prefix) bool { return p.Contains(ip) }),
	}
	t.byToken[s.token], t.byKey[key] = s, s
	if t.perHost[ip]++; role == swarmmsg.GreetingRoleCache {
		t.setLoad(s, 0)
	}
	return s, nil
}

func (t *Table) setLoad(cache *session, load int32) {
	t.forgetCache(cache)
	cache.load = load
	at, _ := slices.BinarySearchFunc(t.caches, load, func(s *session, load int32) int { return cmp.Compare(s.load, load) })
	t.caches = slices.Insert(t.caches, at, cache)
}

func (t *Table) forgetCache(s *session) {
	t.caches = slices.DeleteFunc(t.caches, func(c *session) bool { return c == s })
}

func (t *Table) close(s *session) {
	t.graph.leaveAll(s)
	delete(t.byToken, s.token)
	delete(t.byKey, s.sessionKey)
	ip := s.source.Addr()
	if t.perHost[ip]--; t.perHost[ip] == 0 {
		delete(t.perHost, ip)
	}
	if s.role == swarmmsg.GreetingRoleCache {
		t.forgetCache(s)
	}
}

// Expire closes the sessions that have been idle for too long.
func (t *Table) Expire(now time.Time) {
	for _, s := range t.byToken {
		if now.Sub(s.heard) > t.opts.Idle {
			t.close(s)
			t.stats.Expired++
		}
	}
}

func (t *Table) serve(s *session, request swarmmsg.AnyTrackerRequest) (swarmmsg.AnyTrackerReply, error) {
	switch r := request.(type) {
	case swarmmsg.AnyNeedPeers:
		return t.peers(s, r)
	case *swarmmsg.Report:
		if r.Channel == "" {
			return nil, nil
		}
		return nil, t.graph.report(s, r)
	case *swarmmsg.ResourceList:
		return nil, t.graph.list(s, r)
	case *swarmmsg.DeleteResource:
		id, err := content.ParseID(r.Channel)
		if e := t.graph.find(s, id); err == nil && e != nil {
			t.graph.leave(e)
		}
		return nil, err
	case *swarmmsg.CacheUpdate:
		if s.role != swarmmsg.GreetingRoleCache {
			return nil, errors.New("only a cache reports its load")
		}
		t.setLoad(s, r.Load)
		return nil, nil
	case *swarmmsg.Logout:
		t.close(s)
		return nil, nil
	}
	return nil, errors.New("the tracker does not know this kind of request")
}

func (t *Table) peers(asker *session, request swarmmsg.AnyNeedPeers) (swarmmsg.AnyTrackerReply, error) {
	need := request.AsNeedPeers()
	id, err := content.ParseID(need.Channel)
	if _, joins := request.(*swarmmsg.RequestResource); joins && err == nil {
		_, err = t.graph.join(asker, id)
	}
	if err != nil {
		return nil, err
	}
	reply := &swarmmsg.Peers{Origins: t.graph.origins(id, asker, need.Block)}
	if _, fromCache := request.(*swarmmsg.CacheNeedPeers); !fromCache {
		reply.Nodes = t.graph.nodes(id, asker, need.Block)
		for _, cache := range t.caches {
			if len(reply.Caches) == cachesInReply {
				break
			}
			if asker.addr.reaches(cache.addr) {
				reply.Caches = append(reply.Caches, int64(cache.addr))
			}
		}
	}
	return reply, nil
}
