// Package packet reads and writes the control packets of MQTT 3.1.1 and 5.0.
package packet

import "fmt"

// A Version is a protocol level.
type Version byte

// The versions that are spoken.
const (
	V311 Version = 4
	V5   Version = 5
)

// A Type is a kind of control packet.
type Type byte

// The packet types, in the order of their numbers.
const (
	Connect Type = iota + 1
	Connack
	Publish
	Puback
	Pubrec
	Pubrel
	Pubcomp
	Subscribe
	Suback
	Unsubscribe
	Unsuback
	Pingreq
	Pingresp
	Disconnect
	Auth

	willProperties Type = 0 // stands for a will where properties are checked
)

// MaxSize is the size of the largest packet that the protocol can frame.
const MaxSize = 1<<28 + 4

// A Packet is any control packet. Each type uses the fields that the protocol gives it.
type Packet struct {
	Type    Type
	ID      uint16
	Reason  Reason
	Props   Properties
	Login   *Login   // Connect
	Present bool     // Connack: the session was resumed
	Filters []Filter // Subscribe and Unsubscribe
	Reasons []Reason // Suback and Unsuback

	Topic       string
	Payload     []byte
	QoS         byte
	Retain, Dup bool
}

// A Login is what a Connect holds.
type Login struct {
	Version    Version
	ClientID   string
	User       string
	Password   []byte // nil if there is none
	CleanStart bool
	KeepAlive  uint16  // in seconds
	Will       *Packet // a Publish
}

// A Filter is a topic filter with its subscription options.
type Filter struct {
	Text    string
	Options Options
}

// Options is the options byte of a subscription. Its lowest two bits are the QoS.
type Options byte

// The options of version 5.
const (
	NoLocal           Options = 1 << 2
	RetainAsPublished Options = 1 << 3
	RetainedIfNew     Options = 1 << 4
	RetainedNever     Options = 1 << 5
)

// QoS returns the highest QoS that is asked for.
func (o Options) QoS() byte { return byte(o & 3) }

// Has reports whether an option is set.
func (o Options) Has(option Options) bool { return o&option != 0 }

// flags returns the low bits of the first byte, for every type but Publish.
func (t Type) flags() byte {
	if t == Pubrel || t == Subscribe || t == Unsubscribe {
		return 2
	}
	return 0
}

// A Reason is a reason code of version 5.
type Reason byte

// The reason codes that are used here.
const (
	Success            Reason = 0x00
	NoSubscribers      Reason = 0x10
	NoSubscription     Reason = 0x11
	Unspecified        Reason = 0x80
	Malformed          Reason = 0x81
	ProtocolError      Reason = 0x82
	UnsupportedVersion Reason = 0x84
	BadClientID        Reason = 0x85
	BadCredentials     Reason = 0x86
	NotAuthorized      Reason = 0x87
	Unavailable        Reason = 0x88
	ShuttingDown       Reason = 0x8B
	BadAuthMethod      Reason = 0x8C
	KeepAliveTimeout   Reason = 0x8D
	TakenOver          Reason = 0x8E
	BadFilter          Reason = 0x8F
	BadTopic           Reason = 0x90
	UnknownID          Reason = 0x92
	ReceiveExceeded    Reason = 0x93
	BadAlias           Reason = 0x94
	TooLarge           Reason = 0x95
	QuotaExceeded      Reason = 0x97
	Administrative     Reason = 0x98
	BadPayload         Reason = 0x99
)

var reasonNames = map[Reason]string{
	Success: "normal", NoSubscribers: "no matching subscribers", NoSubscription: "no such subscription",
	Unspecified: "unspecified error", Malformed: "malformed packet", ProtocolError: "protocol error",
	UnsupportedVersion: "unsupported protocol version", BadClientID: "client id not valid",
	BadCredentials: "bad user name or password", NotAuthorized: "not authorized", Unavailable: "server unavailable",
	ShuttingDown: "server shutting down", BadAuthMethod: "bad authentication method",
	KeepAliveTimeout: "keep alive timeout", TakenOver: "session taken over", BadFilter: "topic filter invalid",
	BadTopic: "topic name invalid", UnknownID: "packet id not found", ReceiveExceeded: "receive maximum exceeded",
	BadAlias: "topic alias invalid", TooLarge: "packet too large", QuotaExceeded: "quota exceeded",
	Administrative: "administrative action", BadPayload: "payload format invalid",
}

// connackReasons gives the meaning of each return code of a version 3.1.1 Connack.
var connackReasons = []Reason{Success, UnsupportedVersion, BadClientID, Unavailable, BadCredentials, NotAuthorized}

// Failed reports whether r is a failure.
func (r Reason) Failed() bool { return r >= Unspecified }

func (r Reason) String() string {
	if name, ok := reasonNames[r]; ok {
		return name
	}
	return fmt.Sprintf("reason code 0x%02X", byte(r))
}

// An Error is a failure with the code that tells the other end of it.
type Error struct {
	Reason Reason
	Detail string
}

// Errorf returns an Error with a formatted detail.
func Errorf(reason Reason, format string, args ...any) *Error {
	return &Error{reason, fmt.Sprintf(format, args...)}
}

// Failed reports false for nil, and for a reason that only informs.
func (e *Error) Failed() bool { return e != nil && e.Reason.Failed() }

func (e *Error) Error() string {
	if e.Detail == "" {
		return e.Reason.String()
	}
	return e.Reason.String() + ": " + e.Detail
}
