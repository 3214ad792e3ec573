package stream

import (
	"slices"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
)

func withHistory(depth int) func(*SenderConfig) {
	return func(c *SenderConfig) { c.HistoryDepth = depth }
}

func TestEachKeyComesOnceWheneverTheReceiverStarts(t *testing.T) {
	for _, reliable := range []bool{true, false} {
		for _, keys := range [][]keyfile.Key{nil, {{1}}} {
			w := newWorld(t, 1, reliable, keys...)
			w.newSub()
			p := w.newPub(withHistory(1))
			for key := range 4 {
				p.write(1, 50, key)
				w.run(us + time.Duration(key)*10*us)
				w.newSub()
			}
			w.run(time.Minute)
			late := w.newSub()
			w.run(time.Minute)
			for _, s := range w.subs {
				s.expect(p, 0, 4, 0)
			}
			if early := w.subs[0].of(p).history; len(early) != 0 || len(late.of(p).history) != 4 {
				t.Errorf("history %v before and %v after", early, late.of(p).history)
			}
		}
	}
}

func TestHistoryThenLiveUnderLoss(t *testing.T) {
	w := newWorld(t, 2, true)
	p := w.newPub(withHistory(2))
	p.write(3, 10, 0)
	p.write(1, 300_000, 1)
	p.write(3, 2000, 2)
	w.run(time.Minute)
	w.loss = 0.2
	subs := w.newSubs(2 * maxTransfers)
	p.write(100, 100, 3)
	for _, s := range subs {
		s.expect(p, 10*time.Second, 105, 0)
		if got := s.of(p).history; !slices.Equal(got, []uint64{1, 2, 3, 5, 6}) {
			t.Fatalf("history %v", got)
		}
	}
}

func TestHistoryOfManyKeysToASlowUser(t *testing.T) {
	const keys = 100_000
	w := newWorld(t, 3, true)
	p := w.newPub(withHistory(1))
	for key := range keys {
		p.samples = append(p.samples, sample{200, key})
	}
	p.step()
	w.run(time.Minute)
	s := w.newSub()
	s.limit(100_000)
	s.consumeEvery(200*ms, 100_000)
	p.write(1, 10, keys)
	s.expect(p, 2*time.Minute, keys+1, 0)
	if p.Stats().MembersDropped != 0 {
		t.Errorf("events %v", p.events)
	}
}

func TestAnnounceBringsHistoryAtOnce(t *testing.T) {
	w := newWorld(t, 7, true)
	p := w.newPub(withHistory(1))
	p.write(1, 10, 0)
	w.run(time.Minute + idleBeat/3)
	s := w.newSub()
	p.Announce(w.now)
	p.step()
	s.expect(p, ms, 1, 0)
}

func TestLifespanExpiresHistory(t *testing.T) {
	w := newWorld(t, 4, true)
	p := w.newPub(withHistory(5), func(c *SenderConfig) { c.Lifespan = 10 * time.Second })
	p.write(2, 10, 0)
	w.run(8 * time.Second)
	p.write(1, 10, 0)
	w.run(3 * time.Second)
	w.newSub().expect(p, 2*time.Second, 1, 0)
	w.run(time.Minute)
	if p.history.bytes != 0 || len(p.history.keys) != 0 {
		t.Errorf("%d bytes are left", p.history.bytes)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	w := newWorld(t, 5, true)
	p := w.newPub(withHistory(1), func(c *SenderConfig) { c.HistoryBytes = 100_000 })
	for key := range 1000 {
		p.write(1, 1000, key)
	}
	w.run(time.Minute)
	evicted := p.Stats().HistoryEvicted
	if p.history.bytes > 100_000 || evicted < 900 || p.saw(HistoryFull) != 1 {
		t.Fatalf("%d bytes after %d were evicted; %v", p.history.bytes, evicted, p.events)
	}
	w.newSub().expect(p, 2*time.Second, 1000-evicted, 0)
}

func TestHistoryWaitsForProofOfTheAddress(t *testing.T) {
	w := newWorld(t, 6, true)
	p := w.newPub(withHistory(1))
	p.write(1, 100_000, 0)
	w.run(time.Minute)
	w.drop = func(h *header, _, _ *host) bool { return h.kind == kindWelcome }
	w.tap = func(h *header, _ []byte) {
		if h.flags&flagHistory != 0 {
			t.Fatal("history was sent to an address that never answered")
		}
	}
	w.newSub()
	w.run(time.Minute)
	if p.saw(Joined) == 0 {
		t.Error("nobody joined")
	}
}

func TestHistoryMendsTheStateOfAReceiverThatWasAway(t *testing.T) {
	// After the shorter time it has been dropped, but still takes itself for a member.
	for i := range 8 {
		keys, away := [][]keyfile.Key{nil, {{1}}}[i&1], []time.Duration{8 * time.Second, time.Minute}[i>>1&1]
		w := newWorld(t, 8, true, keys...)
		s, p := w.newSub(func(c *ReceiverConfig) { c.Passive = i >= 4 }), w.newPub(withHistory(1))
		p.write(1, 10, 0)
		s.expect(p, time.Second, 1, 0)
		s.cutOff = true
		p.write(3, 10, 1)
		p.write(1, 100_000, 2)
		w.run(away)
		s.cutOff = false
		s.expect(p, 2*time.Second, 3, 2)
		p.write(1, 10, 0)
		s.expect(p, time.Second, 4, 2)
		if got := s.of(p).history; !slices.Equal(got, []uint64{3, 4}) {
			t.Errorf("history %v", got)
		}
	}
}
