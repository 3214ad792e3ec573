package engine

import (
	"bytes"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

func number(id packet.PropertyID, n uint32) packet.Property {
	return packet.Property{ID: id, Number: n}
}

func TestAResumedSessionResendsInOrderWithinItsNewQuota(t *testing.T) {
	w := newWorld(t)
	sub, pub := w.join("s", 2, "t", persistent), w.join("p", 0, "")
	pub.publish("t", "a", 2, 1)
	pub.publish("t", "b", 1, 2)
	pub.publish("t", "c", 1, 3)
	sub.expect("message a#1, message b#2, message c#3")
	sub.ack(packet.Pubrec, 1)
	sub.expect("pubrel#1")
	sub.Close(nil)
	pub.publish("t", "d", 1, 4)
	pub.read()
	w.crash()

	sub = w.login(packet.Login{ClientID: "s"}, persistent, number(packet.ReceiveMaximum, 2))
	sub.expect("connack resumed, pubrel#1, message b#2 again")
	sub.ack(packet.Pubcomp, 1)
	sub.expect("message c#3 again")
	sub.ack(packet.Puback, 2)
	sub.expect("message d#1")
}

func TestARepeatedQoS2MessageIsPassedOnOnceAcrossACrash(t *testing.T) {
	w := newWorld(t)
	w.join("s", 2, "t", persistent).Close(nil)
	pub := w.join("p", 0, "", persistent)
	pub.publish("t", "a", 2, 9)
	pub.expect("pubrec#9")
	w.crash()
	pub = w.join("p", 0, "", persistent)
	pub.publish("t", "a", 2, 9)
	pub.ack(packet.Pubrel, 9)
	pub.publish("t", "b", 2, 9)
	pub.expect("pubrec#9, pubcomp#9, pubrec#9")
	w.login(packet.Login{ClientID: "s"}, persistent).expect("connack resumed, message a#1, message b#2")
	w.crash()
	w.login(packet.Login{ClientID: "s"}, persistent).expect("connack resumed, message a#1 again, message b#2 again")
}

func TestAWillWaitsForItsDelayOrTheSessionsEnd(t *testing.T) {
	w := newWorld(t)
	watcher := w.join("w", 0, "will")
	login := packet.Login{ClientID: "c", Will: &packet.Packet{Topic: "will", Payload: []byte("gone"), Props: packet.Properties{number(packet.WillDelay, 10)}}}
	w.login(login, persistent).Close(nil)
	w.wait(9)
	back := w.login(login, persistent)
	w.wait(9)
	watcher.expect("")
	back.Close(nil)
	w.wait(10)
	watcher.expect("message gone")

	w.login(login, number(packet.SessionExpiry, 3)).Close(nil)
	w.wait(3)
	watcher.expect("message gone")
	last := w.login(login)
	last.expect("connack")
	last.say(packet.Packet{Type: packet.Disconnect})
	watcher.expect("")
}

func TestMessagesExpireInQueuesAndWhenRetained(t *testing.T) {
	w := newWorld(t)
	w.join("s", 1, "t", persistent).Close(nil)
	pub := w.join("p", 0, "")
	pub.publish("t", "short", 1, 1, number(packet.MessageExpiry, 5))
	pub.publish("t", "long", 1, 2, number(packet.MessageExpiry, 8))
	pub.retain("r", "x", number(packet.MessageExpiry, 5))
	w.wait(5)
	got := w.login(packet.Login{ClientID: "s"}, persistent).read()
	if len(got) != 2 || string(got[1].Payload) != "long" || got[1].Props.Number(packet.MessageExpiry, 0) != 3 || w.Stats().Retained != 0 {
		t.Errorf("%+v, and %d retained", got, w.Stats().Retained)
	}
}

func TestRetainedMessagesAndTheirLimit(t *testing.T) {
	w := newWorld(t, func(l *Limits) { l.RetainedMessages = 2 })
	pub := w.join("p", 0, "")
	for _, m := range [][2]string{{"r/2", "old"}, {"r/1", "a"}, {"r/2", "b"}, {"r/3", "c"}} {
		pub.retain(m[0], m[1])
	}
	pub.expect("puback#1, puback#1, puback#1, puback#1 (quota exceeded)")
	w.crash()
	sub := w.join("s", 0, "")
	sub.subscribe("r/#", 0)
	sub.expect("suback#1, message a retained, message b retained")
	sub.subscribe("r/#", packet.RetainedIfNew|packet.NoLocal)
	sub.retain("r/1", "")
	sub.subscribe("r/+", 0)
	sub.expect("suback#1, puback#1, suback#1, message b retained")
}

func TestCostlyPacketsTakeTurnsWithOtherClients(t *testing.T) {
	w := newWorld(t)
	c := w.join("c", 0, "")
	for i := range 1000 {
		c.retain(fmt.Sprint("r/", i), "x")
	}
	one := (&packet.Packet{Type: packet.Subscribe, ID: 1, Filters: []packet.Filter{{Text: "+/none"}}}).Append(nil, packet.V5)
	stream, turns := bytes.Repeat(one, 200), 0
	for used, more := 0, true; more; turns++ {
		used, more = c.Receive(stream)
		stream = stream[used:]
	}
	if turns < 4 || len(stream) > 0 {
		t.Error(turns, "turns leave", len(stream), "bytes")
	}
}

func TestAFullQueueCostsOnlyItsOwner(t *testing.T) {
	w := newWorld(t, func(l *Limits) { l.QueueMessages = 2 })
	slow, quick, pub := w.join("slow", 1, "t"), w.join("quick", 0, "t"), w.join("p", 0, "")
	for _, text := range []string{"a", "b", "c"} {
		pub.publish("t", text, 1, 1)
	}
	quick.expect("message a, message b, message c")
	slow.expect("message a#1, message b#2")
	quick.Close(nil)
	pub.publish("t", "d", 1, 2)
	pub.expect("puback#1, puback#1, puback#1, puback#2 (quota exceeded)")
	if n := w.Stats().Drops[DropQueueFull]; n != 2 {
		t.Error(n, "drops are counted")
	}
}

func TestSubscribersShareALargePayload(t *testing.T) {
	w := newWorld(t)
	pub, large := w.join("p", 0, ""), strings.Repeat("x", highWater+1)
	var subs []*peer
	for i := range 100 {
		subs = append(subs, w.join(fmt.Sprint(i), packet.Options(i%2), "t"))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	pub.publish("t", large, 1, 1)
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 25*highWater {
		t.Error(after.TotalAlloc-before.TotalAlloc, "bytes were allocated")
	}
	pub.publish("t", "small", 0, 0)
	for i, sub := range subs {
		sub.say(packet.Packet{Type: packet.Pingreq})
		sub.expect("message " + large + []string{"", "#1"}[i%2] + ", pingresp, message small")
	}
}

func TestASharedSubscriptionPassesOverMembersThatHaveGone(t *testing.T) {
	w := newWorld(t)
	w.join("away", 1, "$share/g/t", persistent).Close(nil)
	a, b, pub := w.join("a", 1, "$share/g/t"), w.join("b", 1, "$share/g/t"), w.join("p", 0, "")
	for _, text := range []string{"1", "2", "3"} {
		pub.publish("t", text, 1, 1)
	}
	a.expect("message 1#1, message 3#2")
	a.ack(packet.Puback, 1)
	a.Close(nil)
	b.expect("message 2#1, message 3#2")
}

func TestLimitsAndRefusals(t *testing.T) {
	w := newWorld(t, func(l *Limits) { l.Connections, l.Subscriptions, l.Inflight, l.PacketBytes = 2, 1, 1, 200 })
	ann := w.login(packet.Login{ClientID: "a", User: "ann"})
	w.login(packet.Login{ClientID: "a", User: "bob"}).expect("connack (client id not valid)")
	second := w.login(packet.Login{ClientID: "a", User: "ann"})
	ann.expect("connack, disconnect (session taken over)")
	c := w.join("c", 0, "t")
	w.login(packet.Login{ClientID: "third"}).expect("connack (quota exceeded)")
	c.subscribe("u", 0)
	c.publish("$SYS/x", "", 1, 1)
	c.publish("u", "", 2, 2)
	c.publish("u", "", 2, 3)
	c.expect("suback#1 [quota exceeded], puback#1 (not authorized), pubrec#2, disconnect (receive maximum exceeded)")
	second.publish("t", strings.Repeat("x", 200), 0, 0)
	second.expect("connack, disconnect (packet too large)")
}

func TestAccessIsCheckedForEachMessage(t *testing.T) {
	w := newWorld(t)
	w.join("s", 1, "#", persistent).Close(nil)
	pub := w.join("p", 0, "")
	pub.publish("secret", "queued", 1, 1)
	pub.retain("secret", "kept")
	w.SetPolicy(Policy{Limits: DefaultLimits(), Allow: func(who Client, _ Action, name string) bool { return who.ID == "p" || name != "secret" }})
	sub := w.login(packet.Login{ClientID: "s"}, persistent)
	sub.subscribe("+", 1)
	pub.publish("secret", "live", 1, 1)
	pub.publish("open", "hello", 0, 0)
	sub.publish("secret", "", 1, 1)
	sub.expect("connack resumed, suback#1, message hello, puback#1 (not authorized)")
}

func TestAliasesAndTheClientsPacketSize(t *testing.T) {
	w := newWorld(t)
	sub, pub := w.join("s", 1, "#", number(packet.AliasMaximum, 1), number(packet.MaximumPacketSize, 40)), w.join("p", 0, "")
	pub.publish("a", strings.Repeat("x", 40), 1, 1, number(packet.TopicAlias, 3))
	pub.publish("", "", 0, 0, number(packet.TopicAlias, 3))
	pub.publish("a", "", 0, 0)
	pub.publish("b", "", 0, 0)
	var got []any
	for _, p := range sub.read() {
		got = append(got, p.Topic, int(p.Props.Number(packet.TopicAlias, 0)))
	}
	if !reflect.DeepEqual(got, []any{"a", 1, "", 1, "b", 0}) || w.Stats().Queued != 0 {
		t.Error(got, w.Stats())
	}
}

func TestAnInboxKeepsItsMessagesAndNeverGetsItsOwn(t *testing.T) {
	w := newWorld(t)
	options := InboxOptions{Name: "in", Filters: []string{"#"}, Store: true, StoreAll: true}
	w.OpenInbox(options)
	for _, m := range []*Message{{Topic: "a"}, {Topic: "own", Path: []string{"in", "other"}}, {Topic: "b"}} {
		if _, err := w.Publish(m); err != nil {
			t.Fatal(err)
		}
	}
	w.Done("in", 1)
	w.KeepInboxes(func(string) bool { return false })
	w.commit()
	w.crash()
	w.OpenInbox(options)
	if got := w.Peek("in", 9); len(got) != 1 || got[0].Topic != "b" {
		t.Errorf("%+v", got)
	}
}

// FuzzSessions plays any mix of steps. Whatever they are, the disk must load, and nothing may be left at the end.
func FuzzSessions(f *testing.F) {
	f.Add([]byte{0, 1, 1, 7, 0, 3, 2, 8, 2, 17, 3, 4, 4, 1, 5, 0, 6, 0, 0, 1, 3, 13, 2, 44, 1, 11, 2, 5})
	f.Add([]byte("\x00\x01\x07\x02\xc0\x00"))
	f.Fuzz(func(t *testing.T, steps []byte) {
		w := newWorld(t, func(l *Limits) { l.Inflight, l.QueueMessages = 2, 5 })
		peers := []*peer{w.join("0", 2, "#", persistent), w.join("1", 1, "$share/g/a", persistent), w.join("2", 2, "$share/g/a")}
		for ; len(steps) > 1; steps = steps[2:] {
			who, n := steps[1]%3, steps[1]/3
			switch p := peers[who]; steps[0] % 8 {
			case 0:
				will := &packet.Packet{Topic: "a", QoS: 1, Props: packet.Properties{number(packet.WillDelay, uint32(n%2))}}
				peers[who] = w.login(packet.Login{ClientID: string('0' + who), CleanStart: n%5 == 4, Will: will}, number(packet.SessionExpiry, uint32(n%3)))
			case 1:
				p.subscribe([]string{"a", "#", "$share/g/a", "$SYS/#"}[n%4], packet.Options(n%3))
			case 2:
				p.publish("a", "x", n%3, uint16(n%4+1), number(packet.MessageExpiry, uint32(n%5)))
			case 3:
				p.ack(packet.Puback+packet.Type(n%4), uint16(n/4%4+1))
			case 4:
				p.Close(nil)
			case 5:
				w.wait(1)
			case 6:
				for _, p := range peers {
					p.phase = closed
					p.ahead, p.out = nil, nil
				}
				w.crash()
			case 7:
				p.Receive(steps[2:])
			}
			peers[who].read()
		}
		for _, id := range w.ClientIDs() {
			w.Remove(id)
		}
		w.commit()
		stats, disk := w.Stats(), w.disk
		if stats.Queued|stats.QueuedBytes|stats.Subscriptions|stats.Connections|stats.Sessions != 0 ||
			len(disk.Sessions)+len(disk.Subscriptions)+len(disk.Receipts)+len(disk.Messages)+len(disk.Deliveries) != 0 {
			t.Fatalf("left over: %+v, and on disk %+v", stats, disk)
		}
	})
}

func TestTheWillOfACleanSessionOutlastsACrash(t *testing.T) {
	w := newWorld(t)
	w.join("w", 1, "will", persistent)
	c := w.login(packet.Login{ClientID: "c", Will: &packet.Packet{Topic: "will", Payload: []byte("gone"), QoS: 1}})
	c.expect("connack")
	if c.subscribe("t", 1); w.Backlog() > 0 {
		t.Error("more than its will is stored")
	}
	w.crash()
	w.wait(0)
	w.login(packet.Login{ClientID: "w"}, persistent).expect("connack resumed, message gone#1")
	w.login(packet.Login{ClientID: "c"}).expect("connack")
}

func TestAllQueuesHaveACeilingAndCountAMessageOnce(t *testing.T) {
	const limit = 1 << 20
	w := newWorld(t, func(l *Limits) { l.AllQueueBytes = limit })
	pub, large := w.join("p", 0, ""), strings.Repeat("x", 100_000)
	var subs []*peer
	for i := range 100 {
		subs = append(subs, w.join(fmt.Sprint(i), packet.Options(i%2), "all"))
		subs[i].subscribe(fmt.Sprint(i), packet.Options(i%2))
		subs[i].read()
	}
	pub.publish("all", large, 0, 0)
	for _, sub := range subs {
		sub.expect("message " + large)
	}
	if stats := w.Stats(); stats.QueuedBytes != 0 {
		t.Fatal("once all is sent:", stats)
	}
	for i := range subs {
		pub.publish(fmt.Sprint(i), large, 1, 1)
	}
	if stats := w.Stats(); stats.Drops[DropQueueFull] < 85 || stats.QueuedBytes > limit*5/4+2*len(large) {
		t.Fatal("while nobody reads:", stats)
	}
	for _, sub := range subs {
		sub.Close(nil)
	}
	if stats := w.Stats(); stats.QueuedBytes != 0 {
		t.Fatal("once all have gone:", stats)
	}
}
