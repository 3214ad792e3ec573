// Package queue holds a subscriber's undecoded samples, bounded by count and
// size. It takes no locks.
package queue

import (
	"encoding/binary"
	"net/netip"
	"time"
	"unsafe"

	"github.com/opscast/opscast/ops/internal/pool"
	"github.com/opscast/opscast/ops/internal/record"
)

const (
	minChunk = 8 << 10
	maxChunk = 256 << 10
	// A run is dropped, and handed to the reader, whole. So it may hold only
	// this share of the limits.
	runsPerQueue = 64
	runOverhead  = int(unsafe.Sizeof(Run{}))
)

// Origin is what the samples of a run have in common.
type Origin struct {
	Source   netip.AddrPort
	Received time.Time
	History  bool
	Missed   bool // history that was written when the subscriber was already there
}

// A Run is a series of samples from one publisher with consecutive ids.
type Run struct {
	Origin
	ID      int64 // of the first
	Count   int
	Lost    int64  // samples missing before the first
	Records []byte // in the layout of package record

	chunk *chunk
	size  int // as charged to the queue
}

// A chunk is memory shared by neighbouring runs.
type chunk struct {
	buf  *pool.Buffer
	runs int
}

// A Queue is first in, first out. Set its exported fields before use.
type Queue struct {
	Pool                 *pool.Pool
	MaxSamples, MaxBytes int

	ring           []Run // its length is a power of two
	first, n       int
	samples, bytes int
	open           *Run   // the last run, until it is sealed
	tail           *chunk // where new records go
	spare          []*chunk
}

// Len returns the number of samples queued.
func (q *Queue) Len() int { return q.samples }

// Bytes returns their size, bookkeeping included.
func (q *Queue) Bytes() int { return q.bytes }

// Room returns how many bytes fit before a limit is reached, if the samples to
// come are like those queued. Past a limit it is negative.
func (q *Queue) Room() int {
	room := q.MaxBytes - q.bytes
	if q.samples > 0 {
		room = int(min(int64(room), int64(q.MaxSamples-q.samples)*int64(q.bytes/q.samples)))
	}
	return room
}

// Fits reports whether so many samples and bytes may form one run.
func (q *Queue) Fits(count, bytes int) bool {
	return count == 1 || count <= q.MaxSamples/runsPerQueue && bytes <= q.MaxBytes/runsPerQueue
}

// Add starts a run with one sample.
func (q *Queue) Add(o *Origin, id, lost int64, head, body []byte) {
	c := q.reserve(2*binary.MaxVarintLen32 + len(head) + len(body))
	at := len(c.buf.B)
	c.buf.B = record.Append(c.buf.B, head, body)
	q.open = q.push(o, id, 1, lost, c.buf.B[at:], c)
}

// Extend adds a sample to the run that Add last started, with the same origin
// and head. It reports false if the sample needs a run of its own.
func (q *Queue) Extend(id int64, body []byte) bool {
	return len(body) > 0 && q.ExtendEach(id, body, len(body), 0) == 1
}

// ExtendEach is Extend for samples with consecutive ids, whose bodies are the
// ends, from bodyAt, of each stride of data. It returns how many it took.
func (q *Queue) ExtendEach(id int64, data []byte, stride, bodyAt int) (n int) {
	r := q.open
	if r == nil || id != r.ID+int64(r.Count) {
		return 0
	}
	b, size := r.chunk.buf.B, stride-bodyAt
	start := len(b)
	end := min(cap(b), start+q.MaxBytes/runsPerQueue-len(r.Records)) - binary.MaxVarintLen32 - size
	for most := q.MaxSamples/runsPerQueue - r.Count; n < most && len(data) >= stride && len(b) <= end; n++ {
		b = append(record.AppendPrefix(b, nil, size), data[bodyAt:stride]...)
		data = data[stride:]
	}
	r.chunk.buf.B = b
	q.grow(r, n, len(b)-start)
	return n
}

// Seal ends the last run.
func (q *Queue) Seal() { q.open = nil }

