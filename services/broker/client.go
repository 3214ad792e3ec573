// Package broker is the client of opsbroker: durable topics of messages and files,
// which every subscriber reads in one order, from a named position.
//
// A call that writes returns once the data is on disk. Calls fail over between
// the brokers of a cluster, and neither lose nor repeat a message in doing so.
// See docs/broker.md.
package broker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// MaxMessage is the size of the largest message. Files have no limit.
const MaxMessage = 1_000_000

// The errors that those of a Client may wrap.
var (
	// ErrUnknownTopic means that the topic was never created, or is deleted.
	ErrUnknownTopic = store.ErrUnknownTopic
	// ErrExists means that the name of a new topic is taken.
	ErrExists = store.ErrExists
	// ErrTooLarge means that a message is over MaxMessage.
	ErrTooLarge = errors.New("the message is too large")
	// ErrFull means that the store has no room. Nothing older was dropped.
	ErrFull = store.ErrFull
	// ErrUnavailable means that retries failed for 30 s. What was being sent is
	// either stored whole or not at all.
	ErrUnavailable = store.ErrUnavailable
	// ErrEnd means that there is nothing to retrieve now.
	ErrEnd = store.ErrEnd
	// ErrConflict means that another program has moved a subscriber's position.
	ErrConflict = store.ErrConflict
	// ErrExpired means that retention has removed the content of a file.
	ErrExpired = store.ErrExpired
)

type (
	// Options hold the credentials and TLS settings of a Client.
	Options = store.Options
	// Settings are a topic's retention and replicas.
	Settings = store.Settings
	// Topic describes a topic at one moment.
	Topic = store.Info
	// Position is the place of a message in its topic.
	Position = store.Position
	// Broker is one server of a cluster.
	Broker = store.Broker
)

// A Client is a connection to a broker or a cluster. It is safe for concurrent use.
type Client struct{ conn *store.Conn }

// Dial connects to any of a comma-separated list of addresses or NATS URLs.
// Nil options mean the defaults.
func Dial(servers string, opts *Options) (*Client, error) {
	conn, err := store.Dial(servers, orZero(opts))
	if err != nil {
		return nil, err
	}
	return &Client{conn}, nil
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}

// Close ends the connection. Flush each Sender first.
func (c *Client) Close() { c.conn.Close() }

// Create makes a topic, which every broker then knows. With nil settings it keeps
// everything.
func (c *Client) Create(ctx context.Context, topic string, s *Settings) error {
	_, err := c.conn.Create(ctx, topic, store.Messages, orZero(s))
	return err
}

// Update replaces a topic's retention, and its replicas if s gives them.
func (c *Client) Update(ctx context.Context, topic string, s Settings) error {
	t, err := c.conn.Open(ctx, topic)
	if err != nil {
		return err
	}
	return t.Wrap(t.Update(ctx, s))
}

// Delete removes a topic, with its messages and its subscribers' positions.
func (c *Client) Delete(ctx context.Context, topic string) error {
	t, err := c.conn.Open(ctx, topic)
	if err != nil {
		return err
	}
	return t.Wrap(t.Delete(ctx))
}

// Topics lists the topics, by name.
func (c *Client) Topics(ctx context.Context) ([]Topic, error) {
	topics, err := c.conn.Topics(ctx)
	infos := make([]Topic, len(topics))
	for i, t := range topics {
		infos[i] = t.Info
	}
	return infos, err
}

// Brokers tries each broker that the client was given or has learnt of.
func (c *Client) Brokers() []Broker { return c.conn.Brokers() }

// Usage returns the bytes in all replicas together, and their limit or 0.
func (c *Client) Usage(ctx context.Context) (used, limit int64, err error) { return c.conn.Usage(ctx) }

// Send stores one message. For many, a Sender is far faster.
func (c *Client) Send(ctx context.Context, topic string, message []byte) error {
	t, err := c.conn.OpenKind(ctx, topic, store.Messages)
	if err != nil {
		return err
	}
	if err := checkSize(message); err != nil {
		return t.Wrap(err)
	}
	return t.Wrap(t.Append(ctx, rand.Text(), entry.AppendMessage(nil, message)))
}

func checkSize(message []byte) error {
	if len(message) > MaxMessage {
		return fmt.Errorf("%w: it has %d bytes and the limit is %d; send it as a file", ErrTooLarge, len(message), MaxMessage)
	}
	return nil
}

// Backup writes every topic and position to w, and returns the number of topics.
func (c *Client) Backup(ctx context.Context, w io.Writer) (int, error) { return c.conn.Backup(ctx, w) }

// Restore adds the contents of a backup, and returns the number of topics. If one
// of them exists already, it adds none.
func (c *Client) Restore(ctx context.Context, backup io.ReaderAt, size int64) (int, error) {
	return c.conn.Restore(ctx, backup, size)
}
