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

// A Packer builds an entry of samples. Its zero value is an empty one.
type Packer struct {
	// Keeper names the program that took the samples in.
	Keeper string
	// Body is the entry so far, with Count samples.
	Body  []byte
	Count int

	origin Origin
	last   int64
}

// Reset empties the entry, and keeps its memory.
func (p *Packer) Reset() { p.Body, p.Count, p.last = p.Body[:0], 0, 0 }

// Add appends a sample: a number whose lowest bit says that a new origin follows
// and whose other bits are the step in time, that origin, and the data.
func (p *Packer) Add(origin Origin, received time.Time, data []byte) {
	if p.Count == 0 {
		p.Body = appendField(append(p.Body, version, kindSamples), p.Keeper)
	}
	now := received.UnixMicro()
	step := now - p.last
	lead := uint64(step<<1^step>>63) << 1 // zigzag, as the clock may step back
	if p.Count > 0 && origin == p.origin {
		p.Body = binary.AppendUvarint(p.Body, lead)
	} else {
		p.Body = binary.AppendUvarint(binary.AppendUvarint(p.Body, lead|1), uint64(origin.Format))
		p.Body = appendField(appendField(appendField(p.Body, origin.Publisher), origin.TypeString), origin.Stamp)
		p.origin = origin
	}
	p.Body = appendField(p.Body, data)
	p.last = now
	p.Count++
}

// Samples returns the samples of an entry, whose data are parts of it.
func Samples(body []byte) (keeper string, samples []Sample, err error) {
	p := parse(body, kindSamples)
	keeper = string(p.field())
	var origin *Origin
	for now := int64(0); len(p.rest) > 0; {
		lead := p.number()
		if lead&1 == 1 {
			origin = &Origin{Format: codec.Format(p.number()), Publisher: string(p.field())}
			origin.TypeString, origin.Stamp = string(p.field()), string(p.field())
		} else if origin == nil {
			p.fail()
		}
		now += int64(lead>>2) ^ -int64(lead>>1&1)
		samples = append(samples, Sample{origin, time.UnixMicro(now), p.field()})
	}
	return keeper, samples, p.err
}
