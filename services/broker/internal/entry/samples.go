package entry

import (
	"encoding/binary"
	"time"

	"github.com/opscast/opscast/ops/codec"
)

// An Origin is what a run of samples has in common.
type Origin struct {
	Publisher string
	Format    codec.Format
	codec.Header
}

// A Sample is one undecoded OPS sample.
type Sample struct {
	*Origin
	Received time.Time
	Data     []byte
}

// A Mark is the ID of the last sample that was kept of one publisher.
type Mark struct {
	Voice uint64 `json:"publisher"`
	ID    int64  `json:"id"`
}

// A Summary ends an entry. Being part of it, it is as durable as the samples, and
// reaches all who read them.
type Summary struct {
	// Keeper names the program that took the samples in.
	Keeper string
	// Lost is how many it knows to have missed since the entry before.
	Lost int64
	// A keeper's first entry says when it Began to listen, and when the keeper before
	// it last Heard anything. Each is in microseconds from 1970, or 0.
	Heard, Began int64
	// Marks are those of the entry's publishers.
	Marks []Mark
}

// A Packer builds an entry of samples. Its zero value is an empty one.
type Packer struct {
	// Count is the number of samples so far.
	Count int

	body   []byte
	origin Origin
	last   int64
}

// Size returns the bytes so far.
func (p *Packer) Size() int { return len(p.body) }

// Reset empties the entry, and keeps its memory.
func (p *Packer) Reset() { p.body, p.Count, p.last = p.body[:0], 0, 0 }

func (p *Packer) begin() {
	if len(p.body) == 0 {
		p.body = append(p.body, version, kindSamples)
	}
}

// Add appends a sample: a number whose lowest bit says that a new origin follows
// and whose other bits are the step in time, that origin, and the data.
func (p *Packer) Add(origin Origin, received time.Time, data []byte) {
	p.begin()
	now := received.UnixMicro()
	step := now - p.last
	lead := uint64(step<<1^step>>63) << 1 // zigzag, as the clock may step back
	if p.Count > 0 && origin == p.origin {
		p.body = binary.AppendUvarint(p.body, lead)
	} else {
		p.body = binary.AppendUvarint(binary.AppendUvarint(p.body, lead|1), uint64(origin.Format)+1)
		p.body = appendField(appendField(appendField(p.body, origin.Publisher), origin.TypeString), origin.Stamp)
		p.origin = origin
	}
	p.body = appendField(p.body, data)
	p.last = now
	p.Count++
}

// Entry returns the entry, which holds until the Packer is next used.
func (p *Packer) Entry(s Summary) []byte {
	p.begin()
	b := appendField(append(p.body, 1, 0), s.Keeper) // an origin with no encoding
	for _, n := range []int64{s.Lost, s.Heard, s.Began} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	for _, m := range s.Marks {
		b = binary.AppendUvarint(binary.AppendUvarint(b, m.Voice), uint64(m.ID))
	}
	p.body = b[:len(p.body)]
	return b
}

// Samples returns the samples of an entry, whose data are parts of it.
func Samples(body []byte) (samples []Sample, s Summary, err error) {
	p := parse(body, kindSamples)
	var origin *Origin
	for now := int64(0); p.err == nil; {
		lead := p.number()
		if lead&1 == 1 {
			format := p.number()
			if format == 0 {
				break
			} else if format-1 > uint64(codec.MessagePack) {
				p.fail()
			}
			origin = &Origin{Format: codec.Format(format - 1), Publisher: string(p.field())}
			origin.TypeString, origin.Stamp = string(p.field()), string(p.field())
		} else if origin == nil {
			p.fail()
		}
		now += int64(lead>>2) ^ -int64(lead>>1&1)
		samples = append(samples, Sample{origin, time.UnixMicro(now), p.field()})
	}
	s = Summary{Keeper: string(p.field()), Lost: int64(p.number()), Heard: int64(p.number()), Began: int64(p.number())}
	for len(p.rest) > 0 {
		s.Marks = append(s.Marks, Mark{p.number(), int64(p.number())})
	}
	return samples, s, p.err
}
