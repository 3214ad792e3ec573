package bridge

import (
	"cmp"
	"context"
	"net"
	"net/url"

	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

type linkV3 struct{ client mqtt.Client }

func (b *Bridge) openV3(ctx context.Context, conn net.Conn, acks acker, lost func(error)) (link, error) {
	c := b.config
	options := mqtt.NewClientOptions().AddBroker(c.URL).SetProtocolVersion(uint(packet.V311)).
		SetClientID(c.ClientID).SetUsername(c.User).SetPassword(c.Password).
		SetCleanSession(false).SetAutoReconnect(false).SetAutoAckDisabled(true).SetKeepAlive(keepAlive).SetWriteTimeout(patience).
		SetCustomOpenConnectionFn(func(*url.URL, mqtt.ClientOptions) (net.Conn, error) { return conn, nil }).
		SetConnectionLostHandler(func(_ mqtt.Client, err error) { lost(err) }).
		SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) {
			if batch := b.receive(&engine.Message{Topic: m.Topic(), Payload: m.Payload(), QoS: m.Qos(), Retain: m.Retained()}); m.Qos() > 0 {
				acks.add(batch, m.Ack)
			}
		})
	l := linkV3{mqtt.NewClient(options)}
	if err := outcome(ctx, l.client.Connect()); err != nil {
		return nil, err
	}
	for _, filter := range c.In.filters() {
		token := l.client.Subscribe(filter, 1, nil).(*mqtt.SubscribeToken)
		if err := outcome(ctx, token); err != nil {
			l.close()
			return nil, err
		}
		if packet.Reason(token.Result()[filter]).Failed() {
			b.refusedFilter(filter)
		}
	}
	return l, nil
}

func (l linkV3) publish(ctx context.Context, name string, m *engine.Message) func() error {
	token := l.client.Publish(name, 1, m.Retain, m.Payload)
	return func() error { return outcome(ctx, token) }
}

func (l linkV3) close() { l.client.Disconnect(250) }

func outcome(ctx context.Context, token mqtt.Token) error {
	_, err := await(ctx, token.Done())
	return cmp.Or(err, token.Error())
}