// AddRun adds a copy of records that Fit one run. They join the last run if they
// follow on from it and it has not been sealed.
func (q *Queue) AddRun(o *Origin, id int64, count int, lost int64, records []byte) {
	c := q.reserve(len(records))
	at := len(c.buf.B)
	c.buf.B = append(c.buf.B, records...)
	if r := q.open; r != nil && r.chunk == c && lost == 0 && id == r.ID+int64(r.Count) &&
		r.Source == o.Source && r.History == o.History && q.Fits(r.Count+count, len(r.Records)+len(records)) {
		q.grow(r, count, len(records))
		return
	}
	q.open = q.push(o, id, count, lost, c.buf.B[at:], c)
}

// grow extends a run over records that were appended to its chunk.
func (q *Queue) grow(r *Run, count, bytes int) {
	r.Records = r.Records[:len(r.Records)+bytes]
	r.Count += count
	r.size += bytes
	q.samples += count
	q.bytes += bytes
}

// Adopt adds one record that lies in buf, and takes buf over.
func (q *Queue) Adopt(o *Origin, id, lost int64, rec []byte, buf *pool.Buffer) {
	q.push(o, id, 1, lost, rec, q.newChunk(buf))
}

func (q *Queue) push(o *Origin, id int64, count int, lost int64, records []byte, c *chunk) *Run {
	if q.n == len(q.ring) {
		ring := make([]Run, max(4, 2*q.n))
		copy(ring[copy(ring, q.ring[q.first:]):], q.ring[:q.first])
		q.ring, q.first = ring, 0
	}
	r := &q.ring[(q.first+q.n)&(len(q.ring)-1)]
	r.Origin, r.ID, r.Count, r.Lost = *o, id, count, lost
	r.Records, r.chunk, r.size = records, c, len(records)+runOverhead
	c.runs++
	q.n++
	q.samples += count
	q.bytes += r.size
	q.open = nil
	return r
}

// reserve returns a chunk with room for n bytes. Chunks grow with the backlog,
// so an idle queue holds little.
func (q *Queue) reserve(n int) *chunk {
	old := q.tail
	if old != nil && cap(old.buf.B)-len(old.buf.B) >= n {
		return old
	}
	q.tail = q.newChunk(q.Pool.Get(max(n, min(max(2*(q.bytes+n), minChunk), maxChunk))))
	if old != nil && old.runs == 0 {
		q.free(old)
	}
	return q.tail
}

func (q *Queue) newChunk(buf *pool.Buffer) *chunk {
	if last := len(q.spare) - 1; last >= 0 {
		c := q.spare[last]
		q.spare, c.buf = q.spare[:last], buf
		return c
	}
	return &chunk{buf: buf}
}

func (q *Queue) free(c *chunk) {
	q.Pool.Put(c.buf)
	c.buf = nil
	q.spare = append(q.spare, c)
}

// Pop releases the memory of r, and moves the oldest run into it. It reports
// false, leaving r empty, if there is none.
func (q *Queue) Pop(r *Run) bool {
	q.release(r)
	if q.n == 0 {
		r.Count, r.Lost, r.Records, r.chunk = 0, 0, nil, nil
		return false
	}
	slot := &q.ring[q.first]
	*r = *slot
	slot.Records, slot.chunk = nil, nil
	if slot == q.open {
		q.open = nil
	}
	q.first, q.n = (q.first+1)&(len(q.ring)-1), q.n-1
	q.samples -= r.Count
	q.bytes -= r.size
	return true
}

// Trim drops the oldest runs until the limits hold or one run is left, and adds
// what they held to the next one's Lost. It returns how many samples it dropped.
func (q *Queue) Trim() (dropped int) {
	for q.n > 1 && (q.samples > q.MaxSamples || q.bytes > q.MaxBytes) {
		var r Run
		q.Pop(&r)
		dropped += r.Count
		q.ring[q.first].Lost += r.Lost + int64(r.Count)
		q.release(&r)
	}
	return dropped
}

func (q *Queue) release(r *Run) {
	c := r.chunk
	if c == nil {
		return
	}
	switch c.runs--; {
	case c.runs > 0:
	case c == q.tail:
		c.buf.B = c.buf.B[:0] // reuse what is still in the cache
	default:
		q.free(c)
	}
}
