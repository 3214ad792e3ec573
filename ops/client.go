package ops

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

// Request is a generated class that extends ops.Request in the IDL.
type Request interface {
	Data
	codec.AnyRequest
}

// Reply is a generated class that extends ops.Reply in the IDL.
type Reply interface {
	Data
	codec.AnyReply
}

const (
	// directMark opens the id of a request whose reply is to go to its source.
	directMark = "@direct:"
	// settleTime lets a server act on our metadata before it has our request.
	settleTime = 20 * time.Millisecond
)

// ClientOptions are the settings of a [Client].
type ClientOptions struct {
	// Name reaches the server as Sample.Publisher.
	Name string
	// Key is the key of requests and their replies. The default is random.
	// Clients may share one: the ids of their requests still differ.
	Key string
	// Address, as host:port, replaces that of a udp request topic.
	Address string
	// Direct has replies sent to this client alone, not on the reply topic. The
	// server must be one of ours, with Direct set too.
	Direct bool
}

// A Client sends requests on one topic and takes their replies from another, as
// the requesters of stock OPS do.
type Client[Req Request, Rep Reply] struct {
	pub    *Publisher[Req]
	sub    *Subscriber[Rep]
	key    string
	prefix string
	serial atomic.Int64
	calls  atomic.Int32 // that may yet be answered
	ready  atomic.Bool
	lead   chan struct{} // holds the right to read replies, while no call has it

	mu      sync.Mutex
	waiting map[string]chan Rep
}

// NewClient returns a client of the server on the two named topics.
func NewClient[Req Request, Rep Reply](p *Participant, requestTopic, replyTopic string, opts *ClientOptions) (*Client[Req, Rep], error) {
	o := valueOf(opts)
	requests, replies, err := p.callTopics(requestTopic, replyTopic, o.Address, o.Direct)
	if err != nil {
		return nil, err
	}
	c := &Client[Req, Rep]{key: cmp.Or(o.Key, rand.Text()[:16]+"-"), lead: make(chan struct{}, 1), waiting: map[string]chan Rep{}}
	c.lead <- struct{}{}
	requests.answered = o.Direct
	c.serial.Store(mathrand.Int64N(1 << 60))
	if c.pub, err = newPublisher[Req](p, requests, PublisherOptions{Name: o.Name, Key: c.key}); err != nil {
		return nil, err
	}
	extras := inboxExtras{calls: &c.calls}
	if c.prefix = c.key; o.Direct {
		c.prefix, replies.unlisted = directMark, true
		extras.port = p.newPort(socketKey{}, replies.lossless())
		extras.port.start(c.pub.w.conn)
	}
	filter := SubscriberOptions{Name: o.Name, Keys: []string{c.key}}
	if c.sub, err = newSubscriber[Rep](p, replies, filter, extras); err != nil {
		if extras.port != nil {
			extras.port.pump.stop()
		}
		return nil, errors.Join(err, c.pub.Close())
	}
	return c, nil
}

// callTopics looks up the two topics of a client or server.
func (p *Participant) callTopics(requestTopic, replyTopic, address string, direct bool) (requests, replies *topic, err error) {
	if requests, err = p.topic(requestTopic, address); err != nil {
		return nil, nil, err
	}
	if replies, err = p.topic(replyTopic, ""); err != nil {
		return nil, nil, err
	}
	for _, t := range []*topic{requests, replies} {
		if direct && (t.streamed() || t.UseAck || t.Transport == config.TCP || t.lossless() != requests.lossless()) {
			return nil, nil, t.wrap(errors.New("direct replies need classic delivery with no useAck, and both topics on multicast or udp, or both inprocess"))
		}
	}
	return requests, replies, nil
}

// Call sends a request and waits for its reply. It does not change request.
//
// It sends once: on reliable, tcp and many-to-many topics, when there is a
// subscriber to send to. Give ctx a deadline, as a server may fail and best
// effort may lose a message. If the server refused the request, the error wraps
// [ErrRejected] and holds its message, and the reply is returned too.
func (c *Client[Req, Rep]) Call(ctx context.Context, request Req) (reply Rep, err error) {
	if err := request.Validate(); err != nil {
		return reply, c.pub.w.topic.wrap(err)
	}
	if err := c.connect(ctx); err != nil {
		return reply, err
	}
	id, answer := c.prefix+strconv.FormatInt(c.serial.Add(1), 10), make(chan Rep, 1)
	c.mu.Lock()
	c.waiting[id] = answer
	c.mu.Unlock()
	defer c.claim(id)
	c.calls.Add(1)
	defer c.calls.Add(-1)

	request = codec.Clone(request)
	request.AsRequest().RequestID = id
	if err := c.pub.Write(ctx, request); err != nil {
		return reply, err
	}
	if reply, err = c.await(ctx, answer); err == nil && !reply.AsReply().RequestAccepted {
		err = fmt.Errorf("%w: %q", ErrRejected, reply.AsReply().Message)
	}
	return reply, err
}

// connect waits, before a call, for whatever the transports need in
// order to carry it there and back.
func (c *Client[Req, Rep]) connect(ctx context.Context) error {
	requests, replies := c.pub.w.topic, c.sub.in.topic
	if requests.connected() && c.pub.w.conn.Info().Peers == 0 || requests.reliable() && c.pub.w.awaited() == 0 {
		c.ready.Store(false) // the server has gone, and the next is a stranger
		if err := c.pub.WaitForSubscribers(ctx, 1); err != nil {
			return err
		}
	}
	if c.ready.Load() {
		return nil
	}
	if replies.connected() && !replies.unlisted {
		if err := c.sub.in.awaitPublisher(ctx); err != nil {
			return err
		}
	}
	c.ready.Store(true)
	return nil
}

// awaitPublisher waits until a publisher can be expected to know of the inbox.
func (in *inbox) awaitPublisher(ctx context.Context) error {
	if in.topic.dynamic {
		in.p.discovery.announce(false) // the next round may be longer off than settleTime
	}
	for {
		var settled <-chan time.Time
		changed := in.port.links.next()
		if in.topic.Transport != config.TCP || len(in.port.connections()) > 0 {
			settled = time.After(settleTime)
		}
		select {
		case <-settled:
			return nil
		case <-changed:
		case <-in.done:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// await waits for an answer. One of the waiting calls reads for them all.
func (c *Client[Req, Rep]) await(ctx context.Context, answer chan Rep) (reply Rep, err error) {
	select {
	case reply = <-answer:
		return reply, nil
	case <-ctx.Done():
		return reply, ctx.Err()
	case <-c.lead:
	}
	defer func() { c.lead <- struct{}{} }()
	for len(answer) == 0 {
		s, err := c.sub.Next(ctx)
		if err != nil {
			return reply, err
		}
		if to := c.claim(s.Data.AsReply().RequestID); to != nil {
			to <- s.Data
		}
	}
	return <-answer, nil
}

// claim ends the wait for a request, and returns its channel unless it had ended.
func (c *Client[Req, Rep]) claim(id string) chan Rep {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer := c.waiting[id]
	delete(c.waiting, id)
	return answer
}

// Stats returns the counters of the requests sent and the replies received.
func (c *Client[Req, Rep]) Stats() CallStats { return CallStats{c.pub.Stats(), c.sub.Stats()} }

// Close ends the calls that are waiting.
func (c *Client[Req, Rep]) Close() error { return errors.Join(c.pub.Close(), c.sub.Close()) }
