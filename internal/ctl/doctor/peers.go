package doctor

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/suggest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

const sameFile = "give every program the same configuration"

// users are the peers that have a topic.
type users struct{ publishers, subscribers []string }

func (d *doctor) checkPeers(h *hearing) {
	d.checkMetadata(h)
	settings, byTopic := make(map[string]*config.Topic), make(map[string]*users)
	for _, t := range d.domain.Topics {
		settings[t.Name] = t
	}
	for _, t := range d.topics {
		byTopic[t.Name] = new(users)
	}
	for _, peer := range h.peers {
		name, publishes := ctlenv.PeerName(&peer), ctlenv.Users(peer.Publishes)
		for i, e := range append(publishes, ctlenv.Users(peer.Subscribes)...) {
			u := byTopic[e.Topic]
			switch {
			case settings[e.Topic] == nil && d.all:
				d.addLacking(name, e.Topic, maps.Keys(settings))
			case u == nil:
			case i < len(publishes):
				u.publishers = append(u.publishers, name)
				d.checkEndpoint(name+" publishes", settings[e.Topic], e)
			default:
				u.subscribers = append(u.subscribers, name)
				d.checkEndpoint(name+" subscribes to", settings[e.Topic], e)
			}
		}
	}
	for _, t := range d.topics {
		d.checkUsers(t, byTopic[t.Name], h.topics[t.Name])
	}
	if n := len(d.idle); n > 0 {
		d.add(note, "samples", "", "%s had a publisher but no sample in %v; if one should have, name it: %s",
			cli.Count(n, "topic"), d.listen, strings.Join(d.idle[:min(n, shownAlike)], ", "))
	}
}

// addLacking looks for a like name only at first, since that goes through all topics.
func (d *doctor) addLacking(peer, topic string, known iter.Seq[string]) {
	hint := ""
	if d.lacking++; d.lacking <= shownAlike {
		hint = suggest.Hint(topic, known)
	}
	d.add(warning, "topic", sameFile, "%s has %s, which this configuration lacks%s", peer, topic, hint)
}

func (d *doctor) checkMetadata(h *hearing) {
	port := d.domain.MetadataPort
	switch {
	case port == 0:
		d.add(note, "peers", "", "the metaDataMcPort is 0, so the settings of peers cannot be compared")
	case len(h.peers) > 0:
		d.add(ok, "peers", "", "heard %s", cli.Count(len(h.peers), "peer"))
	case len(h.domains) == 0 && d.listen >= ctlenv.SettleTime:
		d.add(fault, "peers", fmt.Sprintf("let UDP port %d through this host's firewall", port),
			"not even this command's own metadata came back from %s:%d", d.domain.Address, port)
	default:
		d.add(warning, "peers", "if a program is running, compare its domainAddress, metaDataMcPort and localInterface with these, "+
			"and look for a firewall or a switch that holds multicast back", "no peer was heard on %s:%d", d.domain.Address, port)
	}
	for _, id := range slices.Sorted(maps.Keys(h.domains)) {
		if id != d.domain.ID {
			d.add(note, "peers", "", "there are peers with the domainID %.100q, which are strangers to %s", id, d.domain.ID)
		}
	}
}

// checkEndpoint compares what a peer announces with the configuration.
func (d *doctor) checkEndpoint(who string, t *config.Topic, e ops.Endpoint) {
	if e.DataType != t.DataType && e.DataType != "" && t.DataType != "" {
		d.add(fault, "type", sameFile, "%s %s as %s, but here it is %s", who, t.Name, e.DataType, t.DataType)
	}
	kind, extended := strings.CutSuffix(e.Transport, "+opscast")
	switch {
	case kind != string(t.Transport), !t.Dynamic() && e.Port != t.Port, t.Transport == config.Multicast && e.Address != t.Address:
		d.add(fault, "address", sameFile, "%s %s on %s, but here it is on %s", who, t.Name, ctlenv.EndpointRoute(e), ctlenv.Route(t))
	case t.Transport != config.Multicast && extended != t.Extended():
		d.add(fault, "delivery", sameFile, "%s %s with another encoding, delivery or keyFile", who, t.Name)
	}
}

// checkUsers looks for a subscriber that waits in vain. Heard is nil if the topic was not watched.
func (d *doctor) checkUsers(t *config.Topic, u *users, heard *traffic) {
	const start = "start its publisher; if that runs, run opsctl doctor on its host too"
	const lonely = "%s subscribes to %s, which has no publisher"
	switch {
	case heard != nil && (heard.samples > 0 || len(heard.stats.Drops) > 0):
	case heard != nil && t.Transport == config.TCP && len(u.publishers) > 0 && heard.stats.Connections == 0:
		d.add(fault, "publisher", "check the topic's address, and the firewall of the publisher's host",
			"%s publishes %s, but no tcp connection to it could be made", u.publishers[0], t.Name)
	case len(u.publishers) > 0 && heard != nil && d.all:
		d.idle = append(d.idle, t.Name)
	case len(u.publishers) > 0 && heard != nil:
		d.add(note, "samples", "", "%s publishes %s, but no sample came in %v; if it does write, check that a firewall lets %s through",
			u.publishers[0], t.Name, d.listen, ctlenv.Route(t))
	case len(u.publishers) > 0 || heard != nil && heard.stats.Connections > 0:
	case len(u.subscribers) > 0 && d.all: // which is usual for commands and requests
		d.add(warning, "publisher", "if it should have one now, "+start, lonely, u.subscribers[0], t.Name)
	case len(u.subscribers) > 0:
		d.add(fault, "publisher", start, lonely, u.subscribers[0], t.Name)
	case !d.all && heard != nil:
		d.add(warning, "publisher", start, "no publisher of %s was heard", t.Name)
	}
}
