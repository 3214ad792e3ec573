package config

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/opscast/opscast/internal/suggest"
)

// reader resolves a document into domains, and tells its checker where their settings came from.
type reader struct {
	checker
	file     string
	doc      *document
	domains  map[*Domain]*section
	topics   map[*Topic][]*section // the topic, then its channel
	keysRead map[*etree.Element]bool
}

func newReader(file string, doc *document) *reader {
	r := &reader{
		file:     file,
		doc:      doc,
		domains:  map[*Domain]*section{},
		topics:   map[*Topic][]*section{},
		keysRead: map[*etree.Element]bool{},
	}
	r.lineOf = r.origin
	return r
}

// origin returns the line that gave a topic's or a domain's element its value, or else that of the topic or domain.
func (r *reader) origin(d *Domain, t *Topic, element string) (file string, line int) {
	sections := append(slices.Clip(r.topics[t]), r.domains[d])
	for _, s := range sections {
		if s.children[element] != nil {
			return r.file, s.place(element).line
		}
	}
	return r.file, r.doc.lines[sections[0].el]
}

func (r *reader) readDomains() []*Domain {
	s := r.open(r.doc.top, fileLevel, "")
	s = s.required("root", rootLevel).required("ops_config", configLevel)
	if s == nil {
		return nil
	}
	var domains []*Domain
	seen := map[string]*Domain{}
	for _, ds := range s.sections("domains", domainLevel) {
		d := ds.readDomain()
		if first := seen[d.ID]; first != nil && d.ID != "" {
			ds.repeated("domainID", r.domains[first], reflect.DeepEqual(first, d))
			continue
		}
		seen[d.ID] = d
		domains = append(domains, d)
	}
	if len(domains) == 0 {
		r.errorf(s.place("domains"), `expected at least one <element type="Domain">`)
	}
	r.checkKeysUsed()
	r.checkPorts(domains)
	return domains
}

// required opens a child that must be there. If s is nil, an earlier one was not.
func (s *section) required(name string, lv level) *section {
	if s == nil {
		return nil
	}
	if s.children[name] == nil {
		s.errorf(s.place(name), "missing; a configuration is <root>, with <ops_config> in it, with <domains> in that")
		return nil
	}
	return s.open(s.children[name], lv, "")
}

// repeated reports that s has the name of an earlier section.
func (s *section) repeated(element string, first *section, same bool) {
	if line := s.doc.lines[first.el]; same {
		s.warnf(s.place(element), "repeats the one on line %d", line)
	} else {
		s.errorf(s.place(element), "already used on line %d, with other settings; rename or remove one", line)
	}
}

func (s *section) readDomain() *Domain {
	d := NewDomain("", "")
	s.domains[d] = s
	s.text("domainID", &d.ID)
	s.text("domainAddress", &d.Address)
	s.number("metaDataMcPort", &d.MetadataPort)
	s.number("debugMcPort", &d.DebugPort)
	s.boolean("optNonVirt", &d.OptNonVirt)
	s.millis("heartbeatPeriod", &d.HeartbeatPeriod)
	s.millis("heartbeatTimeout", &d.HeartbeatTimeout)

	t := d.template()
	s.readLink(t)
	s.extensions().applyTo(t)
	d.LocalInterface, d.TimeToLive = t.LocalInterface, t.TimeToLive
	d.InSocketBufferSize, d.OutSocketBufferSize = t.InSocketBufferSize, t.OutSocketBufferSize
	d.ResendNum, d.ResendTime, d.RegisterTime = t.ResendNum, t.ResendTime, t.RegisterTime
	d.Encoding, d.Delivery, d.KeyFile = t.Encoding, t.Delivery, t.KeyFile
	d.MaxRate, d.HistoryDepth, d.Lifespan = t.MaxRate, t.HistoryDepth, t.Lifespan

	s.domain(d)
	s.readTopics(d)
	return d
}

// readLink reads what a channel decides for its topics. Each level has only some of these elements.
func (s *section) readLink(t *Topic) {
	word(s, "transport", transportWords, &t.Transport)
	word(s, "linktype", transportWords, &t.Transport)
	s.text("address", &t.Address)
	s.number("port", &t.Port)
	s.text("localInterface", &t.LocalInterface)
	inherited(s.number, "timeToLive", &t.TimeToLive)
	inherited(s.number, "inSocketBufferSize", &t.InSocketBufferSize)
	inherited(s.number, "outSocketBufferSize", &t.OutSocketBufferSize)
	inherited(s.number, "resendNum", &t.ResendNum)
	inherited(s.millis, "resendTimeMs", &t.ResendTime)
	inherited(s.millis, "registerTimeMs", &t.RegisterTime)
}

// channel is a Channel element, with the domain's values for what it leaves unset.
type channel struct {
	*section
	link    Topic
	maxSize int // -1 when unset
	stated  extensions
}

