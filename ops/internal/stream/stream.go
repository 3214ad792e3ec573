// Package stream is the protocol behind the deliveries "stream" and "reliable":
// framing, repair, flow control, history and encryption. It is specified in
// docs/stream-protocol.md.
//
// The package does no I/O, starts no goroutine and takes no lock. The caller
// feeds datagrams to Handle, sends what Poll returns, and calls Poll again after
// each batch of Handle calls and by the deadline that Poll gave. Time is any
// monotonic duration that is not negative. Callbacks run inside these calls and
// must not call back.
package stream

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
)

// Never is the deadline of something that has nothing to wait for.
const Never = time.Duration(math.MaxInt64)

// Limits and defaults that the caller needs to know.
const (
	// MinFrameSize and MaxFrameSize bound the length of a full datagram.
	MinFrameSize = 256
	MaxFrameSize = 65507
	// MaxHead is the longest head that a record may have.
	MaxHead = 4096
	// MaxSample is the longest body that a record may have.
	MaxSample = 256 << 20
	// LargeRecord is the length from which a record that spans frames is put
	// together in memory from Sink.Buffer.
	LargeRecord = 4 << 10
	// DefaultStallTimeout is the default of SenderConfig.StallTimeout.
	DefaultStallTimeout = 10 * time.Second
	// DefaultHistoryBytes is the least default of SenderConfig.HistoryBytes.
	DefaultHistoryBytes = 38 << 20
)

// Config is what both ends of a topic are given.
type Config struct {
	Domain, Topic string
	// Reliable turns on repair and flow control.
	Reliable bool
	// MaxSample is the longest body. Zero means the package's MaxSample.
	MaxSample int
	// Keys, if there are any, turn on encryption for good. The first one sends.
	Keys []keyfile.Key
	// Epoch is the wall-clock time at which the caller's clock read zero. It
	// sharpens the point at which a subscriber starts; nothing relies on the
	// clocks of two hosts being close.
	Epoch time.Time
	// Random is for tests. Nil means a source that is fit for cryptography.
	Random rand.Source
	// OnEvent, if set, is told of peers that come and go.
	OnEvent func(Event)
}

// SenderConfig describes a Sender.
type SenderConfig struct {
	Config
	// FrameSize is the length of a full datagram.
	FrameSize int
	// MaxRate, if set, caps frames, repairs and history, in bytes a second.
	MaxRate int64
	// StallTimeout is how long a member may make no progress before it is
	// dropped. One that does not answer at all is given half as long.
	StallTimeout time.Duration
	// MaxLag, if set, stops a member that has a full queue or does not answer
	// from holding the sender back, and drops it when it is more than this many
	// samples behind.
	MaxLag uint64
	// HistoryDepth is how many samples of each key a late joiner gets.
	HistoryDepth int
	// HistoryBytes bounds the memory of history; past it the oldest samples go.
	// Zero means DefaultHistoryBytes, or what one key needs if that is more.
	HistoryBytes int64
	// Lifespan, if set, is how long a sample stays in history.
	Lifespan time.Duration
}

// ReceiverConfig describes a Receiver.
type ReceiverConfig struct {
	Config
	// Name is what senders call this receiver. It is cut to 255 bytes.
	Name string
	// Passive keeps this receiver from ever holding a sender back.
	Passive bool
	// SocketBuffer is this receiver's part of transport.Info.ReceiveBuffer.
	// Zero means that the transport cannot be overrun.
	SocketBuffer int
	Sink         Sink
}

// A Sink takes what a Receiver delivers.
type Sink interface {
	// Deliver takes a run. It cannot refuse: see Receiver.SetRoom.
	Deliver(run Run)
	// Buffer returns memory with a capacity of at least n bytes, in which a large
	// record is put together. It comes back in a Run that is Owned, or is left to
	// the garbage collector.
	Buffer(n int) []byte
}

