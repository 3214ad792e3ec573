package stream

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/transport"
)

// maxSources is how many senders a Receiver knows at once.
const maxSources = 4096

// A Receiver is one subscriber's end of the streams of a topic.
type Receiver struct {
	endpoint
	cfg     ReceiverConfig
	readyAt time.Duration

	sources map[uint64]*source
	// active leaves out the sources that have ended and delivered all they held.
	active []*source
	last   *source // of the last datagram
	turn   int     // which source goes first when there is room again
	due    time.Duration
	closed bool

	room     room
	hold     holdPool
	assembly assembly
	gaps     []span
	counters ReceiverStats
}

// NewReceiver returns a Receiver. It is owed what is written from now on, so the
// group must have been joined already.
func NewReceiver(cfg ReceiverConfig, now time.Duration) *Receiver {
	return &Receiver{endpoint: newEndpoint(cfg.Config, now), cfg: cfg, readyAt: now, due: Never}
}

// SetSocketBuffer changes ReceiverConfig.SocketBuffer.
func (r *Receiver) SetSocketBuffer(bytes int) { r.cfg.SocketBuffer = bytes }

// SetKeys replaces the keys of a Receiver that has some.
func (r *Receiver) SetKeys(keys []keyfile.Key) { r.setKeys(keys) }

// Stats returns the counters.
func (r *Receiver) Stats() ReceiverStats {
	stats := r.counters
	stats.Drops = r.drops
	for _, src := range r.active {
		if src.parent == nil && src.state != ended {
			stats.Senders++
		}
	}
	return stats
}

// Handle takes a datagram from the group or from the feedback socket. It neither
// changes nor keeps it. Those for other topics and receivers are ignored.
func (r *Receiver) Handle(now time.Duration, from netip.AddrPort, datagram []byte) {
	var h header
	if !h.parse(datagram) {
		r.drops.Malformed++
		return
	}
	if r.closed || h.topic != r.topic || h.kind.fromReceiver() || h.kind.addressed() && h.target != r.id {
		return
	}
	src, body := r.authenticate(now, from, &h, datagram)
	if src == nil {
		return
	}
	if h.kind == kindData {
		r.data(now, src, h.number, body)
		return
	}
	c := coder{b: body, reading: true}
	switch h.kind {
	case kindHeartbeat:
		var m heartbeat
		if m.code(&c); r.wellFormed(&c) && r.plausible(src, m.next) && r.fresh(now, &src.stamps, h.number) {
			src.addr, src.echo, src.echoAt = from, h.number, now
			r.heartbeat(now, src, &m)
		}
	case kindWelcome:
		var m welcome
		if m.code(&c); r.wellFormed(&c) {
			r.welcome(now, src, h.number, &m)
		}
	default:
		var m dismissal
		if m.code(&c); r.wellFormed(&c) {
			r.dismissal(now, src, &m)
		}
	}
}

// authenticate returns the body of a datagram and its source, which is new if
// need be, or nil if the datagram is to be ignored.
func (r *Receiver) authenticate(now time.Duration, from netip.AddrPort, h *header, datagram []byte) (*source, []byte) {
	src := r.last
	if src == nil || src.id != h.origin {
		src = r.sources[h.origin]
	}
	if src != nil {
		body, ok := r.open(datagram, h, &src.key)
		if !ok {
			return nil, nil
		}
		r.last = src
		return src, body
	}
	if h.flags&flagHistory != 0 || h.kind.addressed() {
		return nil, nil
	}
	var key peerKey
	body, ok := r.open(datagram, h, &key)
	if !ok {
		return nil, nil
	}
	if len(r.active) >= maxSources {
		r.drops.Overflow++
		return nil, nil
	}
	if len(r.sources) >= maxSources+maxSources/2 {
		r.forgetEnded()
	}
	src = r.addSource(now, h.origin, from)
	src.key, src.joins = key, h.flags&flagJoin != 0 || r.keyed()
	src.reliable = src.joins && r.Reliable && h.flags&flagReliable != 0
	if r.Reliable != (h.flags&flagReliable != 0) {
		r.tell(src.event(OtherDelivery))
	}
	r.await(now, src, r.readyAt)
	return src, body
}

func (r *Receiver) addSource(now time.Duration, id uint64, addr netip.AddrPort) *source {
	src := &source{id: id, addr: addr, heardAt: now, patience: DefaultStallTimeout, timers: noTimers(), listed: true}
	if r.sources == nil {
		r.sources = make(map[uint64]*source)
	}
	r.sources[id], r.active, r.due = src, append(r.active, src), 0
	return src
}

// forgetEnded makes room for new sources. A sender that was only silent may come
// back as if new, so the Receiver stops claiming to be owed what it once sent.
func (r *Receiver) forgetEnded() {
	maps.DeleteFunc(r.sources, func(_ uint64, src *source) bool {
		if !src.listed && src.started && !src.saidGoodbye {
			r.readyAt = max(r.readyAt, src.heardAt+maxJoinDelay)
		}
		if !src.listed {
			r.cancelHistory(src)
		}
		return !src.listed
	})
	r.last = nil
}

// Poll appends feedback to out, valid until the next Poll, and returns when to
// call it again. It may deliver frames that were held back.
func (r *Receiver) Poll(now time.Duration, out []transport.Packet) ([]transport.Packet, time.Duration) {
	if now < r.due || r.closed {
		return out, r.due
	}
	r.control = r.control[:0]
	// Delivering from one source can free another, and says so through due.
	for r.turn++; now >= r.due; {
		r.due = Never
		for i := range r.active {
			r.tend(now, r.active[(i+r.turn)%len(r.active)])
		}
	}
	r.active = slices.DeleteFunc(r.active, func(src *source) bool {
		if src.listed = src.state != ended || src.held.len() > 0; !src.listed {
			src.key = peerKey{} // half its memory, and it can be derived again
		}
		return !src.listed
	})
	shares, idle := r.shares(now), true
	for _, src := range r.active {
		out = r.appendFeedback(now, src, shares, out)
		r.due = min(r.due, src.deadline())
		idle = idle && now-src.dataAt >= busyFor
	}
	r.room.reopened = false
	if idle {
		r.hold.shrink()
	}
	return out, r.due
}

// Close appends goodbyes to out. The Receiver does nothing afterwards.
func (r *Receiver) Close(now time.Duration, out []transport.Packet) []transport.Packet {
	for _, src := range r.active {
		if src.parent == nil && src.state != ended && (src.reliable || src.joins && src.wantsHistory) {
			for range goodbyes {
				out = r.appendStatus(now, src, &status{leaving: true}, out)
			}
		}
	}
	r.sources, r.active, r.last, r.hold = nil, nil, nil, holdPool{}
	r.closed, r.due = true, Never
	return out
}

// schedule brings a timer forward to at.
func (r *Receiver) schedule(timer *time.Duration, at time.Duration) {
	*timer = min(*timer, at)
	r.due = min(r.due, at)
}
