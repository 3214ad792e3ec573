package stream

import (
	"fmt"
	"testing"
	"time"
)

func (w *world) newSubs(n int) []*sub {
	for range n {
		w.newSub()
	}
	return w.subs[len(w.subs)-n:]
}

// dropFirst loses the first n datagrams of each kind that is given.
func dropFirst(n int, kinds ...kind) func(*header, *host, *host) bool {
	left := make(map[kind]int)
	for _, k := range kinds {
		left[k] = n
	}
	return func(h *header, _, _ *host) bool {
		left[h.kind]--
		return left[h.kind] >= 0
	}
}

func TestRestartIsNeitherLossNorRepeat(t *testing.T) {
	for _, reliable := range []bool{false, true} {
		w := newWorld(t, 1, reliable)
		s, first := w.newSub(), w.newPub()
		first.write(50, 100, 0)
		s.expect(first, time.Second, 50, 0)
		first.dead = true
		second := w.newPub()
		second.addr = first.addr
		second.write(20, 100, 0)
		s.expect(second, time.Second, 20, 0)
		w.run(time.Minute)
		if got := s.Stats(); got.Samples != 70 || got.Lost != 0 || got.Senders != 1 || s.saw(SenderSilent) != 1 {
			t.Errorf("reliable %v: %+v, %v", reliable, got, s.events)
		}
	}
}

func TestLargeSamplesUnderLoss(t *testing.T) {
	for _, loss := range []float64{0.01, 0.1} {
		for _, offload := range []bool{false, true} {
			w := newWorld(t, 2, true)
			w.loss, w.offload, w.timerDelay = loss, offload, ms
			w.tap = func(_ *header, d []byte) {
				if len(d) > 1472 {
					t.Fatalf("a datagram of %d bytes", len(d))
				}
			}
			subs, p := w.newSubs(3), w.newPub()
			p.write(10, 2<<20, 0)
			for _, s := range subs {
				s.expect(p, 2*time.Second, 10, 0)
			}
			// Three receivers that lose frames apart need about three times the loss.
			if got := p.Stats(); float64(got.Repairs) > 5*loss*float64(got.Frames) {
				t.Errorf("loss %v, offload %v: %d repairs of %d frames", loss, offload, got.Repairs, got.Frames)
			}
		}
	}
}

func TestFiftyReceiversMissOneFrame(t *testing.T) {
	for _, timerDelay := range []time.Duration{0, ms} {
		w := newWorld(t, 3, true)
		w.timerDelay = timerDelay
		subs, p := w.newSubs(50), w.newPub()
		w.run(time.Second)
		w.drop = func(h *header, _, _ *host) bool { return h.kind == kindData && h.number == 2 && p.Stats().Repairs == 0 }
		p.write(10, 1000, 0)
		var requests uint64
		for _, s := range subs {
			s.expect(p, 10*ms, 10, 0)
			requests += s.Stats().Requests
		}
		if repairs := p.Stats().Repairs; repairs != 1 || requests > 15 {
			t.Errorf("%d repairs for %d requests", repairs, requests)
		}
	}
}

func TestOneReceiverAsksAtOnce(t *testing.T) {
	w := newWorld(t, 4, true)
	w.timerDelay = time.Hour
	s, p := w.newSub(), w.newPub()
	w.run(ms)
	w.drop = dropFirst(1, kindData)
	p.write(10, 1000, 0)
	s.expect(p, 3*w.delay, 10, 0)
}

func TestDeafReceiverHoldsTheGroupOnlyOnce(t *testing.T) {
	w := newWorld(t, 5, true)
	good, deaf, p := w.newSub(), w.newSub(), w.newPub()
	w.drop = func(h *header, _, to *host) bool { return to == &deaf.host && h.kind == kindData }
	p.write(5000, 1000, 0)
	good.expect(p, DefaultStallTimeout+time.Second, 5000, 0)
	if p.saw(DroppedStalled) != 1 || deaf.saw(DroppedStalled) != 1 {
		t.Fatalf("events %v and %v", p.events, deaf.events)
	}
	if spent := p.Stats().Repairs * 1472; spent > initialBudget+11*memberAllowance {
		t.Errorf("%d bytes of repairs for one receiver", spent)
	}
	w.run(time.Second)
	p.write(5000, 1000, 0)
	good.expect(p, 100*ms, 10000, 0)

	w.run(2 * DefaultStallTimeout)
	w.drop = nil
	p.write(1, 10, 0)
	w.await("the deaf one catches up", 5*time.Second, func() bool { return deaf.caughtUp(p) })
	if a := deaf.of(p); a.got+a.lost != p.total() {
		t.Errorf("got %d and lost %d of %d", a.got, a.lost, p.total())
	}
	if p.confirm(time.Second) != 2 || p.Members()[1].Passive {
		t.Errorf("it is not a full member again: %+v", p.Members())
	}
}

