package ops

import (
	"context"
	"errors"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/transport"
)

const (
	// takeover is how long a socket goes unread by callers before the
	// background reader starts.
	takeover = time.Millisecond
	// Each look disturbs a busy core, so looks are rarer while a caller keeps
	// coming back for little.
	lightTakeover = 3 * time.Millisecond
	// spinTime is about what it costs to put a thread to sleep and wake it. A
	// caller polls for that long first, as long as doing so keeps paying off.
	spinTime = 40 * time.Microsecond
	// Heavy traffic earns more, a nanosecond a byte, as a reader that is asleep
	// when it resumes could find its buffer overrun.
	maxSpinTime = 400 * time.Microsecond
	maxSpins    = 4096 // ends the spin where the clock stands still, as in testing/synctest
	errorRest   = 10 * time.Millisecond
)

// A pump keeps one socket read. A caller who waits for what the socket brings
// reads it in its own goroutine, which saves a hand-over between threads. When
// none has done so lately, a background reader does.
type pump struct {
	p      *Participant
	conn   transport.Conn
	handle func([]transport.Packet) // called by whoever has the turn

	turn   chan struct{} // holds the right to read, while nobody has it
	wanted atomic.Bool   // a caller would like the turn
	asleep atomic.Bool   // a caller is, or is about to be, blocked in Receive
	used   atomic.Int64  // when a caller last had the turn
	armed  atomic.Bool
	timer  *time.Timer
	stop   func()

	// These belong to whoever has the turn.
	parallel bool
	gone     bool // the socket is closed
	spinning backoff
	earned   time.Duration
	watched  <-chan struct{} // the context whose end interrupts Receive
	unwatch  func() bool
}

func newPump(p *Participant, conn transport.Conn, handle func([]transport.Packet)) *pump {
	m := &pump{
		p: p, conn: conn, handle: handle, turn: make(chan struct{}, 1),
		parallel: runtime.GOMAXPROCS(0) > 1, unwatch: func() bool { return false },
	}
	m.timer = time.AfterFunc(time.Hour, m.background)
	m.stop = sync.OnceFunc(m.close)
	return m
}

// start begins the reading. It is separate so that handle may use the pump.
func (m *pump) start() {
	m.turn <- struct{}{}
	m.arm(takeover)
}

// close closes the socket and waits for whoever is reading it.
func (m *pump) close() {
	_ = m.conn.Close() // a socket has nothing left to lose
	<-m.turn
	m.timer.Stop()
	m.unwatch()
}

func (m *pump) arm(after time.Duration) {
	if !m.armed.Load() && !m.armed.Swap(true) {
		m.timer.Reset(after)
	}
}

// release ends a caller's turn.
func (m *pump) release() {
	now, after := m.p.now(), takeover
	if now-time.Duration(m.used.Swap(int64(now))) < takeover/4 && m.earned < maxSpinTime/4 {
		after = lightTakeover
	}
	m.turn <- struct{}{}
	m.arm(after)
}

// background reads until a caller wants to.
func (m *pump) background() {
	m.armed.Store(false)
	if m.p.now()-time.Duration(m.used.Load()) < takeover/2 {
		if len(m.turn) > 0 { // otherwise its holder sets the timer
			m.arm(takeover)
		}
		return
	}
	if !bell.Fired(m.turn) {
		return
	}
	for !m.gone && !m.wanted.Swap(false) {
		m.read(true)
	}
	if m.gone {
		m.turn <- struct{}{}
	} else {
		m.release()
	}
}

// read handles one batch, and reports whether the wait for one is over.
func (m *pump) read(wait bool) bool {
	packets, err := m.conn.Receive(wait)
	if wait {
		m.asleep.Store(false)
	}
	if len(packets) > 0 {
		for i := range packets {
			m.earned = min(m.earned+time.Duration(len(packets[i].Data)), maxSpinTime)
		}
		m.handle(packets)
	}
	m.gone = errors.Is(err, net.ErrClosed)
	if err != nil && !m.gone && !errors.Is(err, transport.ErrInterrupted) {
		m.p.drops.add(DropKernel, 1, m.conn.Info().Local, err)
		time.Sleep(errorRest)
	}
	return len(packets) > 0 || err != nil
}

// poll handles what has arrived, unless someone else is reading.
func (m *pump) poll() {
	if !bell.Fired(m.turn) {
		m.wanted.Store(true)
		return
	}
	m.read(false)
	m.release()
}

// postpone keeps the background reader away for another while, as if a caller
// had just read.
func (m *pump) postpone() {
	m.used.Store(int64(m.p.now()))
	m.wanted.Store(true)
}

// nudge must follow each signal that a caller in wait could be waiting for.
func (m *pump) nudge() {
	if m.asleep.Load() {
		m.conn.Interrupt()
	}
}

// A wakeup is what ends a wait, besides traffic and its context.
type wakeup struct {
	ready, closed <-chan struct{}
	busy          bool // never sleep
}

func (w *wakeup) due(done <-chan struct{}) bool {
	return bell.Fired(w.ready) || bell.Fired(w.closed) || bell.Fired(done)
}

// wait returns when a batch has been handled in this goroutine, when w is due or
// when ctx ends; and sometimes for no reason.
func (m *pump) wait(ctx context.Context, w *wakeup) {
	done := ctx.Done()
	if !bell.Fired(m.turn) {
		m.wanted.Store(true)
		select {
		case <-m.turn:
		case <-w.ready:
			return
		case <-w.closed:
			return
		case <-done:
			return
		}
	}
	defer m.release()
	m.wanted.Store(false)
	if w.due(done) || m.spin(w, done) {
		return
	}
	if done != m.watched {
		m.unwatch()
		m.watched, m.unwatch = done, context.AfterFunc(ctx, m.nudge)
	}
	if m.asleep.Store(true); w.due(done) {
		m.asleep.Store(false)
		return
	}
	m.read(true)
}

// spin polls for a while, and reports whether the wait is over.
func (m *pump) spin(w *wakeup, done <-chan struct{}) bool {
	if !w.busy && (!m.parallel || !m.spinning.due()) {
		return false
	}
	if m.read(false) {
		return true
	}
	if m.p.bursts.Load() > 0 {
		runtime.Gosched() // what we wait for may be the answer to a queued sample
	}
	start := m.p.now()
	for i, spent := 0, time.Duration(0); i < maxSpins && spent < max(spinTime, m.earned); i, spent = i+1, m.p.now()-start {
		if m.read(false) || w.due(done) {
			m.earned = max(m.earned-spent, 0)
			m.spinning.record(true)
			return true
		}
	}
	if m.earned = 0; w.busy {
		runtime.Gosched()
		return true
	}
	m.spinning.record(false)
	return false
}
