package ops

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/opscast/opscast/ops/codec"
)

// ServerOptions are the settings of a [Server].
type ServerOptions struct {
	// Name reaches clients as the publisher's name.
	Name string
	// Address, as host:port, replaces that of a udp request topic.
	Address string
	// Workers is how many requests may be handled at once. The default is 1,
	// which keeps their order.
	Workers int
	// Direct lets a client ask that its replies go to its source address alone.
	// That address is not verified: where it may be forged, keep replies no
	// larger than their requests.
	Direct bool
}

// A Handler answers one request. An error is sent as a refusal, with its text.
type Handler[Req Request, Rep Reply] func(ctx context.Context, request Sample[Req]) (Rep, error)

// A Server takes requests from one topic and sends their replies on another.
type Server[Req Request, Rep Reply] struct {
	sub  *Subscriber[Req]
	pub  *Publisher[Rep]
	opts ServerOptions
	// matched is how many changes discovery had seen when pub was last told of them.
	matched atomic.Uint64
}

// NewServer returns a server on the two named topics. Requests queue until Serve
// is called.
func NewServer[Req Request, Rep Reply](p *Participant, requestTopic, replyTopic string, opts *ServerOptions) (*Server[Req, Rep], error) {
	s := &Server[Req, Rep]{opts: valueOf(opts)}
	requests, replies, err := p.callTopics(requestTopic, replyTopic, s.opts.Address, s.opts.Direct)
	if err != nil {
		return nil, err
	}
	if s.pub, err = newPublisher[Rep](p, replies, PublisherOptions{Name: s.opts.Name}); err != nil {
		return nil, err
	}
	if s.sub, err = newSubscriber[Req](p, requests, SubscriberOptions{Name: s.opts.Name}, inboxExtras{}); err != nil {
		return nil, errors.Join(err, s.pub.Close())
	}
	return s, nil
}

// Serve answers requests until ctx ends or the server is closed, and returns the
// error that says which. It sets each reply's key, id and RequestAccepted, on a
// copy. A reply that cannot be sent is logged, and a refusal goes in its place.
func (s *Server[Req, Rep]) Serve(ctx context.Context, handle Handler[Req, Rep]) error {
	var workers sync.WaitGroup
	defer workers.Wait()
	for range s.opts.Workers - 1 {
		workers.Go(func() { _ = s.work(ctx, handle) }) // all end for one reason
	}
	return s.work(ctx, handle)
}

var errNotDirect = errors.New("the client wants direct replies, and ServerOptions.Direct is off")

func (s *Server[Req, Rep]) work(ctx context.Context, handle Handler[Req, Rep]) error {
	for {
		request, err := s.sub.Next(ctx)
		if err != nil {
			return err
		}
		var to netip.AddrPort
		asked := *request.Data.AsRequest() // the handler may change it
		if strings.HasPrefix(asked.RequestID, directMark) {
			if to = request.Source; !s.opts.Direct {
				s.sub.in.drops.add(DropInvalid, 1, to, errNotDirect)
				continue
			}
		}
		if request.History {
			continue // whoever asked has long given up
		}
		reply, err := handle(ctx, request)
		if errors.Is(err, ErrNoReply) {
			continue
		}
		if err := s.answer(ctx, &asked, to, reply, err); err != nil && !errors.Is(err, ErrClosed) && ctx.Err() == nil {
			s.pub.w.drops.add(DropInvalid, 1, request.Source, err)
			var none Rep
			_ = s.answer(ctx, &asked, to, none, errors.New("the server could not send its reply"))
		}
	}
}

func (s *Server[Req, Rep]) answer(ctx context.Context, asked *codec.Request, to netip.AddrPort, reply Rep, refusal error) error {
	w := s.pub.w
	var none Rep
	if reply != none {
		if err := reply.Validate(); err != nil {
			return err
		}
		reply = codec.Clone(reply)
	} else if reply, _ = w.class.New().(Rep); reply == none {
		return errors.New("the handler returned no reply, and the class has no default")
	}
	r := reply.AsReply()
	r.Key, r.RequestID, r.RequestAccepted = asked.Key, asked.RequestID, refusal == nil
	if refusal != nil {
		r.Message = refusal.Error()
	}
	if to.IsValid() {
		return w.locked(func() error { return w.writeTo(ctx, reply, to) })
	}
	s.catchUp()
	for _, r.Key = range replyKeys(asked) {
		if err := s.pub.Write(ctx, reply); err != nil {
			return err
		}
	}
	return nil
}

// catchUp makes a many-to-many reply topic reach a client that has only just been
// heard of, without waiting for discovery's next round.
func (s *Server[Req, Rep]) catchUp() {
	if w := s.pub.w; w.topic.dynamic {
		if changes := w.p.discovery.changes.Load(); changes != s.matched.Load() {
			w.p.discovery.match(w)
			s.matched.Store(changes)
		}
	}
}

// replyKeys returns the keys under which a requester may await its reply. Java's
// sends no key, yet wants its own back. Its ids are that key and then a count,
// and where the key ends in a digit there is no telling where the count starts.
func replyKeys(asked *codec.Request) (keys []string) {
	const maxDigits = 10
	id := asked.RequestID
	for i := max(len(strings.TrimRight(id, "0123456789")), len(id)-maxDigits); asked.Key == "" && i < len(id); i++ {
		if id[i] != '0' {
			keys = append(keys, id[:i])
		}
	}
	if len(keys) == 0 {
		return []string{asked.Key}
	}
	return keys
}

// writeTo is Write to one address, for classic delivery.
func (w *writer) writeTo(ctx context.Context, obj codec.Object, to netip.AddrPort) error {
	if w.hindered {
		if err := w.admit(ctx); err != nil {
			return err
		}
	}
	full, err := w.out.(*classicOut).addTo(obj, to)
	w.added++
	if err = w.afterAdd(ctx, obj, full, err); err != nil {
		return err
	}
	return w.dispatch(ctx)
}

// Addr returns the address on which requests arrive.
func (s *Server[Req, Rep]) Addr() netip.AddrPort { return s.sub.Addr() }

// Stats returns the counters of the replies sent and the requests received.
func (s *Server[Req, Rep]) Stats() CallStats { return CallStats{s.pub.Stats(), s.sub.Stats()} }

// Close stops taking requests, and sends the replies that are queued.
func (s *Server[Req, Rep]) Close() error { return errors.Join(s.sub.Close(), s.pub.Close()) }
