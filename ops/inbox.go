package ops

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/ops/internal/pool"
	"github.com/opscast/opscast/ops/internal/queue"
)

const (
	defaultQueueSamples = 500_000
	defaultQueueBytes   = 32 << 20
	quickReader         = 128 << 10 // bytes in the time of one takeover
)

// An inbox is a Subscriber without its type: where a port puts samples, and
// where readers find them.
type inbox struct {
	cursor cursor

	// mu guards all down to the next gap. A port holds it for a whole batch.
	mu      sync.Mutex
	queue   queue.Queue
	sieve   *sieve // nil if every sample is queued
	lost    int64  // missed since the last sample queued
	arrived bool   // the batch at hand has queued something
	closed  bool
	stream  *streamIn
	acks    *ackSender

	p       *Participant
	topic   *topic
	opts    SubscriberOptions
	port    *port
	serial  int
	touched bool         // locked by the port; guarded by port.mu
	waiting atomic.Int32 // readers in wait
	ready   bell.Bell
	done    chan struct{}
	wakeup  wakeup
	drops   dropLog
	events  eventChannel
	close   func()
}

// A cursor is the run that readers are working through. It has a lock of its
// own, taken before the inbox's, so that decoding never holds up the port.
type cursor struct {
	mu sync.Mutex
	queue.Run
	delivered uint64
	taken     int // bytes
}

// inboxExtras are the settings that only this package uses.
type inboxExtras struct {
	vet    vetter
	latest *latestStore  // keeps samples in place of the queue
	port   *port         // in place of the topic's own
	calls  *atomic.Int32 // nothing is queued while this is zero
}

func (p *Participant) newInbox(t *topic, opts SubscriberOptions, extras inboxExtras) (*inbox, error) {
	if len(opts.Name) > maxName {
		return nil, fmt.Errorf("the subscriber's name is over %d bytes", maxName)
	}
	if opts.QueueSamples < 0 || opts.QueueBytes < 0 || opts.Deadline < 0 || opts.MinSeparation < 0 {
		return nil, errors.New("a subscriber's limits and times cannot be negative")
	}
	in := &inbox{
		p: p, topic: t, opts: opts, ready: bell.New(), done: make(chan struct{}),
		events: make(eventChannel, endpointEvents),
		queue:  queue.Queue{Pool: &p.pool, MaxSamples: opts.QueueSamples, MaxBytes: opts.QueueBytes},
	}
	if opts.QueueSamples == 0 {
		in.queue.MaxSamples = defaultQueueSamples
	}
	if opts.QueueBytes == 0 {
		in.queue.MaxBytes = max(defaultQueueBytes, 2*t.SampleMaxSize+1<<20)
	}
	in.wakeup = wakeup{ready: in.ready, closed: in.done, busy: opts.BusyPoll}
	in.drops.init(p, t.Name)
	in.close = sync.OnceFunc(in.shutDown)
	if err := in.open(extras); err != nil {
		in.close()
		return nil, err
	}
	p.joined.raise()
	return in, nil
}

func (in *inbox) open(extras inboxExtras) (err error) {
	p, t := in.p, in.topic
	if in.port, err = p.acquirePort(t, extras.port); err != nil {
		return err
	}
	in.mu.Lock()
	in.sieve = newSieve(in, extras)
	if t.streamed() {
		err = in.startStream()
	}
	in.mu.Unlock()
	if err == nil && t.acked() && !in.opts.Passive {
		err = in.startAcks()
	}
	if err != nil {
		return err
	}
	in.port.attach(in)
	if in.acks != nil {
		in.acks.register()
	}
	if !p.enrol(func(serial int) { p.inboxes[in], in.serial = serial, serial }) {
		return ErrClosed
	}
	return nil
}

func (in *inbox) shutDown() {
	if in.port != nil {
		in.port.detach(in)
	}
	in.cursor.mu.Lock()
	in.mu.Lock()
	in.closed = true
	for in.queue.Pop(&in.cursor.Run) {
	}
	in.sieve.stop()
	in.mu.Unlock()
	in.cursor.mu.Unlock()
	close(in.done)

	if in.stream != nil {
		in.stream.stop()
	}
	if in.acks != nil {
		in.acks.stop()
	}
	in.p.withdraw(func() { delete(in.p.inboxes, in) })
	if in.port != nil {
		in.port.pump.nudge()
		in.p.releasePort(in.port)
	}
	close(in.events)
}

