package engine

import (
	"bytes"
	"crypto/rand"
	"math"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

const maxClientID = 1024

// Connect handles a connection's first packet. The caller has checked its credentials,
// and gives the user that they prove, or the refusal.
func (c *Conn) Connect(p *packet.Packet, user string, refusal *packet.Error) {
	if c.phase != opening {
		return
	}
	if p.Login != nil {
		c.info.Version = p.Login.Version
	}
	if refusal == nil {
		c.e.gated(&c.gate, func() { refusal = c.connect(p, user) })
	}
	if refusal != nil {
		c.Close(refusal)
	}
}

func (c *Conn) connect(p *packet.Packet, user string) *packet.Error {
	e, login := c.e, p.Login
	if login == nil {
		return packet.Errorf(packet.ProtocolError, "the first packet is no CONNECT")
	}
	who := Client{ID: login.ClientID, User: user}
	granted := c.negotiate(p)
	if who.ID == "" {
		who.ID = "auto" + rand.Text()[:19]
		granted = append(granted, packet.Property{ID: packet.AssignedClientID, Text: who.ID})
	}
	if refusal := e.checkLogin(p, who); refusal != nil {
		return refusal
	}
	expiry := p.Props.Number(packet.SessionExpiry, 0)
	if login.Version == packet.V311 && !login.CleanStart {
		expiry = forever
	}
	s, present := e.claim(who, login.CleanStart, expiry)
	s.Client, s.Expiry, s.Left, s.Will, s.conn = who, expiry, time.Time{}, nil, c
	if login.Will != nil {
		s.Will = new(*login.Will)
		if s.Will.Payload = bytes.Clone(s.Will.Payload); s.key == 0 {
			s.key, s.willOnly = e.journal.newKey(), true
		}
	}
	e.saveSession(s)
	c.phase, c.session = open, s
	e.stats.Connections++
	c.write(&packet.Packet{Type: packet.Connack, Present: present, Props: granted})
	c.resume()
	e.announce(ConnectedTopic, who, c.info, "")
	return nil
}

// negotiate sets the connection's limits, and returns those that the client is told of.
func (c *Conn) negotiate(p *packet.Packet) packet.Properties {
	limits := c.e.policy.Limits
	c.info.KeepAlive, c.info.CleanStart, c.info.Since = p.Login.KeepAlive, p.Login.CleanStart, c.e.now
	c.maxIn, c.maxOut = limits.PacketBytes, int(min(p.Props.Number(packet.MaximumPacketSize, packet.MaxSize), packet.MaxSize))
	c.quota = min(limits.Inflight, int(p.Props.Number(packet.ReceiveMaximum, math.MaxUint16)))
	c.aliasLimit = min(maxAliases, int(p.Props.Number(packet.AliasMaximum, 0)))
	c.wantsProblems = p.Props.WantsProblems()
	if c.info.Version != packet.V5 {
		c.receiveQuota = math.MaxUint16
		return nil
	}
	c.receiveQuota = limits.Inflight
	granted := packet.Properties{
		{ID: packet.ReceiveMaximum, Number: uint32(limits.Inflight)},
		{ID: packet.MaximumPacketSize, Number: uint32(limits.PacketBytes)},
		{ID: packet.AliasMaximum, Number: maxAliases},
	}
	if most := uint16(limits.KeepAliveSeconds); most > 0 && (c.info.KeepAlive == 0 || c.info.KeepAlive > most) {
		c.info.KeepAlive = most
		granted = append(granted, packet.Property{ID: packet.ServerKeepAlive, Number: uint32(most)})
	}
	return granted
}

func (e *Engine) checkLogin(p *packet.Packet, who Client) *packet.Error {
	login, limits, old := p.Login, e.policy.Limits, e.sessions[who.ID]
	_, enhanced := p.Props.Get(packet.AuthMethod)
	switch {
	case enhanced:
		return packet.Errorf(packet.BadAuthMethod, "use a password or a certificate")
	case len(who.ID) > maxClientID:
		return packet.Errorf(packet.BadClientID, "it has over %d bytes", maxClientID)
	case login.ClientID == "" && !login.CleanStart && login.Version == packet.V311:
		return packet.Errorf(packet.BadClientID, "a persistent session needs one")
	case old != nil && old.Client.User != "" && old.Client.User != who.User:
		return packet.Errorf(packet.BadClientID, "its session belongs to another user")
	case old == nil && len(e.sessions) >= limits.Sessions:
		return packet.Errorf(packet.QuotaExceeded, "the limit of %d sessions is reached", limits.Sessions)
	case (old == nil || old.conn == nil) && e.stats.Connections >= limits.Connections:
		return packet.Errorf(packet.QuotaExceeded, "the limit of %d connections is reached", limits.Connections)
	case login.Will == nil:
		return nil
	}
	if err := checkMessage(login.Will); err != nil {
		return err
	}
	return e.checkWrite(who, login.Will.Topic)
}

// claim returns the client's session, taken from any other connection, and whether it existed.
func (e *Engine) claim(who Client, clean bool, expiry uint32) (s *session, present bool) {
	if old := e.sessions[who.ID]; old != nil && old.conn != nil {
		old.conn.Close(&packet.Error{Reason: packet.TakenOver})
	} else if old != nil {
		e.age(old)
	}
	if old := e.sessions[who.ID]; old != nil && !clean {
		return old, true
	} else if old != nil {
		e.end(old)
	}
	var key uint64
	if expiry > 0 {
		key = e.journal.newKey()
	}
	return e.addSession(SessionState{Client: who}, key), false
}
