package ops

import "net/netip"

// How many unread events are kept. Past that the oldest gives way.
const (
	participantEvents = 256
	endpointEvents    = 16
)

// An Event is something other than a sample that a program may want to know.
// Reading events is optional; their channel closes with its owner.
type Event struct {
	Kind EventKind
	// Name and Addr tell which peer it concerns, where they are known.
	Name string
	Addr netip.AddrPort
}

// EventKind says what happened.
type EventKind string

// The kinds of event, by who reports them.
const (
	// A Participant.
	PeerJoined EventKind = "peer joined"
	PeerLeft   EventKind = "peer left"

	// A Publisher or a Subscriber on tcp.
	Connected    EventKind = "connected"
	Disconnected EventKind = "disconnected"

	// A Publisher that gave up on a dead or stalled subscriber, and that
	// Subscriber.
	SubscriberDropped EventKind = "subscriber dropped"

	// A Subscriber of a stream or reliable topic, whose publisher has not said
	// goodbye and has not been heard for its StallTimeout, or has left a topic with
	// a key before the subscriber could join. Its last samples may be lost without
	// being counted.
	PublisherSilent EventKind = "publisher silent"

	// A Publisher with useAck, whose resends ran out.
	Unconfirmed EventKind = "unconfirmed"

	// A Subscriber with a Deadline.
	DeadlineMissed EventKind = "deadline missed"
)

type eventChannel chan Event

// send never blocks.
func (c eventChannel) send(e Event) {
	for {
		select {
		case c <- e:
			return
		default:
		}
		select {
		case <-c:
		default:
		}
	}
}

func connectionEvent(peer netip.AddrPort, up bool) Event {
	if up {
		return Event{Kind: Connected, Addr: peer}
	}
	return Event{Kind: Disconnected, Addr: peer}
}
