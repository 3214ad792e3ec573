package ops

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/pace"
	"github.com/opscast/opscast/transport"
)

// An outbox holds the samples of a writer that are not yet sent, in the form of
// one kind of delivery. Its methods are called with the writer locked.
type outbox interface {
	// add queues a sample, and reports whether there is enough to send. With
	// errNoRoom the sample must be offered again.
	add(obj codec.Object) (full bool, err error)
	// send sends what it can. Unless all is set, it may keep a remainder that
	// does not fill a datagram.
	send(ctx context.Context, all bool) error
	// blocked reports whether add must wait for feedback, and unsent whether
	// send left anything for the same reason.
	blocked() bool
	unsent() bool
	confirm(ctx context.Context) (int, error)
	// finish waits, for Close, until the subscribers have everything.
	finish(ctx context.Context) error
	// describe fills in what only this kind of delivery knows.
	describe(s *PublisherStats)
	// stop frees everything. It alone is called unlocked.
	stop()
}

var (
	errNoRoom          = errors.New("no room")
	errNoConfirmations = errors.New("only reliable delivery, or useAck on multicast or udp, confirms samples")
	errNobody          = fmt.Errorf("%w: nobody has the last sample", ErrUnconfirmed)
)

// A writer is a Publisher without its type.
type writer struct {
	// mu guards all down to the next gap. Waits release it.
	mu                     sync.Mutex
	out                    outbox
	enc                    *codec.Encoder
	added                  uint64
	samples, bytes, resent uint64 // see PublisherStats
	hindered               bool   // the next sample cannot simply be added: see admit
	sending                bool   // a send has paused half way, and others must keep off
	owesAll                bool   // one that kept off wanted everything sent
	closed                 bool   // to new samples
	stopped                bool   // for good
	err                    error  // of a send that no caller was waiting for
	burst
	pacer  pace.Pacer
	paced  *audience // what pacer was set for
	due    time.Duration
	tamper *tampering // orders of the debug protocol

	p        *Participant
	topic    *topic
	class    *codec.Type
	opts     PublisherOptions
	conn     transport.Conn
	listener *listener     // on tcp
	lane     *sync.RWMutex // shared by the writers that have one destination
	feedback *pump         // reads conn, where something is sent back
	stream   *streamOut    // out, if it is one
	// destinations are those of a many-to-many udp topic. Discovery owns them.
	destinations []netip.AddrPort

	audience atomic.Pointer[audience]
	progress atomic.Uint64 // changes as samples are sent or confirmed
	drops    dropLog
	events   eventChannel
	changed  signal // anything that a caller may be waiting for
	close    func() error
}

func (p *Participant) newWriter(t *topic, class *codec.Type, opts PublisherOptions) (*writer, error) {
	if len(opts.Name) > maxName {
		return nil, fmt.Errorf("the publisher's name is over %d bytes", maxName)
	}
	if len(opts.Expect) > 0 && (!t.reliable() && !t.acked() || slices.Contains(opts.Expect, "")) {
		return nil, errors.New("PublisherOptions.Expect needs names, and a topic that is reliable or has useAck")
	}
	w := &writer{p: p, topic: t, class: class, opts: opts, events: make(eventChannel, endpointEvents)}
	w.drops.init(p, t.Name)
	w.enc = codec.NewEncoder(codec.EncoderOptions{
		Format: t.format(), OptNonVirt: p.domain.OptNonVirt && !t.internal, NoStamps: opts.NoStamps, Key: opts.Key,
	})
	w.audience.Store(p.unknownAudience(t))
	w.close = sync.OnceValue(w.shutDown)

	p.mu.Lock()
	err := ErrClosed
	if !p.closed {
		err = p.openSender(w)
	}
	p.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if t.streamed() {
		err = w.startStream()
	} else {
		err = w.startClassic()
	}
	if err != nil {
		return nil, errors.Join(err, p.closeSender(w))
	}
	if !p.enrol(func(serial int) { p.writers[w] = serial }) {
		return nil, errors.Join(ErrClosed, w.close())
	}
	if p.discovery != nil {
		p.discovery.match(w)
	}
	return w, nil
}

