package ops_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
)

type (
	sumClient  = *ops.Client[*kit.SumRequest, *kit.SumReply]
	sumServer  = *ops.Server[*kit.SumRequest, *kit.SumReply]
	sumRequest = ops.Sample[*kit.SumRequest]
	sumHandler = ops.Handler[*kit.SumRequest, *kit.SumReply]
)

const replyTopic = "Replies"

// callScenes runs a story in which the main topic carries requests.
func callScenes(t *testing.T, kinds []string, story func(s *scene)) {
	scenes(t, kinds, func(s *scene) {
		s.topic.DataType = "kit.SumRequest"
		s.addTopic(replyTopic, "kit.SumReply", s.words)
		story(s)
	})
}

func addUp(_ context.Context, request sumRequest) (*kit.SumReply, error) {
	reply := new(kit.SumReply)
	for _, term := range request.Data.Terms {
		reply.Sum += int64(term)
	}
	return reply, nil
}

func (s *scene) server(opts *ops.ServerOptions, handle sumHandler) sumServer {
	server, err := ops.NewServer[*kit.SumRequest, *kit.SumReply](s.join(), mainTopic, replyTopic, opts)
	s.ok(err)
	serving := s.background(func() error { return server.Serve(context.Background(), handle) })
	s.Cleanup(func() {
		_ = server.Close() // its clients may have gone
		s.fails(serving(), ops.ErrClosed)
	})
	return server
}

func (s *scene) client(opts *ops.ClientOptions) sumClient {
	client, err := ops.NewClient[*kit.SumRequest, *kit.SumReply](s.join(), mainTopic, replyTopic, opts)
	s.ok(err)
	return client
}

func sumOf(terms ...int32) *kit.SumRequest { return &kit.SumRequest{Terms: terms} }

