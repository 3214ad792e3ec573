package engine

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// The topics on which the broker tells of its clients.
const (
	ConnectedTopic    = "$SYS/brokers/connected"
	DisconnectedTopic = "$SYS/brokers/disconnected"
)

const (
	// highWater is how much output a connection holds before messages wait in its session's queue.
	highWater = 64 << 10
	// maxUnread is how many bytes of answers a client may leave unread.
	maxUnread  = 1 << 20
	maxBuffers = 256
	maxAliases = 64
	maxDetail  = 300
)

// A phase is where a connection is in its life. It only moves forward.
type phase byte

const (
	opening phase = iota // until Connect
	open
	closed // its last output may be yet to be taken
)

// A Conn is the protocol's side of a network connection.
type Conn struct {
	e       *Engine
	wake    func()
	phase   phase
	session *session
	info    ConnInfo

	// A large payload is not copied for each subscriber. It waits in ahead, after the output before it.
	ahead   []piece
	lent    piece // the part of ahead that Take last returned, which must not be written to
	out     []byte
	answers int    // the bytes in out that are not messages
	gate    uint64 // the batch that must be stored before out is sent

	maxIn, maxOut int // packet sizes
	quota         int // how many more deliveries may be unacknowledged
	receiveQuota  int // how many more QoS 2 messages the client may leave unreleased
	wantsProblems bool
	owed          []uint16 // the packet ids to send again, in order
	wantRetained  []string // the new filters whose retained messages are yet to be sent
	aliasesIn     map[uint32]string
	aliasesOut    map[string]uint32
	aliasLimit    int
}

// A piece is output, with the message whose payload it is, if it is one.
type piece struct {
	bytes   []byte
	message *Message
}

func (e *Engine) release(p *piece) {
	if p.message != nil {
		e.use(p.message, -1)
		p.message = nil
	}
}

// Accept returns a new connection. The engine calls wake when there is something to Take.
func (e *Engine) Accept(address string, wake func()) *Conn {
	return &Conn{e: e, wake: wake, info: ConnInfo{Address: address, Version: packet.V311}, maxOut: packet.MaxSize}
}

// Closed reports whether the connection has ended.
func (c *Conn) Closed() bool { return c.phase == closed }

// Patience is how long the client may take over its next packet, or 0 for ever.
func (c *Conn) Patience() time.Duration { return seconds(uint32(c.info.KeepAlive)) * 3 / 2 }

// Take returns the bytes to send next, and the batch of changes that must be stored first.
// It takes back the bytes that it returned before, which have been sent.
func (c *Conn) Take(sent []byte) (out []byte, gate uint64) {
	if e := c.e; c.lent.bytes == nil && cap(sent) > 0 && cap(sent) <= 2*highWater && len(e.buffers) < maxBuffers {
		e.buffers = append(e.buffers, sent[:0])
	}
	c.e.release(&c.lent)
	c.pump()
	if c.lent = (piece{}); len(c.ahead) > 0 {
		c.lent, out = c.ahead[0], c.ahead[0].bytes
		c.ahead = slices.Delete(c.ahead, 0, 1)
	} else {
		out, c.out, c.answers = c.out, nil, 0
	}
	return out, c.gate
}

// full reports whether further messages must wait in the session's queue.
func (c *Conn) full() bool { return len(c.ahead) > 0 || len(c.out) >= highWater }

// write appends a packet, unless it is larger than the client takes.
func (c *Conn) write(p *packet.Packet) bool {
	if last := len(c.e.buffers) - 1; c.out == nil && last >= 0 {
		c.out, c.e.buffers = c.e.buffers[last], c.e.buffers[:last]
	}
	start := len(c.out)
	if c.out = p.AppendHead(c.out, c.info.Version); len(c.out)-start+len(p.Payload) > c.maxOut {
		c.out = c.out[:start]
		return false
	}
	if p.Type != packet.Publish {
		c.answers += len(c.out) - start
	}
	if len(p.Payload) > highWater {
		c.ahead, c.out, c.answers = append(c.ahead, piece{bytes: c.out}, piece{bytes: p.Payload}), nil, 0
	} else {
		c.out = append(c.out, p.Payload...)
	}
	if start == 0 {
		c.wake()
	}
	return true
}

// answer writes a packet with the reason for a refusal, and its text where that is allowed and fits.
func (c *Conn) answer(kind packet.Type, id uint16, refusal *packet.Error) {
	p := packet.Packet{Type: kind, ID: id}
	if refusal != nil {
		p.Reason = refusal.Reason
		text := strings.ToValidUTF8(refusal.Detail[:min(len(refusal.Detail), maxDetail)], "")
		if (c.wantsProblems || id == 0) && text != "" && packet.ValidText(text) {
			p.Props = packet.Properties{{ID: packet.ReasonString, Text: text}}
		}
	}
	if !c.write(&p) {
		p.Props = nil
		c.write(&p)
	}
}

// Close ends the connection, and tells the client why if its version allows.
// A nil cause means that the network connection was lost.
func (c *Conn) Close(cause *packet.Error) {
	if c.phase == closed {
		return
	}
	if cause == nil {
		c.leave("connection lost")
		return
	}
	if cause.Reason != packet.ShuttingDown && cause.Reason != packet.Administrative {
		who := c.info.Address
		if c.session != nil {
			who = c.session.Client.ID
		}
		c.e.drop(DropConnection, who, cause.Error())
	}
	unreadable := cause.Reason == packet.Malformed || cause.Reason == packet.ProtocolError
	if c.phase == opening && (c.info.Version == packet.V5 || !unreadable) {
		c.answer(packet.Connack, 0, cause)
	} else if c.info.Version == packet.V5 {
		c.answer(packet.Disconnect, 0, cause)
	}
	c.leave(cause.Reason.String())
}

func (c *Conn) leave(why string) {
	e, s := c.e, c.session
	c.phase, c.session = closed, nil
	e.release(&c.lent)
	for i := range c.ahead {
		e.release(&c.ahead[i])
	}
	c.wake()
	if s == nil {
		return
	}
	e.stats.Connections--
	s.conn, s.Left = nil, e.now
	e.saveSession(s)
	e.age(s)
	e.announce(DisconnectedTopic, s.Client, c.info, why)
}

func (e *Engine) announce(name string, who Client, info ConnInfo, why string) {
	if e.matched = e.routes.Filters(e.matched[:0], name); len(e.matched) == 0 {
		return
	}
	payload, _ := json.Marshal(struct { // of plain fields, so it cannot fail
		ClientID  string         `json:"client_id"`
		User      string         `json:"username"`
		Address   string         `json:"address"`
		Version   packet.Version `json:"proto_ver"`
		KeepAlive uint16         `json:"keepalive"`
		Time      int64          `json:"ts"`
		Reason    string         `json:"reason,omitempty"`
	}{who.ID, who.User, info.Address, info.Version, info.KeepAlive, e.now.UnixMilli(), why})
	e.route(&Message{Topic: name, Payload: payload, QoS: 1, Time: e.now})
}
