package mcap

import (
	"cmp"
	"container/heap"
	"fmt"
	"iter"
	"slices"
	"unsafe"
)

// maxOpenSize bounds the chunks that overlap in time, which are open together.
const maxOpenSize = 2 << 30

// A cursor is an open chunk.
type cursor struct {
	ref     *chunkRef
	records []byte
	entries []entry // its messages, by time
	next    int
}

type entry struct {
	time       uint64
	start, end uint32
}

// memory counts all that c holds, which after reuse can be far more than its chunk.
func (c *cursor) memory() int64 {
	return int64(cap(c.records)) + int64(cap(c.entries))*int64(unsafe.Sizeof(entry{}))
}

func (c *cursor) message(e entry) Message {
	b := c.records[e.start:e.end:e.end]
	return Message{Channel: le.Uint16(b), Sequence: le.Uint32(b[2:]), Time: e.time, Data: b[messageSize:]}
}

// load opens a chunk, reusing the memory of c.
func (r *Reader) load(ref *chunkRef, c *cursor) (err error) {
	if c.records, err = r.unpack(ref, c.records); err != nil {
		return err
	}
	c.ref, c.entries, c.next = ref, c.entries[:0], 0
	for records := (parser{b: c.records}); len(records.b) > 0; {
		op, p := records.record()
		if op == opMessage && len(p.b) >= messageSize {
			end := len(c.records) - len(records.b)
			c.entries = append(c.entries, entry{le.Uint64(p.b[6:]), uint32(end - len(p.b)), uint32(end)})
		} else if op == opMessage || op == opMetadata || records.bad {
			return fmt.Errorf("a record in a chunk is %w", errMalformed)
		} else if err := r.note(op, &p); err != nil {
			return fmt.Errorf("a record in a chunk is %w", err)
		}
	}
	byTime := func(a, b entry) int { return cmp.Compare(a.time, b.time) }
	if !slices.IsSortedFunc(c.entries, byTime) {
		slices.SortStableFunc(c.entries, byTime)
	}
	return nil
}

// Messages yields the messages with times from start to end inclusive, by time
// and otherwise in the order of the file. Each one's data is good until the next.
// Chunks that cannot be read are passed over, and added to Damage. Naming the
// channels of interest saves opening chunks, though others' messages still come.
func (r *Reader) Messages(start, end uint64, channels ...uint16) iter.Seq[Message] {
	var wanted channelMask
	for _, id := range channels {
		wanted.add(id)
	}
	wanted = cmp.Or(wanted, allChannels)
	return func(yield func(Message) bool) {
		m := merge{r: r}
		for _, c := range r.chunks {
			if c.end >= start && c.start <= end && c.channels&wanted != 0 && !c.damaged {
				m.waiting = append(m.waiting, c)
			}
		}
		slices.SortStableFunc(m.waiting, func(a, b *chunkRef) int { return cmp.Compare(a.start, b.start) })
		for m.fill(); len(m.open) > 0; m.advance() {
			c := m.open[0]
			if e := c.entries[c.next]; e.time > end || e.time >= start && !yield(c.message(e)) {
				return
			}
		}
	}
}

// A merge is a heap of open chunks, by their next message.
type merge struct {
	r       *Reader
	waiting []*chunkRef
	open    []*cursor
	size    int64
	spare   *cursor
}

func (m *merge) key(i int) (time uint64, offset int64) {
	c := m.open[i]
	return c.entries[c.next].time, c.ref.offset
}

func (m *merge) Less(i, j int) bool {
	ti, oi := m.key(i)
	tj, oj := m.key(j)
	return ti < tj || ti == tj && oi < oj
}

func (m *merge) Len() int      { return len(m.open) }
func (m *merge) Swap(i, j int) { m.open[i], m.open[j] = m.open[j], m.open[i] }
func (m *merge) Push(c any)    { m.open = append(m.open, c.(*cursor)) }
func (m *merge) Pop() any {
	m.spare, m.open = m.open[len(m.open)-1], m.open[:len(m.open)-1]
	m.size -= m.spare.memory()
	return nil
}

func (m *merge) advance() {
	c := m.open[0]
	if c.next++; c.next == len(c.entries) {
		heap.Pop(m)
	} else if len(m.open) > 1 {
		heap.Fix(m, 0)
	}
	m.fill()
}

// fill opens every chunk that could hold the next message.
func (m *merge) fill() {
	for ; len(m.waiting) > 0; m.waiting = m.waiting[1:] {
		ref := m.waiting[0]
		if len(m.open) > 0 {
			if t, offset := m.key(0); ref.start > t || ref.start == t && ref.offset > offset {
				return
			}
		}
		if err := m.add(ref); err != nil {
			ref.damaged = true
			m.r.Damage = append(m.r.Damage, Damage{ref.offset, ref.length, err, ref.start, ref.end})
		}
	}
}

func (m *merge) add(ref *chunkRef) error {
	if m.size > maxOpenSize {
		return fmt.Errorf("over %d GiB of chunks overlap in time", maxOpenSize>>30)
	}
	if m.spare == nil {
		m.spare = new(cursor)
	}
	if err := m.r.load(ref, m.spare); err != nil || len(m.spare.entries) == 0 {
		return err
	}
	m.size += m.spare.memory()
	heap.Push(m, m.spare)
	m.spare = nil
	return nil
}
