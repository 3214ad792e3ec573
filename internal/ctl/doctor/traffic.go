package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/dynamic"
)

const (
	// ipOverhead is the headers of IP and UDP.
	ipOverhead = 28
	maxDomains = 16 // other domains that are named
)

// traffic is what was heard on one topic.
type traffic struct {
	samples, largest int
	undecodable      error
	stats            ops.SubscriberStats
}

// A hearing is what came from the domain while the doctor listened.
type hearing struct {
	dec     *dynamic.Decoder
	topics  map[string]*traffic // those that could be watched
	domains map[string]bool     // those whose metadata arrived
	peers   []ops.Peer
}

// checkDomain listens, and then examines the peers and their samples.
func (d *doctor) checkDomain() {
	if len(d.topics) == 0 && d.count(fault) > 0 {
		return
	}
	h, err := d.hear()
	if err != nil {
		d.add(fault, "listen", "mend what the message names", "%v", err)
		return
	}
	d.checkPeers(h)
	for _, t := range d.topics {
		if heard := h.topics[t.Name]; heard != nil {
			d.checkTraffic(t, heard)
		}
	}
}

func (d *doctor) hear() (*hearing, error) {
	schema, err := dynamic.WithProtocol(d.schema)
	if err != nil {
		return nil, err
	}
	domain := *d.domain
	domain.Topics = slices.Clone(d.topics)
	ctlenv.AddProtocolTopics(&domain, ctlenv.MetadataTopic)
	p, err := d.join(&domain)
	if err != nil {
		return nil, err
	}
	w := ctlenv.Subscribe(p, &domain, domain.Topics, d.cmd.CommandPath(), ctlenv.WatchOptions{})
	defer func() { _ = w.Close() }() // it has sent no sample
	for _, s := range w.Skipped {
		if s.Transport == config.UDP && !s.Dynamic() {
			d.add(note, "samples", "", "%s was not listened to, as its udp port is its subscriber's", s.Name)
		} else {
			d.add(fault, "listen", "mend what the message names", "%v", s.Why)
		}
	}
	h := &hearing{dec: dynamic.NewDecoder(schema), topics: map[string]*traffic{}, domains: map[string]bool{}}
	for _, t := range w.Topics {
		h.topics[t.Name] = new(traffic)
	}
	ctx, cancel := context.WithTimeout(d.cmd.Context(), d.listen)
	defer cancel()
	err = w.Run(ctx, func(t *ctlenv.Watched, batch []ctlenv.Sample) error {
		h.take(t.Topic, batch, d.schema != nil && ctlenv.CheckType(d.schema, t.Topic) == nil)
		return nil
	})
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	for _, t := range w.Topics {
		h.topics[t.Name].stats = t.Sub.Stats()
	}
	h.peers = p.Peers()
	d.checkDrops(fmt.Sprintf("the ports of %s", d.domain.ID), p.Stats().Drops)
	return h, nil
}

func (h *hearing) take(t *config.Topic, batch []ctlenv.Sample, typed bool) {
	heard := h.topics[t.Name]
	for _, s := range batch {
		heard.samples, heard.largest = heard.samples+1, max(heard.largest, len(s.Data.Data))
		switch {
		case t.Name == ctlenv.MetadataTopic && len(h.domains) < maxDomains:
			announcement, _ := h.dec.Decode(s.Data)
			if id, ok := announcement.Get("domain"); ok {
				h.domains[id.String()] = true
			}
		case typed && heard.undecodable == nil:
			if _, err := h.dec.Decode(s.Data); err != nil {
				heard.undecodable = fmt.Errorf("from %s: %w", s.Source.Addr(), err)
			}
		}
	}
}

func (d *doctor) checkTraffic(t *config.Topic, heard *traffic) {
	if heard.samples > 0 {
		d.add(ok, "samples", "", "%s: %s in %v", t.Name, cli.Count(heard.samples, "sample"), d.listen)
	}
	if heard.undecodable != nil {
		d.add(fault, "type", "build both ends from the same IDL; opsctl compat shows what differs",
			"%s: a sample does not fit this IDL, %v", t.Name, heard.undecodable)
	}
	if l := d.links[t]; t.Delivery == config.Classic && t.Transport != config.TCP && !isLoopback(l) && heard.largest > l.MTU-ipOverhead {
		d.add(warning, "mtu", "use <delivery> stream or reliable, whose frames fit the MTU",
			"%s has samples of %d bytes, over the MTU of %s; one lost IP fragment loses a whole sample", t.Name, heard.largest, l.Name)
	}
	d.checkDrops(t.Name, heard.stats.Drops)
}

func (d *doctor) checkDrops(where string, drops map[ops.Reason]uint64) {
	const reliable = "slow the publisher with <maxRate>, or use <delivery> reliable"
	explanations := map[ops.Reason]finding{
		ops.DropWrongKey:   {fault, "key", "is protected by another key, or by none", "give every host the same keyFile"},
		ops.DropWrongType:  {fault, "type", "is of another dataType or encoding", "give the topic the same <dataType> and <encoding> everywhere"},
		ops.DropTooLarge:   {fault, "size", "is over the sampleMaxSize", "give the topic the same <sampleMaxSize> everywhere"},
		ops.DropForeign:    {fault, "delivery", "is of another delivery or protocol", "give the topic the same <delivery> and <keyFile> everywhere, and keep other programs off its port"},
		ops.DropMalformed:  {warning, "loss", "is damaged", "find its sender with opsctl doctor --verbose"},
		ops.DropChecksum:   {warning, "loss", "mixes the segments of different samples", reliable},
		ops.DropIncomplete: {warning, "loss", "lacks segments", reliable},
		ops.DropMissing:    {warning, "loss", "has gaps", reliable},
		ops.DropKernel:     {warning, "buffers", "overran the socket's buffer", raiseBuffers(4 * wishedBuffer)},
	}
	for _, reason := range slices.Sorted(maps.Keys(drops)) {
		if e, known := explanations[reason]; known {
			d.add(e.Level, e.Check, e.Cure, "%s: what arrives %s (%d dropped as %s)", where, e.Text, drops[reason], reason)
		}
	}
}
