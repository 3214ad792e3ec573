package config

import (
	"math"
	"time"
)

const (
	maxNameLen      = 255
	maxPort         = math.MaxUint16
	maxHistoryDepth = 1_000_000
)

// Check makes the checks that a file's domain gets. The error has one line for each fault.
// As in a file, a topic that only lacks a port or an address passes, and fails in [Domain.Topic].
func (d *Domain) Check() error {
	var c checker
	c.domain(d)
	seen := make(map[string]*Topic, len(d.Topics))
	for _, t := range d.Topics {
		if first := seen[t.Name]; first != nil && *first != *t {
			c.errorf(c.locate(d, t)("name"), "already used, with other settings; rename or remove one")
			continue
		}
		seen[t.Name] = t
		c.topic(d, t)
	}
	c.checkPorts([]*Domain{d})
	return c.err()
}

// checker checks resolved domains, whether they came from a file or from code.
type checker struct {
	report
	lineOf func(d *Domain, t *Topic, element string) (file string, line int) // nil without a file
	faulty map[fault]bool
}

// fault identifies a bad value in a file, so that it is reported once however many topics inherit it.
type fault struct {
	line    int
	element string
	message string
}

// locator gives the place of an element of one domain, channel or topic.
type locator func(element string) place

// locate returns the locator of t, or of d itself if t is nil.
func (c *checker) locate(d *Domain, t *Topic) locator {
	return func(element string) place {
		at := place{scope: scopeOf(d, t), element: element}
		if c.lineOf != nil {
			at.file, at.line = c.lineOf(d, t, element)
		}
		return at
	}
}

// badValue reports a value that is wrong wherever it is used.
func (c *checker) badValue(at place, format string, args ...any) {
	key := fault{at.line, at.element, place{}.say(format, args...).Message}
	if at.line > 0 && c.faulty[key] {
		return
	}
	if c.faulty == nil {
		c.faulty = map[fault]bool{}
	}
	c.faulty[key] = true
	c.errorf(at, format, args...)
}

func (c *checker) inRange(at locator, element string, n, lo, hi int) {
	if n < lo || n > hi {
		c.badValue(at(element), "%d is outside the range %d to %d", n, lo, hi)
	}
}

func (c *checker) notNegative(at locator, element string, d time.Duration) {
	if d < 0 {
		c.badValue(at(element), "a time cannot be negative")
	}
}

func (c *checker) oneOf(at locator, element, value, known string) {
	if value == "" || find(known, value) != value {
		c.badValue(at(element), "%s", notOneOf(value, known))
	}
}

func (c *checker) checkName(at place, name string) {
	switch {
	case name == "":
		c.errorf(at, "missing")
	case len(name) > maxNameLen:
		c.errorf(at, "over the limit of %d bytes", maxNameLen)
	case printable(name) != name:
		c.errorf(at, "%+q holds an invisible character", name)
	}
}

const groupForm = "a multicast address, 224.0.0.0 to 239.255.255.255"

func (c *checker) badAddress(at place, text, want string) {
	c.badValue(at, "%.60q is not %s%s", text, want, addressHint(text))
}

// domain checks d's own settings.
func (c *checker) domain(d *Domain) {
	at := c.locate(d, nil)
	c.checkName(at("domainID"), d.ID)
	switch {
	case d.Address == "" && (d.MetadataPort != 0 || d.DebugPort != 0):
		c.errorf(at("domainAddress"), "missing; give the domain a multicast address, such as 239.1.2.3")
	case d.Address != "" && !isGroup(d.Address):
		c.badAddress(at("domainAddress"), d.Address, groupForm)
	}
	c.inRange(at, "metaDataMcPort", d.MetadataPort, 0, maxPort)
	c.inRange(at, "debugMcPort", d.DebugPort, 0, maxPort)
	c.notNegative(at, "heartbeatPeriod", d.HeartbeatPeriod)
	c.notNegative(at, "heartbeatTimeout", d.HeartbeatTimeout)
	if 0 < d.HeartbeatTimeout && d.HeartbeatTimeout <= d.HeartbeatPeriod {
		c.warnf(at("heartbeatTimeout"), "%d is not above <heartbeatPeriod>, so tcp connections will be cut between heartbeats", d.HeartbeatTimeout.Milliseconds())
	}
	if d.DebugPort != 0 && d.DebugPort == d.MetadataPort {
		c.warnf(at("debugMcPort"), "port %d is also the metadata port", d.DebugPort)
	}
	c.checkValues(d, d.template(), at)
}

func (c *checker) topic(d *Domain, t *Topic) {
	at := c.locate(d, t)
	c.checkName(at("name"), t.Name)
	if t.DataType != "" {
		c.checkName(at("dataType"), t.DataType)
	}
	if t.Delivery == "" {
		c.oneOf(at, "delivery", "", deliveryWords)
	}
	if d.KeyFile != "" && t.KeyFile == "" {
		c.errorf(at("keyFile"), "missing, though the domain has one; set the domain's before adding topics")
	}
	c.checkValues(d, t, at)
	if element, why := t.conflict(); why != "" {
		c.errorf(at(element), "%s", why)
	}
}

