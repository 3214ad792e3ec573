package transport

import (
	"net"
	"testing"
	"testing/synctest"
)

func TestHubKeepsNamesApartAndDeliversToAddresses(t *testing.T) {
	h := NewHub()
	pub, sub, other := h.Open("a", false), h.Open("a", true), h.Open("b", true)
	say(t, pub, "question", anyPort)
	say(t, other, "answer", hear(t, sub, "question"))
	say(t, other, "to itself", anyPort)
	hear(t, pub, "answer")
	hear(t, other, "to itself")
}

func TestHubHoldsSendersBack(t *testing.T) {
	flood := numbered(5000, 1000)
	for name, release := range map[string]func(t *testing.T, pub, sub Conn) error{
		"until it is read":          func(t *testing.T, _, sub Conn) error { expect(t, sub, flood); return nil },
		"until the receiver closes": func(_ *testing.T, _, sub Conn) error { return sub.Close() },
		"until the sender closes":   func(_ *testing.T, pub, _ Conn) error { discard(pub); return net.ErrClosed },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := NewHub()
				pub, sub := h.Open("a", false), h.Open("a", true)
				sent := make(chan error, 1)
				go func() { sent <- pub.Send([]Packet{flood}) }()
				if synctest.Wait(); len(sent) > 0 {
					t.Fatal("the hub took 5 MB with nobody reading")
				}
				want := release(t, pub, sub)
				wantIs(t, <-sent, want)
			})
		})
	}
}
