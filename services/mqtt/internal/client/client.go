// Package client is the small MQTT client behind opsmqtt pub, sub and bench. It does not reconnect.
package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/dial"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

const (
	keepAlive = 60 * time.Second
	maxWindow = 256
	flushSize = 32 << 10
)

// A Client is one connection. It is not safe for concurrent use.
// What it writes is sent before it waits for anything, and by Flush.
type Client struct {
	conn    net.Conn
	version packet.Version
	release func() bool
	stop    chan struct{}
	writing sync.Mutex // pings come from another goroutine
	silence time.Duration

	in, out   []byte
	used      int // of in
	packet    packet.Packet
	early     []packet.Packet // messages that came while something else was awaited
	lastID    uint16
	unacked   map[uint16]bool
	receipts  map[uint16]bool
	window    int
	maxPacket int
}

// Connect connects and logs in. The client's calls fail once ctx has ended.
func Connect(ctx context.Context, server dial.Server, login packet.Login, props packet.Properties) (*Client, error) {
	conn, err := server.Dial(ctx)
	if err != nil {
		return nil, err
	}
	c := &Client{conn: conn, version: login.Version, stop: make(chan struct{}), silence: keepAlive,
		unacked: map[uint16]bool{}, receipts: map[uint16]bool{}}
	c.release = context.AfterFunc(ctx, c.hangUp)
	login.KeepAlive = uint16(keepAlive / time.Second)
	c.write(&packet.Packet{Type: packet.Connect, Login: &login, Props: props})
	ack, err := c.await(packet.Connack)
	if err == nil {
		err = failure(ack.Reason, ack)
	}
	if err != nil {
		c.release()
		return nil, errors.Join(fmt.Errorf("%s: %w", server.URL, err), conn.Close())
	}
	c.window = min(maxWindow, int(ack.Props.Number(packet.ReceiveMaximum, math.MaxUint16)))
	c.maxPacket = int(min(packet.MaxSize, ack.Props.Number(packet.MaximumPacketSize, packet.MaxSize)))
	go c.ping(time.Duration(max(1, min(ack.Props.Number(packet.ServerKeepAlive, math.MaxUint16), uint32(login.KeepAlive)))) * time.Second)
	return c, nil
}

func failure(reason packet.Reason, p *packet.Packet) error {
	// Having no subscribers is everyday, unless the broker takes the trouble to explain it.
	detail, explained := p.Props.Get(packet.ReasonString)
	if !reason.Failed() && (reason != packet.NoSubscribers || !explained) {
		return nil
	}
	return &packet.Error{Reason: reason, Detail: detail.Text}
}

func (c *Client) ping(interval time.Duration) {
	for ticker := time.NewTicker(interval * 3 / 4); ; {
		select {
		case <-ticker.C:
			_ = c.send((&packet.Packet{Type: packet.Pingreq}).Append(nil, c.version)) // reading fails too
		case <-c.stop:
			return
		}
	}
}

// hangUp says goodbye if it can, so that no will is sent.
func (c *Client) hangUp() {
	_ = c.conn.SetWriteDeadline(time.Now().Add(time.Second))
	_ = c.send((&packet.Packet{Type: packet.Disconnect}).Append(nil, c.version))
	_ = c.conn.Close()
}

// Close sends what is written, and disconnects.
func (c *Client) Close() (err error) {
	if close(c.stop); c.release() {
		err = c.Flush()
		c.hangUp()
	}
	return err
}

func (c *Client) write(p *packet.Packet) { c.out = p.Append(c.out, c.version) }

func (c *Client) send(b []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.conn.Write(b)
	return err
}

// Flush sends what is written.
func (c *Client) Flush() error {
	out := c.out
	if c.out = c.out[:0]; len(out) == 0 {
		return nil
	}
	return c.send(out)
}

// read returns the next packet, which lasts until the next call.
func (c *Client) read() (*packet.Packet, error) {
	for {
		frame, bad := packet.Split(c.in[c.used:], packet.MaxSize)
		if c.used += len(frame); frame != nil {
			bad = c.packet.Parse(frame, c.version)
		}
		if bad != nil {
			return nil, bad
		} else if frame != nil {
			return &c.packet, nil
		}
		if err := c.fill(); errors.Is(err, io.EOF) {
			return nil, errors.New("the broker closed the connection")
		} else if err != nil {
			return nil, err
		}
	}
}