// callAtOnce has four goroutines on each client ask for sums that nobody else does.
func (s *scene) callAtOnce(calls int32, clients ...sumClient) {
	var wg sync.WaitGroup
	for caller := range int32(4 * len(clients)) {
		wg.Go(func() {
			for n := range calls {
				reply, err := clients[caller/4].Call(s.ctx, sumOf(caller*calls, n))
				if err != nil || reply.Sum != int64(caller*calls+n) {
					s.Errorf("call %d of caller %d: got %+v, %v", n, caller, reply, err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestCallsWorkOnEveryTransport(t *testing.T) {
	t.Parallel()
	kinds := []string{
		"multicast", "msgpack", "useAck", "stream", "reliable", "stream keyed", "reliable keyed", "portable",
		"udp", "udp reliable", "udp-many", "udp-many msgpack", "udp-many reliable", "tcp", "tcp-many", "inprocess", "inprocess reliable",
	}
	callScenes(t, kinds, func(s *scene) {
		s.server(&ops.ServerOptions{Workers: 3}, addUp)
		s.callAtOnce(25, s.client(nil))
	})
}

func TestTwoCopiesOfAClientNeverGetEachOthersReplies(t *testing.T) {
	t.Parallel()
	callScenes(t, []string{"multicast", "reliable", "udp-many", "tcp-many"}, func(s *scene) {
		s.server(nil, addUp)
		opts := &ops.ClientOptions{Name: "twin", Key: "twin"}
		s.callAtOnce(125, s.client(opts), s.client(opts))
	})
}

func TestWhatAHandlerReturnsReachesTheCaller(t *testing.T) {
	t.Parallel()
	callScenes(t, []string{"multicast"}, func(s *scene) {
		shared := &kit.SumReply{Sum: 7}
		s.server(nil, func(_ context.Context, request sumRequest) (*kit.SumReply, error) {
			switch len(request.Data.Terms) {
			case 0:
				return nil, errors.New("nothing to add for " + request.Publisher)
			case 1:
				return nil, ops.ErrNoReply
			case 2:
				reply := new(kit.SumReply)
				reply.Message = strings.Repeat("x", 70_000)
				return reply, nil
			}
			return shared, nil
		})
		client := s.client(&ops.ClientOptions{Name: "Ada"})

		reply, err := client.Call(s.ctx, sumOf())
		s.fails(err, ops.ErrRejected, "nothing to add for Ada")
		same(s, "accepted", reply.RequestAccepted, false)
		s.fails(errorOf(client.Call(s.briefly(), sumOf(1))), context.DeadlineExceeded)
		s.fails(errorOf(client.Call(s.ctx, sumOf(1, 2))), ops.ErrRejected, "could not send")
		s.fails(errorOf(client.Call(s.ctx, nil)), nil, mainTopic)
		s.fails(errorOf(client.Call(s.ctx, sumOf(make([]int32, 20_000)...))), ops.ErrTooLarge)

		request := sumOf(1, 2, 3)
		reply, err = client.Call(s.ctx, request)
		s.ok(err)
		same(s, "sum", reply.Sum, 7)
		same(s, "the caller's request", request, sumOf(1, 2, 3))
		same(s, "the handler's reply", shared, &kit.SumReply{Sum: 7})
	})
}

func TestASlowCallHoldsNoOtherAndItsLateReplyIsIgnored(t *testing.T) {
	t.Parallel()
	callScenes(t, []string{"multicast"}, func(s *scene) {
		begun, release := make(chan struct{}), make(chan struct{})
		s.server(&ops.ServerOptions{Workers: 2}, func(ctx context.Context, request sumRequest) (*kit.SumReply, error) {
			if len(request.Data.Terms) == 1 {
				close(begun)
				<-release
			}
			return addUp(ctx, request)
		})
		client := s.client(nil)
		ctx, giveUp := context.WithCancel(s.ctx)
		slow := s.background(func() error { return errorOf(client.Call(ctx, sumOf(-1))) })
		<-begun
		s.callAtOnce(5, client)
		giveUp()
		s.fails(slow(), context.Canceled)
		close(release)
		s.callAtOnce(5, client)
	})
}

func TestDirectRepliesReachTheAskerAlone(t *testing.T) {
	t.Parallel()
	callScenes(t, []string{"multicast", "udp", "udp-many", "inprocess", "udp msgpack portable"}, func(s *scene) {
		bystander := subscriberOf[*kit.SumReply](s, s.join(), replyTopic, nil)
		s.server(&ops.ServerOptions{Direct: true}, addUp)
		direct := &ops.ClientOptions{Direct: true}
		s.callAtOnce(25, s.client(direct), s.client(direct))
		same(s, "overheard", bystander.Stats().Queued, 0)
	})
}

func TestDirectRepliesNeedTheServersConsent(t *testing.T) {
	t.Parallel()
	direct := &ops.ClientOptions{Direct: true}
	callScenes(t, []string{"udp"}, func(s *scene) {
		s.server(nil, addUp)
		s.fails(errorOf(s.client(direct).Call(s.briefly(), sumOf())), context.DeadlineExceeded)
		s.until("the server says why", func() bool { return strings.Contains(s.log.String(), "Direct is off") })
	})
	callScenes(t, []string{"tcp", "reliable"}, func(s *scene) {
		s.fails(errorOf(ops.NewClient[*kit.SumRequest, *kit.SumReply](s.join(), mainTopic, replyTopic, direct)), nil, "direct replies need")
	})
}

func TestAddressesCanBeGivenAtRunTime(t *testing.T) {
	t.Parallel()
	anyPort := opstest.Address(0)
	t.Run("calls", func(t *testing.T) {
		callScenes(t, []string{"udp", "udp-many"}, func(s *scene) {
			server := s.server(&ops.ServerOptions{Direct: true, Address: anyPort}, addUp)
			s.callAtOnce(5, s.client(&ops.ClientOptions{Direct: true, Address: server.Addr().String()}))
		})
	})
	scenes(t, []string{"udp", "udp reliable", "tcp", "tcp-many"}, func(s *scene) {
		var pub blobPublisher
		var sub blobSubscriber
		if s.topic.Transport == "udp" {
			sub = s.subscriber(&ops.SubscriberOptions{Address: anyPort})
			pub = s.publisher(1, &ops.PublisherOptions{Address: sub.Addr().String()})
		} else {
			pub = s.publisher(0, &ops.PublisherOptions{Address: anyPort})
			sub = s.subscriber(&ops.SubscriberOptions{Address: pub.Addr().String()})
			s.ok(pub.WaitForSubscribers(s.ctx, 1))
		}
		s.write(pub, 0, 3, 8)
		s.read(sub, 0, 3, 8)
	})
}

func TestAClientOutlivesItsServer(t *testing.T) {
	t.Parallel()
	callScenes(t, []string{"multicast", "reliable", "tcp", "tcp-many", "udp-many"}, func(s *scene) {
		client := s.client(nil)
		for range 2 {
			server := s.server(nil, addUp)
			s.until("a call is answered", func() bool { return errorOf(client.Call(s.briefly(), sumOf())) == nil })
			s.callAtOnce(5, client)
			s.ok(server.Close())
		}
	})
}

func TestClosingAClientEndsItsCalls(t *testing.T) {
	t.Parallel()
	callScenes(t, []string{"multicast", "reliable", "tcp", "udp-many"}, func(s *scene) {
		client := s.client(nil)
		var calls []func() error
		for range 3 {
			calls = append(calls, s.background(func() error { return errorOf(client.Call(s.ctx, sumOf())) }))
		}
		s.fails(errorOf(client.Call(s.briefly(), sumOf())), context.DeadlineExceeded)
		s.ok(client.Close())
		for _, result := range calls {
			s.fails(result(), ops.ErrClosed)
		}
	})
}

func TestAnIdleClientQueuesNoReplies(t *testing.T) {
	t.Parallel()
	callScenes(t, []string{"multicast", "reliable"}, func(s *scene) {
		server := s.server(nil, addUp)
		opts := &ops.ClientOptions{Key: "shared"}
		idle, busy := s.client(opts), s.client(opts)
		s.callAtOnce(5, busy)
		s.until("the idle client has let all pass", func() bool { return idle.Stats().Received.Drops[ops.DropFiltered] == 20 })
		same(s, "queued", idle.Stats().Received.Queued, 0)
		for _, stats := range []ops.CallStats{busy.Stats(), server.Stats()} {
			same(s, "sent and received", [2]uint64{stats.Sent.Samples, stats.Received.Samples}, [2]uint64{20, 20})
		}
		s.callAtOnce(5, idle)
	})
}

func TestACallWaitsForItsServerToStart(t *testing.T) {
	t.Parallel()
	callScenes(t, []string{"reliable", "udp reliable", "udp-many", "tcp"}, func(s *scene) {
		client := s.client(nil)
		early := s.background(func() error { return errorOf(client.Call(s.ctx, sumOf(1))) })
		s.fails(errorOf(client.Call(s.briefly(), sumOf())), context.DeadlineExceeded)
		s.server(nil, addUp)
		s.ok(early())
	})
}
