package stream

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
)

// record keeps every datagram that is sent from now on.
func (w *world) record() *[][]byte {
	var all [][]byte
	w.tap = func(_ *header, d []byte) { all = append(all, d) }
	return &all
}

func (h *host) inject(from *host, datagrams ...[]byte) {
	for _, d := range datagrams {
		h.handle(from.addr, d)
		h.poll()
	}
}

// forge returns a datagram that is valid on a topic without keys.
func forge(as endpoint, k kind, number, target uint64, body []byte) []byte {
	before, after := as.margins(k)
	d := slices.Concat(make([]byte, before), body, make([]byte, after))
	as.seal(d, k, number, target)
	return d
}

func frameBody(f frame) []byte {
	b := make([]byte, frameFieldsSize)
	f.putFields(b)
	return append(b, f.payload...)
}

func encode(m interface{ code(*coder) }) []byte {
	var c coder
	m.code(&c)
	return c.b
}

func TestNothingTravelsInClearAndNoNonceRepeats(t *testing.T) {
	w := newWorld(t, 1, true, keyfile.Key{1})
	w.loss = 0.1
	type nonce struct {
		origin, number uint64
		kind           kind
	}
	seen := make(map[nonce][]byte)
	w.tap = func(h *header, d []byte) {
		n := nonce{h.origin, h.number, h.kind}
		if old, ok := seen[n]; ok && !bytes.Equal(old, d) {
			t.Fatalf("%+v is used twice", n)
		}
		if seen[n] = d; bytes.Contains(d, []byte("a head")) || bytes.Contains(d, []byte("sub0")) {
			t.Fatalf("clear text in %+v", n)
		}
	}
	for range 2 {
		p := w.newPub(withHistory(100))
		p.write(100, 500, 0)
		w.run(time.Second)
		w.newSub().expect(p, 5*time.Second, 100, 0)
	}
}

func TestReplayDeliversNothing(t *testing.T) {
	for _, reliable := range []bool{false, true} {
		for _, senderLives := range []bool{false, true} {
			w := newWorld(t, 2, reliable, keyfile.Key{1})
			recorded := w.record()
			old, p := w.newSub(), w.newPub()
			p.write(10, 500, 0)
			old.expect(p, time.Second, 10, 0)
			if !senderLives {
				p.close(time.Second)
			}
			w.run(10 * ms)
			w.runUntil(time.Second, func() bool { return senderLives || p.Done() })
			session := slices.Clone(*recorded)

			fresh := w.newSub()
			fresh.inject(&p.host, session...)
			old.inject(&p.host, session...)
			w.run(time.Minute)
			if fresh.Stats().Samples+fresh.Stats().Lost != 0 || old.Stats().Samples != 10 || old.Stats().Drops.Duplicate == 0 {
				t.Errorf("reliable %v, sender lives %v: %+v and %+v", reliable, senderLives, fresh.Stats(), old.Stats())
			}
			// A subscriber that was suspended through a real session sees the same.
			if fresh.saw(SenderSilent) == 0 && !senderLives {
				t.Errorf("reliable %v: the samples were discarded with no report", reliable)
			}
			if fresh.hold.used != 0 {
				t.Errorf("%d bytes are still held", fresh.hold.used)
			}
		}
	}
}

func TestReplayedJoinMakesNoMember(t *testing.T) {
	w := newWorld(t, 3, true, keyfile.Key{1})
	recorded := w.record()
	s, p := w.newSub(), w.newPub()
	w.run(time.Second)
	s.close()
	w.run(time.Second)
	p.inject(&s.host, slices.Clone(*recorded)...)
	if len(p.Members()) != 0 || p.Stats().Drops.Duplicate == 0 {
		t.Errorf("members %+v, %+v", p.Members(), p.Stats())
	}
}

func TestWrongKeyAndClearTextAreCounted(t *testing.T) {
	a, b := []keyfile.Key{{1}}, []keyfile.Key{{2}}
	for _, c := range []struct {
		sender, receiver []keyfile.Key
		want             Drops
	}{{a, b, Drops{WrongKey: 2}}, {a, nil, Drops{WrongKey: 2}}, {nil, a, Drops{ClearText: 2}}} {
		w := newWorld(t, 4, false, c.sender...)
		s, p := w.newSub(func(r *ReceiverConfig) { r.Keys = c.receiver }), w.newPub()
		s.SetKeys(nil) // which must not turn encryption off
		p.write(1, 10, 0)
		w.run(100 * us)
		if got := s.Stats(); got != (ReceiverStats{Drops: c.want}) {
			t.Errorf("%+v, want %+v", got, c.want)
		}
	}
}

func TestKeyIsBoundToDomainAndTopic(t *testing.T) {
	w := newWorld(t, 5, false, keyfile.Key{1})
	s := w.newSub()
	other := w.config
	other.Domain, other.Topic = "dt", ""
	e := newEndpoint(other, 0)
	e.topic = s.topic
	s.inject(&s.host, forge(e, kindHeartbeat, 1, 0, encode(&heartbeat{})))
	if got := s.Stats().Drops; got != (Drops{Forged: 1}) {
		t.Errorf("%+v", got)
	}
}

