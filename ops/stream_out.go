package ops

import (
	"context"
	"math"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/classic"
	"github.com/opscast/opscast/ops/internal/record"
	"github.com/opscast/opscast/ops/internal/stream"
	"github.com/opscast/opscast/transport"
)

const maxHeads = 1024

// streamOut is the outbox of stream and reliable delivery.
type streamOut struct {
	w       *writer
	sender  *stream.Sender
	keys    *keyWatch
	alarm   alarm
	greet   atomic.Bool // discovery has seen a new subscriber
	batch   int         // bytes that are worth a send
	refused bool        // the sender had no room for the last sample
	roll    roll

	header  *codec.Header
	head    []byte
	heads   map[*codec.Header][]byte
	body    []byte
	usual   int // a little over the longest body of late
	packets []transport.Packet
	slice   [1]transport.Packet
}

func (w *writer) startStream() error {
	t := w.topic
	o := &streamOut{w: w, batch: maxBatch, heads: map[*codec.Header][]byte{}}
	cfg, err := w.p.streamConfig(t, o.event)
	if err != nil {
		return err
	}
	if t.MaxRate > 0 {
		o.batch = int(min(max(t.MaxRate/100, 1), maxBatch)) // what is queued adds 10 ms at most
	}
	if t.reliable() {
		o.roll.expect(w.opts.Expect)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	o.sender = stream.NewSender(stream.SenderConfig{
		Config: cfg, FrameSize: w.frameSize(), MaxRate: t.MaxRate,
		StallTimeout: w.opts.StallTimeout, MaxLag: uint64(max(w.opts.MaxLag, 0)),
		HistoryDepth: t.HistoryDepth, HistoryBytes: int64(max(w.opts.HistoryBytes, 0)), Lifespan: t.Lifespan,
	}, w.p.now())
	o.keys = w.p.watchKeys(t, cfg.Keys, &w.mu, o.sender.SetKeys)
	o.alarm.init(w.p, o.tick)
	w.out, w.stream = o, o
	w.feedback = newPump(w.p, w.conn, o.handle)
	w.feedback.start()
	o.serve()
	return nil
}

// frameSize is what fits the MTU, less the few bytes that make a frame's checksum
// cover whole blocks of 16. An odd end costs as much as a kilobyte.
func (w *writer) frameSize() int {
	const checksum = 4
	return (w.conn.Info().MaxDatagram-checksum)&^15 + checksum
}

func (o *streamOut) add(obj codec.Object) (full bool, err error) {
	room := o.sender.Room()
	if b, ok := o.encodeInPlace(room, obj); ok {
		o.sender.Commit(1, len(b))
		return false, nil
	}
	return o.addCopy(obj)
}

// addUsual adds samples for as long as encodeInPlace takes them.
func addUsual[T Data](o *streamOut, batch []T) (n int) {
	room := o.sender.Room()
	for ; n < len(batch); n++ {
		var ok bool
		if room, ok = o.encodeInPlace(room, batch[n]); !ok {
			break
		}
	}
	o.sender.Commit(n, len(room))
	return n
}

// encodeInPlace appends a record to the open frame, if the sample has the head
// of the last one and is no longer than usual. Otherwise b comes back as it was.
func (o *streamOut) encodeInPlace(b []byte, obj codec.Object) (_ []byte, ok bool) {
	at := len(b) + record.ShortPrefix
	if o.usual > record.MaxShort || at+o.usual > cap(b) {
		return b, false
	}
	out, header, _ := o.w.enc.Append(b[:at], obj) // a failure has no header
	if header != o.header || len(out)-at > o.usual {
		return b, false
	}
	record.PutShortPrefix(out[len(b):], len(out)-at)
	return out, true
}

func (o *streamOut) addCopy(obj codec.Object) (full bool, err error) {
	var header *codec.Header
	if o.body, header, err = o.w.enc.Append(o.body[:0], obj); err != nil {
		return false, err
	}
	t := o.w.topic
	if len(o.body) > t.SampleMaxSize {
		return false, classic.TooLarge(len(o.body), t.SampleMaxSize)
	}
	if o.usual = max(min(len(o.body)+len(o.body)/8, t.SampleMaxSize), o.usual-o.usual/16); t.MaxRate > 0 {
		o.usual = math.MaxInt32 // every sample counts towards a batch this small
	}
	if header != o.header {
		if err := o.setHeader(header); err != nil {
			return false, err
		}
	}
	var key []byte
	if t.HistoryDepth > 0 {
		key, _ = codec.PeekKey(t.format(), header.TypeString, o.body)
	}
	if !o.sender.Append(o.head, o.body, key) {
		o.refused = true
		return false, errNoRoom
	}
	return o.sender.Pending() >= o.batch, nil
}

func (o *streamOut) setHeader(h *codec.Header) error {
	head := o.heads[h]
	if head == nil {
		if err := o.w.topic.checkHeader(h); err != nil {
			return err
		}
		if len(o.heads) >= maxHeads {
			clear(o.heads)
		}
		head = record.Head[string]{
			Packed: o.w.topic.packed(), Publisher: o.w.opts.Name, TypeString: h.TypeString, Stamp: h.Stamp,
		}.Append(nil)
		o.heads[h] = head
	}
	o.header, o.head = h, head
	return nil
}

func (o *streamOut) send(_ context.Context, all bool) error {
	w := o.w
	if all || w.topic.MaxRate > 0 {
		o.sender.Flush()
	}
	o.sender.SetFrameSize(w.frameSize())
	var failed error
	for {
		now := w.p.now()
		var next time.Duration
		o.packets, next = o.sender.Poll(now, o.packets[:0])
		if err := o.transmit(); err != nil {
			failed = err
		}
		if next > now || len(o.packets) == 0 {
			o.refused = o.refused && o.sender.Pending() > 0
			o.alarm.set(next)
			return failed
		}
	}
}

// transmit sends what Poll gave. A reliable topic repairs what fails to go out,
// so there a failure is only counted.
func (o *streamOut) transmit() error {
	w := o.w
	if len(o.packets) == 0 {
		return nil
	}
	var err error
	if w.topic.reliable() {
		err = w.conn.Send(o.packets)
	} else {
		err = o.transmitPaced()
	}
	if err != nil {
		w.drops.add(DropSendFailed, int64(len(o.packets)), netip.AddrPort{}, err)
	}
	if w.topic.reliable() {
		return nil
	}
	return err
}

func (o *streamOut) transmitPaced() error {
	w := o.w
	for _, p := range o.packets {
		size := p.Size
		if size == 0 {
			size = len(p.Data)
		}
		for rest := p.Data; len(rest) > 0; rest = rest[len(p.Data):] {
			// These frames hold samples that earlier writes have left in our
			// care, so the end of this one's context may not lose them.
			if err := w.pause(context.Background()); err != nil {
				return err
			}
			count := min(w.allowance(size), (len(rest)+size-1)/size)
			p.Data = rest[:min(count*size, len(rest))]
			o.slice[0] = p
			if err := w.transmit(o.slice[:], count, len(p.Data)); err != nil {
				return err
			}
		}
	}
	return nil
}

// serve does what is due when no caller is asking.
func (o *streamOut) serve() {
	w := o.w
	if w.stopped {
		return
	}
	pending := o.sender.Pending()
	if err := w.send(context.Background(), false); pending > 0 {
		w.keep(err) // a heartbeat that fails has cost no sample
	}
	o.refused = false
	if w.closed {
		progress := uint64(o.sender.Pending())
		for _, m := range o.sender.Members() {
			if !m.Passive && m.Lag > 0 {
				progress += m.Lag - m.Progress // both only fall, so they cannot cancel out
			}
		}
		w.progress.Store(progress)
	}
	w.notify()
}

func (o *streamOut) tick() {
	w := o.w
	w.mu.Lock()
	defer w.mu.Unlock()
	o.alarm.rang()
	if o.greet.Swap(false) {
		o.sender.Announce(w.p.now())
	}
	o.serve()
}

// welcome lets a new subscriber join without waiting for a heartbeat. It is
// called unlocked.
func (o *streamOut) welcome() {
	o.greet.Store(true)
	o.alarm.ringNow()
}

func (o *streamOut) handle(packets []transport.Packet) {
	w := o.w
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.p.now()
	for _, p := range packets {
		for datagram := range p.Datagrams() {
			o.sender.Handle(now, p.Addr, datagram)
		}
	}
	o.serve()
}

func (o *streamOut) event(e stream.Event) {
	w := o.w
	switch e.Kind {
	case stream.Joined:
		o.roll.count(e.Name, 1)
	case stream.Left:
		o.roll.count(e.Name, -1)
	case stream.DroppedSilent, stream.DroppedStalled, stream.DroppedLagging:
		o.roll.count(e.Name, -1)
		w.dropSubscriber(e.Name, e.Addr, e.Kind.String())
	case stream.HistoryFull:
		w.p.log.Warn("ops: history is full, so its oldest samples give way; see PublisherOptions.HistoryBytes", "topic", w.topic.Name)
	}
}

func (o *streamOut) blocked() bool {
	return o.refused || o.sender.Pending() >= o.batch || o.roll.absent != ""
}

func (o *streamOut) unsent() bool { return o.sender.Pending() > 0 }

func (o *streamOut) describe(s *PublisherStats) {
	counts := o.sender.Stats()
	s.Samples, s.Bytes, s.Resent = counts.Samples, counts.Bytes, counts.Repairs
	for _, d := range streamDrops(counts.Drops) {
		if d.count > 0 {
			s.Drops[d.reason] += d.count
		}
	}
	if counts.HistoryEvicted > 0 {
		s.Drops[DropOverLimit] += counts.HistoryEvicted
	}
	for _, m := range o.sender.Members() {
		s.Members = append(s.Members, Member{Name: m.Name, Addr: m.Addr, Lag: m.Lag, Holding: m.Holding, Passive: m.Passive})
	}
}

func (o *streamOut) stop() {
	o.w.feedback.stop()
	o.alarm.stop()
	o.keys.stop()
}