func (s *section) readChannels(d *Domain) map[string]*channel {
	channels := map[string]*channel{}
	for _, cs := range s.sections("channels", channelLevel) {
		c := &channel{section: cs, link: *d.template(), maxSize: -1, stated: cs.extensions()}
		cs.text("name", &c.link.Channel)
		cs.readLink(&c.link)
		inherited(cs.number, "sampleMaxSize", &c.maxSize)
		c.applyTo(&c.link)
		name := c.link.Channel
		if first := channels[name]; first != nil {
			cs.repeated("name", first.section, first.link == c.link)
			continue
		}
		s.checkName(cs.place("name"), name)
		s.checkValues(d, &c.link, cs.place)
		channels[name] = c
	}
	return channels
}

// applyTo puts t on the channel. As in OPS, that overwrites t's own link settings even with those left unset.
func (c *channel) applyTo(t *Topic) {
	l := &c.link
	t.Channel, t.Transport, t.Address, t.Port = l.Channel, l.Transport, l.Address, l.Port
	t.LocalInterface, t.TimeToLive = l.LocalInterface, l.TimeToLive
	t.InSocketBufferSize, t.OutSocketBufferSize = l.InSocketBufferSize, l.OutSocketBufferSize
	t.ResendNum, t.ResendTime, t.RegisterTime = l.ResendNum, l.ResendTime, l.RegisterTime
	if c.maxSize >= 0 {
		t.SampleMaxSize = c.maxSize
	}
	c.stated.applyTo(t)
}

// after returns c as it applies to a topic that an earlier channel, which may be nil, has been applied to.
func (c *channel) after(earlier *channel) *channel {
	if earlier == nil {
		return c
	}
	merged := *c
	if merged.maxSize < 0 {
		merged.maxSize = earlier.maxSize
	}
	merged.stated.keyFile = cmp.Or(c.stated.keyFile, earlier.stated.keyFile)
	return &merged
}

// readTransports returns the channel of each topic that is put on one.
func (s *section) readTransports(channels map[string]*channel, topics map[string]bool) map[string]*channel {
	routes := map[string]*channel{}
	for _, ts := range s.sections("transports", transportLevel) {
		id := ts.name(ts.children["channelID"])
		c := channels[id]
		if c == nil {
			s.errorf(ts.place("channelID"), "the domain has no channel %.60q%s", id, hint(s.reader, id, channels))
		}
		for _, el := range ts.items("topics", "topic") {
			name := ts.name(el)
			if !topics[name] {
				s.errorf(ts.at(el), "the domain has no topic %.60q%s", name, hint(s.reader, name, topics))
			} else if routes[name] != nil {
				s.warnf(ts.at(el), "topic %.60q is listed more than once; as in OPS, its last channel counts", name)
			}
			if c != nil {
				routes[name] = c.after(routes[name])
			}
		}
	}
	return routes
}

// hint suggests one of a map's keys. Each hint reads them all, so only the first few errors get one.
func hint[V any](r *reader, name string, known map[string]V) string {
	if r.failures >= 20 {
		return ""
	}
	return printable(suggest.Hint(name, maps.Keys(known)))
}

func (s *section) readTopics(d *Domain) {
	sections := s.sections("topics", topicLevel)
	names := map[string]bool{}
	for _, ts := range sections {
		names[tidy(content(ts.children["name"]))] = true
	}
	routes := s.readTransports(s.readChannels(d), names)
	seen := map[string]*Topic{}
	for _, ts := range sections {
		t := ts.readTopic(d, routes)
		if first := seen[t.Name]; first != nil && t.Name != "" {
			ts.repeated("name", s.topics[first][0], *first == *t)
			continue
		}
		seen[t.Name] = t
		d.Topics = append(d.Topics, t)
		s.topic(d, t)
		s.advise(d, t)
	}
}

func (s *section) readTopic(d *Domain, routes map[string]*channel) *Topic {
	t := d.template()
	s.topics[t] = []*section{s}
	s.text("name", &t.Name)
	s.text("dataType", &t.DataType)
	s.number("sampleMaxSize", &t.SampleMaxSize)
	s.boolean("useAck", &t.UseAck)
	s.readLink(t)
	if c := routes[t.Name]; c != nil {
		c.applyTo(t)
		s.topics[t] = append(s.topics[t], c.section)
		s.warnOverwritten(t.Channel)
	}
	s.extensions().applyTo(t)
	t.implyDelivery()
	return t
}

func (s *section) warnOverwritten(channel string) {
	for element := range strings.FieldsSeq("transport address port inSocketBufferSize outSocketBufferSize") {
		if s.children[element] != nil {
			s.warnf(s.place(element), "ignored, as in OPS: channel %.60q decides this for its topics", channel)
		}
	}
}
