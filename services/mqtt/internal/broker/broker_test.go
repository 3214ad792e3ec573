package broker

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// A heldDisk ends each commit with what it is sent.
type heldDisk chan error

func (heldDisk) Load(context.Context) (*engine.State, error)   { return engine.NewState(), nil }
func (d heldDisk) Commit(context.Context, *engine.State) error { return <-d }

// connect starts a broker with one client, whose session is not stored.
func connect(t *testing.T, keepAlive uint16) (net.Conn, heldDisk, chan error) {
	b, disk, ran := start(t)
	return join(t, b, keepAlive), disk, ran
}

func start(t *testing.T) (*Broker, heldDisk, chan error) {
	disk, ran := make(heldDisk), make(chan error, 1)
	b, err := New(t.Context(), disk, engine.Policy{Limits: engine.DefaultLimits()}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	go func() { ran <- b.Run() }()
	t.Cleanup(b.Close)
	return b, disk, ran
}

func join(t *testing.T, b *Broker, keepAlive uint16) net.Conn {
	near, far := net.Pipe()
	go b.serve(far, func(context.Context, *packet.Login) (Grant, *packet.Error) { return Grant{}, nil })
	send(t, near, packet.Packet{Type: packet.Connect, Login: &packet.Login{Version: packet.V5, KeepAlive: keepAlive}})
	if p, _ := next(near); p.Type != packet.Connack {
		t.Fatal(p)
	}
	return near
}

func send(t *testing.T, c net.Conn, p packet.Packet) {
	if _, err := c.Write(p.Append(nil, packet.V5)); err != nil {
		t.Fatal(err)
	}
}

func next(c net.Conn) (p packet.Packet, err error) {
	_ = c.SetReadDeadline(time.Now().Add(time.Minute))
	frame := make([]byte, 1000)
	n, err := c.Read(frame)
	_ = p.Parse(frame[:n], packet.V5)
	return p, err
}

func TestNothingIsAcknowledgedUntilItIsOnDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, disk, ran := connect(t, 0)
		retained := packet.Packet{Type: packet.Publish, Topic: "t", Payload: []byte("x"), QoS: 1, ID: 1, Retain: true}
		send(t, c, retained)
		if p, err := next(c); err == nil {
			t.Fatal("before the commit came", p)
		}
		disk <- nil
		if p, _ := next(c); p.Type != packet.Puback {
			t.Fatal("after the commit came", p)
		}
		send(t, c, retained)
		full := errors.New("the disk is full")
		disk <- full
		if p, err := next(c); !errors.Is(err, io.EOF) || !errors.Is(<-ran, full) {
			t.Fatal("after a failed commit came", p, err)
		}
	})
}

func TestOnlyWholePacketsKeepAConnectionAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, _ := connect(t, 10)
		began := time.Now()
		time.Sleep(14 * time.Second)
		_, _ = c.Write([]byte{0x30})
		if p, _ := next(c); p.Reason != packet.KeepAliveTimeout || time.Since(began) != 15*time.Second {
			t.Fatal(p, "after", time.Since(began))
		}
	})
}