func TestRotationLosesNothing(t *testing.T) {
	old, next := keyfile.Key{1}, keyfile.Key{2}
	for _, reliable := range []bool{false, true} {
		w := newWorld(t, 6, reliable, old)
		s, p := w.newSub(), w.newPub()
		for _, keys := range [][]keyfile.Key{{old, next}, {next, old}, {next}} {
			for _, set := range []func([]keyfile.Key){p.SetKeys, s.SetKeys} {
				set(keys)
				p.write(10, 500, 0)
				s.expect(p, time.Second, p.total(), 0)
				w.run(time.Second)
			}
		}
		if s.Stats().Drops.WrongKey+p.Stats().Drops.WrongKey != 0 {
			t.Errorf("%+v and %+v", s.Stats(), p.Stats())
		}
		p.SetKeys([]keyfile.Key{old})
		p.write(1, 10, 0)
		if w.run(time.Second); s.caughtUp(p) {
			t.Error("a key that was removed is still accepted")
		}
	}
}

func TestEveryDamagedOrShortFrameIsRefused(t *testing.T) {
	for _, keys := range [][]keyfile.Key{nil, {{1}}} {
		w := newWorld(t, 7, true, keys...)
		s, p := w.newSub(), w.newPub()
		w.run(time.Second)
		recorded := w.record()
		p.write(1, 30, 0)
		d := (*recorded)[0]
		for i := range d {
			s.inject(&p.host, d[:i])
			for bit := range 8 {
				bad := bytes.Clone(d)
				bad[i] ^= 1 << bit
				s.inject(&p.host, bad)
			}
		}
		// A changed topic or kind makes it somebody else's datagram, which is not counted.
		got := s.Stats()
		drops := got.Drops.Malformed + got.Drops.Damaged + got.Drops.Forged + got.Drops.WrongKey + got.Drops.ClearText
		if got.Samples != 0 || got.Senders != 1 || drops < uint64(9*len(d)-9*8) {
			t.Errorf("%+v", got)
		}
		s.expect(p, ms, 1, 0)
	}
}

// tally is a Sink for streams with forged content, which a sub would object to.
type tally struct{ samples, buffers int }

func (s *tally) Deliver(run Run) { s.samples += run.Count }
func (s *tally) Buffer(n int) []byte {
	s.buffers += n
	return make([]byte, 0, n)
}

func TestForgedNumbersDoNotWedgeAReceiver(t *testing.T) {
	empty := frame{count: 1, end: 2, payload: []byte{3, 0}}
	data := func(number, first uint64) func(*pub) []byte {
		return func(p *pub) []byte {
			empty.first = first
			return forge(p.endpoint, kindData, number, 0, frameBody(empty))
		}
	}
	beat := func(stamp, next uint64, final bool) func(*pub) []byte {
		return func(p *pub) []byte {
			return forge(p.endpoint, kindHeartbeat, stamp, 0, encode(&heartbeat{final: final, next: next, oldest: next, nextID: next}))
		}
	}
	for name, forged := range map[string]func(*pub) []byte{
		"far frame": data(1<<50, 1), "near frame": data(1000, 1<<50), "next frame": data(1, 1<<50),
		"far heartbeat": beat(1<<59, 1<<50, false), "near heartbeat": beat(1<<59, 1000, false), "goodbye": beat(1<<59, 1, true),
	} {
		for _, reliable := range []bool{false, true} {
			for copies := 1; copies <= 2; copies++ {
				w, sink := newWorld(t, 8, reliable), new(tally)
				s, p := w.newSub(func(c *ReceiverConfig) { c.Sink = sink }), w.newPub()
				p.write(1, 10, 0)
				w.run(time.Second)
				s.inject(&p.host, slices.Repeat([][]byte{forged(p)}, copies)...)
				for range 10 {
					p.write(1, 10, 0)
					w.run(time.Second)
				}
				sink.samples = 0
				p.write(5, 10, 0)
				if w.run(10 * ms); sink.samples != 5 || s.hold.used != 0 {
					t.Errorf("%s x%d, reliable %v: %d of 5 samples, %d bytes held", name, copies, reliable, sink.samples, s.hold.used)
				}
			}
		}
	}
}

