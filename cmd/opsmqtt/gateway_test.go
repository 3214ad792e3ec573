package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
)

const idlFolder = "../../examples/idl"

// A bus is a domain, with a participant of the test's.
type bus struct {
	*ops.Participant
	t    *testing.T
	file string
}

func newBus(t *testing.T) bus {
	const class = "foopackage.FooData"
	file := ctltest.New(t, nil, ctltest.Topic{Name: "Both", Type: class}, ctltest.Topic{Name: "Out", Type: class},
		ctltest.Topic{Name: "Packed", Type: class, XML: "<encoding>msgpack</encoding>"},
		ctltest.Topic{Name: "Sure", Type: class, XML: "<delivery>reliable</delivery>"},
		ctltest.Topic{Name: "Secret", Type: class, XML: ctltest.Encrypted}).Config
	p, err := ops.Join(file, "", nil)
	must(t, err)
	t.Cleanup(func() { p.Close() })
	return bus{p, t, file}
}

func (b bus) gateway(topics string) *site {
	return serve(b.t, "[gateway]\nconfig = %q\nidl = [%q]\ntopic = [%s]\n", b.file, absolute(b.t, idlFolder), topics)
}

func (b bus) write(name, key, text string) {
	pub, err := ops.NewPublisher[*foopackage.FooData](b.Participant, name, &ops.PublisherOptions{Key: key})
	must(b.t, err)
	must(b.t, pub.Write(b.t.Context(), &foopackage.FooData{Text: text, Count: 7}))
	must(b.t, pub.Close())
}

// reader returns a function that checks the key and text of a topic's next sample.
func (b bus) reader(name string) func(key, text string) {
	sub, err := ops.NewSubscriber[*foopackage.FooData](b.Participant, name, nil)
	must(b.t, err)
	return func(key, text string) {
		b.t.Helper()
		s, err := sub.Next(opstest.Context(b.t))
		if must(b.t, err); s.Data.Key != key || s.Data.Text != text {
			b.t.Fatalf("the sample is %+v, not %s %s", s.Data, key, text)
		}
	}
}

func (p *peer) expectText(name, text string) {
	p.t.Helper()
	m := p.next()
	contains(p.t, m.Topic+" "+string(m.Payload), name+" {", `"`+text+`"`)
}

func TestMosquittoClientsAndOPSMeet(t *testing.T) {
	t.Parallel()
	b, s := newBus(t), newSite(t)
	s.process = program(t, "opsmqtt", "serve", "--listen", s.address, "--data", s.dir, "--config", b.file, "--idl", idlFolder, "--export", "Out", "--open", "Both").await("ready")
	at := []string{"-h", opstest.Loopback, "-p", s.port}
	s.run("pub", "--retain", "marker", "subscribed").succeeds()
	sub := program(t, otherBroker+"_sub", append(at, "-v", "-C", "2", "-t", "ops/Out/#", "-t", "marker")...).await("subscribed")
	b.write("Out", "left", "from OPS")
	contains(t, sub.succeeds(), "ops/Out/left {", `"text":"from OPS","count":7`)

	expect := b.reader("Both")
	program(t, otherBroker+"_pub", append(at, "-q", "1", "-t", "ops/Both/right", "-m", `{"text": "from MQTT"}`)...).succeeds()
	expect("right", "from MQTT")
}

