package tracker

import (
	"github.com/opscast/opscast/ops/config"
)

// The tracker's topics.
const (
	RequestTopic    = "SwarmRequests"
	UDPRequestTopic = "SwarmRequestsUDP"
	ReplyTopic      = "SwarmReplies"
)

// DefaultDomain returns the domain for use with no configuration file. It is that
// of the repository's file, on loopback, with the tracker's topics alone.
func DefaultDomain() *config.Domain {
	d := config.NewDomain("FooDomain", "234.5.6.8")
	d.LocalInterface = "127.0.0.1"
	AddTopics(d, 7010, 7011, 7012)
	return d
}

// AddTopics adds the tracker's topics to a domain, on the given ports.
func AddTopics(d *config.Domain, requests, replies, udpRequests int) {
	const requestType = "swarmmsg.TrackerRequest"
	multicast := d.AddTopic(RequestTopic, requestType, requests)
	answers := d.AddTopic(ReplyTopic, "swarmmsg.TrackerReply", replies)
	udp := d.AddTopic(UDPRequestTopic, requestType, udpRequests)
	udp.Transport, udp.Address = config.UDP, "127.0.0.1"
	for _, t := range []*config.Topic{multicast, answers, udp} {
		t.Encoding = config.EncodingMsgpack
	}
}
