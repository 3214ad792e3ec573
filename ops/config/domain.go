// Package config reads ops_config.xml into plain, resolved and checked structs.
//
// [Load] resolves defaults, channels and inheritance as OPS does. [NewDomain] builds the same structs in code.
// Host names and subnets stay text: nothing here touches the network.
package config

import (
	"fmt"
	"slices"
	"time"
)

// Transport is the way in which a topic's bytes travel.
type Transport string

// The transports.
const (
	Multicast Transport = "multicast"
	UDP       Transport = "udp"
	TCP       Transport = "tcp"
	InProcess Transport = "inprocess"
)

// Encoding is the form of a topic's samples.
type Encoding string

// The encodings.
const (
	EncodingOPS     Encoding = "ops"
	EncodingMsgpack Encoding = "msgpack"
)

// Delivery is the protocol that carries a topic's samples.
type Delivery string

// The kinds of delivery.
const (
	Classic  Delivery = "classic"  // one message a datagram, as in stock OPS
	Stream   Delivery = "stream"   // frames that fit the MTU; best effort
	Reliable Delivery = "reliable" // Stream, with repair and flow control
)

const (
	// DefaultSampleMaxSize is the size of the largest message that fits one OPS segment.
	DefaultSampleMaxSize = 59986
	// MaxSampleSize is the highest SampleMaxSize.
	MaxSampleSize = 256 << 20
)

// Domain is a set of topics, and the settings that they inherit.
type Domain struct {
	ID             string
	Address        string // the multicast group of metadata, and of topics with no address of their own
	LocalInterface string // an address, a subnet or a host name; "0.0.0.0" when unset
	TimeToLive     int

	InSocketBufferSize, OutSocketBufferSize int // -1 when unset

	MetadataPort int // 0 turns metadata off
	DebugPort    int // 0 turns the debug protocol off
	OptNonVirt   bool

	HeartbeatPeriod, HeartbeatTimeout time.Duration // for tcp; a period of 0 turns both off

	// What AddTopic gives a new topic, beyond the above. Metadata, ack and debug topics take no extension from here.
	ResendNum                int
	ResendTime, RegisterTime time.Duration
	Encoding                 Encoding
	Delivery                 Delivery // empty when unstated: HistoryDepth and KeyFile then imply it
	MaxRate                  int64
	HistoryDepth             int
	Lifespan                 time.Duration
	KeyFile                  string

	Topics []*Topic
}

// Topic is the resolved settings of one topic.
type Topic struct {
	Name, DataType string
	Channel        string // the channel that it was put on, if any

	Transport      Transport
	Address        string // for udp and tcp, this may be a host name
	Port           int
	LocalInterface string
	TimeToLive     int
	SampleMaxSize  int

	InSocketBufferSize, OutSocketBufferSize int // -1 when unset

	UseAck                   bool
	ResendNum                int
	ResendTime, RegisterTime time.Duration

	Encoding     Encoding
	Delivery     Delivery
	MaxRate      int64         // bytes a second; 0 means no limit
	HistoryDepth int           // samples of each key that are kept for late joiners
	Lifespan     time.Duration // how long history is kept; 0 means for ever
	KeyFile      string        // the path of the shared key, already resolved against the XML file's folder
}

// NewDomain returns a domain with no topics, and the defaults that a file has.
func NewDomain(id, address string) *Domain {
	return &Domain{
		ID:                  id,
		Address:             address,
		LocalInterface:      "0.0.0.0",
		TimeToLive:          1,
		InSocketBufferSize:  -1,
		OutSocketBufferSize: -1,
		MetadataPort:        9494,
		HeartbeatPeriod:     time.Second,
		HeartbeatTimeout:    3 * time.Second,
		ResendTime:          10 * time.Millisecond,
		RegisterTime:        time.Second,
		Encoding:            EncodingOPS,
	}
}

// AddTopic adds a multicast topic that inherits d's present settings. The caller may then change its fields.
func (d *Domain) AddTopic(name, dataType string, port int) *Topic {
	t := d.template()
	t.Name, t.DataType, t.Port = name, dataType, port
	t.implyDelivery()
	d.Topics = append(d.Topics, t)
	return t
}

// Topic returns the topic with the given name. If there is none, or it cannot be used as it is configured, the
// error says why.
func (d *Domain) Topic(name string) (*Topic, error) {
	i := slices.IndexFunc(d.Topics, func(t *Topic) bool { return t.Name == name })
	if i < 0 {
		names := namesOf(d.Topics, func(t *Topic) string { return t.Name })
		return nil, fmt.Errorf("%s has no topic %q%s", scopeOf(d, nil), name, choices(name, names))
	}
	if err := d.CheckTopic(d.Topics[i]); err != nil {
		return nil, err
	}
	return d.Topics[i], nil
}

// CheckTopic says why one of d's topics cannot be used as it is configured. It spares a loop over them the search
// that [Domain.Topic] makes.
func (d *Domain) CheckTopic(t *Topic) error {
	var c checker
	c.topic(d, t)
	if why := d.unusable(t); len(c.errors) == 0 && why != "" {
		return fmt.Errorf("%s cannot be used: %s", scopeOf(d, t), why)
	}
	return c.err()
}

// template returns a nameless topic with all that topics inherit from d.
func (d *Domain) template() *Topic {
	return &Topic{
		Transport:           Multicast,
		Address:             d.Address,
		LocalInterface:      d.LocalInterface,
		TimeToLive:          d.TimeToLive,
		SampleMaxSize:       DefaultSampleMaxSize,
		InSocketBufferSize:  d.InSocketBufferSize,
		OutSocketBufferSize: d.OutSocketBufferSize,
		ResendNum:           d.ResendNum,
		ResendTime:          d.ResendTime,
		RegisterTime:        d.RegisterTime,
		Encoding:            d.Encoding,
		Delivery:            d.Delivery,
		MaxRate:             d.MaxRate,
		HistoryDepth:        d.HistoryDepth,
		Lifespan:            d.Lifespan,
		KeyFile:             d.KeyFile,
	}
}

// implyDelivery gives an unstated delivery the simplest value that the other settings work with.
func (t *Topic) implyDelivery() {
	switch {
	case t.Delivery != "":
	case t.HistoryDepth > 0:
		t.Delivery = Reliable
	case t.KeyFile != "":
		t.Delivery = Stream
	default:
		t.Delivery = Classic
	}
}

// Extended reports whether t uses any extension that stock OPS cannot read.
func (t *Topic) Extended() bool {
	return t.Encoding == EncodingMsgpack || t.framed() || t.KeyFile != ""
}

func (t *Topic) framed() bool { return t.Delivery == Stream || t.Delivery == Reliable }

// Dynamic reports whether t is a many-to-many udp or tcp topic, whose peers find each other through metadata.
func (t *Topic) Dynamic() bool {
	switch t.Transport {
	case UDP:
		// A topic with no address of its own has inherited the domain's group.
		return t.Address == "" || isGroup(t.Address)
	case TCP:
		return t.Port == 0
	}
	return false
}
