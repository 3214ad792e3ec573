package packet

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"
)

// Size returns the size of the first packet of a stream, or 0 if more bytes are needed to tell.
func Size(stream []byte) (int, *Error) {
	if len(stream) < 2 {
		return 0, nil
	}
	switch length, n := binary.Uvarint(stream[1:min(len(stream), 5)]); {
	case n > 0:
		return 1 + n + int(length), nil
	case len(stream) >= 5:
		return 0, &Error{Malformed, "a length of over four bytes"}
	}
	return 0, nil
}

// Split returns the first packet of a stream, or nil if more bytes are needed.
// One of over limit bytes is refused as soon as its length is known.
func Split(stream []byte, limit int) ([]byte, *Error) {
	switch size, err := Size(stream); {
	case size > limit:
		return nil, Errorf(TooLarge, "%d bytes, and the limit is %d", size, limit)
	case size == 0 || size > len(stream):
		return nil, err
	default:
		return stream[:size], nil
	}
}

// Parse overwrites p with a packet from Split. Payloads and the password refer to frame.
// A Connect states its own version, which is in p.Login even after an error.
func (p *Packet) Parse(frame []byte, v Version) *Error {
	r := reader{rest: frame, version: v}
	first := byte(r.number(1))
	r.varint()
	*p = Packet{Type: Type(first >> 4)}
	r.need(p.Type == Publish || first&15 == p.Type.flags(), Malformed, "reserved flags")
	switch p.Type {
	case Connect:
		r.connect(p)
	case Connack:
		r.connack(p)
	case Publish:
		r.publish(p, first)
	case Puback, Pubrec, Pubrel, Pubcomp:
		p.ID = r.id()
		r.outcome(p)
	case Subscribe, Unsubscribe:
		r.filters(p)
	case Suback, Unsuback:
		p.ID, p.Props = r.id(), r.properties(p.Type)
		for _, code := range r.take(len(r.rest)) {
			p.Reasons = append(p.Reasons, Reason(code))
		}
	case Disconnect, Auth:
		r.outcome(p)
	case Pingreq, Pingresp:
	default:
		r.need(false, Malformed, "packet type 0")
	}
	r.need(len(r.rest) == 0, Malformed, "bytes after the packet's end")
	return r.err
}

// ValidText reports whether the protocol can carry s as a string.
func ValidText(s string) bool {
	return len(s) <= 0xFFFF && utf8.ValidString(s) && strings.IndexByte(s, 0) < 0
}

// A reader keeps its first error, and from then on yields zeros.
type reader struct {
	rest    []byte
	version Version
	err     *Error
}

func (r *reader) need(ok bool, reason Reason, detail string) {
	if !ok && r.err == nil {
		r.err, r.rest = &Error{reason, detail}, nil
	}
}

func (r *reader) take(n int) (b []byte) {
	if r.need(n <= len(r.rest), Malformed, "the packet is cut short"); r.err == nil {
		b, r.rest = r.rest[:n:n], r.rest[n:]
	}
	return b
}

func (r *reader) number(size int) (n uint32) {
	for _, b := range r.take(size) {
		n = n<<8 | uint32(b)
	}
	return n
}

func (r *reader) varint() uint32 {
	value, n := binary.Uvarint(r.rest[:min(len(r.rest), 4)])
	r.need(n == 1 || n > 1 && (r.rest[n-1] != 0 || r.version == V311), Malformed, "a bad variable-length integer")
	r.take(n)
	return uint32(value)
}

func (r *reader) binary() []byte { return r.take(int(r.number(2))) }

func (r *reader) text() string {
	s := string(r.binary())
	r.need(ValidText(s), Malformed, "a string is not UTF-8, or holds a zero")
	return s
}

func (r *reader) id() uint16 {
	id := r.number(2)
	r.need(id != 0, ProtocolError, "packet id 0")
	return uint16(id)
}

// outcome reads a reason code and properties, either of which may be left out.
func (r *reader) outcome(p *Packet) {
	if r.version == V5 && len(r.rest) > 0 {
		p.Reason = Reason(r.number(1))
	}
	if len(r.rest) > 0 {
		p.Props = r.properties(p.Type)
	}
}

func (r *reader) connect(p *Packet) {
	l := &Login{Version: V311}
	p.Login = l
	name, level := r.text(), Version(r.number(1))
	r.need(name == "MQTT" || name == "MQIsdp", Malformed, "this is not MQTT")
	if r.need(name == "MQTT" && (level == V311 || level == V5), UnsupportedVersion, "only 3.1.1 and 5.0 are spoken"); r.err != nil {
		return
	}
	l.Version, r.version = level, level
	flags := byte(r.number(1))
	r.need(flags&1 == 0 && flags>>3&3 != 3 && (flags&hasWill != 0 || flags&0x38 == 0), Malformed, "bad connect flags")
	r.need(level == V5 || flags&(hasUser|hasPassword) != hasPassword, Malformed, "a password with no user")
	l.CleanStart, l.KeepAlive = flags&cleanStart != 0, uint16(r.number(2))
	p.Props, l.ClientID = r.properties(Connect), r.text()
	if flags&hasWill != 0 {
		l.Will = &Packet{Type: Publish, QoS: flags >> 3 & 3, Retain: flags&willRetain != 0}
		l.Will.Props, l.Will.Topic, l.Will.Payload = r.properties(willProperties), r.text(), r.binary()
	}
	if flags&hasUser != 0 {
		l.User = r.text()
	}
	if flags&hasPassword != 0 {
		l.Password = r.binary()
	}
}

func (r *reader) connack(p *Packet) {
	p.Present, p.Reason = r.number(1)&1 != 0, Reason(r.number(1))
	// A server that lacks version 5 refuses it in the older form.
	if len(r.rest) > 0 {
		p.Props = r.properties(Connack)
	} else if int(p.Reason) < len(connackReasons) {
		p.Reason = connackReasons[p.Reason]
	} else {
		p.Reason = max(p.Reason, Unspecified)
	}
}

func (r *reader) publish(p *Packet, first byte) {
	p.Dup, p.QoS, p.Retain = first&8 != 0, first>>1&3, first&1 != 0
	r.need(p.QoS < 3 && (p.QoS > 0 || !p.Dup), Malformed, "bad publish flags")
	p.Topic = r.text()
	if p.QoS > 0 {
		p.ID = r.id()
	}
	p.Props = r.properties(Publish)
	p.Payload = r.take(len(r.rest))
}

func (r *reader) filters(p *Packet) {
	p.ID, p.Props = r.id(), r.properties(p.Type)
	for len(r.rest) > 0 {
		f := Filter{Text: r.text()}
		if p.Type == Subscribe {
			f.Options = Options(r.number(1))
			r.need(f.Options < 4 || r.version == V5 && f.Options < 64, Malformed, "reserved subscription options")
			r.need(f.Options.QoS() < 3 && f.Options>>4 != 3, ProtocolError, "bad subscription options")
		}
		p.Filters = append(p.Filters, f)
	}
	r.need(len(p.Filters) > 0, ProtocolError, "no topic filter")
}
