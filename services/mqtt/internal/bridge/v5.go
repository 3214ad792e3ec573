package bridge

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// sessionExpiry is how long the other broker is asked to keep messages for a bridge that is away.
const sessionExpiry = uint32(7 * 24 * time.Hour / time.Second)

type linkV5 struct {
	*state.State
	client *paho.Client
	server *paho.ConnackProperties
	answer <-chan packets.ControlPacket // for the packet that was last added
	mark   packet.Property
	acks   acker
	batch  uint64 // of the message that was last received
}

// Ack is called by the client after each message's handler, and puts the answer off until it is stored.
func (l *linkV5) Ack(p *packets.Publish) error {
	if p.QoS > 0 {
		l.acks.add(l.batch, func() { _ = l.State.Ack(p) }) // if the connection has gone, the message comes again
	}
	return nil
}

// AddToSession keeps the channel of the answer, which the client drops when it sends without waiting.
// Sending from one goroutine and waiting afterwards is what keeps several messages in flight, in order.
func (l *linkV5) AddToSession(ctx context.Context, p session.Packet) (answer <-chan packets.ControlPacket, err error) {
	l.answer, err = l.State.AddToSession(ctx, p)
	return l.answer, err
}

func (b *Bridge) openV5(ctx context.Context, conn net.Conn, acks acker, lost func(error)) (link, error) {
	l := &linkV5{State: state.NewInMemory(), mark: b.mark("out"), acks: acks}
	l.client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), Session: l, PacketTimeout: patience, OnClientError: lost,
		OnServerDisconnect: func(d *paho.Disconnect) { lost(&packet.Error{Reason: packet.Reason(d.ReasonCode)}) },
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			l.batch = b.receive(fromPaho(r.Packet))
			return true, nil
		}},
	})
	c := b.config
	ack, err := l.client.Connect(ctx, &paho.Connect{
		ClientID: c.ClientID, KeepAlive: uint16(keepAlive / time.Second),
		Username: c.User, UsernameFlag: c.User != "", Password: []byte(c.Password), PasswordFlag: c.Password != "",
		Properties: &paho.ConnectProperties{SessionExpiryInterval: new(sessionExpiry), ReceiveMaximum: new(uint16(window)), RequestProblemInfo: true},
	})
	if err != nil && ack != nil {
		err = &packet.Error{Reason: packet.Reason(ack.ReasonCode)}
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.server = ack.Properties
	for _, filter := range c.In.filters() {
		wish := paho.SubscribeOptions{Topic: filter, QoS: l.qos(), NoLocal: true, RetainAsPublished: true, RetainHandling: 1}
		if ack, err := l.client.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{wish}}); err != nil && ack == nil {
			l.close()
			return nil, err
		} else if err != nil {
			b.refusedFilter(filter)
		}
	}
	return l, nil
}

func (l *linkV5) qos() byte {
	if l.server.MaximumQoS != nil {
		return min(1, *l.server.MaximumQoS)
	}
	return 1
}

func (l *linkV5) publish(ctx context.Context, name string, m *engine.Message) func() error {
	p := &paho.Publish{Topic: name, Payload: m.Payload, QoS: l.qos(), Retain: m.Retain && l.server.RetainAvailable, Properties: toPaho(m)}
	p.Properties.User.Add(l.mark.Name, l.mark.Text)
	if most := l.server.MaximumPacketSize; most != nil && len(m.Payload)+len(name) > int(*most) {
		return func() error { return fmt.Errorf("%w: it takes at most %d bytes", errRefused, *most) }
	}
	_, err := l.client.PublishWithOptions(ctx, p, paho.PublishOptions{Method: paho.PublishMethod_AsyncSend})
	answer := l.answer
	return func() error {
		if err != nil || p.QoS == 0 {
			return err
		}
		reply, err := await(ctx, answer)
		ack, ok := reply.Content.(*packets.Puback)
		if !ok {
			return errors.Join(err, errors.New("a message was not acknowledged"))
		}
		if reason := packet.Reason(ack.ReasonCode); reason == packet.QuotaExceeded {
			if p.Retain { // it may have been delivered, and only its retaining refused
				return &packet.Error{Reason: reason}
			}
			return errFull
		} else if reason.Failed() {
			return fmt.Errorf("%w: %v", errRefused, reason)
		}
		return nil
	}
}

func (l *linkV5) close() {
	// Both only fail if the connection has already gone.
	_ = l.client.Disconnect(&paho.Disconnect{})
	_ = l.Close()
}

func toPaho(m *engine.Message) *paho.PublishProperties {
	out := &paho.PublishProperties{}
	if !m.Expires.IsZero() {
		out.MessageExpiry = new(m.SecondsLeft(time.Now()))
	}
	for _, p := range m.Props {
		switch p.ID {
		case packet.PayloadFormat:
			out.PayloadFormat = new(byte(p.Number))
		case packet.ContentType:
			out.ContentType = p.Text
		case packet.ResponseTopic:
			out.ResponseTopic = p.Text
		case packet.CorrelationData:
			out.CorrelationData = []byte(p.Text)
		case packet.UserProperty:
			out.User.Add(p.Name, p.Text)
		}
	}
	return out
}

func fromPaho(p *paho.Publish) *engine.Message {
	m, in := &engine.Message{Topic: p.Topic, Payload: p.Payload, QoS: p.QoS, Retain: p.Retain}, p.Properties
	if in.MessageExpiry != nil {
		m.Expires = time.Now().Add(time.Duration(max(1, *in.MessageExpiry)) * time.Second)
	}
	if in.PayloadFormat != nil && *in.PayloadFormat == 1 {
		m.Props = packet.Properties{{ID: packet.PayloadFormat, Number: 1}}
	}
	add := func(id packet.PropertyID, name, text string) {
		if name+text != "" && (id == packet.CorrelationData || packet.ValidText(name) && packet.ValidText(text)) {
			m.Props = append(m.Props, packet.Property{ID: id, Name: name, Text: text})
		}
	}
	add(packet.ContentType, "", in.ContentType)
	add(packet.ResponseTopic, "", in.ResponseTopic)
	add(packet.CorrelationData, "", string(in.CorrelationData))
	for _, u := range in.User {
		add(packet.UserProperty, u.Key, u.Value)
	}
	return m
}