func (c *Client) fill() error {
	if err := errors.Join(c.Flush(), c.conn.SetReadDeadline(time.Now().Add(c.silence))); err != nil {
		return err
	}
	room := 256
	if len(c.in) == cap(c.in) {
		room = max(room, min(2*cap(c.in), 64<<10))
	}
	c.in, c.used = slices.Grow(c.in[:copy(c.in, c.in[c.used:])], room), 0
	n, err := c.conn.Read(c.in[len(c.in):cap(c.in)])
	c.in = c.in[:len(c.in)+n]
	return err
}

// step reads a packet, and does what the protocol asks for it. It returns nil for a repeated message.
func (c *Client) step() (*packet.Packet, error) {
	p, err := c.read()
	if err != nil {
		return nil, err
	}
	switch {
	case p.Type == packet.Disconnect:
		return nil, fmt.Errorf("the broker disconnected: %w", failure(max(p.Reason, packet.Unspecified), p))
	case p.Type == packet.Publish && c.receipts[p.ID]:
		c.write(&packet.Packet{Type: packet.Pubrec, ID: p.ID})
		return nil, nil
	case p.Type == packet.Pubrel:
		delete(c.receipts, p.ID)
		c.write(&packet.Packet{Type: packet.Pubcomp, ID: p.ID})
	case p.Type == packet.Pubrec && !p.Reason.Failed():
		c.write(&packet.Packet{Type: packet.Pubrel, ID: p.ID})
		return p, failure(p.Reason, p)
	case p.Type == packet.Puback, p.Type == packet.Pubrec, p.Type == packet.Pubcomp:
		delete(c.unacked, p.ID)
		return p, failure(p.Reason, p)
	}
	return p, nil
}

// await returns the next packet of a kind, or with no kind the next that is not a message.
func (c *Client) await(kind ...packet.Type) (*packet.Packet, error) {
	for {
		switch p, err := c.step(); {
		case err != nil:
			return nil, err
		case p == nil:
		case p.Type == packet.Publish:
			kept := *p
			kept.Payload = slices.Clone(p.Payload)
			c.early = append(c.early, kept)
		case len(kind) == 0 || p.Type == kind[0]:
			return p, nil
		}
	}
}

func (c *Client) newID() uint16 {
	for c.lastID++; c.lastID == 0 || c.unacked[c.lastID]; {
		c.lastID++
	}
	return c.lastID
}

// Subscribe returns once the broker has granted a filter.
func (c *Client) Subscribe(filter string, qos byte) error {
	c.write(&packet.Packet{Type: packet.Subscribe, ID: c.newID(), Filters: []packet.Filter{{Text: filter, Options: packet.Options(qos)}}})
	ack, err := c.await(packet.Suback)
	if err == nil && (len(ack.Reasons) != 1 || ack.Reasons[0].Failed()) {
		return fmt.Errorf("the broker refused the subscription to %s: %v", filter, ack.Reasons)
	}
	return err
}

// Next waits for a message, which lasts until the next call. It is acknowledged with the next that is sent.
func (c *Client) Next() (p *packet.Packet, err error) {
	if len(c.early) > 0 {
		p, c.early = &c.early[0], c.early[1:]
	}
	for p == nil || p.Type != packet.Publish {
		if p, err = c.step(); err != nil {
			return nil, err
		}
	}
	switch p.QoS {
	case 1:
		c.write(&packet.Packet{Type: packet.Puback, ID: p.ID})
	case 2:
		c.receipts[p.ID] = true
		c.write(&packet.Packet{Type: packet.Pubrec, ID: p.ID})
	}
	return p, nil
}

// Publish writes a message. It waits only while as many are unacknowledged as the broker allows,
// and its error may be the refusal of an earlier one.
func (c *Client) Publish(p packet.Packet) error {
	if size := len(p.Topic) + len(p.Payload); size > c.maxPacket-16 {
		return fmt.Errorf("the message has %d bytes, and the broker takes packets of up to %d", size, c.maxPacket)
	}
	if p.Type = packet.Publish; p.QoS > 0 {
		if err := c.settle(c.window - 1); err != nil {
			return err
		}
		p.ID = c.newID()
		c.unacked[p.ID] = true
	}
	if c.write(&p); len(c.out) < flushSize {
		return nil
	}
	return c.Flush()
}

func (c *Client) settle(unacked int) error {
	for len(c.unacked) > unacked {
		if _, err := c.await(); err != nil {
			return err
		}
	}
	return nil
}

// Sync returns once the broker has read all that was written, and acknowledged what it should.
func (c *Client) Sync() error {
	c.write(&packet.Packet{Type: packet.Pingreq})
	if _, err := c.await(packet.Pingresp); err != nil {
		return err
	}
	return c.settle(0)
}
