package node

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

const (
	searchPeriod = 100 * time.Millisecond
	// starvedAfter this long without a block, a node tries every address it has.
	starvedAfter = time.Second
	// The pause between questions to the tracker doubles up to the first of these,
	// or to the second while the node is starved.
	longestPause, starvedPause = 10 * time.Second, time.Second
	// A broadcast has a block every 2 s, so after offAir with none it is not on.
	offAir = 3 * time.Second
	// wantedNodes is how many other nodes a node dials.
	wantedNodes = 16
)

// A search finds a node's peers. It goes on with those it knows while the tracker
// is away.
type search struct {
	*Node
	known      tracker.Peers
	trackerErr error
	asked      time.Time
	pause      time.Duration

	fetched, next int64
	advanced      time.Time
	warned        bool
}

func (s *search) run(ctx context.Context) {
	s.advanced = time.Now()
	for tick := time.Tick(searchPeriod); ; {
		s.step(ctx)
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func (s *search) step(ctx context.Context) {
	stats := s.Stats()
	if stats.Fetched() != s.fetched || stats.Next != s.next || stats.Complete() || stats.HeldBack {
		s.fetched, s.next, s.advanced = stats.Fetched(), stats.Next, time.Now()
	}
	if stats.Complete() && !s.channel.ID.Live {
		return
	}
	idle := time.Since(s.advanced)
	if s.opts.Patience > 0 && idle > s.opts.Patience {
		s.stop(fmt.Errorf("no block has come for %v: %w", s.opts.Patience, s.diagnose(stats)))
		return
	}
	if err := overdue(stats); err != nil && idle > offAir && !s.warned {
		s.host.Log.Warn("waiting for the next broadcast", "why", err)
		s.warned = true
	}
	starved := idle > starvedAfter
	if starved {
		s.pause = min(s.pause, starvedPause)
	}
	if time.Since(s.asked) >= s.pause {
		s.ask(ctx, stats)
	}
	s.connect(ctx, stats.Nodes, starved)
}

func (s *search) ask(ctx context.Context, stats exchange.Stats) {
	block := stats.Next
	if s.channel.ID.Live {
		block = -1 // reports are older than the block that is wanted
	}
	var peers tracker.Peers
	if peers, s.trackerErr = s.member.Peers(ctx, s.channel.ID, block); s.trackerErr == nil {
		s.known = peers
	}
	s.asked, s.pause = time.Now(), min(max(2*s.pause, searchPeriod), longestPause)
}

func (s *search) connect(ctx context.Context, nodes int, starved bool) {
	connect := func(addr netip.AddrPort) bool { return s.channel.Connect(ctx, addr) }
	if nodes < wantedNodes || starved && nodes < 2*wantedNodes {
		for _, addr := range s.known.Nodes {
			connect(addr)
		}
	}
	for _, addr := range slices.Concat(s.known.Caches, s.known.Origins) {
		if connect(addr) && !starved {
			break
		}
	}
}

// overdue says so if all that a node has seen of a live channel is too old to join.
func overdue(stats exchange.Stats) error {
	if stats.Signed == 0 || stats.Next > 0 {
		return nil
	}
	return fmt.Errorf("the newest broadcast was last on air %v ago, if the source's clock and this one agree; --since takes one that is over",
		time.Since(time.UnixMicro(stats.Signed)).Round(time.Second))
}

func (s *search) diagnose(stats exchange.Stats) error {
	switch err := overdue(stats); {
	case err != nil:
		return err
	case s.trackerErr != nil:
		return s.trackerErr
	case len(s.known.Origins) == 0:
		return errors.New("the tracker knows no origin of this channel")
	case stats.Peers == 0 && stats.Trouble != nil:
		return stats.Trouble
	}
	return errors.New("no peer offers the next one")
}
