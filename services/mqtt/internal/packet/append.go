package packet

import (
	"encoding/binary"
	"slices"
)

// The flags of a Connect.
const (
	cleanStart  = 1 << 1
	hasWill     = 1 << 2
	willRetain  = 1 << 5
	hasPassword = 1 << 6
	hasUser     = 1 << 7
)

// Append appends p in a version's form, less what that version cannot say.
// Its strings must pass ValidText.
func (p *Packet) Append(b []byte, v Version) []byte {
	return append(p.AppendHead(b, v), p.Payload...)
}

// AppendHead is Append for all that comes before the payload.
func (p *Packet) AppendHead(b []byte, v Version) []byte {
	first := byte(p.Type)<<4 | p.Type.flags()
	if p.Type == Publish {
		first |= bit(p.Dup, 8) | p.QoS<<1 | bit(p.Retain, 1)
	}
	b = append(b, first, 0)
	start := len(b)
	b = p.appendHeader(b, v)
	return putLength(b, start, len(b)-start+len(p.Payload))
}

func (p *Packet) appendHeader(b []byte, v Version) []byte {
	switch p.Type {
	case Connect:
		return p.appendConnect(b)
	case Connack:
		return p.Props.append(append(b, bit(p.Present, 1), connackCode(p.Reason, v)), v)
	case Publish:
		if b = appendText(b, p.Topic); p.QoS > 0 {
			b = binary.BigEndian.AppendUint16(b, p.ID)
		}
		return p.Props.append(b, v)
	case Puback, Pubrec, Pubrel, Pubcomp:
		return p.appendOutcome(binary.BigEndian.AppendUint16(b, p.ID), v)
	case Subscribe, Unsubscribe, Suback, Unsuback:
		return p.appendLists(p.Props.append(binary.BigEndian.AppendUint16(b, p.ID), v), v)
	case Disconnect, Auth:
		return p.appendOutcome(b, v)
	}
	return b
}

func (p *Packet) appendOutcome(b []byte, v Version) []byte {
	if v != V5 || p.Reason == Success && len(p.Props) == 0 {
		return b
	}
	return p.Props.append(append(b, byte(p.Reason)), v)
}

func (p *Packet) appendLists(b []byte, v Version) []byte {
	for _, f := range p.Filters {
		if b = appendText(b, f.Text); p.Type == Subscribe {
			b = append(b, byte(f.Options))
		}
	}
	for _, reason := range p.Reasons {
		if v == V5 {
			b = append(b, byte(reason))
		} else if p.Type == Suback {
			b = append(b, byte(min(reason, Unspecified)))
		}
	}
	return b
}

func (p *Packet) appendConnect(b []byte) []byte {
	l := p.Login
	named := l.User != "" || l.Password != nil
	flags := bit(l.CleanStart, cleanStart) | bit(named, hasUser) | bit(l.Password != nil, hasPassword)
	if l.Will != nil {
		flags |= hasWill | l.Will.QoS<<3 | bit(l.Will.Retain, willRetain)
	}
	b = binary.BigEndian.AppendUint16(append(appendText(b, "MQTT"), byte(l.Version), flags), l.KeepAlive)
	b = appendText(p.Props.append(b, l.Version), l.ClientID)
	if l.Will != nil {
		b = appendText(appendText(l.Will.Props.append(b, l.Version), l.Will.Topic), l.Will.Payload)
	}
	if named {
		b = appendText(b, l.User)
	}
	if l.Password != nil {
		b = appendText(b, l.Password)
	}
	return b
}

func connackCode(reason Reason, v Version) byte {
	if v == V5 {
		return byte(reason)
	}
	if !slices.Contains(connackReasons, reason) {
		reason = Unavailable
	}
	return byte(slices.Index(connackReasons, reason))
}

func appendText[S string | []byte](b []byte, s S) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

// putLength writes a length over the one byte that was left for it before start.
func putLength(b []byte, start, length int) []byte {
	if length < 0x80 {
		b[start-1] = byte(length)
		return b
	}
	var room [binary.MaxVarintLen64]byte
	return slices.Replace(b, start-1, start, binary.AppendUvarint(room[:0], uint64(length))...)
}

func bit(set bool, value byte) byte {
	if set {
		return value
	}
	return 0
}
