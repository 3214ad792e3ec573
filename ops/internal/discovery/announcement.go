// Package discovery writes and reads participant metadata, and keeps the table
// of peers. It does no I/O and is given the time.
package discovery

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/opscast/opscast/ops/internal/builtin"
)

// Language is what our participants announce as their implementation.
const Language = "Go"

// What we add to metadata goes in two lists that stock OPS leaves empty and
// ignores: knownTypes for the participant, and keys for a topic.
const (
	markPart    = "opscast.part=" // index/count, when one datagram is too small
	markLeft    = "opscast.left"
	markBuffer  = "opscast.buffer="
	markSerial  = "opscast.serial="
	markPassive = "opscast.passive"
)

const (
	partSize      = 50_000 // leaves room for the envelope in one segment
	entryOverhead = 160
	maxParts      = 128
)

// An Endpoint is one publisher or subscriber.
type Endpoint struct {
	Topic, Type, Transport, Address string
	Port                            int
	Buffer                          int  // a subscriber's socket buffer; 0 if unknown
	Serial                          int  // grows with each subscriber that a participant makes; 0 if unknown
	Passive                         bool // a subscriber that only watches
}

// A Participant is what one announces about itself.
type Participant struct {
	Name, ID, Language    string
	UDP                   netip.AddrPort // its socket for many-to-many udp, if any
	Publishes, Subscribes []Endpoint
}

// Announce returns the messages that describe p, each of one segment.
func (p *Participant) Announce(domain string, leaving bool) []*builtin.ParticipantInfoData {
	var parts []*builtin.ParticipantInfoData
	room := 0
	part := func(e Endpoint) *builtin.ParticipantInfoData {
		size := entryOverhead + len(e.Topic) + len(e.Type) + len(e.Address)
		if room -= size; room < 0 {
			parts, room = append(parts, p.blank(domain)), partSize-size
		}
		return parts[len(parts)-1]
	}
	m := part(Endpoint{})
	if leaving {
		m.KnownTypes = []string{markLeft}
		return parts
	}
	for _, e := range p.Subscribes {
		m = part(e)
		m.SubscribeTopics = append(m.SubscribeTopics, e.entry())
	}
	for _, e := range p.Publishes {
		m = part(e)
		m.PublishTopics = append(m.PublishTopics, e.entry())
	}
	if len(parts) > 1 {
		for i, m := range parts {
			m.KnownTypes = []string{fmt.Sprintf("%s%d/%d", markPart, i, len(parts))}
		}
	}
	return parts
}

func (p *Participant) blank(domain string) *builtin.ParticipantInfoData {
	m := &builtin.ParticipantInfoData{Name: p.Name, Domain: domain, ID: p.ID, LanguageImplementation: p.Language}
	if p.UDP.IsValid() {
		m.IP, m.McUDPPort = p.UDP.Addr().String(), int32(p.UDP.Port())
	}
	return m
}

func (e Endpoint) entry() builtin.TopicInfoData {
	t := builtin.TopicInfoData{Name: e.Topic, Type: e.Type, Transport: e.Transport, Address: e.Address, Port: int32(e.Port)}
	if e.Buffer > 0 {
		t.Keys = append(t.Keys, markBuffer+strconv.Itoa(e.Buffer))
	}
	if e.Serial > 0 {
		t.Keys = append(t.Keys, markSerial+strconv.Itoa(e.Serial))
	}
	if e.Passive {
		t.Keys = append(t.Keys, markPassive)
	}
	return t
}

// minBuffer keeps a forged announcement from pacing a publisher to a stop.
const minBuffer = 64 << 10

func appendEndpoints(list []Endpoint, entries []builtin.TopicInfoData) []Endpoint {
	for i := range entries {
		t := &entries[i]
		e := Endpoint{Topic: t.Name, Type: t.Type, Transport: t.Transport, Address: t.Address, Port: int(t.Port)}
		e.Passive = slices.Contains(t.Keys, markPassive)
		e.Serial, _ = strconv.Atoi(marked(t.Keys, markSerial)) // it is only a hint
		if n, err := strconv.ParseInt(marked(t.Keys, markBuffer), 10, 32); err == nil {
			e.Buffer = max(int(n), minBuffer)
		}
		list = append(list, e)
	}
	return list
}

// partOf returns which of how many messages m is, with a count of 0 if it lies.
func partOf(m *builtin.ParticipantInfoData) (index, count int) {
	text := marked(m.KnownTypes, markPart)
	if text == "" {
		return 0, 1
	}
	if _, err := fmt.Sscanf(text, "%d/%d", &index, &count); err != nil || index < 0 || index >= count || count > maxParts {
		return 0, 0
	}
	return index, count
}

func marked(list []string, mark string) string {
	for _, s := range list {
		if value, ok := strings.CutPrefix(s, mark); ok {
			return value
		}
	}
	return ""
}

// reachable returns an announced address. A peer that listens on all its
// interfaces is reached where its announcement came from.
func reachable(address string, port int, source netip.Addr) netip.AddrPort {
	addr, err := netip.ParseAddr(address)
	if err != nil || addr.IsUnspecified() {
		addr = source
	}
	if port <= 0 || port > 65535 || !addr.Is4() || addr.IsMulticast() {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr, uint16(port))
}
