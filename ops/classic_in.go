package ops

import (
	"cmp"
	"errors"
	"net/netip"
	"time"

	"github.com/opscast/opscast/internal/stamps"
	"github.com/opscast/opscast/ops/internal/classic"
	"github.com/opscast/opscast/ops/internal/pool"
	"github.com/opscast/opscast/ops/internal/queue"
	"github.com/opscast/opscast/ops/internal/record"
	"github.com/opscast/opscast/ops/internal/stream"
	"github.com/opscast/opscast/transport"
)

var errOtherDelivery = errors.New("the publisher's file gives the topic another delivery")

// classicIn is the part of a port that takes classic messages. The port's lock
// guards it.
type classicIn struct {
	port     *port
	lossless bool
	routes   map[string]*route
	streamed map[uint64]*route // by the id that each topic would have in frames
	parser   classic.Parser
	joiner   classic.Reassembler
	sweep    alarm
	stopped  bool

	// The batch at hand.
	now     time.Duration
	overrun bool // the kernel has dropped datagrams somewhere in it
	origin  queue.Origin
	others  int64 // datagrams of topics with no subscriber

	// What the last envelope led to. It holds while current is set.
	current  bool
	route    *route
	sequence *classic.Sequence
	head     []byte
}

// A route leads to the subscribers of one topic.
type route struct {
	topic     *topic
	limit     int
	inboxes   []*inbox
	sequences classic.Sequences
}

func (c *classicIn) init(pt *port, lossless bool) {
	c.port, c.lossless, c.routes, c.streamed = pt, lossless, map[string]*route{}, map[uint64]*route{}
	c.joiner = classic.Reassembler{Pool: &pt.p.pool, Abandoned: func(source netip.AddrPort) {
		pt.p.drops.add(DropIncomplete, 1, source, nil)
	}}
	c.sweep.init(pt.p, c.expire)
}

func (c *classicIn) attach(in *inbox) {
	t := in.topic
	r := c.routes[t.Name]
	if r == nil {
		r = &route{topic: t, limit: classic.Accepted(t.SampleMaxSize, t.packed())}
		c.routes[t.Name], c.streamed[stream.TopicID(in.p.domain.ID, t.Name)] = r, r
	}
	r.inboxes = append(r.inboxes, in)
}

func (c *classicIn) detach(in *inbox) {
	name := in.topic.Name
	if r := c.routes[name]; r != nil {
		if r.inboxes = without(r.inboxes, in); len(r.inboxes) == 0 {
			delete(c.routes, name)
			delete(c.streamed, stream.TopicID(in.p.domain.ID, name))
		}
	}
}

func (c *classicIn) stop() {
	c.stopped = true
	c.sweep.stop()
}

func (c *classicIn) expire() {
	c.port.mu.Lock()
	defer c.port.mu.Unlock()
	c.sweep.rang()
	if now := c.port.p.now(); !c.stopped && c.joiner.Expire(now) {
		c.sweep.set(now + time.Second)
	}
}

func (c *classicIn) begin(now time.Duration, overrun bool) {
	c.now, c.overrun, c.current = now, overrun, false
	c.origin.Received = c.port.p.epoch.Add(now)
	if overrun {
		c.joiner.ForgetUnguarded()
	}
}

func (c *classicIn) end() {
	if c.others > 0 {
		c.port.p.drops.add(DropOtherTopic, c.others, netip.AddrPort{}, nil)
		c.others = 0
	}
}

// strayStream counts frames that no subscriber of ours takes.
func (c *classicIn) strayStream(id uint64, packet *transport.Packet) {
	if r := c.streamed[id]; r != nil {
		r.inboxes[0].drops.add(DropForeign, 1, packet.Addr, errOtherDelivery)
	} else {
		c.others++
	}
}

func (c *classicIn) handle(packet *transport.Packet) {
	if packet.Addr != c.origin.Source {
		c.origin.Source, c.current = packet.Addr, false
	}
	if packet.Arrived != 0 {
		c.origin.Received, c.current = c.port.p.received(c.now, packet), false
	}
	if len(packet.Data) == 0 && c.lossless { // the connection is gone
		c.joiner.Forget(packet.Addr)
		return
	}
	var s classic.Segment
	for rest, more := packet.Data, true; more; more = len(rest) > 0 {
		datagram := rest[:min(cmp.Or(packet.Size, len(rest)), len(rest))]
		rest = rest[len(datagram):]
		switch err := s.Parse(datagram); {
		case err != nil:
			c.refuse(err)
		case s.Count == 1:
			if follows, ok := c.open(s.Packed, s.Piece); ok {
				c.deliver(s.Piece[c.parser.Size:], follows)
			}
			rest = c.handleRepeats(datagram, rest)
		case s.Index == 0:
			c.startLong(&s)
		default:
			if message := c.joiner.Continue(c.now, packet.Addr, &s); message != nil {
				c.finishLong(s.Packed, message)
			}
		}
	}
}

// handleRepeats takes at once the datagrams of a burst that are like the one just
// handled, and returns those after them.
func (c *classicIn) handleRepeats(datagram, following []byte) []byte {
	if !c.current || len(following) == 0 || c.route != nil && c.route.topic.UseAck {
		return following
	}
	n := c.parser.Repeats(datagram, following)
	repeats, rest := following[:n*len(datagram)], following[n*len(datagram):]
	if c.route == nil {
		c.others += int64(n)
		return rest
	}
	c.sequence.Advance(n)
	for _, in := range c.route.inboxes {
		in.addRepeats(&c.origin, c.parser.ID+1, c.head, repeats, len(datagram), classic.HeaderSize+c.parser.Size)
	}
	return rest
}

