package main

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/opscast/opscast/internal/opstest"
)

func TestQueuedMessagesArriveInOrder(t *testing.T) {
	t.Parallel()
	for name, between := range map[string]func(*site){
		"at once":         func(*site) {},
		"after a restart": func(s *site) { s.stop(); s.start() },
		"after a kill":    func(s *site) { s.kill(); s.start() },
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, "")
			must(t, connect(t, s.address, persistent("away"), "t").Disconnect(&paho.Disconnect{}))
			s.run("pub", "--retain", "kept", "value").succeeds()
			connect(t, s.address, nil).publish("t", numbers(100)...)
			between(s)
			connect(t, s.address, persistent("away")).expect("t", numbers(100)...)
			connect(t, s.address, nil, "kept").expect("kept", "value")
		})
	}
}

func TestReceiveMaximumHoldsAndEverythingArrives(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	sub := connect(t, s.address, &paho.Connect{ClientID: "five", Properties: &paho.ConnectProperties{ReceiveMaximum: new(uint16(5))}}, "t")
	connect(t, s.address, nil).publish("t", numbers(100)...)
	contains(t, s.call("GET", "/clients/five", ""), `"queued":95,"inflight":5`)
	sub.expect("t", numbers(100)...)
}

func TestAClientsOwnPacketIDLeavesADeliveryAlone(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	must(t, connect(t, s.address, persistent("c"), "t").Disconnect(&paho.Disconnect{}))
	c := connect(t, s.address, persistent("c")) // a new client, whose first packet id is 1
	connect(t, s.address, nil).publish("t", "unacknowledged")
	if m := c.peek(); m.PacketID != 1 {
		t.Fatal("the delivery has id", m.PacketID)
	}
	c.publish("other", "its own")
	must(t, c.Disconnect(&paho.Disconnect{}))
	if m := connect(t, s.address, persistent("c")).next(); string(m.Payload) != "unacknowledged" || m.PacketID != 1 || !m.Duplicate() {
		t.Fatal(m)
	}
}

func TestASharedSubscriptionSplitsEvenly(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	var members []*peer
	for range 4 {
		members = append(members, connect(t, s.address, nil, "$share/workers/jobs"))
	}
	connect(t, s.address, nil).publish("jobs", numbers(100)...)
	var got []string
	for range 25 {
		for _, member := range members {
			got = append(got, string(member.next().Payload))
		}
	}
	if !slices.Equal(got, numbers(100)) {
		t.Fatal(got)
	}
}

func TestVersion3OverWebSocketAtQoS2(t *testing.T) {
	t.Parallel()
	s := serve(t, "[[listener]]\naddress = '0'\nwebsocket = true")
	c, got := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(s.url("ws")+"/mqtt").SetProtocolVersion(4)), make(chan string, 1)
	finish := func(token mqtt.Token) {
		if !token.WaitTimeout(opstest.Patience) || token.Error() != nil {
			t.Fatal("failed:", token.Error())
		}
	}
	finish(c.Connect())
	defer c.Disconnect(0)
	finish(c.Subscribe("down", 2, func(_ mqtt.Client, m mqtt.Message) { got <- string(m.Payload()) }))
	large, other := strings.Repeat("x", 1<<20), connect(t, s.address, nil, "up")
	finish(c.Publish("up", 2, false, large))
	other.expect("up", large)
	program(t, "opsmqtt", "pub", "-s", s.url("ws"), "-q", "2", "down", "hello").succeeds()
	eventually(t, "the message", func() bool { return len(got) == 1 })
	contains(t, <-got, "hello")
}

// rawClient logs in with version 5, and sends more.
func rawClient(t *testing.T, address, more string) net.Conn {
	conn, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(opstest.Patience)))
	_, err = io.WriteString(conn, "\x10\x0e\x00\x04MQTT\x05\x02\x00\x00\x00\x00\x01r"+more)
	must(t, err)
	return conn
}

func TestABadPacketClosesItsConnectionAloneWithTheReason(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	other := connect(t, s.address, nil, "t", "$SYS/brokers/disconnected")
	for sent, want := range map[string][2]string{
		"\x30\x02\x00\x09": {"\x81", "malformed packet"},
		"\x30\xff\xff\xff\x7f" + strings.Repeat("x", 10_000): {"\x95", "packet too large"},
	} {
		answer, err := io.ReadAll(rawClient(t, s.address, sent))
		must(t, err)
		if last := answer[2+answer[1]:]; last[0] != 0xE0 || string(last[2:3]) != want[0] {
			t.Fatalf("%.20q is answered with %x", sent, last)
		}
		contains(t, string(other.next().Payload), `"client_id":"r"`, want[1])
	}
	other.publish("t", "still here")
	other.expect("t", "still here")
}

func TestAClientThatDoesNotReadStallsNobody(t *testing.T) {
	t.Parallel()
	s := serve(t, "[limits]\nqueue_bytes = 4_000_000")
	rawClient(t, s.address, "\x82\x07\x00\x01\x00\x00\x01#\x00")
	s.awaitAPI("/subscriptions", `"clientid":"r"`)
	eventually(t, "its queue to fill", func() bool {
		contains(t, s.run("bench", "--size", "100000", "--ahead", "8", "--duration", "100ms").succeeds(), "messages/s")
		return strings.Contains(s.call("GET", "/prometheus", ""), `opsmqtt_drops_total{reason="queue_full"}`)
	})
	s.stop()
}

func TestPubSubAndWill(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	sub := s.run("sub", "--protocol", "3.1.1", "-q", "2", "--count", "2", "a/#").await("ready")
	s.run("pub", "-q", "2", "a/1", "red \x1b[31m").succeeds()
	s.run("sub", "--will-topic", "a/2", "--will", "polite", "--timeout", "1h", "x").await("ready").stop()
	s.run("sub", "--will-topic", "a/3", "--will", "gone", "x").await("ready").kill()
	contains(t, sub.succeeds(), "a/1 red \\x1b[31m\na/3 gone\n")
	s.run("sub", "--count", "1", "--timeout", "100ms", "x").fails("0 messages within")
	s.run("pub", "a/#", "x").fails("only a filter")
	contains(t, s.run("bench", "--idle", "20", "--duration", "1ms").succeeds(), "20 connections held")
	contains(t, s.run("bench", "-q", "2", "--subscribers", "3", "--duration", "50ms").succeeds(), "messages/s")
}
