package stream

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/opscast/opscast/ops/internal/record"
)

// noise is what bodies are cut from.
var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// A sample is what a pub writes. Its head depends on its key.
type sample struct{ size, key int }

// A pub writes samples as fast as its Sender takes them.
type pub struct {
	host
	*Sender
	w       *world
	samples []sample // by id, including those not yet appended
	heads   [2][]byte
}

func (w *world) newPub(adjust ...func(*SenderConfig)) *pub {
	p := &pub{host: w.newHost(), w: w, heads: [2][]byte{[]byte("a head"), []byte("another head")}}
	cfg := SenderConfig{Config: w.config, FrameSize: 1472}
	cfg.OnEvent = func(e Event) { p.events = append(p.events, e) }
	for _, f := range adjust {
		f(&cfg)
	}
	p.Sender = NewSender(cfg, w.now)
	p.handle = func(from netip.AddrPort, d []byte) { p.Handle(w.now, from, d) }
	p.poll = p.step
	w.pubs = append(w.pubs, p)
	p.step()
	return p
}

func (p *pub) content(id uint64) (head, body []byte) {
	s, at := p.samples[id], (id*7919+p.ID())%(1<<20)
	return p.heads[s.key/3%2], noise()[at:][:s.size]
}

// write queues count samples of one size and key.
func (p *pub) write(count, size, key int) {
	for range count {
		p.samples = append(p.samples, sample{size, key})
	}
	p.step()
}

func (p *pub) total() uint64    { return uint64(len(p.samples)) }
func (p *pub) appended() uint64 { return p.Sender.samples }

func (p *pub) step() {
	for id := p.appended(); id < p.total(); id++ {
		head, body := p.content(id)
		key := p.samples[id].key
		if !p.Append(head, body, []byte{byte(key), byte(key >> 8), byte(key >> 16)}) {
			break
		}
	}
	if p.appended() == p.total() {
		p.Flush()
	}
	before := p.Pending()
	out, next := p.Poll(p.w.now, p.w.out)
	if p.appended() < p.total() && p.Pending() < before {
		next = p.w.now
	}
	p.w.send(&p.host, out)
	p.w.wake(&p.host, next)
}

// confirm waits for everything to be confirmed, and returns by how many.
func (p *pub) confirm(limit time.Duration) (have int) {
	p.w.t.Helper()
	p.RequestAcks()
	p.step()
	p.w.await("confirmation", limit, func() bool { return p.Settled(p.total()) })
	return len(p.Confirmations(p.total()))
}

func (p *pub) close(linger time.Duration) {
	p.Close(p.w.now, linger)
	p.step()
}

// A sub checks all that its Receiver delivers against what was written.
type sub struct {
	host
	*Receiver
	w    *world
	from map[uint64]*account
	// queued is the bytes that the user has not taken, if capacity is set.
	queued, capacity, mostQueued int
	stalled                      bool // the user takes nothing for now
	suspended                    bool
	buffers                      int // bytes handed out by Buffer
}

// An account is what a sub has had from one pub.
type account struct {
	got, lost uint64
	live      bool   // a live run has come
	first     uint64 // the first id that was delivered live or reported lost
	next      uint64
	history   []uint64
}

func (w *world) newSub(adjust ...func(*ReceiverConfig)) *sub {
	s := &sub{host: w.newHost(), w: w, from: make(map[uint64]*account)}
	cfg := ReceiverConfig{Config: w.config, Name: fmt.Sprint("sub", len(w.subs)), SocketBuffer: 8 << 20, Sink: s}
	cfg.OnEvent = func(e Event) { s.events = append(s.events, e) }
	for _, f := range adjust {
		f(&cfg)
	}
	s.Receiver = NewReceiver(cfg, w.now)
	s.handle = func(from netip.AddrPort, d []byte) { s.Handle(w.now, from, d) }
	s.poll = s.step
	w.subs = append(w.subs, s)
	return s
}

func (s *sub) step() {
	out, next := s.Poll(s.w.now, s.w.out)
	s.w.send(&s.host, out)
	s.w.wake(&s.host, next)
}

func (s *sub) close() {
	s.w.send(&s.host, s.Close(s.w.now, s.w.out))
	s.dead = true
}