func TestLastSampleHeartbeatAndRequestAreLost(t *testing.T) {
	for _, joined := range []bool{false, true} {
		w := newWorld(t, 6, true)
		s := w.newSub()
		if !joined {
			w.drop = dropFirst(2, kindData, kindHeartbeat, kindJoin, kindWelcome, kindStatus)
		}
		p := w.newPub()
		if joined {
			w.run(time.Minute)
			w.drop = dropFirst(1, kindData, kindHeartbeat, kindStatus)
		}
		p.write(1, 10, 0)
		p.close(time.Second)
		s.expect(p, 100*ms, 1, 0)
		w.await("goodbye", time.Second, func() bool { return s.saw(Left) == 1 })
		if have := len(p.Confirmations(1)); have != 1 {
			t.Errorf("joined %v: confirmed by %d", joined, have)
		}
	}
}

func TestEveryStartOrder(t *testing.T) {
	for before := range 4 {
		w := newWorld(t, 7, true)
		w.newSubs(before)
		p := w.newPub()
		w.run(time.Minute)
		w.newSubs(3 - before)
		w.drop = dropFirst(3, kindData)
		p.write(100, 100, 0)
		if have := p.confirm(time.Second); have != 3 {
			t.Fatalf("%d first: confirmed by %d", before, have)
		}
		for _, s := range w.subs {
			s.expect(p, 0, 100, 0)
		}
	}
}

func TestOldSamplesAreNotReplayed(t *testing.T) {
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		w := newWorld(t, 8, true)
		w.newSub()
		p := w.newPub()
		p.write(1, 10, 0)
		w.run(w.delay)
		if skew != 0 {
			w.run(2 * w.delay) // Clocks that disagree leave a round trip of doubt.
		}
		s := w.newSub(func(c *ReceiverConfig) { c.Epoch = c.Epoch.Add(skew) })
		w.drop = dropFirst(2, kindData)
		p.write(1, 10, 0)
		s.expect(p, time.Second, 1, 0)
	}
}

func TestBurstThatWentUnheardIsReported(t *testing.T) {
	w := newWorld(t, 9, true)
	s := w.newSub()
	s.cutOff = true
	p := w.newPub()
	p.write(30, 10, 0)
	w.run(time.Minute)
	s.cutOff = false
	s.expect(p, 2*time.Second, 0, 30)
}

func TestNobodyListens(t *testing.T) {
	w := newWorld(t, 10, true)
	p := w.newPub()
	p.write(40, 1<<20, 0)
	if have := p.confirm(grace + 10*ms); have != 0 {
		t.Errorf("confirmed by %d", have)
	}
	w.run(time.Minute)
	if p.log.current != nil || len(p.log.ring) > 2 {
		t.Error("an idle sender keeps its memory")
	}
}

func TestFloodWaitsForAReceiverThatIsSlowToJoin(t *testing.T) {
	w := newWorld(t, 23, true)
	p := w.newPub()
	p.write(1, 10, 0)
	w.run(time.Minute + idleBeat/3)
	s := w.newSub()
	s.cutOff = true
	p.write(20, 1<<20, 0)
	w.run(grace / 2)
	s.cutOff = false
	s.expect(p, 2*time.Second, 20, 0)
}

func TestConfirmationCountsWhoHasIt(t *testing.T) {
	w := newWorld(t, 11, true)
	subs, p := w.newSubs(3), w.newPub()
	w.run(time.Second)
	subs[0].dead = true
	p.write(1, 10, 0)
	w.run(2 * w.delay)
	subs[1].close() // It has the sample, and has not said so yet.
	if have := p.confirm(DefaultStallTimeout); have != 2 {
		t.Errorf("confirmed by %d", have)
	}
	if p.saw(DroppedSilent) != 1 || p.saw(Left) != 1 || len(p.Members()) != 1 {
		t.Errorf("events %v, members %+v", p.events, p.Members())
	}
}

func TestSlowUserHoldsTheSenderAndLosesNothing(t *testing.T) {
	w := newWorld(t, 12, true)
	fast, slow, p := w.newSub(), w.newSub(), w.newPub()
	slow.limit(10_000)
	p.write(3000, 1000, 0)
	for range 20 {
		w.run(DefaultStallTimeout / 2)
		slow.consume(1)
	}
	if m := p.Members(); len(m) != 2 || m[0].Holding || !m[1].Holding || m[1].Name != "sub1" || m[1].Lag < 1000 {
		t.Fatalf("members %+v", m)
	}
	slow.consumeEvery(ms, 3000)
	slow.expect(p, 10*time.Second, 3000, 0)
	fast.expect(p, 0, 3000, 0)
	if slow.mostQueued > slow.capacity+3000 {
		t.Errorf("the queue reached %d bytes", slow.mostQueued)
	}
}

