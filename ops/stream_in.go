package ops

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/opscast/opscast/ops/internal/classic"
	"github.com/opscast/opscast/ops/internal/pool"
	"github.com/opscast/opscast/ops/internal/queue"
	"github.com/opscast/opscast/ops/internal/record"
	"github.com/opscast/opscast/ops/internal/stream"
	"github.com/opscast/opscast/transport"
)

const maxLentBuffers = 16

var errPublisherSilent = errors.New("it no longer answers, and its last samples may be lost")

// streamIn is the part of an inbox that takes frames. The inbox's lock guards it.
type streamIn struct {
	in       *inbox
	id       uint64
	receiver *stream.Receiver
	// feedback reads the socket that this subscriber alone answers from. It is
	// nil where the protocol is one way.
	feedback *pump
	keys     *keyWatch
	alarm    alarm
	packets  []transport.Packet

	origin  queue.Origin
	from    netip.AddrPort // of the last datagram
	unread  int            // bytes left at the cursor, when last seen
	lent    []*pool.Buffer // wrappers of memory that the receiver has
	counted stream.ReceiverStats
	mixed   bool // a publisher with another delivery has been heard
	load    load // guarded by the port's lock
}

func (in *inbox) startStream() error {
	p, t := in.p, in.topic
	s := &streamIn{in: in, id: stream.TopicID(p.domain.ID, t.Name)}
	cfg, err := p.streamConfig(t, s.event)
	if err != nil {
		return err
	}
	if t.reliable() || t.KeyFile != "" {
		if err := s.openFeedback(); err != nil {
			return err
		}
	}
	s.receiver = stream.NewReceiver(stream.ReceiverConfig{
		Config: cfg, Name: in.opts.Name, Passive: in.opts.Passive,
		SocketBuffer: in.port.conn.Info().ReceiveBuffer, Sink: s,
	}, p.now())
	s.keys = p.watchKeys(t, cfg.Keys, &in.mu, s.receiver.SetKeys)
	s.alarm.init(p, s.tick)
	if in.stream = s; in.holdsBack() {
		s.setRoom(0)
	}
	return nil
}

// openFeedback is called with the inbox locked, which holds back what arrives.
func (s *streamIn) openFeedback() error {
	conn, err := s.in.p.openFeedback(s.in.topic)
	if err == nil {
		s.feedback = newPump(s.in.p, conn, s.handleDirect)
		s.feedback.start()
	}
	return err
}

func (s *streamIn) handle(now time.Duration, packet *transport.Packet) {
	s.origin.Received, s.from = s.in.p.received(now, packet), packet.Addr
	if packet.Arrived != 0 {
		s.in.queue.Seal() // the samples of a run share one time
	}
	for datagram := range packet.Datagrams() {
		s.receiver.Handle(now, packet.Addr, datagram)
	}
}

// handleDirect takes what publishers send to this subscriber alone.
func (s *streamIn) handleDirect(packets []transport.Packet) {
	s.in.mu.Lock()
	now := s.in.p.now()
	for i := range packets {
		s.handle(now, &packets[i])
	}
	s.in.settle()
}

func (s *streamIn) tick() {
	s.in.mu.Lock()
	s.alarm.rang()
	s.in.settle()
}

// setRoom tells the protocol how much the queue can take, and reports whether
// publishers should hear of it now.
func (s *streamIn) setRoom(unread int) (due bool) {
	s.unread = unread
	q := &s.in.queue
	if q.Len() == 0 {
		unread = min(unread, q.MaxBytes/2) // a sample larger than the queue must not shut it
	}
	return s.receiver.SetRoom(q.Room() - unread)
}

// serve sends the feedback that is due.
func (s *streamIn) serve() {
	in := s.in
	if in.closed {
		return
	}
	if in.holdsBack() {
		// A slow reader shows that it lives by moving within a run.
		if in.cursor.mu.TryLock() {
			s.unread = len(in.cursor.Records)
			in.cursor.mu.Unlock()
		}
		s.setRoom(s.unread)
	}
	now := in.p.now()
	s.origin.Received = in.p.epoch.Add(now)
	var next time.Duration
	s.packets, next = s.receiver.Poll(now, s.packets[:0])
	s.answer()
	s.alarm.set(next)
	s.count()
}

func (s *streamIn) answer() {
	if len(s.packets) > 0 && s.feedback != nil {
		if err := s.feedback.conn.Send(s.packets); err != nil {
			s.in.drops.add(DropSendFailed, int64(len(s.packets)), netip.AddrPort{}, err)
		}
	}
}

// count passes on what the protocol has dropped since the last call.
func (s *streamIn) count() {
	now := s.receiver.Stats()
	if now.Drops != s.counted.Drops {
		before := streamDrops(s.counted.Drops)
		for i, d := range streamDrops(now.Drops) {
			if n := d.count - before[i].count; n > 0 {
				s.in.drops.add(d.reason, int64(n), s.from, nil)
			}
		}
	}
	s.counted.Drops = now.Drops
}

