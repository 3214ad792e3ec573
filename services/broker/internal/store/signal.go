package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

func signalSubject(channel string) string { return root + "signal." + Token(channel) }

// Listen hands over what others say on a channel, until stop is called, and answers
// if hear says so. These signals are not stored.
func (c *Conn) Listen(channel string, hear func([]byte) (answer bool)) (stop func(), err error) {
	sub, err := c.nc.Subscribe(signalSubject(channel), func(m *nats.Msg) {
		if hear(m.Data) {
			_ = m.Respond(nil) // a teller asks again
		}
	})
	return func() { _ = sub.Unsubscribe() }, err
}

// Mention sends data to the listeners of a channel, and waits for none.
func (c *Conn) Mention(channel string, data []byte) error {
	return c.nc.Publish(signalSubject(channel), data)
}

// Tell returns once the listener of a channel has heard data, or if there is none.
func (c *Conn) Tell(ctx context.Context, channel string, data []byte) error {
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.nc.RequestWithContext(ctx, signalSubject(channel), data)
		if errors.Is(err, nats.ErrNoResponders) {
			return nil
		}
		return err
	})
}

// Probe reports whether a channel's listener answers data within d, and if not, whether
// the brokers know that it has gone.
func (c *Conn) Probe(ctx context.Context, channel string, data []byte, d time.Duration) (answers, gone bool) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	_, err := c.nc.RequestWithContext(ctx, signalSubject(channel), data)
	return err == nil, errors.Is(err, nats.ErrNoResponders)
}
