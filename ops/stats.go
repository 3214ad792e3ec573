package ops

import "net/netip"

// Stats are the counters of a participant, and of its open publishers and
// subscribers in the order in which they were made.
type Stats struct {
	// Drops counts what was dropped before its topic was known.
	Drops       map[Reason]uint64
	Publishers  []PublisherStats
	Subscribers []SubscriberStats
}

// PublisherStats are the counters of a publisher.
type PublisherStats struct {
	Topic, Name string
	// Samples and Bytes count what was sent. Resent counts the datagrams that
	// were sent again, to mend a loss.
	Samples, Bytes, Resent uint64
	// Subscribers is how many are known, passive ones too: see [Publisher.WaitForSubscribers].
	Subscribers int
	// Members are the subscribers of a reliable topic.
	Members []Member
	Drops   map[Reason]uint64
}

// A Member is a subscriber of a reliable topic, as its publisher sees it.
type Member struct {
	Name string
	Addr netip.AddrPort
	// Lag is how many samples it has yet to confirm.
	Lag uint64
	// Holding says that the publisher is waiting for it now.
	Holding bool
	// Passive says that it is never waited for.
	Passive bool
}

// SubscriberStats are the counters of a subscriber.
type SubscriberStats struct {
	Topic, Name string
	// Samples counts those that were read.
	Samples uint64
	// Queued and QueuedBytes are what waits to be read.
	Queued, QueuedBytes int
	DeadlinesMissed     uint64
	// Connections is the number of tcp publishers that it is connected to.
	Connections int
	Drops       map[Reason]uint64
}

// CallStats are the counters of a [Client] or a [Server].
type CallStats struct {
	Sent     PublisherStats
	Received SubscriberStats
}

// Stats returns the present counts.
func (p *Participant) Stats() Stats {
	s := Stats{Drops: p.drops.snapshot()}
	writers, inboxes := p.members()
	for _, w := range writers {
		if !w.topic.internal {
			s.Publishers = append(s.Publishers, w.stats())
		}
	}
	for _, in := range inboxes {
		if !in.topic.internal {
			s.Subscribers = append(s.Subscribers, in.stats())
		}
	}
	return s
}

func (w *writer) stats() PublisherStats {
	s := PublisherStats{Topic: w.topic.Name, Name: w.opts.Name}
	s.Subscribers, _ = w.subscribers()
	w.mu.Lock()
	defer w.mu.Unlock()
	s.Samples, s.Bytes, s.Resent, s.Drops = w.samples, w.bytes, w.resent, w.drops.snapshot()
	w.out.describe(&s)
	return s
}

func (in *inbox) stats() SubscriberStats {
	s := SubscriberStats{Topic: in.topic.Name, Name: in.opts.Name, Connections: len(in.port.connections())}
	in.cursor.mu.Lock()
	defer in.cursor.mu.Unlock()
	in.mu.Lock()
	defer in.mu.Unlock()
	s.Samples, s.Drops = in.cursor.delivered, in.drops.snapshot()
	s.Queued, s.QueuedBytes = in.queue.Len()+in.cursor.Count, in.queue.Bytes()+len(in.cursor.Records)
	if in.sieve != nil {
		s.DeadlinesMissed = in.sieve.missed
	}
	return s
}
