package stream

import "time"

// What history's own structures cost for each sample and each key, in bytes.
const (
	sampleOverhead = 96
	keyOverhead    = 80
)

// A history keeps the latest samples of each key.
type history struct {
	sender       *Sender
	bytes, limit int64
	keys         map[string]*keyHistory
	// All samples are linked in order of id, around this one, which is empty.
	ring kept
	// spare is the sample last removed, if its memory may be used again.
	spare *kept
}

type keyHistory struct {
	name           string
	oldest, newest *kept
	count          int
}

// A kept is a sample in history.
type kept struct {
	id         uint64
	at         time.Duration // Never until a Poll has seen it
	head, body []byte
	key        *keyHistory
	prev, next *kept
	later      *kept // of the same key
}

func newHistory(s *Sender) *history {
	h := &history{sender: s, limit: s.cfg.HistoryBytes, keys: make(map[string]*keyHistory)}
	if h.limit <= 0 {
		// Twice the samples leaves room for the key, and for memory's rounding.
		depth := int64(min(s.cfg.HistoryDepth, 1<<30))
		h.limit = max(DefaultHistoryBytes, 2*depth*int64(s.MaxSample+sampleOverhead))
	}
	h.ring.prev, h.ring.next = &h.ring, &h.ring
	return h
}

func (h *history) add(id uint64, head, body, key []byte) {
	k := h.keys[string(key)]
	if k == nil {
		k = &keyHistory{name: string(key)}
		h.keys[k.name] = k
		h.bytes += int64(keyOverhead + len(key))
	}
	e := h.spare
	if h.spare = nil; e == nil || cap(e.body) < len(body) || cap(e.body) > 2*len(body)+16 {
		e = new(kept)
	}
	*e = kept{id: id, at: Never, head: head, body: append(e.body[:0], body...), key: k, prev: h.ring.prev, next: &h.ring}
	e.prev.next, h.ring.prev = e, e
	if k.count++; k.count == 1 {
		k.oldest = e
	} else {
		k.newest.later = e
	}
	k.newest = e
	h.bytes += int64(sampleOverhead + cap(e.body))

	if k.count > h.sender.cfg.HistoryDepth {
		h.remove(k.oldest)
	}
	for h.bytes > h.limit {
		h.remove(h.ring.next)
		if h.sender.counters.HistoryEvicted++; h.sender.counters.HistoryEvicted == 1 {
			h.sender.tell(Event{Kind: HistoryFull})
		}
	}
}

// remove takes out a sample that is the oldest of its key.
func (h *history) remove(e *kept) {
	k := e.key
	e.prev.next, e.next.prev, k.oldest = e.next, e.prev, e.later
	e.key, e.prev, e.next, e.later = nil, nil, nil, nil
	h.bytes -= int64(sampleOverhead + cap(e.body))
	if k.count--; k.count == 0 {
		delete(h.keys, k.name)
		h.bytes -= int64(keyOverhead + len(k.name))
	}
	// A transfer may have yet to send it.
	if len(h.sender.transfers) == 0 {
		h.spare = e
	}
}

// age dates the samples that Append, having no clock, could not, and removes
// those that have expired.
func (h *history) age(now time.Duration) {
	if h.sender.cfg.Lifespan <= 0 {
		return
	}
	for e := h.ring.prev; e.at == Never; e = e.prev {
		e.at = now
	}
	for h.ring.next != &h.ring && h.expired(now, h.ring.next) {
		h.remove(h.ring.next)
	}
}

func (h *history) expired(now time.Duration, e *kept) bool {
	lifespan := h.sender.cfg.Lifespan
	return lifespan > 0 && now-e.at >= lifespan
}

// holds reports whether h, which may be nil, might have a sample in ids.
func (h *history) holds(ids span) bool {
	return h != nil && h.ring.next != &h.ring && max(h.ring.next.id, ids.from) < ids.to
}

func (h *history) snapshot(ids span) []*kept {
	var samples []*kept
	for e := h.ring.next; e != &h.ring && e.id < ids.to; e = e.next {
		if e.id >= ids.from {
			samples = append(samples, e)
		}
	}
	return samples
}