// checkValues checks each setting of a topic, or of the template that a channel or a domain makes, by itself.
func (c *checker) checkValues(d *Domain, t *Topic, at locator) {
	c.oneOf(at, "transport", string(t.Transport), transportWords)
	c.oneOf(at, "encoding", string(t.Encoding), encodingWords)
	if t.Delivery != "" {
		c.oneOf(at, "delivery", string(t.Delivery), deliveryWords)
	}
	switch {
	case t.Address == "" || t.Address == d.Address || isGroup(t.Address) || t.Transport == InProcess:
	case t.Transport == Multicast:
		c.badAddress(at("address"), t.Address, groupForm)
	case !isHost(t.Address):
		c.badAddress(at("address"), t.Address, "a unicast IPv4 address or a host name")
	}
	if !isInterface(t.LocalInterface) {
		c.badAddress(at("localInterface"), t.LocalInterface, "a unicast IPv4 address, a subnet such as 10.1.0.0/16, or a host name")
	}
	c.inRange(at, "port", t.Port, 0, maxPort)
	c.inRange(at, "timeToLive", t.TimeToLive, 0, math.MaxUint8)
	c.inRange(at, "sampleMaxSize", t.SampleMaxSize, 1, MaxSampleSize)
	c.inRange(at, "inSocketBufferSize", t.InSocketBufferSize, -1, math.MaxInt32)
	c.inRange(at, "outSocketBufferSize", t.OutSocketBufferSize, -1, math.MaxInt32)
	c.inRange(at, "resendNum", t.ResendNum, 0, math.MaxInt32)
	c.inRange(at, "historyDepth", t.HistoryDepth, 0, maxHistoryDepth)
	c.notNegative(at, "resendTimeMs", t.ResendTime)
	c.notNegative(at, "registerTimeMs", t.RegisterTime)
	c.notNegative(at, "lifespan", t.Lifespan)
	if t.MaxRate < 0 {
		c.badValue(at("maxRate"), "a rate cannot be negative; 0 means no limit")
	}
}

// conflict returns the first of t's elements that cannot work with the others, and why.
func (t *Topic) conflict() (element, why string) {
	// The element to blame for a stream, which may be what implied it.
	framing := "delivery"
	if t.KeyFile != "" {
		framing = "keyFile"
	} else if t.HistoryDepth > 0 {
		framing = "historyDepth"
	}
	switch {
	case t.Transport == TCP && (t.framed() || t.KeyFile != ""):
		return framing, "tcp carries classic delivery only, with no key or history; use multicast or udp"
	case t.KeyFile != "" && t.Delivery == Classic:
		return "keyFile", "classic delivery cannot be encrypted; use delivery stream or reliable"
	case t.HistoryDepth > 0 && t.Delivery != Reliable:
		return "historyDepth", "history needs delivery reliable, not " + printable(string(t.Delivery))
	case t.UseAck && t.framed():
		return "useAck", "works with classic delivery only; for a topic that must arrive, use delivery reliable without useAck"
	case t.UseAck && t.Encoding == EncodingMsgpack:
		return "useAck", "works with encoding ops only; use delivery reliable instead"
	case t.UseAck && t.SampleMaxSize > DefaultSampleMaxSize:
		return "useAck", "works with a sampleMaxSize of at most 59986, one segment; use delivery reliable instead"
	}
	return "", ""
}

// unusable says why nothing can be sent on t, or returns "". Such a topic spoils no other, so its file still loads.
func (d *Domain) unusable(t *Topic) string {
	switch {
	case t.Transport == InProcess:
	case t.Dynamic() && d.MetadataPort == 0:
		return "with no <address> and <port> its peers are found through metadata, which <metaDataMcPort> 0 turns off"
	case t.Dynamic():
	case t.Port == 0:
		return "it has no <port>"
	case t.Address == "":
		return "it has no <address>, and its domain no <domainAddress>"
	case t.Transport == TCP && isGroup(t.Address):
		return "it has a <port> but not its publisher's <address>; give both, or neither to find peers through metadata"
	}
	return ""
}

// advise warns of settings of t that are valid but can hardly be meant.
func (c *checker) advise(d *Domain, t *Topic) {
	at := c.locate(d, t)
	switch why := d.unusable(t); {
	case why != "":
		c.warnf(at(""), "cannot be used: %s", why)
	case t.Dynamic() && t.Port != 0:
		c.warnf(at("port"), "ignored: with no unicast <address>, peers are found through metadata")
	case t.Dynamic() && t.Address != d.Address:
		c.warnf(at("address"), "ignored: with no <port>, peers are found through metadata")
	}
	if t.DataType == "" {
		c.warnf(at("dataType"), "missing")
	}
	if t.HistoryDepth == 0 && t.Lifespan > 0 && t.Lifespan != d.Lifespan {
		c.warnf(at("lifespan"), "has no effect without <historyDepth>")
	}
}
