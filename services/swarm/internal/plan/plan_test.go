package plan

import (
	"slices"
	"testing"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

var span = interval.Range

func planOf(peers ...*Peer) *Plan { return &Plan{peers: peers} }

func same(t *testing.T, what string, got, want interval.Set) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestFilesGoRarestFirstAndStreamsInOrder(t *testing.T) {
	for _, c := range []struct {
		want  Want
		asked interval.Set
	}{
		{Want{Rarest: span(0, 100), Depth: 4}, span(50, 54)},
		{Want{Earliest: span(0, 100), Depth: 4}, span(0, 4)},
	} {
		all := &Peer{Offer: span(0, 100)}
		planOf(all, &Peer{Offer: span(0, 50)}, &Peer{Offer: span(54, 100)}).Fill(all, c.want)
		same(t, "asked", all.Asked, c.asked)
	}
}

func TestTheOriginIsAskedOnlyForThisNodesShareOfWhatNobodyElseHas(t *testing.T) {
	origin, other := &Peer{Role: swarmmsg.GreetingRoleOrigin, Offer: span(0, 8)}, &Peer{Host: 1, Offer: span(0, 4)}
	pl, want := planOf(origin, other), Want{Earliest: span(0, 8), Depth: 8}
	pl.Fill(origin, want)
	same(t, "at first", origin.Asked, interval.Of(4).Merge(interval.Of(6)))
	for range pl.ripening {
		pl.Tick(want)
	}
	pl.Fill(origin, want)
	same(t, "once the other has not fetched its share", origin.Asked, span(4, 8))
}

func TestASlowPeersBlocksAreAskedElsewhereAndThenTrimmed(t *testing.T) {
	slow, origin := &Peer{Offer: span(0, 2)}, &Peer{Role: swarmmsg.GreetingRoleOrigin, Offer: span(0, 2)}
	pl, want := planOf(slow, origin), Want{Earliest: span(0, 2), Depth: 8}
	pl.Fill(slow, want)
	for range slowTicks {
		pl.Fill(origin, want)
		same(t, "too soon", origin.Asked, nil)
		pl.Tick(want)
	}
	pl.Fill(origin, want)
	same(t, "the origin", origin.Asked, span(0, 2))
	pl.Delivered(origin, 0)
	same(t, "the slow peer", slow.Asked, span(1, 2))
}

func TestALiveChannelMovesByVerifiedBlocksAlone(t *testing.T) {
	live, liar, place := &Live{Backlog: content.RingBlocks}, &Peer{Offer: interval.Of(1 << 50)}, content.Place{First: 1000}
	same(t, "before any block", live.Want(View{}, liar).Earliest, nil)
	same(t, "the probe", live.Want(View{}, liar).Probe, liar.Offer)
	live.Admit(View{}, 1010, place)
	same(t, "from the start", live.Want(View{}, liar).Earliest, span(1000, 1000+Window))
	for range gapTicks {
		live.Tick(View{}, liar.Offer)
	}
	if next := live.Next(View{}); next != 1000 {
		t.Errorf("a claim moved the channel to %d", next)
	}

	live.Admit(View{}, 9005, content.Place{First: 9000})
	for range gapTicks {
		live.Tick(View{}, span(9000, 9006))
	}
	same(t, "a new broadcast", live.Want(View{}, liar).Earliest, span(9000, 9000+Window))
	same(t, "with a reader behind", live.Want(View{Demand: interval.Of(9010 - content.RingBlocks)}, liar).Earliest, span(9000, 9010))
}

func TestPeersThatComeAndGoCannotKeepANodeFromTheOrigin(t *testing.T) {
	origin := &Peer{Role: swarmmsg.GreetingRoleOrigin, Offer: span(0, 1)}
	pl, want := planOf(origin), Want{Earliest: span(0, 1), Depth: 8}
	for range slowTicks + 1 {
		idler := &Peer{Offer: span(0, 1)}
		pl.Add(idler)
		pl.Fill(idler, want)
		pl.Tick(want)
		pl.Fill(origin, want)
		pl.Remove(idler)
	}
	same(t, "the origin", origin.Asked, span(0, 1))
}

func TestTheNextBroadcastIsFollowedAtOnce(t *testing.T) {
	live, ended := &Live{Backlog: content.RingBlocks}, View{Held: span(0, 1), End: 1}
	live.Admit(View{}, 0, content.Place{Last: true})
	if !live.Admit(ended, 9005, content.Place{First: 9000}) || live.Next(ended) != 9000 {
		t.Errorf("the next block is %d", live.Next(ended))
	}
}

func TestACacheGetsTimeToOfferWhatTheOriginHasJustAnnounced(t *testing.T) {
	origin := &Peer{Role: swarmmsg.GreetingRoleOrigin, Offer: span(0, 3)}
	cache := &Peer{Role: swarmmsg.GreetingRoleCache, Offer: span(0, 1)}
	pl, want := planOf(origin, cache), Want{Earliest: span(1, 3), Depth: 8}
	pl.Tick(want)
	pl.Fill(origin, want)
	same(t, "at first", origin.Asked, nil)
	cache.Offer = span(0, 2)
	pl.Tick(want)
	pl.Fill(origin, want)
	same(t, "what the cache still does not offer", origin.Asked, interval.Of(2))
}

func TestOnlyABlockOfThePresentChoosesTheBroadcast(t *testing.T) {
	live, replayer := &Live{Backlog: content.RingBlocks, Since: 5000}, &Peer{Offer: span(1000, 1011)}
	if live.Admit(View{}, 1010, content.Place{First: 1000, Signed: 4999, Last: true}) {
		t.Error("an earlier broadcast is taken")
	}
	want := live.Want(View{}, replayer)
	same(t, "of the earlier broadcast", want.Earliest.Merge(want.Probe), nil)
	live.Admit(View{}, 4100, content.Place{First: 4000, Signed: 5000})
	if !live.Admit(View{}, 4000, content.Place{First: 4000, Signed: 4000}) || live.Admit(View{}, 1000, content.Place{First: 1000}) {
		t.Error("the present broadcast, and no other, must be taken from its start")
	}
}
