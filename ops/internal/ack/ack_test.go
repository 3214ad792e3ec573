package ack_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/internal/ack"
)

const interval = 10 * time.Millisecond

var ada, bob = ack.Subscriber{Name: "ada"}, ack.Subscriber{Name: "bob"}

// settle polls until the latest message is settled, and tells how that went.
func settle(t *ack.Tracker) string {
	resends, failure, lost := 0, false, []ack.Subscriber(nil)
	for t.Due() != 0 {
		resend, failed, dead := t.Poll(t.Due())
		if resend {
			resends++
		}
		failure, lost = failure || failed, append(lost, dead...)
	}
	return fmt.Sprintf("acked %d, resent %d, failed %v, dead %d", t.Acked(), resends, failure, len(lost))
}

func TestHowAMessageIsSettled(t *testing.T) {
	for name, c := range map[string]struct {
		story func(*ack.Tracker)
		want  string
	}{
		"nobody listens": {func(*ack.Tracker) {}, "acked 0, resent 0, failed false, dead 0"},
		"all answer, one twice": {func(t *ack.Tracker) {
			t.Register(0, bob)
			t.Ack(0, ada, 7)
			t.Ack(0, ada, 7)
			t.Ack(0, bob, 7)
		}, "acked 2, resent 0, failed false, dead 0"},
		"one answers an older message": {func(t *ack.Tracker) {
			t.Ack(0, ada, 7)
			t.Ack(0, bob, 6)
		}, "acked 1, resent 3, failed true, dead 0"},
		"one leaves": {func(t *ack.Tracker) {
			t.Register(0, bob)
			t.Unregister(bob)
		}, "acked 0, resent 0, failed false, dead 0"},
		"a named one never comes": {func(t *ack.Tracker) {
			t.Names = []string{"ada", "bob"}
			t.Ack(0, ada, 7)
		}, "acked 1, resent 3, failed true, dead 0"},
		"a name is listed twice": {func(t *ack.Tracker) {
			t.Names = []string{"ada", "ada"}
			t.Ack(0, ada, 7)
		}, "acked 1, resent 0, failed false, dead 0"},
		"discovery knows of more": {func(t *ack.Tracker) {
			t.Announced = 2
			t.Ack(0, ada, 7)
		}, "acked 1, resent 3, failed true, dead 0"},
		"one has been silent through many messages": {func(t *ack.Tracker) {
			t.Register(0, bob)
			t.Sent(ack.Timeout/2, 8)
			t.Sent(ack.Timeout, 9)
			t.Ack(ack.Timeout, ada, 9)
		}, "acked 1, resent 0, failed true, dead 1"},
		"one has had nothing to answer for long": {func(t *ack.Tracker) {
			t.Ack(0, bob, 7)
			t.Sent(time.Hour, 8)
		}, "acked 0, resent 3, failed true, dead 0"},
	} {
		tracker := &ack.Tracker{Resends: 3, Interval: interval}
		tracker.Sent(0, 7)
		c.story(tracker)
		if got := settle(tracker); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyASubscriberThatLacksTheMessageIsSentItOnRegistering(t *testing.T) {
	tracker := ack.Tracker{Interval: interval}
	early := tracker.Register(0, ada)
	tracker.Sent(0, 0)
	tracker.Ack(0, ada, 0)
	if again, late := tracker.Register(0, ada), tracker.Register(0, bob); early || again || !late {
		t.Errorf("resend before any message: %v; to one that has it: %v; to a newcomer: %v", early, again, late)
	}
}

func TestSubscribersAreBounded(t *testing.T) {
	var tracker ack.Tracker
	for i := range 2 * ack.MaxSubscribers {
		tracker.Register(0, ack.Subscriber{Name: fmt.Sprint(i)})
	}
	if tracker.Known() != ack.MaxSubscribers {
		t.Errorf("it follows %d", tracker.Known())
	}
}