func TestStalledUserIsDroppedAndLearnsWhatItMissed(t *testing.T) {
	cases := []struct {
		name    string
		maxLag  uint64
		passive bool
		within  time.Duration
		drops   map[EventKind]int
	}{
		{"by default", 0, false, DefaultStallTimeout + time.Second, map[EventKind]int{DroppedStalled: 1}},
		{"with a MaxLag", 500, false, time.Second, map[EventKind]int{DroppedLagging: 1}},
		{"if passive", 0, true, time.Second, nil},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t, 13, true)
			good, stalled := w.newSub(), w.newSub(func(r *ReceiverConfig) { r.Passive = c.passive })
			p := w.newPub(func(s *SenderConfig) { s.MaxLag = c.maxLag })
			stalled.limit(10_000)
			p.write(40_000, 1000, 0)
			good.expect(p, c.within, 40_000, 0)
			w.run(time.Minute)
			for _, kind := range []EventKind{DroppedSilent, DroppedStalled, DroppedLagging} {
				if p.saw(kind) != c.drops[kind] || stalled.saw(kind) != c.drops[kind] {
					t.Fatalf("events %v and %v", p.events, stalled.events)
				}
			}
			if stalled.hold.used > maxHeld+4096 {
				t.Errorf("it holds %d bytes", stalled.hold.used)
			}
			stalled.consumeEvery(ms, 1<<20)
			p.write(1, 10, 0)
			w.await("it catches up", time.Minute, func() bool { return stalled.caughtUp(p) })
			w.run(time.Second)
			if a := stalled.of(p); a.lost == 0 || a.got+a.lost != p.total() || p.confirm(time.Second) != 2 {
				t.Errorf("got %d and lost %d of %d", a.got, a.lost, p.total())
			}
		})
	}
}

// A receiver that wakes can be dismissed and welcomed again before it has read the
// heartbeats of the time when it slept.
func TestSuspendedReceiverLearnsWhatItMissed(t *testing.T) {
	w := newWorld(t, 1, true)
	s, p := w.newSub(), w.newPub()
	p.write(1, 10, 0)
	s.expect(p, time.Second, 1, 0)
	w.drop = func(h *header, _, _ *host) bool { return h.kind == kindData } // its socket is full
	s.suspend(9*time.Second, 10*ms)
	for range 80 {
		w.run(100 * ms)
		p.write(1, 10, 0)
	}
	w.drop = nil
	w.run(2 * time.Second)
	p.write(1, 10, 0)
	w.await("it catches up", time.Second, func() bool { return s.caughtUp(p) })
	if a := s.of(p); a.lost == 0 || a.got+a.lost != p.total() || s.Stats().Drops.Malformed > 0 {
		t.Errorf("got %d and lost %d of %d; %+v", a.got, a.lost, p.total(), s.Stats())
	}
}

func TestSampleLargerThanQueueAndWindow(t *testing.T) {
	w := newWorld(t, 14, true)
	s, p := w.newSub(func(c *ReceiverConfig) { c.SocketBuffer = 208 << 10 }), w.newPub()
	s.limit(100_000)
	s.consumeEvery(ms, 30<<20)
	p.write(1, 20<<20, 0)
	s.expect(p, time.Second, 1, 0)
	s.buffers = 0
	p.write(1, 20<<20, 0)
	s.expect(p, time.Second, 2, 0)
	if s.buffers > maxRecord(20<<20) {
		t.Errorf("a second sample of that size took %d bytes to put together", s.buffers)
	}
}

func TestManyLargeSamplesAtOnceShareBoundedMemory(t *testing.T) {
	const size = 4 << 20
	w := newWorld(t, 15, true)
	w.config.MaxSample = size
	s, most := w.newSub(), 0
	w.tap = func(*header, []byte) { most = max(most, s.assembly.bytes) }
	for range 12 {
		w.newPub().write(1, size, 0)
	}
	for _, p := range w.pubs {
		s.expect(p, time.Second, 1, 0)
	}
	if most > maxAssembling+2*maxRecord(size) || s.assembly.bytes != 0 {
		t.Errorf("%d bytes at most, %d at the end", most, s.assembly.bytes)
	}
}

func TestSmallSocketBufferIsNotOverrun(t *testing.T) {
	const buffer = 208 << 10
	for _, frameSize := range []int{1472, 8972, MaxFrameSize} {
		w := newWorld(t, 16, true)
		s := w.newSub(func(c *ReceiverConfig) { c.SocketBuffer = buffer })
		p := w.newPub(func(c *SenderConfig) { c.FrameSize = frameSize })
		w.run(time.Second)
		p.write(3000, 1000, 0)
		s.expect(p, time.Second, 3000, 0)

		var unread int64
		s.dead = true
		w.tap = func(h *header, d []byte) {
			if h.kind == kindData {
				unread += cost(len(d))
			}
		}
		p.write(3000, 1000, 0)
		w.run(time.Second)
		if unread > buffer*3/4 || unread < buffer/4 {
			t.Errorf("frames of %d: %d bytes were sent to a reader that had stopped", frameSize, unread)
		}
	}
}

