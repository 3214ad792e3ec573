package engine

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

// A world is an engine with a clock and a disk in memory.
type world struct {
	*Engine
	t      testing.TB
	disk   *State
	stored uint64
}

func newWorld(t testing.TB, changes ...func(*Limits)) *world {
	w, policy := &world{t: t, disk: NewState()}, Policy{Limits: DefaultLimits()}
	for _, change := range changes {
		change(&policy.Limits)
	}
	w.Engine = New(policy, NewState(), time.Unix(1e9, 0), func(Drop, string, string) {})
	return w
}

func merge[K comparable, V any](to, changes map[K]*V) {
	for key, value := range changes {
		if delete(to, key); value != nil {
			to[key] = new(*value)
		}
	}
}

func mergeState(to, changes *State) {
	merge(to.Sessions, changes.Sessions)
	merge(to.Subscriptions, changes.Subscriptions)
	merge(to.Receipts, changes.Receipts)
	merge(to.Messages, changes.Messages)
	merge(to.Deliveries, changes.Deliveries)
	merge(to.Retained, changes.Retained)
}

func (w *world) commit() {
	var changes *State
	changes, w.stored = w.TakeChanges()
	mergeState(w.disk, changes)
}

// crash starts again from what was committed.
func (w *world) crash() {
	loaded := NewState()
	mergeState(loaded, w.disk)
	for _, m := range loaded.Messages {
		m.id, m.holders, m.users = 0, 0, 0
	}
	w.Engine, w.stored = New(w.policy, loaded, w.now, w.report), 0
}

func (w *world) wait(n uint32) {
	w.SetTime(w.now.Add(seconds(n)))
	w.Expire()
}

type peer struct {
	*Conn
	w *world
}

var persistent = packet.Property{ID: packet.SessionExpiry, Number: math.MaxUint32}

func (w *world) login(login packet.Login, props ...packet.Property) *peer {
	p := &peer{w.Accept("test", func() {}), w}
	login.Version = packet.V5
	p.Connect(&packet.Packet{Type: packet.Connect, Login: &login, Props: props}, login.User, nil)
	return p
}

// join returns a new client with its subscriptions made.
func (w *world) join(id string, qos packet.Options, filter string, props ...packet.Property) *peer {
	p := w.login(packet.Login{ClientID: id}, props...)
	if filter != "" {
		p.subscribe(filter, qos)
	}
	p.read()
	return p
}

func (p *peer) say(out packet.Packet) { p.Receive(out.Append(nil, packet.V5)) }

func (p *peer) ack(kind packet.Type, id uint16) { p.say(packet.Packet{Type: kind, ID: id}) }

func (p *peer) subscribe(filter string, options packet.Options) {
	p.say(packet.Packet{Type: packet.Subscribe, ID: 1, Filters: []packet.Filter{{Text: filter, Options: options}}})
}

func (p *peer) publish(name, payload string, qos byte, id uint16, props ...packet.Property) {
	p.say(packet.Packet{Type: packet.Publish, Topic: name, Payload: []byte(payload), QoS: qos, ID: id, Props: props})
}

func (p *peer) retain(name, payload string, props ...packet.Property) {
	p.say(packet.Packet{Type: packet.Publish, Topic: name, Payload: []byte(payload), QoS: 1, ID: 1, Retain: true, Props: props})
}

// read returns what the client is sent. It commits only if the output asks for that.
func (p *peer) read() (packets []packet.Packet) {
	var stream []byte
	for out, gate := p.Take(nil); len(out) > 0; out, gate = p.Take(out) {
		if stream = append(stream, out...); gate > p.w.stored {
			p.w.commit()
		}
	}
	for len(stream) > 0 {
		var got packet.Packet
		frame, _ := packet.Split(stream, packet.MaxSize)
		if err := got.Parse(frame, packet.V5); err != nil {
			p.w.t.Fatalf("the engine sent %x: %v", stream, err)
		}
		packets, stream = append(packets, got), stream[len(frame):]
	}
	return packets
}

// expect checks what the client is sent, written as: message a#1 again, puback#2 (quota exceeded).
func (p *peer) expect(want string) {
	p.w.t.Helper()
	names := strings.Fields("- connect connack message puback pubrec pubrel pubcomp - suback - unsuback - pingresp disconnect")
	var got []string
	for _, in := range p.read() {
		text := strings.TrimSpace(names[in.Type] + " " + string(in.Payload))
		note := func(ok bool, format string, args ...any) {
			if ok {
				text += fmt.Sprintf(format, args...)
			}
		}
		note(in.ID != 0, "#%d", in.ID)
		note(in.Dup, " again")
		note(in.Retain, " retained")
		note(in.Present, " resumed")
		note(in.Reason != 0, " (%v)", in.Reason)
		note(len(in.Reasons) > 0 && in.Reasons[0].Failed(), " %v", in.Reasons)
		got = append(got, text)
	}
	if strings.Join(got, ", ") != want {
		p.w.t.Fatalf("got  %s\nwant %s", strings.Join(got, ", "), want)
	}
}
