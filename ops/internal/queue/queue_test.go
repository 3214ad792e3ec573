package queue_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/opscast/opscast/ops/internal/pool"
	"github.com/opscast/opscast/ops/internal/queue"
	"github.com/opscast/opscast/ops/internal/record"
)

// A trial fills and empties a queue at random. Each sample must come out as it
// went in, or be reported lost.
type trial struct {
	*testing.T
	dice   *rand.Rand
	q      queue.Queue
	origin queue.Origin
	bodies [][]byte // by id; nil for one that was lost before the queue
	run    queue.Run
	next   int64 // the id that the reader expects

	added, read, trimmed int
}

var head = []byte("head")

func (r *trial) body(size int) []byte {
	b := bytes.Repeat([]byte{byte(len(r.bodies))}, size)
	r.bodies = append(r.bodies, b)
	r.added++
	return b
}

func (r *trial) add() {
	var lost int64
	for ; r.dice.IntN(20) == 0; lost++ {
		r.bodies = append(r.bodies, nil)
	}
	id, size := int64(len(r.bodies)), r.dice.IntN(1<<r.dice.IntN(15))
	switch r.dice.IntN(8) {
	case 0:
		buf := r.q.Pool.Get(size + 20)
		buf.B = record.Append(buf.B, head, r.body(size))
		r.q.Adopt(&r.origin, id, lost, buf.B, buf)
	case 1:
		records, count := record.Append(nil, head, r.body(size)), 1
		for ; count < 5 && r.q.Fits(count+1, len(records)+size+3); count++ {
			records = record.Append(records, nil, r.body(size))
		}
		r.q.AddRun(&r.origin, id, count, lost, records)
	default:
		if body := r.body(size); lost > 0 || !r.q.Extend(id, body) {
			r.q.Add(&r.origin, id, lost, head, body)
		}
	}
}

// pop checks the run in hand, which must have outlasted all that was added since
// it was taken, and takes the next.
func (r *trial) pop() bool {
	records := r.run.Records
	for i := range r.run.Count {
		h, body, rest, ok := record.Next(records)
		if !ok || i == 0 && !bytes.Equal(h, head) || !bytes.Equal(body, r.bodies[r.next]) {
			r.Fatalf("sample %d is damaged", r.next)
		}
		records, r.next, r.read = rest, r.next+1, r.read+1
	}
	if len(records) > 0 {
		r.Fatalf("%d bytes follow a run", len(records))
	}
	if !r.q.Pop(&r.run) {
		return false
	}
	if r.next += r.run.Lost; r.run.ID != r.next {
		r.Fatalf("a run starts at %d, and the losses say %d", r.run.ID, r.next)
	}
	return true
}

func TestEverySampleComesOutOrIsReportedLost(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := &trial{T: t, dice: rand.New(rand.NewPCG(seed, 0))}
			r.q = queue.Queue{Pool: new(pool.Pool), MaxSamples: 1 << r.dice.IntN(12), MaxBytes: 1 << (8 + r.dice.IntN(15))}
			for range 200 {
				for range r.dice.IntN(20) {
					r.add()
				}
				r.q.Seal()
				r.trimmed += r.q.Trim()
				if over := r.q.Len() > r.q.MaxSamples || r.q.Bytes() > r.q.MaxBytes; over && r.q.Len() > 1 || over != (r.q.Room() < 0) {
					t.Fatalf("it holds %d samples in %d bytes, with room for %d", r.q.Len(), r.q.Bytes(), r.q.Room())
				}
				for range r.dice.IntN(12) {
					r.pop()
				}
			}
			for r.pop() {
			}
			if r.read+r.trimmed != r.added || r.q.Len() != 0 || r.q.Bytes() != 0 {
				t.Errorf("%d in, %d out, %d dropped; %d samples and %d bytes left", r.added, r.read, r.trimmed, r.q.Len(), r.q.Bytes())
			}
		})
	}
}

func TestExtendEachTakesTheEndOfEachStride(t *testing.T) {
	q := queue.Queue{Pool: new(pool.Pool), MaxSamples: 1000, MaxBytes: 1 << 20}
	q.Add(new(queue.Origin), 7, 0, head, []byte("aa"))
	if gap, next := q.ExtendEach(9, []byte("-xx"), 3, 1), q.ExtendEach(8, []byte("-bb-cc-d"), 3, 1); gap != 0 || next != 2 {
		t.Fatalf("it took %d after a gap and %d that follow", gap, next)
	}
	var run queue.Run
	q.Pop(&run)
	want := record.Append(record.Append(record.Append(nil, head, []byte("aa")), nil, []byte("bb")), nil, []byte("cc"))
	if run.Count != 3 || !bytes.Equal(run.Records, want) || q.Extend(10, []byte("late")) {
		t.Errorf("got %d samples in %q, or a run grew in the reader's hands", run.Count, run.Records)
	}
}
