package stream

import (
	"bytes"
	"container/heap"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/transport"
)

const (
	us = time.Microsecond
	ms = time.Millisecond
)

// A world is senders and receivers on a simulated network, with a simulated clock.
type world struct {
	t      testing.TB
	random *rand.Rand
	now    time.Duration
	agenda agenda
	posted uint64
	config Config
	pubs   []*pub
	subs   []*sub

	network
	// drop, if set, picks datagrams to lose; tap sees each one that is sent.
	drop func(h *header, from, to *host) bool
	tap  func(h *header, datagram []byte)
	out  []transport.Packet
}

// network is how the world treats datagrams.
type network struct {
	delay, jitter time.Duration
	// The chances that a datagram is lost, repeated, or up to 2 ms late.
	loss, repeat, late float64
	// offload loses up to 44 frames of a packet together.
	offload bool
	// timerDelay is how late a timer may fire.
	timerDelay time.Duration
	// rate, if set, is that of a link from each sender, with a queue of linkQueue.
	rate      int
	linkQueue time.Duration
}

// A host is the place of a sender or a receiver in the world.
type host struct {
	addr         netip.AddrPort
	cutOff, dead bool
	handle       func(from netip.AddrPort, datagram []byte)
	poll         func()
	wakeAt       time.Duration
	lastArrival  time.Duration
	linkFree     time.Duration
	events       []Event
}

func newWorld(t testing.TB, seed uint64, reliable bool, keys ...keyfile.Key) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 1)), now: time.Second}
	w.config = Config{Domain: "d", Topic: "t", Reliable: reliable, Keys: keys, Random: w.random, Epoch: time.Unix(1e9, 0)}
	w.delay = 25 * us
	return w
}

func (w *world) newHost() host {
	return host{addr: netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 1}), uint16(1+len(w.pubs)+len(w.subs))), wakeAt: Never}
}

func (h *host) saw(kind EventKind) (n int) {
	for _, e := range h.events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

type appointment struct {
	at    time.Duration
	order uint64
	do    func()
}

type agenda []*appointment

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].order < a[j].order
}
func (a *agenda) Push(x any) { *a = append(*a, x.(*appointment)) }
func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (w *world) after(d time.Duration, do func()) {
	w.posted++
	heap.Push(&w.agenda, &appointment{w.now + d, w.posted, do})
}

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d) + 1))
}
func (w *world) chance(p float64) bool { return p > 0 && w.random.Float64() < p }

// runUntil runs the world until done or for limit, and reports which.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	end := w.now + limit
	for !done() {
		if len(w.agenda) == 0 || w.agenda[0].at > end {
			w.now = end
			return false
		}
		next := heap.Pop(&w.agenda).(*appointment)
		w.now = next.at
		next.do()
	}
	return true
}

func (w *world) run(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// await fails the test unless done comes about within limit. It returns how long
// that took.
func (w *world) await(what string, limit time.Duration, done func() bool) time.Duration {
	w.t.Helper()
	start := w.now
	if !w.runUntil(limit, done) {
		w.t.Fatalf("not within %v: %s", limit, what)
	}
	return w.now - start
}

// wake arranges for h to be polled by a deadline.
func (w *world) wake(h *host, deadline time.Duration) {
	if deadline >= h.wakeAt {
		return
	}
	h.wakeAt = deadline
	wait := us
	if deadline > w.now {
		wait = deadline - w.now + w.upTo(w.timerDelay)
	}
	w.after(wait, func() {
		if h.wakeAt == deadline && !h.dead {
			h.wakeAt = Never
			h.poll()
		}
	})
}

// send puts packets on the network. Those with no address go to every receiver.
func (w *world) send(from *host, packets []transport.Packet) {
	w.out = packets[:0]
	for _, p := range packets {
		p.Data = bytes.Clone(p.Data)
		var batch [][]byte
		for d := range p.Datagrams() {
			if len(batch) == 44 {
				w.route(from, p.Addr, batch)
				batch = nil
			}
			batch = append(batch, d)
		}
		w.route(from, p.Addr, batch)
	}
}

func (w *world) route(from *host, to netip.AddrPort, batch [][]byte) {
	if w.tap != nil {
		for _, d := range batch {
			w.tap(headerOf(d), d)
		}
	}
	var queued time.Duration
	if w.rate > 0 {
		if batch, queued = w.squeeze(from, batch); len(batch) == 0 {
			return
		}
	}
	for _, s := range w.subs {
		if !to.IsValid() || to == s.addr {
			w.carry(from, &s.host, batch, queued)
		}
	}
	for _, p := range w.pubs {
		if to == p.addr {
			w.carry(from, &p.host, batch, queued)
		}
	}
}

// squeeze returns the part of a batch that fits the link's queue, and its wait.
func (w *world) squeeze(from *host, batch [][]byte) ([][]byte, time.Duration) {
	from.linkFree = max(from.linkFree, w.now)
	n := 0
	for ; n < len(batch) && from.linkFree-w.now < w.linkQueue; n++ {
		from.linkFree += time.Duration(len(batch[n])) * time.Second / time.Duration(w.rate)
	}
	return batch[:n], from.linkFree - w.now
}

func (w *world) carry(from, to *host, batch [][]byte, queued time.Duration) {
	if from.cutOff || to.cutOff || to.dead || w.offload && w.chance(w.loss) {
		return
	}
	arrive := func(wait time.Duration, datagrams ...[]byte) {
		w.after(wait, func() {
			if to.dead {
				return
			}
			for _, d := range datagrams {
				to.handle(from.addr, d)
			}
			to.poll()
		})
	}
	wait := max(queued+w.delay+w.upTo(w.jitter), to.lastArrival-w.now)
	to.lastArrival = w.now + wait
	inOrder := make([][]byte, 0, len(batch))
	for _, d := range batch {
		switch {
		case !w.offload && w.chance(w.loss) || w.drop != nil && w.drop(headerOf(d), from, to):
			continue
		case w.chance(w.late):
			arrive(wait+w.upTo(2*ms), d)
		default:
			inOrder = append(inOrder, d)
		}
		if w.chance(w.repeat) {
			arrive(wait+w.upTo(2*ms), d)
		}
	}
	if len(inOrder) > 0 {
		arrive(wait, inOrder...)
	}
}

func headerOf(d []byte) *header {
	var h header
	h.parse(d)
	return &h
}
