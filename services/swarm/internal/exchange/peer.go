package exchange

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/ops/link"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/plan"
	"github.com/opscast/opscast/services/swarm/internal/store"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// maxNodePeers bounds those that a node accepts.
const maxNodePeers = 48

// A peer is the other end of a connection. One goroutine listens to it and another
// talks, so that neither side's reading ever waits for its writing. What is to be
// said is the difference between the channel's state and what the peer was told,
// so there is no queue to overflow.
type peer struct {
	conn    *Conn
	addr    netip.AddrPort // where it listens
	dialled bool
	woken   bell.Bell

	// The channel's lock guards the rest.
	plan.Peer
	queue                interval.Set // its push list
	toldOffer, toldAsked interval.Set
	toldEnd              int64
}

func newPeer(conn *Conn, addr netip.AddrPort, host int64, role swarmmsg.GreetingRole, dialled bool) *peer {
	return &peer{conn: conn, addr: addr, dialled: dialled, woken: bell.New(), Peer: plan.Peer{Host: host, Role: role}}
}

func (p *peer) wake() { p.woken.Ring() }

// serve runs a connection until it fails.
func (c *Channel) serve(p *peer) error {
	if err := c.attach(p); err != nil {
		return p.conn.Refuse(err)
	}
	stop, talked := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(talked)
		c.talk(p, stop)
	}()
	err := c.listen(p)
	c.detach(p, err)
	close(stop)
	p.conn.Close()
	<-talked
	return err
}

func (c *Channel) attach(p *peer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.peers[p.addr]
	switch {
	case c.book.banned(p.addr):
		return fmt.Errorf("%w: this address has sent bad data", ErrRefused)
	case p.Host == c.host.number:
		return fmt.Errorf("%w: a host is not its own peer", ErrRefused)
	case old == nil && !p.dialled && c.host.role == swarmmsg.GreetingRoleNode && len(c.peers) >= maxNodePeers:
		return fmt.Errorf("%w: this node has enough peers", ErrRefused)
	case old != nil && old.Host == p.Host && old.dialled != p.dialled && old.dialled == (c.host.number < p.Host):
		// When two hosts dial each other, both keep the call of the lower number.
		return fmt.Errorf("%w: there is a connection already", ErrRefused)
	case old != nil:
		old.conn.Close()
	}
	if c.peers[p.addr] = p; c.fetchesFrom(p) {
		c.plan.Add(&p.Peer)
	}
	return nil
}

func (c *Channel) detach(p *peer, why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.peers[p.addr] == p {
		delete(c.peers, p.addr)
	}
	c.plan.Remove(&p.Peer)
	if errors.Is(why, content.ErrBadBlock) {
		c.book.ban(p.addr, time.Now())
		c.host.Log.Warn("dropped a peer that sent a bad block", "peer", p.addr, "error", why)
	}
	c.announceSoon()
}

func (c *Channel) listen(p *peer) (err error) {
	for err == nil {
		if err = p.conn.Await(); err == nil {
			err = c.hear(p)
		}
	}
	return err
}

func (c *Channel) hear(p *peer) error {
	var update swarmmsg.Update
	var list swarmmsg.PushList
	response := c.host.responses.Get().(*swarmmsg.Response)
	defer c.host.responses.Put(response)
	switch message, err := p.conn.Receive(response, &update, &list); {
	case err != nil:
		return err
	case message == &update:
		return c.hearUpdate(p, &update)
	case message == &list:
		return c.hearPushList(p, &list)
	case c.fetchesFrom(p):
		return c.take(p, &response.Block)
	}
	return fmt.Errorf("%w: a block that was not asked for", link.ErrProtocol)
}

// change applies the pairs of a message to a set, within the limit on its size.
func change(set *interval.Set, add, remove []int64) error {
	changed, err := set.Apply(add, remove)
	if err != nil {
		return fmt.Errorf("%w: %w", link.ErrProtocol, err)
	}
	if len(changed) > maxSpans {
		return fmt.Errorf("%w: over %d block ranges", link.ErrProtocol, maxSpans)
	}
	*set = changed
	return nil
}

func (c *Channel) hearUpdate(p *peer, u *swarmmsg.Update) error {
	if err := Refusal(u); err != nil || !c.fetchesFrom(p) {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := change(&p.Offer, u.Add, u.Remove); err != nil {
		return err
	}
	p.End, p.Asked = min(max(u.End, 0), interval.Max), p.Asked.Intersect(p.Offer)
	c.fill(p, c.view())
	if c.relay {
		c.announceSoon()
	}
	return nil
}

func (c *Channel) hearPushList(p *peer, list *swarmmsg.PushList) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if list.Reset {
		p.queue = nil
	}
	if err := change(&p.queue, list.Add, list.Trim); err != nil {
		return err
	}
	if p.wake(); c.relay {
		c.fillAll()
	}
	return nil
}

// talk ends when stop closes or sending fails, which the listener notices too.
func (c *Channel) talk(p *peer, stop <-chan struct{}) {
	heartbeat := time.NewTicker(heartbeatPeriod)
	defer heartbeat.Stop()
	for beat := true; ; {
		list, update, index := c.news(p, beat)
		if list != nil && p.conn.Send(list) != nil || update != nil && p.conn.Send(update) != nil {
			return
		}
		if beat = false; index < interval.Max {
			if c.push(p, index) != nil {
				return
			}
			continue
		}
		select {
		case <-p.woken:
		case <-heartbeat.C:
			beat = true
		case <-stop:
			return
		}
	}
}

// news returns the messages that a peer is due, and the next block to send it, or
// [interval.Max].
func (c *Channel) news(p *peer, beat bool) (list *swarmmsg.PushList, update *swarmmsg.Update, index int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Equal(p.Asked, p.toldAsked) {
		list = &swarmmsg.PushList{Reset: len(p.Asked.Intersect(p.toldAsked)) == 0, Add: p.Asked.Subtract(p.toldAsked).Pairs()}
		if !list.Reset {
			list.Trim = p.toldAsked.Subtract(p.Asked).Pairs()
		}
		p.toldAsked = p.Asked
	}
	offer, end := c.offer, c.end
	if p.dialled && (c.relay || p.Role != swarmmsg.GreetingRoleNode) {
		offer, end = nil, 0 // blocks do not flow upstream
	}
	if beat || end != p.toldEnd || !slices.Equal(offer, p.toldOffer) {
		update = &swarmmsg.Update{End: end, Add: offer.Subtract(p.toldOffer).Pairs(), Remove: p.toldOffer.Subtract(offer).Pairs()}
		if end > 0 {
			update.State = swarmmsg.UpdateStateEnded
		}
		p.toldOffer, p.toldEnd = offer, end
	}
	return list, update, p.queue.Intersect(c.source.Held()).Next(0)
}

func (c *Channel) push(p *peer, index int64) error {
	response := c.host.responses.Get().(*swarmmsg.Response)
	defer c.host.responses.Put(response)
	if err := c.source.Get(index, &response.Block); errors.Is(err, store.ErrAbsent) {
		return nil // it has just made room for another
	} else if err != nil {
		c.fail(err)
		return errors.Join(p.conn.Refuse(err), p.conn.Close())
	}
	c.mu.Lock()
	p.queue = p.queue.Subtract(interval.Of(index))
	c.mu.Unlock()
	c.host.sent.Add(int64(len(response.Data)))
	return p.conn.Send(response)
}
