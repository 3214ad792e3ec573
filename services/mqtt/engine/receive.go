package engine

import (
	"strings"

	"github.com/opscast/opscast/services/mqtt/packet"
)

// Receive handles the whole packets at the start of stream, and returns how many bytes they took.
func (c *Conn) Receive(stream []byte) (used int) {
	var p packet.Packet
	c.e.gated(&c.gate, func() {
		for c.phase == open {
			frame, err := packet.Split(stream[used:], c.maxIn)
			if frame == nil && err == nil {
				break
			}
			if used += len(frame); err == nil {
				err = p.Parse(frame, c.info.Version)
			}
			if err == nil {
				err = c.handle(&p)
			}
			if err != nil {
				c.Close(err)
			}
		}
	})
	c.pump()
	return used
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
		if refusal == nil || c.info.Version != packet.V5 {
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
