package stream

// maxAssembling is the memory that large records may share while they are put
// together, unless two of the topic's longest need more.
const maxAssembling = 16 << 20

// assembly accounts for the large records that are being put together. Past the
// limit one source at a time may go on, so that one record always completes.
type assembly struct {
	bytes    int
	favoured *source
	waiting  bool // another source is waiting for its turn
}

// A partial is the state that one frame of a stream leaves for the next.
type partial struct {
	// inStep says that the next frame must agree with nextFirst and need.
	inStep    bool
	nextFirst uint64
	disputed  bool // one has been refused for not agreeing
	// need is how many bytes of record nextFirst-1 are still to come. They go to
	// large or to small, or nowhere if the record is tooLarge.
	need         int
	tooLarge     bool
	large, small []byte
	// largest is the longest record that has come whole, and so is how much
	// memory the sender's word is good for.
	largest int
}

func (r *Receiver) assemblyLimit() int { return max(maxAssembling, 2*maxRecord(r.MaxSample)) }

// accepts reports whether there is room to take f now.
func (r *Receiver) accepts(src *source, f *frame) bool {
	if !r.room.open() {
		return false
	}
	a := &r.assembly
	if a.bytes <= r.assemblyLimit() || src.partial.large == nil && f.tailSize < LargeRecord {
		return true
	}
	if a.favoured == nil && src.partial.large != nil {
		a.favoured = src
	}
	a.waiting = a.waiting || a.favoured != src
	return a.favoured == src
}

// take delivers what the frame numbered src.next completes and holds.
func (r *Receiver) take(src *source, f *frame) {
	p := &src.partial
	if p.inStep && (f.first != p.nextFirst || f.start != min(p.need, len(f.payload))) {
		// This frame or the last is forged. If the same comes again, it was the last.
		r.drops.Malformed++
		if !p.disputed {
			p.disputed = true
			return
		}
		r.abandon(src)
	}
	src.next++
	p.inStep, p.disputed = p.inStep || f.start < len(f.payload), false
	if p.need > 0 {
		r.extend(src, f.payload[:f.start])
	}
	if f.count > 0 {
		r.emit(src, &Run{FirstID: f.first, Count: f.count, Records: f.payload[f.start:f.end:f.end]})
	}
	p.nextFirst = f.first + uint64(f.count)
	if f.tailSize > 0 {
		p.nextFirst++
		p.need, p.small = f.tailSize, p.small[:0]
		if p.tooLarge = p.need > maxRecord(r.MaxSample); p.tooLarge {
			r.counters.TooLarge++
		}
		r.extend(src, f.payload[f.end:])
	}
}

// extend adds to the record that spans frames, and delivers it once it is whole.
func (r *Receiver) extend(src *source, b []byte) {
	p := &src.partial
	switch {
	case p.tooLarge:
	case p.large == nil && len(p.small)+p.need < LargeRecord:
		p.small = append(p.small, b...)
	default:
		r.growLarge(p, len(b))
		p.large = append(p.large, b...)
		r.room.progress++ // For the sources that wait for this memory.
	}
	if p.need -= len(b); p.need > 0 || p.tooLarge {
		return
	}
	run := Run{FirstID: p.nextFirst - 1, Count: 1, Records: p.small}
	if p.large != nil {
		run.Records, run.Owned, p.largest = p.large, true, max(p.largest, len(p.large))
		r.releaseLarge(src)
	}
	r.emit(src, &run)
}

// growLarge makes room for n more bytes, in proportion to what has really come.
func (r *Receiver) growLarge(p *partial, n int) {
	if len(p.large)+n <= cap(p.large) {
		return
	}
	size, total := max(4*(len(p.large)+n), LargeRecord), len(p.large)+p.need
	if total <= 2*p.largest && r.assembly.bytes+total <= r.assemblyLimit() {
		size = total
	}
	grown := append(r.cfg.Sink.Buffer(min(size, total))[:0], p.large...)
	r.assembly.bytes += cap(grown) - cap(p.large)
	p.large = grown
}

func (r *Receiver) releaseLarge(src *source) {
	a := &r.assembly
	a.bytes -= cap(src.partial.large)
	src.partial.large = nil
	if a.favoured == src {
		a.favoured = nil
	}
	if a.waiting {
		a.waiting, r.due = false, 0
	}
}

// abandon gives up the record that spans frames, as its next frame will not come.
func (r *Receiver) abandon(src *source) {
	p := &src.partial
	if p.large != nil {
		r.releaseLarge(src)
	}
	p.inStep, p.need = false, 0
}

func (r *Receiver) emit(src *source, run *Run) {
	if src.parent != nil {
		r.unpackHistory(src, run)
	} else {
		r.deliver(src, run)
	}
}

// deliver hands a run to the sink. Every loss is counted here, from the ids.
func (r *Receiver) deliver(src *source, run *Run) {
	run.Source, run.Sender = src.addr, src.id
	if expected := max(src.nextID, src.owed); run.FirstID > expected {
		run.Lost, src.intact = run.FirstID-expected, run.FirstID
		r.counters.Lost += run.Lost
	}
	src.nextID = run.FirstID + uint64(run.Count)
	r.counters.Samples += uint64(run.Count)
	r.room.bytes -= int64(len(run.Records))
	r.cfg.Sink.Deliver(*run)
}