// add queues one sample. With follows set it has the origin and head of the one
// before. The caller holds mu, and calls settle after the batch.
func (in *inbox) add(o *queue.Origin, id int64, head, body []byte, follows bool) {
	if in.sieve != nil && !in.sieve.admits(o, id, head, body) {
		in.queue.Seal()
		return
	}
	if !follows || in.lost != 0 || !in.queue.Extend(id, body) {
		in.queue.Add(o, id, in.lost, head, body)
		in.lost, in.arrived = 0, true
	}
}

// addRepeats queues the bodies of messages that lie at a fixed stride, and follow
// the last one added in all but their consecutive ids.
func (in *inbox) addRepeats(o *queue.Origin, id int64, head, messages []byte, stride, bodyAt int) {
	for len(messages) > 0 {
		n := 0
		if in.sieve == nil && in.lost == 0 {
			n = in.queue.ExtendEach(id, messages, stride, bodyAt)
		}
		if n == 0 {
			in.add(o, id, head, messages[bodyAt:stride], true)
			n = 1
		}
		id, messages = id+int64(n), messages[n*stride:]
	}
}

// adopt queues one record that lies in buf, and takes buf over. It is for an
// inbox with no sieve.
func (in *inbox) adopt(o *queue.Origin, id int64, rec []byte, buf *pool.Buffer) {
	in.queue.Adopt(o, id, in.lost, rec, buf)
	in.lost, in.arrived = 0, true
}

// miss counts samples that will never be queued.
func (in *inbox) miss(reason Reason, n int64, source netip.AddrPort, err error) {
	in.lost += n
	in.drops.add(reason, n, source, err)
}

var errSlowReader = errors.New("the subscriber is read too slowly")

// settle ends a batch, and unlocks the inbox.
func (in *inbox) settle() {
	if in.stream != nil {
		in.stream.serve()
	}
	in.queue.Seal()
	if !in.holdsBack() {
		if n := in.queue.Trim(); n > 0 {
			in.drops.add(DropQueueFull, int64(n), netip.AddrPort{}, errSlowReader)
		}
	}
	arrived := in.arrived
	in.arrived = false
	in.mu.Unlock()
	if arrived {
		in.wakeReader()
	}
}

// holdsBack reports whether a full queue makes publishers wait.
func (in *inbox) holdsBack() bool { return in.topic.reliable() && !in.opts.Passive }

func (in *inbox) wakeReader() {
	in.ready.Ring()
	in.port.pump.nudge()
}

// refill moves the cursor, which the caller has locked, to the next run.
func (in *inbox) refill() bool {
	c := &in.cursor
	lost := c.Lost
	in.mu.Lock()
	ok := in.queue.Pop(&c.Run)
	c.Lost += lost
	if !ok {
		bell.Fired(in.ready) // it rang for samples that have been read
	}
	if in.stream != nil && in.holdsBack() && !in.closed && in.stream.setRoom(len(c.Records)) {
		in.settle() // if that queues anything, it rings
	} else {
		in.mu.Unlock()
	}
	// Flow control protects the socket of a reliable topic. While its reader is
	// this quick, moving the backlog into the queue would only slow it.
	if c.taken += len(c.Records); c.taken >= quickReader && in.holdsBack() && in.port.users.Load() == 1 {
		in.port.pump.postpone()
		c.taken = 0
	}
	return ok
}

// abandonRun skips the rest of a run whose records do not add up.
func (in *inbox) abandonRun() {
	c := &in.cursor
	in.drops.add(DropMalformed, int64(c.Count), c.Source, errMalformedRecord)
	c.Lost, c.Count = c.Lost+int64(c.Count), 0
}

// wait returns when there may be a sample.
func (in *inbox) wait(ctx context.Context) error {
	if bell.Fired(in.done) {
		return ErrClosed
	}
	in.waiting.Add(1)
	defer in.waiting.Add(-1)
	// The bell rings once for a batch, so a reader that leaves some of it must
	// ring for the others: see passOn. This look covers one that left just now.
	if in.hasSamples() {
		return nil
	}
	in.port.pump.wait(ctx, &in.wakeup)
	return nil
}

func (in *inbox) hasSamples() bool {
	in.cursor.mu.Lock()
	defer in.cursor.mu.Unlock()
	return in.cursor.Count > 0 || in.refill()
}

// passOn follows each read, and wakes another reader if one is waiting.
func (in *inbox) passOn() {
	if in.waiting.Load() > 0 {
		in.wakeNext()
	}
}

func (in *inbox) wakeNext() {
	if in.hasSamples() {
		in.wakeReader()
	}
}