// locked runs a caller's request on an open writer.
func (w *writer) locked(f func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return ErrClosed
	}
	return w.topic.wrap(f())
}

// put adds one sample, and sends the batch if that fills it.
func (w *writer) put(ctx context.Context, obj codec.Object) error {
	if w.hindered {
		if err := w.admit(ctx); err != nil {
			return err
		}
		if w.tamper != nil {
			if obj = w.tamper.apply(obj); obj == nil {
				return nil
			}
		}
	}
	full, err := w.out.add(obj)
	if w.added++; full || err != nil {
		return w.afterAdd(ctx, obj, full, err)
	}
	return nil
}

// afterAdd acts on the result of outbox.add.
func (w *writer) afterAdd(ctx context.Context, obj codec.Object, full bool, err error) error {
	for errors.Is(err, errNoRoom) {
		if err = w.send(ctx, true); err == nil {
			err = w.admit(ctx)
		}
		if err == nil {
			full, err = w.out.add(obj)
		}
	}
	if err == nil && full {
		return w.sendFull(ctx)
	}
	return err
}

// admit waits until a sample may be added.
func (w *writer) admit(ctx context.Context) error {
	for waited := false; ; waited = true {
		changed := w.changed.next()
		var err error
		switch now := w.p.now(); {
		case w.closed:
			return ErrClosed
		case w.err != nil:
			return w.takeError()
		case w.sending || w.out.blocked():
			if err = w.wait(ctx, changed); err != nil && w.stream != nil && w.stream.roll.absent != "" {
				err = fmt.Errorf("waiting for subscriber %q: %w", w.stream.roll.absent, err)
			}
		case w.due > now:
			err = w.sleep(ctx, w.due-now, changed)
		case w.clientsBehind():
			err = w.sleep(ctx, catchUpTime, changed)
		default:
			if waited {
				w.restartLooks()
			}
			w.due, w.hindered = 0, w.tamper != nil
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (w *writer) takeError() error {
	err := w.err
	w.err = nil
	return err
}

// keep saves the error of a send for the next caller.
func (w *writer) keep(err error) {
	if err != nil {
		w.err, w.hindered = err, true
	}
}

// send sends what is queued, unless a paused send will get to it.
func (w *writer) send(ctx context.Context, all bool) error {
	if w.sending {
		w.owesAll = w.owesAll || all
		return nil
	}
	err := w.out.send(ctx, all)
	for w.owesAll && !w.stopped {
		w.owesAll = false
		err = errors.Join(err, w.out.send(ctx, true))
	}
	w.hindered = w.hindered || w.due != 0 || w.out.blocked()
	return err
}

// until sends everything, and waits for done.
func (w *writer) until(ctx context.Context, done func() bool) error {
	for {
		if err := w.send(ctx, true); err != nil {
			return err
		}
		changed := w.changed.next()
		switch {
		case w.err != nil:
			return w.takeError()
		case !w.sending && done():
			return nil
		case w.stopped:
			return ErrClosed
		}
		if err := w.wait(ctx, changed); err != nil {
			return err
		}
	}
}

func (w *writer) drain(ctx context.Context) error {
	return w.until(ctx, func() bool { return !w.out.unsent() })
}

// wait unlocks the writer until something may have changed.
func (w *writer) wait(ctx context.Context, changed <-chan struct{}) error {
	w.mu.Unlock()
	defer w.mu.Lock()
	if w.feedback != nil {
		w.feedback.wait(ctx, &wakeup{ready: changed})
	} else {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// notify wakes those in wait.
func (w *writer) notify() {
	if w.changed.raise(); w.feedback != nil {
		w.feedback.nudge()
	}
}

// dropSubscriber reports one that is no longer waited for.
func (w *writer) dropSubscriber(name string, addr netip.AddrPort, why string) {
	w.events.send(Event{Kind: SubscriberDropped, Name: name, Addr: addr})
	w.drops.add(DropSubscriber, 1, addr, fmt.Errorf("subscriber %q: %s", name, why))
}