func (c *classicIn) refuse(err error) {
	reason := DropMalformed
	switch {
	case errors.Is(err, classic.ErrForeign):
		reason = DropForeign
	case errors.Is(err, classic.ErrChecksum):
		reason = DropChecksum
	}
	c.port.p.drops.add(reason, 1, c.origin.Source, err)
}

// open reads an envelope, and reports whether its topic has subscribers, and
// whether all but its id is as in the message before.
func (c *classicIn) open(packed bool, message []byte) (follows, ok bool) {
	changed, err := c.parser.Parse(packed, message)
	if err != nil {
		c.current = false
		c.refuse(err)
		return false, false
	}
	follows = c.current && !changed
	if !follows {
		c.lookUp()
	}
	if c.route == nil {
		c.others++
	}
	return follows, c.route != nil
}

func (c *classicIn) lookUp() {
	e := &c.parser.Envelope
	c.current, c.route = true, c.routes[string(e.Topic)]
	if c.route == nil {
		c.checkStreamed(e.Topic)
		return
	}
	c.sequence = c.route.sequences.Of(c.origin.Source, e.Publisher)
	c.setHead(e.Short != [2]byte{})
	for _, in := range c.route.inboxes {
		c.port.touch(in)
	}
}

// checkStreamed tells a subscriber that expects frames of a classic message.
func (c *classicIn) checkStreamed(topic []byte) {
	if len(c.port.streams) > 0 {
		for _, in := range c.port.streams[stream.TopicID(c.port.p.domain.ID, string(topic))] {
			in.drops.add(DropForeign, 1, c.origin.Source, errOtherDelivery)
		}
	}
}

func (c *classicIn) setHead(shortStamp bool) {
	e := &c.parser.Envelope
	head := record.Head[[]byte]{Packed: e.Packed, Publisher: e.Publisher, TypeString: e.TypeString, Stamp: e.Stamp}
	if shortStamp && len(e.Stamp) == 0 {
		head.Stamp = []byte(stamps.FromShort(e.Short[0], e.Short[1]))
	}
	c.head = head.Append(c.head[:0])
}

// observe counts the samples missing before the one at hand, and reports
// whether it is the last one over again.
func (c *classicIn) observe() (repeat bool) {
	lost, repeat := c.sequence.Observe(c.parser.ID)
	if lost > 0 {
		for _, in := range c.route.inboxes {
			in.miss(DropMissing, lost, c.origin.Source, nil)
		}
	}
	return repeat
}

func (c *classicIn) deliver(body []byte, follows bool) {
	repeat := c.observe()
	for _, in := range c.route.inboxes {
		if in.topic.UseAck && !in.acknowledge(c.origin.Source, &c.parser.Envelope, repeat) {
			in.queue.Seal() // or the next message could extend another publisher's run
			continue
		}
		in.add(&c.origin, c.parser.ID, c.head, body, follows)
	}
}

func (c *classicIn) startLong(s *classic.Segment) {
	source := c.origin.Source
	c.joiner.Forget(source)
	_, ok := c.open(s.Packed, s.Piece)
	c.current = false // this message is not yet one that another could follow
	if !ok {
		return
	}
	c.sequence.Begin(c.parser.ID)
	switch guarded := c.parser.Guarded() || c.lossless; {
	case s.Count > classic.Segments(c.route.limit):
		c.tooLarge((s.Count-1)*classic.PieceSize + 1)
	case c.overrun && !guarded:
		c.joiner.Abandoned(source)
	default:
		c.joiner.Start(c.now, source, s, guarded)
		c.sweep.set(c.now + time.Second)
	}
}

func (c *classicIn) tooLarge(size int) {
	c.observe()
	for _, in := range c.route.inboxes {
		in.miss(DropTooLarge, 1, c.origin.Source, classic.TooLarge(size, c.route.topic.SampleMaxSize))
	}
}

func (c *classicIn) finishLong(packed bool, message *pool.Buffer) {
	_, ok := c.open(packed, message.B)
	c.current = false
	if ok {
		message = c.deliverLong(message)
	}
	c.port.p.pool.Put(message)
}

// deliverLong returns the buffer, unless a queue has taken it over.
func (c *classicIn) deliverLong(message *pool.Buffer) *pool.Buffer {
	e := &c.parser.Envelope
	body := message.B[e.Size:]
	if len(message.B) > c.route.limit {
		c.tooLarge(len(message.B))
		return message
	}
	if err := e.Verify(body); err != nil {
		c.refuse(err)
		return message
	}
	c.setHead(false) // here the short bytes were a checksum
	var scratch [256]byte
	prefix := record.AppendPrefix(scratch[:0], c.head, len(body))
	in := c.route.inboxes[0]
	if len(c.route.inboxes) > 1 || in.sieve != nil || in.topic.UseAck || len(prefix) > e.Size {
		c.deliver(body, false)
		return message
	}
	// The record's prefix takes the envelope's place, which spares a copy.
	c.observe()
	rec := message.B[e.Size-len(prefix):]
	copy(rec, prefix)
	in.adopt(&c.origin, e.ID, rec, message)
	return nil
}
