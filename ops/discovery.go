package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/opscast/opscast/internal/bell"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/builtin"
	"github.com/opscast/opscast/ops/internal/discovery"
)

const (
	metadataTopic = "ops.bit.ParticipantInfoTopic"
	// Changes in quick succession share an announcement: each round is followed
	// by a rest of this much, plus several times what the round took.
	announceRest = time.Millisecond
)

// A discoverer announces a participant, and applies what its peers announce.
type discoverer struct {
	p       *Participant
	name    string
	pub     *Publisher[*builtin.ParticipantInfoData]
	sub     *Subscriber[*builtin.ParticipantInfoData]
	changed bell.Bell // the table has
	cancel  context.CancelFunc
	running sync.WaitGroup

	announcing sync.Mutex    // keeps an older announcement from following a newer one
	changes    atomic.Uint64 // counts those of the table

	mu    sync.Mutex // guards what follows, and orders the calls of SetPeers
	table *discovery.Table
	// settled says that every stock peer has had time to announce itself.
	settled bool
	// stockRates has an entry for each group that a stock peer has joined. It
	// gets every topic there, whichever it subscribes to.
	stockRates map[groupKey]stockRate
	stockPeers bool
}

type groupKey struct {
	address string
	port    int
}

func (p *Participant) startDiscovery() error {
	t, err := p.internalTopic(metadataTopic, new(builtin.ParticipantInfoData).OPSType(), p.domain.MetadataPort)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // the name is for people, and may be short of it
	d := &discoverer{
		p: p, name: fmt.Sprintf("%s (%d)", host, os.Getpid()), changed: bell.New(),
		table: discovery.NewTable(p.domain.ID),
	}
	if d.sub, err = newSubscriber[*builtin.ParticipantInfoData](p, t, SubscriberOptions{}, inboxExtras{}); err != nil {
		return err
	}
	if d.pub, err = newPublisher[*builtin.ParticipantInfoData](p, t, PublisherOptions{NoStamps: true}); err != nil {
		d.sub.in.close()
		return err
	}
	// A lost announcement is soon made good, and a link that is down is the
	// business of the user's own topics.
	d.sub.in.drops.quiet(DropMissing)
	d.pub.w.drops.quiet(DropSendFailed)
	var ctx context.Context
	ctx, d.cancel = context.WithCancel(context.Background())
	p.discovery = d
	d.running.Go(func() { d.listen(ctx) })
	d.running.Go(func() { d.run(ctx) })
	return nil
}

func (d *discoverer) close() {
	d.cancel()
	d.running.Wait()
	d.announce(true)
	_ = d.pub.Close() // peers time us out if the goodbye is lost
	d.sub.in.close()
}

func (d *discoverer) listen(ctx context.Context) {
	for s, err := range d.sub.All(ctx) {
		if err != nil {
			return
		}
		d.mu.Lock()
		change, err := d.table.Observe(d.p.now(), s.Source, s.Data)
		d.mu.Unlock()
		if errors.Is(err, discovery.ErrFull) {
			d.p.drops.add(DropOverLimit, 1, s.Source, err)
		} else if err != nil {
			d.p.drops.add(DropMalformed, 1, s.Source, err)
		}
		d.report(change)
	}
}

func (d *discoverer) report(c discovery.Change) {
	peer := cmp.Or(c.New, c.Old)
	if peer == nil {
		return
	}
	switch {
	case d.isSelf(peer):
	case c.Old == nil:
		d.p.announce.Ring() // so that it need not wait a second to hear of us
		d.p.events.send(Event{Kind: PeerJoined, Name: peer.Name, Addr: peer.Source})
	case c.New == nil:
		d.p.events.send(Event{Kind: PeerLeft, Name: peer.Name, Addr: peer.Source})
	}
	d.changes.Add(1)
	d.changed.Ring()
}

func (d *discoverer) isSelf(peer *discovery.Peer) bool {
	return peer.Name == d.name && peer.Source.Port() == d.pub.Addr().Port()
}