// suspend stops the sub's process for a time, in which its two sockets fill. It then
// reads the group's socket later, by lag, than its own.
func (s *sub) suspend(lasts, lag time.Duration) {
	if s.suspended {
		return
	}
	handle, stopped := s.handle, true
	var group, own []func()
	s.suspended, s.poll = true, func() {}
	s.handle = func(from netip.AddrPort, d []byte) {
		switch h, read := headerOf(d), func() { handle(from, d) }; {
		case !h.kind.addressed() && h.flags&flagHistory == 0:
			group = append(group, read)
		case stopped:
			own = append(own, read)
		default:
			read()
		}
	}
	drain := func(socket []func()) {
		for _, read := range socket {
			if !s.dead {
				read()
				s.step()
			}
		}
	}
	s.w.after(lasts, func() {
		stopped, s.poll = false, s.step
		drain(append(own, func() {}))
	})
	s.w.after(lasts+lag, func() {
		s.suspended, s.handle = false, handle
		drain(group)
	})
}

// limit gives the sub a queue, which only consume empties.
func (s *sub) limit(capacity int) {
	s.capacity = capacity
	s.SetRoom(capacity)
}

func (s *sub) consume(bytes int) {
	s.queued = max(s.queued-bytes, 0)
	if s.SetRoom(s.capacity - s.queued) {
		s.step()
	}
}

// consumeEvery has the user take bytes at an interval, for good.
func (s *sub) consumeEvery(interval time.Duration, bytes int) {
	s.w.after(interval, func() {
		if !s.dead {
			if !s.stalled {
				s.consume(bytes)
			}
			s.consumeEvery(interval, bytes)
		}
	})
}

func (s *sub) of(p *pub) *account {
	a := s.from[p.ID()]
	if a == nil {
		a = new(account)
		s.from[p.ID()] = a
	}
	return a
}

// caughtUp reports whether p's last sample has been delivered or reported lost.
func (s *sub) caughtUp(p *pub) bool { return s.of(p).next == p.total() }

// expect waits until s has caught up with p, and checks the counts.
func (s *sub) expect(p *pub, limit time.Duration, got, lost uint64) time.Duration {
	s.w.t.Helper()
	a := s.of(p)
	start := s.w.now
	if !s.w.runUntil(limit, func() bool { return a.next == p.total() }) || a.got != got || a.lost != lost {
		s.w.t.Fatalf("%s got %d and lost %d of %d; want %d and %d", s.cfg.Name, a.got, a.lost, p.total(), got, lost)
	}
	return s.w.now - start
}

func (s *sub) Buffer(n int) []byte {
	s.buffers += n
	return make([]byte, 0, n)
}

func (s *sub) Deliver(run Run) {
	var p *pub
	for _, candidate := range s.w.pubs {
		if candidate.ID() == run.Sender {
			p = candidate
		}
	}
	a, t := s.of(p), s.w.t
	start := run.FirstID - run.Lost
	if start < a.next || a.live && (start != a.next || run.History && !run.Missed) {
		t.Fatalf("%s: run from %d, %d lost, history %v, after %d", s.cfg.Name, run.FirstID, run.Lost, run.History, a.next)
	}
	if run.History {
		a.history = append(a.history, run.FirstID)
	} else if !a.live {
		a.live, a.first = true, start
	}
	s.check(p, &run)
	a.got, a.lost, a.next = a.got+uint64(run.Count), a.lost+run.Lost, run.FirstID+uint64(run.Count)
	s.queued += len(run.Records)
	s.mostQueued = max(s.mostQueued, s.queued)
}

func (s *sub) check(p *pub, run *Run) {
	var head []byte
	rest := run.Records
	for id := run.FirstID; id < run.FirstID+uint64(run.Count); id++ {
		h, body, after, ok := record.Next(rest)
		if h != nil {
			head = h
		}
		wantHead, wantBody := p.content(id)
		if !ok || !bytes.Equal(head, wantHead) || !bytes.Equal(body, wantBody) {
			s.w.t.Fatalf("%s: sample %d is not what was written", s.cfg.Name, id)
		}
		rest = after
	}
	if len(rest) > 0 {
		s.w.t.Fatalf("%s: %d bytes follow the run from %d", s.cfg.Name, len(rest), run.FirstID)
	}
}
