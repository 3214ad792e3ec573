// Package ops is typed publish/subscribe over UDP multicast, with no broker. It
// speaks the wire format of OPS 4.
//
// A program joins a domain of ops_config.xml, and then makes publishers and
// subscribers for its topics, with types that opsgen generated from IDL:
//
//	p, err := ops.Join("ops_config.xml", "FooDomain", nil)
//	defer p.Close()
//
//	pub, err := ops.NewPublisher[*foopackage.FooData](p, "FooTopic1", nil)
//	err = pub.Write(ctx, &foopackage.FooData{Text: "hi"})
//
//	sub, err := ops.NewSubscriber[*foopackage.FooData](p, "FooTopic1", nil)
//	for s, err := range sub.All(ctx) { ... }
//
// The file decides each topic's transport, encoding and reliability; the code is
// the same for all. [Client] and [Server] add request and reply, and [Latest]
// keeps the newest sample of each key for programs that poll.
//
// Everything is safe for concurrent use, and nil options mean the defaults.
package ops

import (
	"errors"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/classic"
)

// Data is what a topic carries. It is one of:
//
//   - a pointer to a generated class, such as *shapes.Shape;
//   - a generated interface, such as shapes.AnyShape, to tell subclasses apart;
//   - *[codec.Raw], for samples that stay undecoded.
type Data interface {
	codec.Object
	comparable
}

var (
	// ErrClosed is the error of a call on something that has been closed.
	ErrClosed = errors.New("ops: closed")
	// ErrTooLarge is wrapped by the error of a write over sampleMaxSize.
	ErrTooLarge = classic.ErrTooLarge
	// ErrSendFailed is wrapped when the network refused samples, as it does while
	// a link is down. They are counted and logged, and the publisher still works.
	ErrSendFailed = errors.New("send failed")
	// ErrUnconfirmed is wrapped when a subscriber did not confirm a sample.
	ErrUnconfirmed = errors.New("not confirmed")
	// ErrRejected is wrapped by the error of a call that the server refused.
	ErrRejected = errors.New("request rejected")
	// ErrNoReply is what a [Handler] returns to leave a request unanswered.
	ErrNoReply = errors.New("no reply")
)
