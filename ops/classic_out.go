package ops

import (
	"context"
	"errors"
	"net/netip"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/classic"
	"github.com/opscast/opscast/transport"
)

// maxBatch is the most that is gathered for one send. It stays in the cache.
const maxBatch = 256 << 10

// classicOut is the outbox of classic delivery.
type classicOut struct {
	w      *writer
	framer classic.Framer
	id     int64 // of the next sample
	acks   *ackWaiter
	to     netip.AddrPort // of the sample last added: see addTo

	buf             []byte // datagrams, back to back
	runs            []run
	long            int // where in buf a message of several segments starts, or -1
	count, maxCount int
	maxBytes        int
	packets         []transport.Packet
}

// A run is datagrams that can be offloaded together: all of one size, but for a
// shorter last one.
type run struct {
	end, size int
	short     bool
	to        netip.AddrPort
}

func (w *writer) startClassic() error {
	t := w.topic
	o := &classicOut{w: w, long: -1, framer: classic.Framer{
		Packed: t.packed(), Publisher: w.opts.Name, Topic: t.Name,
		MaxSize: t.SampleMaxSize, NoStamps: w.opts.NoStamps, Check: t.checkHeader,
	}}
	w.out = o
	if t.acked() {
		return o.awaitAcks()
	}
	return nil
}

func (o *classicOut) add(obj codec.Object) (full bool, err error) {
	return o.addTo(obj, netip.AddrPort{})
}

// addTo queues a sample for one address, unless that is zero. Such a sample is
// no part of the topic's sequence.
func (o *classicOut) addTo(obj codec.Object, to netip.AddrPort) (full bool, err error) {
	start, id := len(o.buf), o.id
	if o.to = to; to.IsValid() {
		id = 0
	}
	if o.buf, err = o.framer.Append(o.buf, o.w.enc, obj, id); err != nil {
		return false, err
	}
	if !o.to.IsValid() {
		o.id++
	}
	size := len(o.buf) - start
	if o.count == 0 {
		o.maxCount = min(o.w.allowance(size), maxBatch)
		o.maxBytes = int(min(int64(o.maxCount)*int64(size), maxBatch))
	}
	if size > classic.HeaderSize+classic.PieceSize {
		o.long = start
		return true, nil
	}
	o.count++
	if n := len(o.runs); n > 0 && size <= o.runs[n-1].size && !o.runs[n-1].short && o.runs[n-1].to == o.to {
		last := &o.runs[n-1]
		last.end, last.short = len(o.buf), size < last.size
	} else {
		o.runs = append(o.runs, run{end: len(o.buf), size: size, to: o.to})
	}
	return o.count >= o.maxCount || len(o.buf) >= o.maxBytes || o.acks != nil, nil
}

func (o *classicOut) send(ctx context.Context, _ bool) error {
	if len(o.buf) == 0 {
		return nil
	}
	var err error
	if o.count > 0 {
		err = o.sent(o.count, o.sendRuns())
	}
	if o.long >= 0 {
		err = errors.Join(err, o.sent(1, o.sendLong(ctx, o.buf[o.long:], o.to)))
	}
	if o.acks != nil {
		o.acks.follow(o.id-1, o.buf)
	}
	o.buf, o.runs, o.count, o.long = o.buf[:0], o.runs[:0], 0, -1
	return err
}

// sent counts samples by how their send went.
func (o *classicOut) sent(samples int, err error) error {
	if err != nil {
		o.w.drops.add(DropSendFailed, int64(samples), netip.AddrPort{}, err)
	} else {
		o.w.samples += uint64(samples)
	}
	return err
}

func (o *classicOut) sendRuns() error {
	o.packets = o.packets[:0]
	start := 0
	for _, r := range o.runs {
		o.packets = append(o.packets, transport.Packet{Data: o.buf[start:r.end], Size: r.size, Addr: r.to})
		start = r.end
	}
	if o.sharesLane() {
		o.w.lane.RLock()
		defer o.w.lane.RUnlock()
	}
	return o.w.transmit(o.packets, o.count, start)
}

// sendLong sends a message of several segments, at the pacer's speed.
func (o *classicOut) sendLong(ctx context.Context, message []byte, to netip.AddrPort) error {
	w := o.w
	// At a low maxRate this could shut the lane for seconds. So tcp, which has no
	// buffer to overrun, pays afterwards, and a stock receiver must be certain.
	tcp := w.listener != nil
	if o.sharesLane() && (tcp || w.topic.MaxRate == 0 || w.paced.limits.Datagrams > 0) {
		w.lane.Lock()
		defer w.lane.Unlock()
	}
	for i := range classic.Segments(len(message) - classic.HeaderSize) {
		if !tcp {
			if err := w.pause(ctx); err != nil {
				return err
			}
		}
		datagram := classic.Cut(message, i)
		o.packets = append(o.packets[:0], transport.Packet{Data: datagram, Addr: to})
		if err := w.transmit(o.packets, 1, len(datagram)); err != nil {
			return err
		}
		w.progress.Add(1)
	}
	return nil
}

// sharesLane reports whether a receiver could mix our segments up with those of
// another publisher: on a shared tcp connection, or in stock OPS, which has one
// reassembly for each socket.
func (o *classicOut) sharesLane() bool { return o.w.listener != nil || o.w.paced.stock }

func (o *classicOut) blocked() bool { return o.acks != nil && o.acks.outstanding() }

func (o *classicOut) unsent() bool { return false }

func (o *classicOut) confirm(ctx context.Context) (int, error) {
	if o.acks == nil {
		return 0, errNoConfirmations
	}
	have, err := o.acks.confirm(ctx)
	if err == nil && have == 0 && o.id > 0 {
		err = errNobody
	}
	return have, err
}

func (o *classicOut) finish(ctx context.Context) error {
	if !o.blocked() && len(o.w.opts.Expect) == 0 {
		return nil
	}
	_, err := o.acks.confirm(ctx)
	return err
}

func (o *classicOut) describe(*PublisherStats) {}

func (o *classicOut) stop() {
	if o.acks != nil {
		o.acks.stop()
	}
}
