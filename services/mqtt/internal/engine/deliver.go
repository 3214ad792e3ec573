package engine

import "github.com/opscast/opscast/services/mqtt/internal/packet"

// fairShare is what a session may queue even when all queues together are at their limit,
// so that stalled clients cannot starve the ones that keep up. That adds at most a quarter to the limit.
const fairShare = 256 << 10

// deliver sends or queues a delivery. It reports false if there was no room.
func (e *Engine) deliver(s *session, d *delivery) bool {
	c := s.conn
	if d.qos == 0 && !s.Inbox {
		if c == nil {
			return true
		}
		if len(s.queue) == 0 && len(c.owed) == 0 && !c.full() && len(d.message.Payload) <= highWater {
			c.writeMessage(d)
			return true
		}
	}
	for !s.Inbox && len(s.queue) > 0 && e.passed(s.queue[0].message.Expires) {
		e.expireFirst(s)
	}
	if !e.hasRoom(s, d.message) {
		s.dropped++
		e.drop(DropQueueFull, s.Client.ID, d.message.Topic)
		return false
	}
	if e.count(s, d.message, +1); s.durable() && (d.qos > 0 || s.inbox.StoreAll) {
		e.saveDelivery(s, d)
	}
	if c != nil && len(s.queue) == 0 && len(c.owed) == 0 && c.ready(d) {
		c.start(d)
		return true
	}
	if s.queue.push(*d); s.inbox.Wake != nil {
		s.inbox.Wake()
	}
	return true
}

func (e *Engine) hasRoom(s *session, m *Message) bool {
	limits := &e.policy.Limits
	over := e.stats.QueuedBytes - limits.AllQueueBytes
	return (s.held == 0 || s.held < limits.QueueMessages && s.bytes+m.size() <= limits.QueueBytes) &&
		(over < 0 || s.bytes < fairShare && over < limits.AllQueueBytes/4)
}

func (e *Engine) count(s *session, m *Message, sign int) {
	s.held += sign
	s.bytes += sign * m.size()
	e.stats.Queued += sign
	e.use(m, sign)
}

// use counts the memory of a message once, however many wait for it.
func (e *Engine) use(m *Message, sign int) {
	before := m.users
	if m.users += sign; before == 0 || m.users == 0 {
		e.stats.QueuedBytes += sign * m.size()
	}
	e.stats.QueuedBytes += sign * deliveryOverhead
}

// finish forgets a delivery that has left its session's queue or inflight.
func (e *Engine) finish(s *session, d *delivery) {
	if e.count(s, d.message, -1); d.key != 0 {
		e.eraseDelivery(d)
	}
}

func (e *Engine) expireFirst(s *session) {
	d := s.queue.pop()
	e.drop(DropExpired, s.Client.ID, d.message.Topic)
	e.finish(s, &d)
}

func (c *Conn) ready(d *delivery) bool { return !c.full() && (d.qos == 0 || c.quota > 0) }

// resume starts sending again what earlier connections left unacknowledged.
func (c *Conn) resume() {
	s := c.session
	for _, d := range s.inflightInOrder() {
		if d.owed = !d.released; d.owed {
			c.owed = append(c.owed, d.packetID)
		} else {
			c.quota--
			c.answer(packet.Pubrel, d.packetID, nil)
		}
		s.inflight[d.packetID] = d
	}
	c.pump()
}

// pump moves deliveries to the output, in order, for as long as there is room and quota.
func (c *Conn) pump() {
	if c.phase != open {
		return
	}
	e, s := c.e, c.session
	for ; len(c.owed) > 0; c.owed = c.owed[1:] {
		if d := s.inflight[c.owed[0]]; d.owed && !c.ready(&d) {
			return
		} else if d.owed {
			c.send(&d)
		}
	}
	for len(s.queue) > 0 && c.ready(&s.queue[0]) {
		if e.passed(s.queue[0].message.Expires) {
			e.expireFirst(s)
		} else if d := s.queue.pop(); e.allowed(s, Read, d.message.Topic) { // the rules may have changed meanwhile
			c.start(&d)
		} else {
			e.drop(DropDenied, s.Client.ID, d.message.Topic)
			e.finish(s, &d)
		}
	}
}

