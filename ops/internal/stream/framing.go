package stream

import "github.com/opscast/opscast/ops/internal/record"

// An openFrame is the frame that is being filled.
type openFrame struct {
	datagram []byte // nil if there is none
	payload  []byte
	used     int
	start    int // as in frame
	// head is that of the last record, if that lies wholly in this frame.
	head    *byte
	headLen int
}

// Append copies one sample into the stream. The caller holds head to MaxHead and
// body to the topic's limit, and never changes the bytes of a head: one is
// repeated only when it is another slice. The key matters only to history.
//
// False means that too much is waiting to be sent. Poll, and if it is still
// false, Poll after feedback or at the deadline.
func (s *Sender) Append(head, body, key []byte) bool {
	o, n := &s.filling, len(body)
	room := o.payload[o.used:]
	switch {
	case len(head) > 0 && &head[0] == o.head && len(head) == o.headLen && n <= record.MaxShort && record.ShortPrefix+n <= len(room):
		record.PutShortPrefix(room, n)
		s.Commit(1, record.ShortPrefix+copy(room[record.ShortPrefix:], body))
	case s.backlog >= s.maxBacklog:
		return false
	default:
		s.appendWithHead(head, body)
	}
	if s.history != nil {
		s.history.add(s.samples-1, head, body, key)
	}
	return true
}

func (s *Sender) appendWithHead(head, body []byte) {
	o := &s.filling
	if o.datagram == nil {
		s.openFrame(false)
	} else if end := o.used; len(o.payload)-end < minTail {
		clear(o.payload[end:])
		o.used = len(o.payload)
		s.cut(end, false)
		s.openFrame(true)
	}
	if head == nil {
		head = []byte{}
	}
	s.prefix = record.AppendPrefix(s.prefix[:0], head, len(body))
	s.samples++
	end, spans := o.used, false
	for _, b := range [...][]byte{s.prefix, body} {
		for {
			n := copy(o.payload[o.used:], b)
			o.used += n
			if b = b[n:]; len(b) == 0 {
				break
			}
			s.cut(end, true)
			s.openFrame(true)
			o.start, end, spans = len(o.payload), len(o.payload), true
		}
	}
	o.head = nil
	if spans {
		o.start = o.used
	} else if len(head) > 0 {
		o.head, o.headLen = &head[0], len(head)
	}
}

func (s *Sender) openFrame(burst bool) {
	before, after := s.margins(kindData)
	d := s.log.reserve(s.frameSize, burst)
	s.filling.datagram, s.filling.payload = d, d[before+frameFieldsSize:len(d)-after]
}

// cut seals the open frame, whose whole records stop at end. Split says that the
// latest record goes on in the next frame.
func (s *Sender) cut(end int, split bool) {
	o := &s.filling
	f := frame{first: s.log.at(s.log.end).first, start: o.start, end: end}
	f.count = int(s.samples - f.first)
	if split && f.count > 0 {
		f.count--
	}
	before, after := s.margins(kindData)
	d := o.datagram[:before+frameFieldsSize+o.used+after]
	f.putFields(d[before:])
	s.seal(d, kindData, s.log.end, 0)
	s.log.push(len(d), s.samples, split)
	s.backlog += len(d)
	*o = openFrame{}
}
