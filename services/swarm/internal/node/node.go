// Package node fetches one channel from several peers at once, and serves what it
// has to others.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/plan"
	"github.com/opscast/opscast/services/swarm/internal/store"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

const (
	// edgeBlocks is how far behind its newest block a player joins a live channel.
	edgeBlocks = 32
	// A node that has finished stays until it has sent nothing for lingerQuiet, and
	// for lingerLimit at most.
	lingerQuiet = time.Second
	lingerLimit = 30 * time.Second
)

// Options are the settings of a [Node].
type Options struct {
	// Path names the file to write. Replace lets that be one that exists.
	Path    string
	Replace bool
	// Stream, if set in place of Path, gets the channel's bytes in order.
	Stream io.Writer
	// Now starts a live channel near its newest block, not at the oldest to be had.
	Now bool
	// Since lets a broadcast be taken that was last on air this long before the node started.
	Since time.Duration
	// Patience, if set, is how long to wait for a block before giving up.
	Patience time.Duration
}

// A Node is a member of one channel's swarm.
type Node struct {
	host    *exchange.Host
	opts    Options
	member  *tracker.Member
	channel *exchange.Channel
	file    *store.File      // nil if the channel is live
	output  *exchange.Reader // nil unless the bytes are wanted in order
	storage io.Closer

	ctx     context.Context // ends, with the cause, when the node stops or fails
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

// Start opens the node's storage, and fetches and serves until ctx ends or the node
// is closed.
func Start(ctx context.Context, host *exchange.Host, contact tracker.Contact, id content.ID, opts Options) (n *Node, err error) {
	n = &Node{host: host, opts: opts}
	n.ctx, n.stop = context.WithCancelCause(ctx)
	holds := func() tracker.Holdings { return tracker.Holdings{id: n.Stats().Held} }
	if n.member, err = tracker.NewMember(contact, host, holds, host.Log); err == nil && id.Live {
		err = n.openLive(id)
	} else if err == nil {
		err = n.openFile(id)
	}
	if err != nil {
		n.stop(err)
		return nil, err
	}
	if opts.Stream != nil || id.Live && opts.Path != "" {
		n.output = n.channel.NewReader(0, true)
	}
	n.running.Go(func() { n.member.Run(n.ctx) })
	n.running.Go(func() { n.stop(n.channel.Run(n.ctx, (&search{Node: n}).run)) })
	n.running.Go(func() { host.Serve(n.ctx, exchange.Service{Open: n.share}) })
	return n, nil
}

func (n *Node) openFile(id content.ID) (err error) {
	if n.opts.Path == "" {
		n.file, err = store.ScratchFile(id)
	} else {
		n.file, err = store.OpenFile(n.ctx, n.opts.Path, id, n.opts.Replace)
	}
	if err == nil {
		n.channel, n.storage = n.host.Fetch(id, n.file, plan.File{}), n.file
	}
	return err
}

func (n *Node) openLive(id content.ID) error {
	if n.opts.Path != "" {
		if err := store.CheckFree(n.opts.Path, n.opts.Replace); err != nil {
			return err
		}
	}
	goal := &plan.Live{Backlog: content.RingBlocks, Since: time.Now().Add(-n.opts.Since).UnixMicro()}
	if n.opts.Now {
		goal.Backlog = edgeBlocks
	}
	ring, err := store.ScratchRing()
	if err == nil {
		n.channel, n.storage = n.host.Fetch(id, ring, goal), ring
	}
	return err
}

func (n *Node) share(id content.ID) (*exchange.Channel, func(), error) {
	if id != n.channel.ID {
		return nil, nil, exchange.ErrUnknown
	}
	return n.channel, func() {}, nil
}

// Stats returns the state of the node's channel.
func (n *Node) Stats() exchange.Stats { return n.channel.Stats() }

// Wait writes the node's output, and returns nil once that is complete.
func (n *Node) Wait() (err error) {
	switch {
	case n.opts.Stream != nil:
		err = n.copyTo(n.opts.Stream)
	case n.output != nil:
		err = n.record()
	default:
		if err = n.channel.Await(n.ctx, exchange.Stats.Complete); err == nil && n.opts.Path != "" {
			err = n.file.Finish()
		}
	}
	if errors.Is(err, context.Canceled) {
		return cmp.Or(context.Cause(n.ctx), err)
	}
	return err
}

// copyTo writes the blocks in order. A gap ends a file at once. A stream goes on,
// since a player is better off so, and fails at its end.
func (n *Node) copyTo(w io.Writer) error {
	defer n.output.Close()
	var gap error
	for expected := int64(-1); ; {
		b, err := n.output.Next(n.ctx)
		if errors.Is(err, io.EOF) {
			return gap
		} else if err != nil {
			return err
		}
		if expected < 0 && !n.opts.Now {
			if place, _ := n.channel.ID.Verify(b); b.Index > place.First {
				n.host.Log.Warn("joined the stream after its start, which is no longer kept")
			}
		} else if expected >= 0 && b.Index != expected {
			gap = errors.New("the stream has a gap: this node fell too far behind, or the source started again")
			if n.opts.Path != "" {
				return gap
			}
			n.host.Log.Warn(gap.Error())
		}
		if _, err := w.Write(b.Data); err != nil {
			return err
		}
		expected = b.Index + 1
	}
}

// record writes a live channel to a file. What an earlier run recorded cannot be
// fetched again, so it is never overwritten.
func (n *Node) record() error {
	name := store.PartName(n.opts.Path, n.channel.ID)
	part, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s is being recorded, or is an unfinished recording to move or remove", name)
	} else if err != nil {
		return err
	}
	if err = n.copyTo(part); err == nil {
		return store.Publish(part, n.opts.Path, n.opts.Replace)
	}
	size, _ := part.Seek(0, io.SeekCurrent)
	if part.Close(); size == 0 {
		os.Remove(name)
	} else {
		n.host.Log.Warn("the recording is unfinished", "file", name)
	}
	return err
}

// Linger waits while other nodes are still fetching from this one, within a limit.
func (n *Node) Linger() {
	limit := time.Now().Add(lingerLimit)
	for sent := int64(-1); sent != n.host.Sent() && n.Stats().Nodes > 0 && time.Now().Before(limit); {
		sent = n.host.Sent()
		select {
		case <-time.After(lingerQuiet):
		case <-n.ctx.Done():
			return
		}
	}
}

// Seed waits until the node is stopped or fails, and returns the cause.
func (n *Node) Seed() error {
	<-n.ctx.Done()
	return context.Cause(n.ctx)
}

// Close leaves the swarm. Of an unfinished file it keeps what a later run needs.
func (n *Node) Close() error {
	n.stop(nil)
	n.running.Wait()
	return n.storage.Close()
}
