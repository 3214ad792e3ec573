package stream

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
)

var (
	seeds     = flag.Uint64("seeds", 400, "how many seeds TestSimulation runs")
	firstSeed = flag.Uint64("first-seed", 0, "the seed that TestSimulation starts with")
)

func TestSimulation(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		simulate(seeded{t, seed}, seed)
	}
}

// seeded names the seed in a failure.
type seeded struct {
	testing.TB
	seed uint64
}

func (s seeded) Fatalf(format string, args ...any) {
	s.Helper()
	s.TB.Fatalf("-first-seed %d: %s", s.seed, fmt.Sprintf(format, args...))
}

// A story is one random history of a topic: a time of trouble, then a calm in
// which everything must be accounted for.
type story struct {
	*world
	length, stall time.Duration
	depth         int
	maxLag        uint64
	budget        int // the bytes that each pub writes, roughly
	// troubled has the receivers that were cut off or stalled: true if for long enough to lose samples.
	troubled map[*sub]bool
	// written is how many samples each pub had appended when a sub became ready.
	written map[*sub]map[*pub]uint64
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func simulate(t testing.TB, seed uint64) {
	w := newWorld(t, seed, seed%4 != 0)
	if w.chance(0.3) {
		w.config.Keys = []keyfile.Key{{1}}
	}
	if w.chance(0.3) {
		w.config.Epoch = time.Time{}
	}
	w.network = network{
		delay: pick(w, 10*us, 100*us, 2*ms), jitter: pick(w, 0, 50*us), timerDelay: pick(w, 0, ms),
		loss: pick(w, 0, 0.01, 0.1, 0.3*w.random.Float64(), 0.3), offload: w.chance(0.5),
		repeat: pick(w, 0, 0, 0.05), late: pick(w, 0, 0, 0.05),
	}
	receivers := pick(w, 1, 1, 1, 2, 2, 3, 3, 5, 8)
	if w.chance(0.03) {
		receivers = 10 + w.random.IntN(91)
	}
	s := &story{
		world: w, length: pick(w, 20*ms, 300*ms, 3*time.Second), stall: pick(w, 4*time.Second, DefaultStallTimeout),
		depth: pick(w, 0, 0, 1, 3), maxLag: pick[uint64](w, 0, 0, 0, 50), budget: pick(w, 2000, 60_000, 600_000) / receivers,
		troubled: make(map[*sub]bool), written: make(map[*sub]map[*pub]uint64),
	}
	for range receivers {
		w.after(pick(w, 0, 0, w.upTo(s.length)), s.startSub)
	}
	for range pick(w, 1, 1, 2, 3) {
		w.after(w.upTo(ms), s.startPub)
	}
	for range w.random.IntN(4) {
		w.after(2*ms+w.upTo(s.length), s.trouble)
	}
	w.run(2*s.length + 10*ms)
	s.conclude()
}

func (s *story) startPub() {
	p := s.newPub(func(c *SenderConfig) {
		c.FrameSize = pick(s.world, MinFrameSize, 1472, 1472, 8972, MaxFrameSize)
		c.StallTimeout, c.HistoryDepth, c.MaxLag = s.stall, s.depth, s.maxLag
		c.MaxRate = pick[int64](s.world, 0, 0, 0, 5e6)
	})
	bursts := 1 + s.random.IntN(6)
	for range bursts {
		s.after(pick(s.world, 0, s.upTo(s.length)), func() {
			for left := s.budget / bursts; left > 0 && !p.dead; {
				size, count := s.random.IntN(pick(s.world, 2, 100, 100, 3000, left+1)), 1+s.random.IntN(20)
				count = min(count, left/(size+100)+1)
				p.samples = append(p.samples, slices.Repeat([]sample{{size, s.random.IntN(6)}}, count)...)
				left -= count * (size + 100)
				if left <= 0 || s.chance(0.2) {
					p.step()
				}
			}
		})
	}
}

func (s *story) startSub() {
	r := s.newSub(func(c *ReceiverConfig) {
		c.Passive, c.SocketBuffer = s.chance(0.1), pick(s.world, 0, 208<<10, 8<<20)
	})
	if s.config.Reliable && s.chance(0.3) {
		r.limit(pick(s.world, 1, 4000, 100_000))
		r.consumeEvery(pick(s.world, 5*ms, 50*ms), s.budget/8+500)
	}
	s.written[r] = make(map[*pub]uint64)
	for _, p := range s.pubs {
		s.written[r][p] = p.appended()
	}
}

// trouble makes one thing go wrong.
func (s *story) trouble() {
	if len(s.subs) == 0 {
		return
	}
	p, r := pick(s.world, s.pubs...), pick(s.world, s.subs...)
	lasts := pick(s.world, 5*ms, 200*ms, s.stall*3/4, s.stall*3/2)
	cutOff := func(h *host, subs ...*sub) {
		h.cutOff = true
		s.after(lasts, func() { h.cutOff = false })
		for _, r := range subs {
			s.troubled[r] = s.troubled[r] || lasts > time.Second
		}
	}
	switch s.random.IntN(8) {
	case 0, 1:
		cutOff(&r.host, r)
	case 2:
		cutOff(&p.host, s.subs...)
		if lasts > time.Second {
			s.troubled[nil] = true // Those that start meanwhile, too.
		}
	case 3:
		p.dead = true
		s.startPub()
	case 4:
		if s.chance(0.5) {
			r.close()
		}
		r.dead = true
		s.startSub()
	case 5:
		p.SetFrameSize(pick(s.world, 576, 1472, MaxFrameSize))
	case 6:
		r.stalled = true
		s.troubled[r] = s.troubled[r] || lasts > time.Second
		s.after(lasts, func() { r.stalled = false })
	case 7:
		s.troubled[r] = true
		r.suspend(lasts, pick(s.world, 0, ms, 20*ms))
	}
}

// conclude lets the story end under loss alone, and checks the accounts.
func (s *story) conclude() {
	s.await("the end of partitions", time.Minute, func() bool {
		return !slices.ContainsFunc(s.pubs, func(p *pub) bool { return p.cutOff }) &&
			!slices.ContainsFunc(s.subs, func(r *sub) bool { return r.cutOff || r.suspended })
	})
	for _, p := range s.pubs {
		if p.dead {
			continue
		}
		// Every receiver hears of the end at last, if only as a loss.
		for _, r := range s.subs {
			if !r.dead {
				s.account(p, r)
			}
		}
		if s.config.Reliable {
			p.confirm(time.Minute)
		}
		p.close(time.Minute)
		s.await("the goodbye", 30*time.Second, p.Done)
	}
}

func (s *story) account(p *pub, r *sub) {
	a, written := r.of(p), s.written[r][p]
	if !s.runUntil(2*time.Minute, func() bool {
		src := r.sources[p.ID()]
		return p.Pending() == 0 && src != nil && src.flowing() && src.next == p.sent && max(a.next, src.owed) == p.total()
	}) {
		s.t.Fatalf("%s is stuck at %d of %d; %v on %+v", r.cfg.Name, a.next, p.total(), r.events, s.network)
	}
	if !s.config.Reliable {
		if s.loss == 0 && len(s.troubled) == 0 && written == 0 && a.got != p.total() {
			s.t.Fatalf("%s got %d of %d on a network without loss", r.cfg.Name, a.got, p.total())
		}
		return
	}
	if written == 0 && a.got+a.lost != p.total() {
		s.t.Fatalf("%s got %d and was told of %d lost, of %d", r.cfg.Name, a.got, a.lost, p.total())
	}
	if s.troubled[r] || s.troubled[nil] || r.cfg.Passive || s.maxLag > 0 {
		return
	}
	if a.lost > 0 || written < p.total() && (!a.live || a.first > written) {
		s.t.Fatalf("%s, ready at %d, lost %d and started at %d; %v on %+v", r.cfg.Name, written, a.lost, a.first, r.events, s.network)
	}
	s.checkHistory(p, r)
}

// checkHistory checks that r has the last samples of every key, with no gap.
func (s *story) checkHistory(p *pub, r *sub) {
	a := r.of(p)
	later, gap := make(map[int]int), make(map[int]bool)
	for id := p.total(); id > 0; {
		id--
		key := p.samples[id].key
		_, got := slices.BinarySearch(a.history, id)
		got = got || a.live && id >= a.first
		if got && gap[key] || !got && later[key] < s.depth {
			s.t.Fatalf("%s: sample %d of key %d: got %v, with history %v, live from %d", r.cfg.Name, id, key, got, a.history, a.first)
		}
		later[key]++
		gap[key] = !got
	}
}
