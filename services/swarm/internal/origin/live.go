package origin

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/store"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	maxLive    = 64
	ringSuffix = ".ring"
)

type liveChannel struct {
	ring    *store.Ring
	channel *exchange.Channel
	fed     bool
}

func (o *Origin) loadRings() error {
	entries, err := os.ReadDir(o.opts.Dir)
	for _, entry := range entries {
		digits, isRing := strings.CutSuffix(entry.Name(), ringSuffix)
		if id, err := content.ParseID(digits); isRing && err == nil {
			id.Live = true
			if _, err := o.openRing(id); err != nil {
				return err
			}
		}
	}
	return err
}

func (o *Origin) openRing(id content.ID) (*liveChannel, error) {
	ring, err := store.OpenRing(filepath.Join(o.opts.Dir, id.Hex()+ringSuffix), id)
	if err != nil {
		return nil, err
	}
	o.live[id] = &liveChannel{ring: ring, channel: o.host.Offer(id, ring)}
	return o.live[id], nil
}

// claim gives a live channel to one source, and makes it if it is new.
func (o *Origin) claim(id content.ID) (l *liveChannel, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch l = o.live[id]; {
	case l == nil && len(o.live) >= maxLive:
		return nil, fmt.Errorf("%w: the origin has its limit of %d live channels", exchange.ErrRefused, maxLive)
	case l == nil:
		if l, err = o.openRing(id); err != nil {
			return nil, err
		}
		o.member.Changed()
	case l.fed:
		return nil, fmt.Errorf("%w: another source is feeding the channel", exchange.ErrRefused)
	}
	l.fed = true
	return l, nil
}

func (o *Origin) feed(conn *exchange.Conn, id content.ID) error {
	// Anyone can make a key, and each channel takes disk space.
	if !conn.Remote.Addr().IsLoopback() && !slices.Contains(o.opts.Allow, id) {
		return fmt.Errorf("%w: a source on another machine needs the origin's --allow %v", exchange.ErrRefused, id)
	}
	l, err := o.claim(id)
	if err != nil {
		return err
	}
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		l.fed = false
	}()
	var block swarmmsg.SourceBlock
	var update swarmmsg.SourceUpdate
	for err = l.confirm(conn); err == nil; {
		message, lost := conn.Receive(&block, &update)
		if lost != nil {
			return lost
		} else if message == &update {
			err = l.confirm(conn)
		} else {
			err = l.add(&block.Block)
		}
	}
	o.host.Log.Warn("stopped taking a live channel", "channel", id, "source", conn.Remote, "error", err)
	return err
}

// confirm tells the source which blocks are on disk.
func (l *liveChannel) confirm(conn *exchange.Conn) error {
	if err := l.ring.Sync(); err != nil {
		return err
	}
	return conn.Send(&swarmmsg.Update{Add: l.ring.Held().Pairs()})
}

func (l *liveChannel) add(b *swarmmsg.Block) error {
	place, err := l.channel.ID.Verify(b)
	if err != nil {
		return fmt.Errorf("%w: %w", exchange.ErrRefused, err)
	}
	defer l.channel.Changed()
	return l.ring.Put(b, place)
}
