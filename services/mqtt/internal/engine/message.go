package engine

import (
	"bytes"
	"slices"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

// A Message is an application message. Its fields do not change once it is published.
type Message struct {
	Topic   string
	Payload []byte
	QoS     byte
	Retain  bool
	Props   packet.Properties
	From    Client
	// Time is when it was published. Expires is zero if it never does.
	Time, Expires time.Time
	// Path names the inboxes that it came through. None of them gets it again, so there are no loops.
	Path []string
	// Quiet has it only retained, as the subscribers of now have had it.
	Quiet bool `msgpack:"-"`

	id      uint64 // its key in the store, while deliveries there refer to it
	holders int
	users   int // the deliveries and outputs that keep it in memory
}

// messageOverhead is roughly what a message takes in memory, beyond its own bytes.
const messageOverhead = 256

func (m *Message) size() int {
	n := messageOverhead + len(m.Topic) + len(m.Payload)
	for _, p := range m.Props {
		n += 40 + len(p.Name) + len(p.Text)
	}
	return n
}

// deliveryOverhead is roughly what each delivery adds to that.
const deliveryOverhead = 128

// Through returns the Path of what an inbox's reader makes from m.
func (m *Message) Through(inbox string) []string { return append(slices.Clip(m.Path), inbox) }

// SecondsLeft returns the Message Expiry Interval with which m is passed on.
func (m *Message) SecondsLeft(now time.Time) uint32 {
	return uint32(max(1, (m.Expires.Sub(now)+time.Second-1)/time.Second))
}

func (e *Engine) newMessage(p *packet.Packet, from Client) *Message {
	m := &Message{Topic: p.Topic, Payload: p.Payload, QoS: p.QoS, Retain: p.Retain, From: from}
	if !e.adopting {
		m.Payload = bytes.Clone(p.Payload)
	}
	if len(p.Props) > 0 {
		m.Props = p.Props.EndToEnd()
		if expiry, ok := p.Props.Get(packet.MessageExpiry); ok {
			// One of 0 s still reaches those who are ready for it now.
			m.Expires = e.now.Add(max(seconds(expiry.Number), time.Nanosecond))
		}
	}
	return m
}

// checkMessage checks the topics in a Publish or a will.
func checkMessage(p *packet.Packet) *packet.Error {
	if err := topic.CheckName(p.Topic); err != nil {
		return packet.Errorf(packet.BadTopic, "%v", err)
	}
	if reply, ok := p.Props.Get(packet.ResponseTopic); ok && topic.CheckName(reply.Text) != nil {
		return packet.Errorf(packet.ProtocolError, "the response topic is no topic name")
	}
	return nil
}
