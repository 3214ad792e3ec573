package ops

import (
	"maps"
	"net/netip"
	"sync"
	"time"
)

// A Reason says why something was dropped.
type Reason string

// Reasons that count samples.
const (
	DropMissing      Reason = "missing"       // a gap in a publisher's ids
	DropQueueFull    Reason = "queue_full"    // the reader was too slow
	DropTooLarge     Reason = "too_large"     // over sampleMaxSize
	DropWrongType    Reason = "wrong_type"    // not of the topic's class or encoding
	DropTypeMismatch Reason = "type_mismatch" // the publisher's IDL differs from ours
	DropUnknownClass Reason = "unknown_class" // see Options.Types
	DropInvalid      Reason = "invalid"       // outside the IDL's limits
	DropFiltered     Reason = "filtered"      // by the subscriber's own wish
	DropSendFailed   Reason = "send_failed"
	DropUnconfirmed  Reason = "unconfirmed" // sent, but not confirmed by all
)

// Reasons that count datagrams or parts of samples. A sample that is lost
// through one of these shows again as DropMissing, once a later one arrives.
const (
	DropKernel     Reason = "kernel"      // the socket buffer was full
	DropForeign    Reason = "foreign"     // not of this topic's protocol
	DropMalformed  Reason = "malformed"   // damaged or cut short
	DropIncomplete Reason = "incomplete"  // a segment never came
	DropChecksum   Reason = "checksum"    // segments of different samples
	DropOtherTopic Reason = "other_topic" // on a shared port, with no subscriber here
	DropRepeat     Reason = "repeat"      // already received
	DropWrongKey   Reason = "wrong_key"   // forged, or not under a key of ours
	DropOverLimit  Reason = "over_limit"  // too many peers or keys, or too much history
)

// Reasons that count peers.
const (
	DropSubscriber Reason = "subscriber" // see SubscriberDropped
	DropPublisher  Reason = "publisher"  // see PublisherSilent
)

// routine reports whether drops for this reason are part of normal work.
func (r Reason) routine() bool { return r == DropFiltered || r == DropOtherTopic || r == DropRepeat }

// A cause is logged when it first shows, and then once in logInterval. At most
// logCauses are logged in that time, for each publisher or subscriber.
const (
	logInterval = time.Minute
	logCauses   = 16
)

// A dropLog counts drops, and logs them at a limited rate.
type dropLog struct {
	p     *Participant
	topic string

	mu     sync.Mutex
	counts map[Reason]uint64
	logged map[dropCause]bool
	since  time.Duration
	muted  Reason
}

type dropCause struct {
	reason Reason
	source netip.AddrPort
}

func (d *dropLog) init(p *Participant, topic string) { d.p, d.topic = p, topic }

// quiet keeps one reason out of the log.
func (d *dropLog) quiet(reason Reason) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.muted = reason
}

// add counts n drops. The source and the error may be zero.
func (d *dropLog) add(reason Reason, n int64, source netip.AddrPort, err error) {
	if !d.count(reason, n, source) {
		return
	}
	attrs := []any{"reason", reason, "count", n}
	if d.topic != "" {
		attrs = append(attrs, "topic", d.topic)
	}
	if source.IsValid() {
		attrs = append(attrs, "source", source)
	}
	if err != nil {
		attrs = append(attrs, "cause", err)
	}
	d.p.log.Warn("ops: dropped", attrs...)
}

func (d *dropLog) count(reason Reason, n int64, source netip.AddrPort) (log bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.counts == nil {
		d.counts, d.logged = map[Reason]uint64{}, map[dropCause]bool{}
	}
	d.counts[reason] += uint64(n)
	if reason.routine() || reason == d.muted {
		return false
	}
	if now := d.p.now(); len(d.logged) == 0 || now-d.since > logInterval {
		clear(d.logged)
		d.since = now
	}
	cause := dropCause{reason, source}
	if d.logged[cause] || len(d.logged) >= logCauses {
		return false
	}
	d.logged[cause] = true
	return true
}

func (d *dropLog) snapshot() map[Reason]uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	counts := map[Reason]uint64{}
	maps.Copy(counts, d.counts)
	return counts
}