// A Run is consecutive samples of one sender.
type Run struct {
	Source netip.AddrPort
	// Sender is the sender's random identity.
	Sender uint64
	// FirstID is the id of the first sample. A sender counts from 0.
	FirstID uint64
	// Count is how many records the sender says that Records holds. It is zero
	// in a run that only reports a loss.
	Count int
	// Lost is how many samples were missed just before FirstID.
	Lost uint64
	// History marks samples that come from the sender's history. Missed marks
	// those of them that were written when the receiver was already listening.
	History, Missed bool
	// Owned says that Records came from Sink.Buffer and is the Sink's to keep.
	// Otherwise it is valid only during the call.
	Owned bool
	// Records is a run in the layout of package record. The consumer checks it,
	// and each body's length, as it walks.
	Records []byte
}

// An Event is a change in who takes part in a stream.
type Event struct {
	Kind EventKind
	// Peer and Addr are the identity and address of the other end.
	Peer uint64
	Addr netip.AddrPort
	// Name is a receiver's name, in a Sender's events. It comes from the network.
	Name string
}

// An EventKind says what happened. Both ends see those that drop a member.
type EventKind uint8

// The kinds of event. Those that drop a member are also codes on the wire.
const (
	Joined         EventKind = iota // a receiver became a member
	Left                            // the other end said goodbye
	DroppedSilent                   // the member did not answer
	DroppedStalled                  // the member made no progress
	DroppedLagging                  // the member was more than MaxLag behind
	SenderSilent                    // a Receiver gave up waiting for a sender
	HistoryFull                     // a Sender first reached HistoryBytes
	Unanswered                      // a Receiver's joins have had no answer for 5 s
	OtherDelivery                   // of a Receiver and a new sender, only one is reliable
)

func (k EventKind) String() string {
	return [...]string{
		"joined", "left", "dropped for not answering", "dropped for making no progress",
		"dropped for lagging", "fell silent", "history is full", "does not answer joins", "has another delivery",
	}[k]
}

// A Member is a reliable receiver as its Sender sees it.
type Member struct {
	ID   uint64
	Name string
	Addr netip.AddrPort
	// Passive says that it does not hold the sender back.
	Passive bool
	// Lag is how many of the samples written it has not confirmed.
	Lag uint64
	// Holding says that the sender is waiting for it now.
	Holding bool
	// Progress changes as its user reads, also while its queue stays full.
	Progress uint64
}

// A Confirmation is a receiver's word that it has a Sender's samples.
type Confirmation struct {
	Name    string
	Passive bool
	// From is the first of those that it has with no gap.
	From uint64
}

// Drops counts discarded datagrams by reason.
type Drops struct {
	Malformed uint64 // not of this protocol and version, or impossible
	Damaged   uint64 // wrong checksum
	Forged    uint64 // failed authentication
	WrongKey  uint64 // encrypted with a key that this end does not have
	ClearText uint64 // not encrypted, on a topic that has keys
	Duplicate uint64 // repeated, replayed or too late; includes others' repairs
	Overflow  uint64 // past a limit on memory or on the number of peers
}

// SenderStats counts what a Sender has done.
type SenderStats struct {
	Drops Drops
	// Samples counts those appended, and so is the next sample's id.
	Samples uint64
	// Frames and Bytes count first transmissions.
	Frames, Bytes uint64
	// Repairs counts frames sent again, and RepairsDeferred the requests that
	// the repair budget cut short.
	Repairs, RepairsDeferred uint64
	// Slowdowns counts reactions to sustained loss.
	Slowdowns uint64
	// MembersDropped counts members dropped as silent, stalled or lagging,
	// but not passive ones.
	MembersDropped uint64
	// HistoryEvicted counts samples that HistoryBytes pushed out of history.
	HistoryEvicted uint64
	// RoundTrip is the smoothed time that members take to answer.
	RoundTrip time.Duration
}

// ReceiverStats counts what a Receiver has done.
type ReceiverStats struct {
	Drops Drops
	// Samples counts those delivered and Lost those reported as missed.
	Samples, Lost uint64
	// TooLarge counts the lost samples that were longer than MaxSample.
	TooLarge uint64
	// Requests counts the feedback datagrams that asked for repairs.
	Requests uint64
	// Dropped counts the times that a sender dropped this receiver.
	Dropped uint64
	// Senders is how many senders are being heard now.
	Senders int
}
