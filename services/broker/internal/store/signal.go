package store

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
)

// Listen hands over what others Tell on a channel, until stop is called. These
// signals are not stored.
func (c *Conn) Listen(channel string, hear func([]byte)) (stop func(), err error) {
	sub, err := c.nc.Subscribe(root+"signal."+Token(channel), func(m *nats.Msg) {
		hear(m.Data)
		_ = m.Respond(nil) // the teller asks again
	})
	return func() { _ = sub.Unsubscribe() }, err
}

// Tell returns once the listener of a channel has heard data, or if there is none.
func (c *Conn) Tell(ctx context.Context, channel string, data []byte) error {
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.nc.RequestWithContext(ctx, root+"signal."+Token(channel), data)
		if errors.Is(err, nats.ErrNoResponders) {
			return nil
		}
		return err
	})
}