// Deliver is that of stream.Sink.
func (s *streamIn) Deliver(run stream.Run) {
	in := s.in
	if run.Lost > 0 {
		s.missed(run)
	}
	if run.Count == 0 {
		return
	}
	s.origin.Source, s.origin.History, s.origin.Missed = run.Source, run.History, run.Missed
	id := int64(run.FirstID)
	var buf *pool.Buffer
	if run.Owned {
		buf = s.wrap(run.Records)
	}
	switch {
	case in.sieve != nil || !in.queue.Fits(run.Count, len(run.Records)):
		s.deliverEach(id, run.Count, run.Records)
		in.p.pool.Put(buf)
	case run.Owned:
		in.adopt(&s.origin, id, run.Records, buf)
	default:
		in.queue.AddRun(&s.origin, id, run.Count, in.lost, run.Records)
		in.lost, in.arrived = 0, true
	}
}

func (s *streamIn) missed(run stream.Run) {
	t := s.in.topic
	tooLarge := min(s.receiver.Stats().TooLarge-s.counted.TooLarge, run.Lost)
	if s.counted.TooLarge += tooLarge; tooLarge > 0 {
		err := fmt.Errorf("%w: sampleMaxSize is %d", classic.ErrTooLarge, t.SampleMaxSize)
		s.in.miss(DropTooLarge, int64(tooLarge), run.Source, err)
	}
	if run.Lost > tooLarge {
		s.in.miss(DropMissing, int64(run.Lost-tooLarge), run.Source, nil)
	}
}

func (s *streamIn) deliverEach(id int64, count int, records []byte) {
	var head []byte
	for i := range count {
		own, body, rest, ok := record.Next(records)
		if own != nil {
			head = own
		}
		if !ok || head == nil {
			s.in.miss(DropMalformed, int64(count-i), s.origin.Source, errMalformedRecord)
			return
		}
		s.in.add(&s.origin, id+int64(i), head, body, own == nil)
		records = rest
	}
}

// Buffer is that of stream.Sink.
func (s *streamIn) Buffer(n int) []byte {
	buf := s.in.p.pool.Get(n)
	memory := buf.B
	if len(s.lent) < maxLentBuffers {
		buf.B = nil
		s.lent = append(s.lent, buf)
	}
	return memory
}

// wrap makes a pool buffer again of memory that Buffer gave out.
func (s *streamIn) wrap(memory []byte) *pool.Buffer {
	last := len(s.lent) - 1
	if last < 0 {
		return &pool.Buffer{B: memory}
	}
	buf := s.lent[last]
	s.lent, buf.B = s.lent[:last], memory
	return buf
}

func (s *streamIn) event(e stream.Event) {
	switch e.Kind {
	case stream.DroppedSilent, stream.DroppedStalled, stream.DroppedLagging:
		s.in.events.send(Event{Kind: SubscriberDropped, Name: s.in.opts.Name, Addr: e.Addr})
		s.in.drops.add(DropSubscriber, 1, e.Addr, errors.New(e.Kind.String()))
	case stream.SenderSilent:
		s.in.events.send(Event{Kind: PublisherSilent, Addr: e.Addr})
		s.in.drops.add(DropPublisher, 1, e.Addr, errPublisherSilent)
	case stream.OtherDelivery:
		s.mix(e.Addr)
	case stream.Unanswered:
		s.in.p.log.Warn("ops: a publisher is heard but does not answer, so its samples cannot be delivered; is unicast between the two hosts blocked?",
			"topic", s.in.topic.Name, "source", e.Addr)
	}
}

// mix takes best effort from a publisher whose file says stream where ours says
// reliable, or the reverse, as happens while a change of file is rolled out.
func (s *streamIn) mix(source netip.AddrPort) {
	if s.mixed || s.in.closed {
		return
	}
	s.mixed = true
	s.in.p.log.Warn("ops: lost samples will not be repaired", "topic", s.in.topic.Name, "source", source, "cause", errOtherDelivery)
	if s.feedback == nil { // a reliable publisher must be asked where to start
		if err := s.openFeedback(); err != nil {
			s.in.drops.add(DropSendFailed, 1, source, err)
		}
	}
}

// stop says goodbye. It is called unlocked, once the inbox has closed.
func (s *streamIn) stop() {
	s.in.mu.Lock()
	s.packets = s.receiver.Close(s.in.p.now(), s.packets[:0])
	s.answer()
	s.in.mu.Unlock()
	s.alarm.stop()
	s.keys.stop()
	if s.feedback != nil {
		s.feedback.stop()
	}
}