func TestForgedSizesAndSendersTakeLittleMemory(t *testing.T) {
	w, sink := newWorld(t, 9, false), new(tally)
	s := w.newSub(func(c *ReceiverConfig) { c.Sink = sink })
	huge := frameBody(frame{payload: []byte{0x81, 0x80, 0x80, 0x80, 1, 0, 0, 0, 0, 0}}) // 128 MiB
	for range 2 * maxSources {
		s.Handle(w.now, s.addr, forge(newEndpoint(w.config, 0), kindData, 0, 0, huge))
	}
	if sink.buffers == 0 || sink.buffers > s.assemblyLimit() || s.Stats().Senders != maxSources {
		t.Errorf("%d bytes for %+v", sink.buffers, s.Stats())
	}
	s.step()
	w.run(time.Minute)
	w.newPub().write(1, 10, 0)
	if w.run(time.Second); sink.samples != 1 || s.assembly.bytes != 0 {
		t.Errorf("afterwards %d samples, %d bytes", sink.samples, s.assembly.bytes)
	}
}

func TestImpossibleFramesAreRefused(t *testing.T) {
	whole := []byte{3, 0}
	for name, f := range map[string]frame{
		"empty":                {},
		"id too large":         {first: maxNumber, count: 1, end: 2, payload: whole},
		"end past the payload": {count: 1, end: 3, payload: whole},
		"start past the end":   {start: 2, end: 1, payload: whole},
		"count too large":      {count: 3, end: 2, payload: whole},
		"records not counted":  {end: 2, payload: whole},
		"first without a head": {count: 1, end: 2, payload: []byte{2, 0}},
		"tail without a head":  {payload: []byte{100, 0, 0, 0, 0, 0, 0, 0}},
		"tail that is whole":   {payload: []byte{15, 0, 0, 0, 0, 0, 0, 0}},
		"tail too long":        {payload: []byte{0x81, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 1}},
	} {
		w := newWorld(t, 12, false)
		s := w.newSub()
		s.inject(&s.host, forge(newEndpoint(w.config, 0), kindData, 0, 0, frameBody(f)))
		if got := s.Stats(); got.Drops != (Drops{Malformed: 1}) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestPeersComeAndGoInBoundedMemory(t *testing.T) {
	w := newWorld(t, 13, true)
	s, p := w.newSub(), w.newPub()
	p.write(1, 10, 0)
	w.run(time.Second)
	for range 3 * maxSources {
		peer := newEndpoint(w.config, 0)
		s.inject(&host{addr: w.newHost().addr}, forge(peer, kindHeartbeat, 1, 0, encode(&heartbeat{final: true})))
		p.inject(&host{addr: w.newHost().addr}, forge(peer, kindJoin, 1, p.ID(), encode(&join{reliable: true})),
			forge(peer, kindStatus, 2, p.ID(), encode(&status{leaving: true})))
		w.run(ms)
	}
	if len(s.sources) > 2*maxSources || len(p.group.byID) > maxFormer+1 {
		t.Errorf("%d sources and %d members are remembered", len(s.sources), len(p.group.byID))
	}
	p.write(1, 10, 0)
	s.expect(p, time.Second, 2, 0)
}

func TestMembersAreLimited(t *testing.T) {
	w := newWorld(t, 14, true)
	p := w.newPub()
	for range maxMembers + 10 {
		p.Handle(w.now, p.addr, forge(newEndpoint(w.config, 0), kindJoin, 1, p.ID(), encode(&join{reliable: true})))
	}
	if len(p.Members()) != maxMembers || p.Stats().Drops.Overflow != 10 {
		t.Errorf("%d members, %+v", len(p.Members()), p.Stats())
	}
	if w.run(DefaultStallTimeout); len(p.Members()) != 0 {
		t.Errorf("%d members never answered and are still there", len(p.Members()))
	}
}

func TestOneForgedDatagramDrawsFewReplies(t *testing.T) {
	w := newWorld(t, 11, true)
	s, recorded, forger := w.newSub(), w.record(), NewSender(SenderConfig{Config: w.config}, 0)
	s.inject(&host{addr: w.newHost().addr}, forge(forger.endpoint, kindHeartbeat, 1, 0, encode(&heartbeat{patience: maxPatience})))
	if w.run(time.Minute); len(*recorded) == 0 || len(*recorded) > 6 {
		t.Errorf("%d replies", len(*recorded))
	}
}

func TestRequestsCannotExceedTheRepairBudget(t *testing.T) {
	w := newWorld(t, 10, true)
	w.newSubs(40)
	p := w.newPub()
	w.run(time.Second)
	p.write(100, 1000, 0)
	for _, s := range w.subs {
		s.dead = true
	}
	const seconds = 2
	for range seconds * 100 {
		for _, s := range w.subs {
			src := s.sources[p.ID()]
			m := status{token: src.token, high: p.sent, gaps: []span{{0, p.sent}}}
			m.socket, m.window, m.echo = maxWindow, maxWindow, maxNumber
			p.inject(&s.host, forge(s.endpoint, kindStatus, uint64(w.now), p.ID(), encode(&m)))
		}
		w.run(10 * ms)
	}
	got := p.Stats()
	if spent := got.Repairs * 1400; got.RepairsDeferred == 0 || spent > maxSenderBudget+seconds*senderAllowance {
		t.Errorf("%d bytes of repairs; %+v", spent, got)
	}
}