func TestRandomLossKeepsTheRate(t *testing.T) {
	const rate, size = 1e9, 40 << 20
	for _, c := range []struct {
		loss    float64
		offload bool
		least   float64 // of the link's rate
	}{{0, true, 0.85}, {0.01, true, 0.8}, {0.01, false, 0.8}, {0.1, true, 0.5}, {0.1, false, 0.5}} {
		w := newWorld(t, 17, true)
		w.rate, w.linkQueue, w.timerDelay = rate, time.Second, ms
		s, p := w.newSub(), w.newPub()
		p.write(1, 1, 0)
		w.run(time.Second)
		w.loss, w.offload = c.loss, c.offload
		p.write(size/1024, 1024, 0)
		share := size / s.expect(p, time.Minute, p.total(), 0).Seconds() / rate
		if t.Logf("%+v: %.2f", c, share); share < c.least {
			t.Errorf("%+v: goodput is %.2f of the link's rate", c, share)
		}
	}
}

func TestCongestionSlowsTheSender(t *testing.T) {
	const rate, size = 10e6, 20 << 20
	for _, queue := range []time.Duration{2 * ms, 50 * ms} {
		t.Run(fmt.Sprint(queue), func(t *testing.T) {
			w := newWorld(t, 18, true)
			w.rate, w.linkQueue = rate, queue
			s, p := w.newSub(), w.newPub()
			p.write(size/1024, 1024, 0)
			share := size / s.expect(p, time.Minute, p.total(), 0).Seconds() / rate
			got := p.Stats()
			if t.Logf("%.2f of the rate; %+v", share, got); got.Slowdowns == 0 || got.Repairs > got.Frames/4 || share < 0.7 {
				t.Error("it should fill the link, and lose little")
			}
		})
	}
}

func TestMaxRateCoversRepairs(t *testing.T) {
	w := newWorld(t, 19, true)
	w.loss, w.timerDelay = 0.1, ms
	sent := 0
	w.tap = func(h *header, d []byte) {
		if h.kind == kindData {
			sent += len(d)
		}
	}
	s, p := w.newSub(), w.newPub(func(c *SenderConfig) { c.MaxRate = 1e6 })
	p.write(3000, 1000, 0)
	elapsed := s.expect(p, time.Minute, 3000, 0)
	if rate := float64(sent) / elapsed.Seconds(); rate > 1.01e6 || rate < 0.9e6 {
		t.Errorf("%.0f bytes a second", rate)
	}
}

func TestCloseIsBoundedAndTheRestIsReportedLost(t *testing.T) {
	w := newWorld(t, 20, true)
	s, p := w.newSub(), w.newPub()
	s.limit(5000)
	p.write(100, 1000, 0)
	p.close(time.Second)
	if took := w.await("the goodbye", time.Second, p.Done); took != time.Second {
		t.Errorf("it lingered for %v", took)
	}
	if p.Settled(100) {
		t.Error("all is said to be confirmed")
	}
	w.run(time.Second)
	s.consume(1 << 20)
	s.consumeEvery(ms, 1<<20)
	w.await("the end", time.Second, func() bool { return s.caughtUp(p) })
	if a := s.of(p); a.got == 0 || a.got+a.lost != 100 {
		t.Errorf("got %d and lost %d", a.got, a.lost)
	}
}

func TestBlockedWayBackIsReported(t *testing.T) {
	w := newWorld(t, 21, true)
	good, s, p := w.newSub(), w.newSub(), w.newPub()
	w.drop = func(h *header, _, to *host) bool { return to == &s.host && h.kind.addressed() }
	p.write(20_000, 1000, 0)
	good.expect(p, joinPatience+time.Second, 20_000, 0)
	if s.saw(Unanswered) != 1 {
		t.Errorf("events %v", s.events)
	}
}

func TestIdleStreamIsQuiet(t *testing.T) {
	w := newWorld(t, 22, true)
	s, p := w.newSub(), w.newPub()
	p.write(1, 10, 0)
	w.run(5 * time.Second)
	datagrams := 0
	w.tap = func(*header, []byte) { datagrams++ }
	w.run(100 * time.Second)
	if datagrams > 202 || len(p.Members()) != 1 || s.Stats().Senders != 1 {
		t.Errorf("%d datagrams in 100 s; members %+v", datagrams, p.Members())
	}
}
