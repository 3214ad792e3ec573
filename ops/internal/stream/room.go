package stream

import "time"

const (
	// tightFor is how long a nearly full queue is reported as full, so that a
	// busy reader is sent more in large steps and a slow one is not starved.
	tightFor = 20 * time.Millisecond
	// busyFor is how long after its last frame a sender counts as busy.
	busyFor = time.Second
)

// room is what a Receiver knows of its subscriber's queue.
type room struct {
	limited     bool
	bytes, most int64
	// tight is set below an eighth of most, and cleared at a quarter.
	tight      bool
	tightSince time.Duration
	reopened   bool // senders have yet to be told that tight was cleared
	progress   uint64
}

func (q *room) open() bool { return !q.limited || q.bytes > 0 }

// SetRoom gives the bytes that are free in the subscriber's queue, and reports
// whether a Poll has become due. Until the first call room has no limit.
//
// The Receiver subtracts what it delivers, and goes on while any room is left,
// so the queue can overshoot by a frame and a record. Give the true, negative
// figure then: any rise is what shows senders that a slow user is alive.
func (r *Receiver) SetRoom(bytes int) (due bool) {
	q, n := &r.room, int64(bytes)
	if n > q.bytes {
		q.progress++
	}
	due = !q.open() && n > 0
	q.limited, q.bytes, q.most = true, n, min(max(q.most, n), 2*maxWindow)
	if q.tight && n > q.most/4 {
		q.tight, q.reopened, due = false, true, true
	}
	if due && !r.closed {
		r.due = 0
	}
	return due
}

// shares is how many reliable senders there are, and how many of them are busy.
type shares struct{ all, busy int64 }

func (r *Receiver) shares(now time.Duration) (s shares) {
	for _, src := range r.active {
		if src.reliable && src.parent == nil {
			s.all++
			if now-src.dataAt < busyFor {
				s.busy++
			}
		}
	}
	return s
}

// windows returns src's part of the socket buffer and of the queue. The busy
// senders share both; an idle one gets what it would if all began at once.
func (r *Receiver) windows(now time.Duration, src *source, s shares) (socket, window int64) {
	n := max(s.all, 1)
	if now-src.dataAt < busyFor {
		n = max(s.busy, 1)
	}
	socket, window = maxWindow, maxWindow
	if r.cfg.SocketBuffer > 0 {
		// Linux frees up to a quarter of a socket's buffer late.
		socket = int64(r.cfg.SocketBuffer) / 4 * 3 / n
	}
	if src.parent != nil {
		socket = min(socket, transferWindow)
	}
	if q := &r.room; q.limited {
		if !q.tight && q.bytes <= q.most/8 {
			q.tight, q.tightSince = true, now
		}
		if q.bytes <= 0 || q.tight && now-q.tightSince < tightFor {
			return socket, 0
		}
		window = min(q.bytes, 2*maxWindow)
	}
	if src.blocked {
		return socket, 0
	}
	return socket, min(window/n+1, maxWindow)
}