func TestTheGatewayOpensOnlyWhatItIsToldAndDoesNotLoop(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	s := b.gateway(`{name = '*'}, {name = 'Both', from_mqtt = true}, {name = 'Packed', format = 'msgpack', from_mqtt = true}`)
	contains(t, s.output(), "topic Secret is encrypted")
	c, expect := connect(t, s.address, nil, "ops/#"), b.reader("Both")
	s.run("pub", "ops/Out", `{}`).fails("not open to MQTT publishers")
	s.run("pub", "ops/Secret", `{}`).fails("not open to MQTT publishers")
	s.run("pub", "ops/Both", `{"txt": 1}`).fails("txt")
	s.run("pub", "ops/Both/a", `{"$key": "b"}`).fails("last level")
	s.run("pub", "ops/Both/%61", `{}`).fails("one level")

	c.publish("ops/Both/a%2Fb", `{"text": "in"}`)
	expect("a/b", "in")
	b.write("Both", "c+d", "out")
	c.expectText("ops/Both/a%2Fb", "in")
	c.expectText("ops/Both/c%2Bd", "out")
	c.publish("ops/Both", `{"text": "last"}`)
	c.expectText("ops/Both", "last")
	expect("c+d", "out")
	expect("", "last")

	b.write("Packed", "", "binary")
	var fields map[string]any
	m := c.next()
	if must(t, msgpack.Unmarshal(m.Payload, &fields)); m.Topic != "ops/Packed" || fields["text"] != "binary" {
		t.Fatal(m.Topic, fields)
	}
	expect = b.reader("Packed")
	c.publish("ops/Packed/k", string(m.Payload))
	expect("k", "binary")
}

func TestACommandThatNobodyHearsIsReported(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	s := b.gateway(`{name = 'Sure', from_mqtt = true}`)
	s.run("pub", "ops/Sure", `{}`).fails("no matching subscribers")
	s.await("no OPS program subscribes")
	expect, c := b.reader("Sure"), connect(t, s.address, nil)
	eventually(t, "the subscriber to be known", func() bool {
		ack, err := c.Publish(t.Context(), &paho.Publish{Topic: "ops/Sure/k", QoS: 1, Payload: []byte(`{"text": "go"}`)})
		return err == nil && ack.ReasonCode == 0
	})
	expect("k", "go")
}

func TestAnEncryptedTopicOpensByItsExactName(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	c := connect(t, b.gateway(`{name = 'Secret'}`).address, nil, "ops/#")
	b.write("Secret", "", "plain")
	c.expectText("ops/Secret", "plain")
}

func TestTwoBridgedGatewaysDoNotLoop(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	near, far := b.gateway(`{name = 'Both', qos = 1}`), b.gateway(`{name = 'Both', from_mqtt = true, to_mqtt = false}`)
	contains(t, near.call("POST", "/bridges", `{"name": "b", "url": "`+far.address+`", "out": [{"topic": "#"}]}`), "200")
	here, there := connect(t, near.address, nil, "#"), connect(t, far.address, nil, "#")
	b.write("Both", "", "once")
	here.expectText("ops/Both", "once")
	here.expectText("ops/Both", "once") // as the far gateway wrote it
	here.publish("marker", "end")
	there.expectText("ops/Both", "once")
	there.expect("marker", "end")
}

func TestAClientsMessageReplacesTheRetainedSample(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	s := b.gateway(`{name = 'Both', from_mqtt = true, retain = true}`)
	c := connect(t, s.address, nil, "ops/#")
	b.write("Both", "k", "old")
	c.expectText("ops/Both/k", "old")
	c.publish("ops/Both/k", `{"text": "new"}`)
	connect(t, s.address, nil, "ops/#").expectText("ops/Both/k", "new")
}

func TestWillsReachOPSAndWebhooksWhenTheBrokerStops(t *testing.T) {
	t.Parallel()
	b, bodies := newBus(t), make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer server.Close()
	s := serve(t, "[gateway]\nconfig = %q\nidl = [%q]\ntopic = [{name = 'Both', from_mqtt = true}]\n"+
		"[[webhook]]\nname = 'w'\nurl = %q\nevents = ['publish', 'disconnect']", b.file, absolute(t, idlFolder), server.URL)
	expect := b.reader("Both")
	connect(t, s.address, &paho.Connect{CleanStart: true, WillMessage: &paho.WillMessage{Topic: "ops/Both/k", Payload: []byte(`{"text": "gone"}`)}})
	s.stop()
	expect("k", "gone")
	if len(bodies) != 2 {
		t.Fatal(len(bodies), "of 2 events were posted")
	}
	contains(t, <-bodies+<-bodies, "gone", "server shutting down")
}