// start sends a delivery for the first time.
func (c *Conn) start(d *delivery) {
	e, s := c.e, c.session
	if d.qos > 0 {
		// Nothing is owed, so the quota leaves some id free.
		for s.lastID++; s.lastID == 0 || s.inflight[s.lastID].message != nil; {
			s.lastID++
		}
		s.sent++
		d.packetID, d.order = s.lastID, s.sent
	}
	if d.key != 0 {
		// After a crash, QoS 2 under another id would arrive twice. QoS 1 may.
		if e.saveDelivery(s, d); d.qos == 2 {
			c.gate = e.journal.last
		}
	}
	c.send(d)
}

func (c *Conn) send(d *delivery) {
	s := c.session
	if c.writeMessage(d) && d.qos > 0 {
		c.quota--
		d.owed = false
		s.inflight[d.packetID] = *d
		return
	}
	delete(s.inflight, d.packetID)
	c.e.finish(s, d)
}

func (c *Conn) writeMessage(d *delivery) bool {
	e, m := c.e, d.message
	p := packet.Packet{Type: packet.Publish, Topic: m.Topic, Payload: m.Payload, QoS: d.qos, Retain: d.retain, ID: d.packetID, Dup: d.owed}
	if c.info.Version == packet.V5 {
		p.Props = e.propertiesOf(d)
	}
	if (c.aliasLimit == 0 || !c.writeAliased(p)) && !c.write(&p) {
		e.drop(DropTooLarge, c.session.Client.ID, m.Topic)
		return false
	}
	if e.stats.Sent++; len(m.Payload) > highWater {
		c.ahead[len(c.ahead)-1].message = m
		e.use(m, +1)
	}
	return true
}

func (e *Engine) propertiesOf(d *delivery) packet.Properties {
	e.props = append(e.props[:0], d.message.Props...)
	if !d.message.Expires.IsZero() {
		e.props = append(e.props, packet.Property{ID: packet.MessageExpiry, Number: d.message.SecondsLeft(e.now)})
	}
	for _, id := range d.subscriptionIDs {
		e.props = append(e.props, packet.Property{ID: packet.SubscriptionID, Number: id})
	}
	return e.props
}

// writeAliased writes p with a topic alias, if it has one or one is free. The first topics keep theirs.
func (c *Conn) writeAliased(p packet.Packet) bool {
	name := p.Topic
	alias, known := c.aliasesOut[name]
	if known {
		p.Topic = ""
	} else if alias = uint32(len(c.aliasesOut) + 1); int(alias) > c.aliasLimit {
		return false
	}
	if p.Props = append(p.Props, packet.Property{ID: packet.TopicAlias, Number: alias}); !c.write(&p) {
		return false
	}
	if c.aliasesOut == nil {
		c.aliasesOut = map[string]uint32{}
	}
	c.aliasesOut[name] = alias
	return true
}

// onAck moves a delivery on: Puback ends QoS 1, and Pubrec and then Pubcomp end QoS 2.
func (c *Conn) onAck(p *packet.Packet) *packet.Error {
	e, s := c.e, c.session
	d, ok := s.inflight[p.ID]
	switch {
	case !ok && p.Type == packet.Pubrec && !p.Reason.Failed():
		c.answer(packet.Pubrel, p.ID, &packet.Error{Reason: packet.UnknownID})
	case !ok:
	case (p.Type == packet.Puback) != (d.qos == 1) || p.Type == packet.Pubcomp && !d.released:
		return packet.Errorf(packet.ProtocolError, "packet id %d has the wrong kind of acknowledgement", p.ID)
	case p.Type == packet.Pubrec && !p.Reason.Failed():
		if d.owed {
			c.quota--
		}
		d.released, d.owed = true, false
		if s.inflight[p.ID] = d; d.key != 0 {
			e.saveDelivery(s, &d)
		}
		c.answer(packet.Pubrel, p.ID, nil)
	default:
		if !d.owed {
			c.quota++
		}
		delete(s.inflight, p.ID)
		// Nothing that follows needs to wait for this to be stored: at worst it is sent again.
		edits := e.journal.edits
		e.finish(s, &d)
		e.journal.edits = edits
	}
	return nil
}
