// Package source feeds a live channel to an origin.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	// gatherTime is the longest that a byte waits for its block to fill.
	gatherTime = 100 * time.Millisecond
	// quietTime without input gives an empty block, which tells everyone that the
	// broadcast goes on.
	quietTime = 2 * time.Second
	// Blocks are kept until the origin confirms them, which it is asked to do after
	// this many, or this long.
	maxUnconfirmed = 256
	confirmPeriod  = 2 * time.Second

	redialPause = 250 * time.Millisecond
	redialLimit = time.Minute
	// endGrace is the time for ending a broadcast that is interrupted.
	endGrace = 3 * time.Second
)

// A Source is one broadcast.
type Source struct {
	origin string
	key    *content.Key
	log    *slog.Logger
	conn   *exchange.Conn

	first, next int64
	unconfirmed []*swarmmsg.SourceBlock
	confirmed   time.Time
}

// Dial registers with the origin at host:port. The caller then calls [Source.Feed].
func Dial(ctx context.Context, origin string, key *content.Key, log *slog.Logger) (*Source, error) {
	s := &Source{origin: origin, key: key, log: log, confirmed: time.Now()}
	held, err := s.register(ctx)
	if err != nil {
		return nil, fmt.Errorf("origin %s: %w", origin, err)
	}
	// No number is ever signed twice, and no ring holds parts of two broadcasts.
	s.first = max(time.Now().UnixMicro(), held.End()+2*content.RingBlocks)
	s.next = s.first
	return s, nil
}

// register returns the blocks that the origin holds. The connection outlives ctx.
func (s *Source) register(ctx context.Context) (held interval.Set, err error) {
	lasting, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, abort)()
	conn, err := exchange.Dial(lasting, s.origin)
	if err != nil {
		return nil, err
	}
	s.conn = conn
	err = conn.Send(&swarmmsg.SourceRegister{Channel: s.key.ID().String(), Signature: [64]byte(s.key.Claim(conn.Greeting.Nonce[:]))})
	if err == nil {
		held, err = s.hear()
	}
	if err != nil {
		conn.Close()
	}
	return held, err
}

func (s *Source) hear() (interval.Set, error) {
	var update swarmmsg.Update
	if _, err := s.conn.Receive(&update); err != nil {
		return nil, err
	}
	if err := exchange.Refusal(&update); err != nil {
		return nil, err
	}
	return interval.Parse(update.Add)
}

// Feed sends its input until that or ctx ends, and then ends the broadcast. A nil
// error means that the origin has confirmed it all.
func (s *Source) Feed(ctx context.Context, input io.Reader) error {
	grace, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(endGrace, stop) })()
	defer func() { s.conn.Close() }()
	blocks := newCutter(grace, input)
	for {
		data, inputErr := blocks.next(ctx)
		if err := s.send(grace, data, inputErr != nil); err != nil {
			return fmt.Errorf("origin %s: %w", s.origin, err)
		}
		if errors.Is(inputErr, io.EOF) {
			return nil
		} else if inputErr != nil {
			return inputErr
		}
	}
}

func (s *Source) send(ctx context.Context, data []byte, last bool) error {
	b := &swarmmsg.SourceBlock{Block: swarmmsg.Block{Index: s.next, Data: data}}
	s.key.Sign(&b.Block, content.Place{First: s.first, Last: last, Signed: time.Now().UnixMicro()})
	s.next, s.unconfirmed = s.next+1, append(s.unconfirmed, b)
	err := s.conn.Send(b)
	if err == nil && (last || len(s.unconfirmed) >= maxUnconfirmed || time.Since(s.confirmed) >= confirmPeriod) {
		err = s.confirm()
	}
	if err != nil {
		s.log.Warn("lost the origin, and will try again", "error", err)
	}
	for lost := time.Now(); err != nil && time.Since(lost) < redialLimit; err = s.resend(ctx) {
		s.conn.Close()
		select {
		case <-time.After(redialPause):
		case <-ctx.Done():
			return fmt.Errorf("%d blocks were not confirmed: %s", len(s.unconfirmed), err.Error())
		}
	}
	return err
}

func (s *Source) resend(ctx context.Context) error {
	held, err := s.register(ctx)
	for _, b := range s.unconfirmed {
		if err == nil && !held.Contains(b.Index) {
			err = s.conn.Send(b)
		}
	}
	if err != nil {
		return err
	}
	return s.confirm()
}

func (s *Source) confirm() error {
	if err := s.conn.Send(&swarmmsg.SourceUpdate{Next: s.next}); err != nil {
		return err
	}
	held, err := s.hear()
	if err != nil {
		return err
	}
	s.unconfirmed = slices.DeleteFunc(s.unconfirmed, func(b *swarmmsg.SourceBlock) bool { return held.Contains(b.Index) })
	if s.confirmed = time.Now(); len(s.unconfirmed) > 0 {
		return errors.New("it did not keep the blocks: has another source fed the channel?")
	}
	return nil
}
