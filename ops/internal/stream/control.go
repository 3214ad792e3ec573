package stream

import (
	"encoding/binary"
	"time"
)

const (
	maxName = 255
	// maxGaps keeps a status within the smallest MTU of IPv6.
	maxGaps = 128
)

// A coder writes the fields of a control message, or reads them. One list of
// fields thus serves both ways. Bytes after the last field are ignored.
type coder struct {
	b       []byte
	reading bool
	bad     bool
}

// bits codes any 64 bits as a varint.
func (c *coder) bits(v *uint64) {
	if !c.reading {
		c.b = binary.AppendUvarint(c.b, *v)
		return
	}
	x, n := binary.Uvarint(c.b)
	if n <= 0 {
		c.bad = true
		return
	}
	*v, c.b = x, c.b[n:]
}

func number[T ~int | ~int64 | ~uint8 | ~uint64](c *coder, v *T, limit T) {
	x := uint64(min(max(*v, 0), limit))
	c.bits(&x)
	if x > uint64(limit) {
		c.bad = true
	} else if c.reading {
		*v = T(x)
	}
}

func (c *coder) count(v *uint64)           { number(c, v, maxNumber) }
func (c *coder) window(v *int64)           { number(c, v, maxNumber) }
func (c *coder) duration(v *time.Duration) { number(c, v, maxNumber) }

// flags codes booleans as the bits of one varint, from the lowest.
func (c *coder) flags(flags ...*bool) {
	var x uint64
	for i, f := range flags {
		if *f {
			x |= 1 << i
		}
	}
	c.bits(&x)
	for i, f := range flags {
		*f = x>>i&1 != 0
	}
}

func (c *coder) name(v *string) {
	n := len(*v)
	number(c, &n, maxName)
	switch {
	case !c.reading:
		c.b = append(c.b, (*v)[:min(n, maxName)]...)
	case n > len(c.b):
		c.bad = true
	default:
		*v, c.b = string(c.b[:n]), c.b[n:]
	}
}

// A heartbeat says how far a stream has come.
type heartbeat struct {
	ask     bool // every member is to answer
	twice   bool // and to do so twice, as datagrams are being lost
	final   bool
	history bool   // the sender keeps one
	next    uint64 // the first frame not yet sent
	nextID  uint64 // the first sample that no sent frame begins
	oldest  uint64 // the first frame that can still be repaired
	// spread is the time over which members scatter their feedback.
	spread time.Duration
	// patience is how long a silence means that the sender is gone.
	patience time.Duration
}

func (m *heartbeat) code(c *coder) {
	c.flags(&m.ask, &m.twice, &m.final, &m.history)
	c.count(&m.next)
	c.count(&m.nextID)
	c.count(&m.oldest)
	c.duration(&m.spread)
	c.duration(&m.patience)
	c.bad = c.bad || m.oldest > m.next
}

// A report is what every kind of feedback says.
type report struct {
	// socket is the cost that may be in flight. window is the cost that may be
	// sent beyond the first frame not delivered; zero means a full queue.
	socket, window int64
	next           uint64 // the first frame not delivered
	// echo is the stamp of the latest heartbeat, which was heard held ago.
	echo uint64
	held time.Duration
}

func (m *report) code(c *coder) {
	c.window(&m.socket)
	c.window(&m.window)
	c.count(&m.next)
	c.count(&m.echo)
	c.duration(&m.held)
}

// A join asks for a place to start. Unless it resumes, next is the first frame
// heard of, and without an echo held counts from then.
type join struct {
	passive, reliable bool
	resume            bool // carry on from next, not from when it became ready
	history           bool // it wants history, from sample nextID
	report
	nonce    uint64
	readyFor time.Duration
	readyAt  uint64 // the same moment in Unix nanoseconds, or zero
	nextID   uint64
	name     string
}

func (m *join) code(c *coder) {
	c.flags(&m.passive, &m.reliable, &m.resume, &m.history)
	m.report.code(c)
	c.bits(&m.nonce)
	c.duration(&m.readyFor)
	c.bits(&m.readyAt)
	c.count(&m.nextID)
	c.name(&m.name)
}

// A welcome answers a join.
type welcome struct {
	history bool
	nonce   uint64
	// token names the membership, and the stream of its history. A status that
	// repeats it proves the receiver's address.
	token  uint64
	start  uint64 // the first frame
	owed   uint64 // the first sample whose absence is a loss
	spread time.Duration
}

func (m *welcome) code(c *coder) {
	c.flags(&m.history)
	c.bits(&m.nonce)
	c.bits(&m.token)
	c.count(&m.start)
	c.count(&m.owed)
	c.duration(&m.spread)
}

// A dismissal says that a membership is over.
type dismissal struct {
	token  uint64
	reason EventKind
}

func (m *dismissal) code(c *coder) {
	c.bits(&m.token)
	number(c, &m.reason, DroppedLagging)
}

// A span is the numbers from one up to, but not including, another.
type span struct{ from, to uint64 }

// A status acknowledges frames and asks for those that are missing.
type status struct {
	passive, leaving bool
	report
	token    uint64
	high     uint64 // the first frame not known to have been sent
	missed   uint64 // counts the frames that were ever found missing
	progress uint64 // changes when the user takes from the queue
	intact   uint64 // no sample from this one on has been lost
	gaps     []span // ascending, from next
}

func (m *status) code(c *coder) {
	c.flags(&m.passive, &m.leaving)
	m.report.code(c)
	c.bits(&m.token)
	c.count(&m.high)
	c.count(&m.missed)
	c.count(&m.progress)
	c.count(&m.intact)
	n := len(m.gaps)
	number(c, &n, maxGaps)
	at := m.next
	for i := 0; i < n && !c.bad; i++ {
		if c.reading {
			m.gaps = append(m.gaps, span{at, at})
		}
		g := &m.gaps[i]
		skip, length := g.from-at, g.to-g.from
		c.count(&skip)
		c.count(&length)
		*g = span{at + skip, at + skip + length}
		at = g.to
		c.bad = c.bad || at > m.high
	}
}
