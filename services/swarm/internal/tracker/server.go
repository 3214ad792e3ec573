package tracker

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	sweepPeriod = time.Second
	// directMark opens the id of a request whose reply goes to its source alone.
	directMark = "@direct:"
)

type topicServer = ops.Server[swarmmsg.AnyTrackerRequest, swarmmsg.AnyTrackerReply]

// A Server answers requests by udp, and by multicast if it is told to.
type Server struct {
	participant *ops.Participant
	topics      []*topicServer // udp first

	mu    sync.Mutex
	table *Table
}

// Listen returns a server on the udp topic, which lasts as long as the participant.
// An address, if given, replaces the topic's.
func Listen(p *ops.Participant, address string, opts Options) (*Server, error) {
	s := &Server{participant: p, table: NewTable(opts)}
	return s, s.listen(UDPRequestTopic, address)
}

// ListenMulticast adds the multicast topic. It comes before Serve.
func (s *Server) ListenMulticast() error { return s.listen(RequestTopic, "") }

func (s *Server) listen(topic, address string) error {
	server, err := ops.NewServer[swarmmsg.AnyTrackerRequest, swarmmsg.AnyTrackerReply](s.participant, topic, ReplyTopic,
		&ops.ServerOptions{Name: "tracker", Address: address, Direct: true})
	if err == nil {
		s.topics = append(s.topics, server)
	}
	return err
}

// Addr returns the address for requests by udp.
func (s *Server) Addr() netip.AddrPort { return s.topics[0].Addr() }

// Stats returns the present counts.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.table.Stats()
}

// Serve answers until ctx ends, and returns its error.
func (s *Server) Serve(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, topic := range s.topics {
		group.Go(func() error { return topic.Serve(ctx, s.handle) })
	}
	for sweep := time.Tick(sweepPeriod); ; {
		select {
		case <-ctx.Done():
			return group.Wait()
		case now := <-sweep:
			s.mu.Lock()
			s.table.Expire(now)
			s.mu.Unlock()
		}
	}
}

func (s *Server) handle(_ context.Context, request ops.Sample[swarmmsg.AnyTrackerRequest]) (swarmmsg.AnyTrackerReply, error) {
	if !strings.HasPrefix(request.Data.AsRequest().RequestID, directMark) {
		return nil, ops.ErrNoReply // everyone would hear the answer
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.table.Handle(request.Received, request.Source, request.Data)
}
