package engine

import (
	"strings"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// maxWork is about how many subscriptions and retained messages one call of Receive looks at.
const maxWork = 50_000

// Receive handles the whole packets at the start of stream, and returns how many bytes they took.
// After much work it stops early and reports more: call it again, once others have had a turn.
func (c *Conn) Receive(stream []byte) (used int, more bool) {
	e := c.e
	var p packet.Packet
	e.gated(&c.gate, func() {
		for e.work = 0; c.phase == open && e.work < maxWork; {
			if len(c.wantRetained) > 0 {
				filter := c.wantRetained[0]
				c.wantRetained = c.wantRetained[1:]
				e.sendRetained(c.session.subscriptions[filter], filter)
			} else if n := c.receiveOne(&p, stream[used:]); n > 0 {
				used += n
			} else {
				break
			}
		}
	})
	c.pump()
	return used, c.phase == open && e.work >= maxWork
}

// Adopt is Receive for one packet whose bytes the caller will not change, which saves a copy of its payload.
func (c *Conn) Adopt(frame []byte) (used int, more bool) {
	c.e.adopting = true
	defer func() { c.e.adopting = false }()
	return c.Receive(frame)
}

func (c *Conn) receiveOne(p *packet.Packet, stream []byte) (used int) {
	frame, err := packet.Split(stream, c.maxIn)
	if frame != nil {
		if err = p.Parse(frame, c.info.Version); err == nil {
			err = c.handle(p)
		}
	}
	if err != nil {
		c.Close(err)
	}
	return len(frame)
}

func (c *Conn) handle(p *packet.Packet) *packet.Error {
	if c.answers > maxUnread {
		return packet.Errorf(packet.QuotaExceeded, "the client does not read its acknowledgements")
	}
	switch p.Type {
	case packet.Publish:
		return c.onPublish(p)
	case packet.Puback, packet.Pubrec, packet.Pubcomp:
		return c.onAck(p)
	case packet.Pubrel:
		c.onRelease(p.ID)
	case packet.Subscribe:
		return c.onSubscribe(p)
	case packet.Unsubscribe:
		c.onUnsubscribe(p)
	case packet.Pingreq:
		c.answer(packet.Pingresp, 0, nil)
	case packet.Disconnect:
		return c.onDisconnect(p)
	default:
		return packet.Errorf(packet.ProtocolError, "an unexpected packet of type %d", p.Type)
	}
	return nil
}

func (c *Conn) onPublish(p *packet.Packet) *packet.Error {
	if err := c.resolveAlias(p); err != nil {
		return err
	}
	if err := checkMessage(p); err != nil {
		return err
	}
	if _, ok := p.Props.Get(packet.SubscriptionID); ok {
		return packet.Errorf(packet.ProtocolError, "a client's PUBLISH has a subscription identifier")
	}
	e, s := c.e, c.session
	switch {
	case p.QoS == 0:
		_ = e.publishAs(s, p) // a refusal is reported there, and has no packet to go in
	case p.QoS == 1:
		c.answer(packet.Puback, p.ID, e.publishAs(s, p))
	case s.receipts[p.ID]: // a repeat, which was passed on the first time
		c.answer(packet.Pubrec, p.ID, nil)
	case c.receiveQuota == 0:
		return &packet.Error{Reason: packet.ReceiveExceeded}
	default:
		refusal := e.publishAs(s, p)
		if !refusal.Failed() || c.info.Version != packet.V5 {
			e.setReceipt(s, p.ID, true)
			c.receiveQuota--
		}
		c.answer(packet.Pubrec, p.ID, refusal)
	}
	return nil
}

func (c *Conn) resolveAlias(p *packet.Packet) *packet.Error {
	alias, ok := p.Props.Get(packet.TopicAlias)
	switch {
	case !ok:
	case alias.Number == 0 || alias.Number > maxAliases:
		return packet.Errorf(packet.BadAlias, "it must be from 1 to %d", maxAliases)
	case p.Topic == "":
		if p.Topic = c.aliasesIn[alias.Number]; p.Topic == "" {
			return packet.Errorf(packet.ProtocolError, "topic alias %d was never set", alias.Number)
		}
	case c.aliasesIn == nil:
		c.aliasesIn = map[uint32]string{alias.Number: p.Topic}
	default:
		c.aliasesIn[alias.Number] = p.Topic
	}
	return nil
}

func (c *Conn) onRelease(id uint16) {
	if !c.session.receipts[id] {
		c.answer(packet.Pubcomp, id, &packet.Error{Reason: packet.UnknownID})
		return
	}
	c.e.setReceipt(c.session, id, false)
	c.receiveQuota++
	c.answer(packet.Pubcomp, id, nil)
}

func (c *Conn) onDisconnect(p *packet.Packet) *packet.Error {
	s := c.session
	expiry := p.Props.Number(packet.SessionExpiry, s.Expiry)
	if s.Expiry == 0 && expiry != 0 {
		return packet.Errorf(packet.ProtocolError, "a session that had no expiry cannot be given one")
	}
	if s.Expiry = expiry; p.Reason == packet.Success {
		s.Will = nil
	}
	c.leave(packet.Success.String())
	return nil
}

func (e *Engine) checkWrite(who Client, name string) *packet.Error {
	if allow := e.policy.Allow; allow != nil && !allow(who, Write, name) {
		return packet.Errorf(packet.NotAuthorized, "publishing to %s is denied", name)
	}
	return nil
}

func isSystem(name string) bool { return name == "$SYS" || strings.HasPrefix(name, "$SYS/") }

// publishAs publishes for a client. The error is why the message was refused.
func (e *Engine) publishAs(s *session, p *packet.Packet) *packet.Error {
	if refusal := e.checkWrite(s.Client, p.Topic); refusal != nil {
		e.drop(DropDenied, s.Client.ID, refusal.Detail)
		return refusal
	}
	return e.publish(e.newMessage(p, s.Client))
}
