package client

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// A Load is one publisher and its subscribers, on one topic.
type Load struct {
	// Connect makes each client.
	Connect     func(context.Context) (*Client, error)
	Subscribers int
	QoS         byte
	// Size is that of each payload, which starts with an 8-byte sequence number.
	Size int
	// Ahead is how many messages the publisher may be ahead of the slowest subscriber.
	// It keeps a broker from having to drop any, so that all of its work counts.
	Ahead    int
	Duration time.Duration
}

// A Result counts the messages that arrived, each once and in order.
type Result struct {
	Published, Delivered uint64
	Elapsed              time.Duration
}

// Rate returns the deliveries a second.
func (r Result) Rate() float64 { return float64(r.Delivered) / r.Elapsed.Seconds() }

// stall is how long a run may make no progress.
const stall = 10 * time.Second

type run struct {
	Load
	topic    string
	received []atomic.Uint64
	awaited  atomic.Uint64 // the count that the publisher waits for
	progress bell.Bell
}

// Run runs the load. It fails if any message is lost, repeated or out of order.
func (l Load) Run(ctx context.Context) (result Result, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	r := &run{Load: l, topic: "bench/" + rand.Text()[:8], received: make([]atomic.Uint64, l.Subscribers), progress: bell.New()}
	group.Go(func() error {
		for i := range r.received {
			c, err := l.Connect(ctx)
			if err != nil {
				return err
			}
			if err := c.Subscribe(r.topic, l.QoS); err != nil {
				_ = c.Close() // the first error says more
				return err
			}
			group.Go(func() error { return r.receive(c, &r.received[i]) })
		}
		var err error
		result, err = r.publish(ctx)
		return err
	})
	err = group.Wait()
	return result, err
}

// receive counts messages up to the empty one that ends the run.
func (r *run) receive(c *Client, count *atomic.Uint64) error {
	defer c.Close()
	for n := uint64(0); ; n++ {
		p, err := c.Next()
		if err != nil || len(p.Payload) == 0 {
			return err
		}
		if len(p.Payload) != r.Size || binary.BigEndian.Uint64(p.Payload) != n {
			return fmt.Errorf("message %d was lost, or came out of order", n)
		}
		// What was read may end in packets that are no messages, as it does at QoS 2.
		if count.Store(n + 1); c.used == len(c.in) || n+1 == r.awaited.Load() {
			r.progress.Ring()
		}
	}
}

func (r *run) publish(ctx context.Context) (Result, error) {
	c, err := r.Connect(ctx)
	if err != nil {
		return Result{}, err
	}
	defer c.Close()
	p := packet.Packet{Topic: r.topic, QoS: r.QoS, Payload: make([]byte, r.Size)}
	began, sent, half := time.Now(), uint64(0), uint64(r.Ahead/2)
	for time.Since(began) < r.Duration {
		for end := sent + uint64(r.Ahead) - half; sent < end; sent++ {
			binary.BigEndian.PutUint64(p.Payload, sent)
			if err := c.Publish(p); err != nil {
				return Result{}, err
			}
		}
		if err := r.catchUp(ctx, c, sent-half); err != nil {
			return Result{}, err
		}
	}
	if err := r.catchUp(ctx, c, sent); err != nil {
		return Result{}, err
	}
	result := Result{sent, sent * uint64(r.Subscribers), time.Since(began)}
	p.Payload = nil
	if err := c.Publish(p); err != nil {
		return Result{}, err
	}
	return result, c.Sync()
}

// catchUp waits until every subscriber has n messages.
func (r *run) catchUp(ctx context.Context, c *Client, n uint64) error {
	if err := c.Flush(); err != nil {
		return err
	}
	r.awaited.Store(n)
	for i := range r.received {
		for r.received[i].Load() < n {
			select {
			case <-r.progress:
			case <-time.After(stall):
				return fmt.Errorf("message %d did not arrive within %v", r.received[i].Load(), stall)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}