func (d *discoverer) run(ctx context.Context) {
	ticker := time.NewTicker(discovery.Period)
	defer ticker.Stop()
	settled := time.After(discovery.Period + discovery.Period/5)
	for {
		announce := false
		select {
		case <-ctx.Done():
			return
		case <-d.changed:
		case <-d.p.announce:
			announce = true
		case <-settled:
			d.mu.Lock()
			d.settled = true
			d.mu.Unlock()
		case <-ticker.C:
			announce = true
			d.expire()
		}
		start := time.Now()
		// A peer should hear of our subscribers before it hears our requests.
		if bell.Fired(d.p.announce) || announce {
			d.announce(false)
		}
		d.matchAll()
		time.Sleep(min(announceRest+4*time.Since(start), discovery.Period/10))
	}
}

func (d *discoverer) expire() {
	d.mu.Lock()
	changes := d.table.Expire(d.p.now())
	d.mu.Unlock()
	for _, c := range changes {
		d.report(c)
	}
}

func (d *discoverer) announce(leaving bool) {
	d.announcing.Lock()
	defer d.announcing.Unlock()
	self := discovery.Participant{Name: d.name, ID: d.p.opts.ID, Language: discovery.Language}
	writers, inboxes := d.p.members()
	for _, w := range writers {
		e := w.topic.endpoint()
		if w.topic.Transport == config.TCP {
			setAddress(&e, w.conn.Info().Local)
		}
		self.Publishes = append(self.Publishes, e)
	}
	for _, in := range inboxes {
		t, info := in.topic, in.port.conn.Info()
		e := t.endpoint()
		e.Buffer, e.Passive = info.ReceiveBuffer, in.opts.Passive
		if t.streamed() {
			e.Serial = in.serial
		}
		switch {
		case t.unlisted || in == d.sub.in:
			continue
		case t.Transport == config.UDP && t.dynamic && !t.Extended():
			self.UDP = info.Local
		case t.Transport == config.UDP:
			setAddress(&e, info.Local)
		}
		self.Subscribes = append(self.Subscribes, e)
	}
	// Failures are counted, and the next round tries again.
	_, _ = d.pub.WriteBatch(context.Background(), self.Announce(d.p.domain.ID, leaving))
}

func (t *topic) endpoint() discovery.Endpoint {
	e := discovery.Endpoint{Topic: t.Name, Type: t.DataType, Transport: t.announcedTransport(), Address: t.Address, Port: t.Port}
	if t.addr.IsValid() {
		setAddress(&e, t.addr)
	}
	return e
}

func setAddress(e *discovery.Endpoint, addr netip.AddrPort) {
	e.Address, e.Port = addr.Addr().String(), int(addr.Port())
}

// A Peer is another participant of the domain, as its metadata describes it.
// All its text comes from the network.
type Peer struct {
	// Name is usually "host (pid)", and ID is its Options.ID.
	Name, ID, Language string
	// Addr is where its metadata comes from.
	Addr                  netip.AddrPort
	Publishes, Subscribes []Endpoint
}

// An Endpoint is a publisher or subscriber of a [Peer].
type Endpoint struct {
	Topic, DataType, Transport, Address string
	Port                                int
	// Passive marks a subscriber that only watches.
	Passive bool
}

// Peers returns the participants that have been heard in the last five seconds,
// by name. There are none if the domain has metadata off.
func (p *Participant) Peers() []Peer {
	d := p.discovery
	if d == nil {
		return nil
	}
	d.mu.Lock()
	heard := d.table.Peers()
	d.mu.Unlock()
	var peers []Peer
	for _, h := range heard {
		if !d.isSelf(h) {
			peers = append(peers, Peer{
				Name: h.Name, ID: h.ID, Language: h.Language, Addr: h.Source,
				Publishes: endpoints(h.Publishes), Subscribes: endpoints(h.Subscribes),
			})
		}
	}
	slices.SortFunc(peers, func(a, b Peer) int { return cmp.Or(cmp.Compare(a.Name, b.Name), a.Addr.Compare(b.Addr)) })
	return peers
}

// endpoints leaves out the metadata topic, which every peer has.
func endpoints(announced []discovery.Endpoint) []Endpoint {
	var list []Endpoint
	for _, e := range announced {
		if e.Topic != metadataTopic {
			list = append(list, Endpoint{
				Topic: e.Topic, DataType: e.Type, Transport: e.Transport, Address: e.Address, Port: e.Port, Passive: e.Passive,
			})
		}
	}
	return list
}
