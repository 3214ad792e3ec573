package ops

import (
	"net/netip"
	"runtime"
	"slices"

	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/internal/discovery"
)

// matchAll brings every publisher and tcp subscriber into line with the table.
func (d *discoverer) matchAll() {
	writers, inboxes := d.p.members()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.surveyStock()
	for _, w := range writers {
		d.matchLocked(w)
	}
	for _, in := range inboxes {
		if in.topic.Transport == config.TCP && in.topic.dynamic {
			d.connect(in)
		}
	}
}

func (d *discoverer) surveyStock() {
	d.stockRates, d.stockPeers = map[groupKey]stockRate{}, false
	for _, peer := range d.table.Peers() {
		if peer.Language == discovery.Language {
			continue
		}
		d.stockPeers = true
		for _, e := range peer.Subscribes {
			if key := (groupKey{e.Address, e.Port}); e.Transport == string(config.Multicast) {
				d.stockRates[key] = d.stockRates[key].min(stockRateOf(peer.Language))
			}
		}
	}
}

// match tells a new writer of its subscribers.
func (d *discoverer) match(w *writer) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.matchLocked(w)
}

func (d *discoverer) matchLocked(w *writer) {
	t := w.topic
	a, own := d.p.ownAudience(t), t.endpoint()
	if !t.Extended() && !t.internal {
		// A stock peer announces a new subscriber only at its next tick.
		if !d.settled || d.stockPeers {
			a.expectStock(t)
		}
		if rate, ok := d.stockRates[groupKey{own.Address, own.Port}]; ok {
			a.hasStock(t, rate)
		}
	}
	var owners []*discovery.Peer
	var destinations []netip.AddrPort
	local := 0
	for _, m := range d.table.Subscribers(t.Name) {
		if !t.reaches(own, m) {
			continue
		}
		a.include(t, m)
		a.serials += m.Serial
		if m.Peer.Name == d.name {
			local++
		}
		if len(owners) == 0 || owners[len(owners)-1] != m.Peer { // a peer's entries are neighbours
			owners = append(owners, m.Peer)
			destinations = append(destinations, t.destination(m))
		}
	}
	publishers, writers := d.table.Publishers(t.Name), 0
	if t.SampleMaxSize > a.limits.Buffer {
		a.share(len(publishers))
	}
	for _, m := range publishers {
		if m.Peer.Name == d.name {
			writers++
		}
	}
	a.participants, a.crowded = len(owners), local > 0 && local+max(writers, 1) > runtime.GOMAXPROCS(0)
	if t.Transport == config.UDP && t.dynamic {
		slices.SortFunc(destinations, netip.AddrPort.Compare)
		if destinations = slices.Compact(destinations); !slices.Equal(destinations, w.destinations) {
			w.destinations = destinations
			w.conn.SetPeers(destinations)
		}
	}
	if old := w.audience.Load(); *old != a {
		w.audience.Store(&a)
		if w.stream != nil && (a.subscribers > old.subscribers || a.serials > old.serials) {
			w.stream.welcome()
		}
		w.changed.raise()
	}
}

// reaches reports whether a publisher's samples would get to a subscriber.
func (t *topic) reaches(own discovery.Endpoint, m discovery.Match) bool {
	switch {
	case m.Transport != own.Transport:
		return false
	case t.dynamic && t.Transport == config.UDP:
		return t.destination(m).IsValid()
	case t.Transport == config.Multicast:
		return m.Address == own.Address && m.Port == own.Port
	}
	return t.dynamic || m.Port == own.Port // stock peers may announce a host name
}

// destination returns where a subscriber of a many-to-many udp topic listens.
func (t *topic) destination(m discovery.Match) netip.AddrPort {
	if t.Extended() {
		return m.Peer.Reach(m.Endpoint)
	}
	return m.Peer.UDP
}

// connect keeps a many-to-many tcp subscriber connected to its publishers. A
// connection outlives its announcement, as samples may still be on their way.
func (d *discoverer) connect(in *inbox) {
	servers := in.port.connections()
	for _, m := range d.table.Publishers(in.topic.Name) {
		if addr := m.Peer.Reach(m.Endpoint); addr.IsValid() && m.Transport == in.topic.announcedTransport() {
			servers = append(servers, addr)
		}
	}
	slices.SortFunc(servers, netip.AddrPort.Compare)
	in.port.conn.SetPeers(slices.Compact(servers))
}
