package transport

import (
	"net/netip"
	"runtime"
	"testing"
)

func TestRepliesReachTheSender(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		n := newNetwork(t, portable)
		r := multicastRig(n)
		say(t, r.pub, "question", anyPort)
		asker := hear(t, r.subs[0], "question")
		say(t, n.must(n.OpenUDP(anyPort, to(r.subs[0].Info().Local), loopback)), "for you alone", asker)
		hear(t, r.pub, "for you alone")
		say(t, r.pub, "", anyPort)
		hear(t, r.subs[0], "")
	})
}

func TestSetPeers(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		r := udpRig(newNetwork(t, portable))
		first, second := r.subs[0].Info().Local, r.subs[1].Info().Local
		r.pub.SetPeers(nil)
		say(t, r.pub, "nobody", anyPort)
		r.pub.SetPeers(to(second, second))
		say(t, r.pub, "second", anyPort)
		say(t, r.pub, "first", first)
		hear(t, r.subs[0], "first")
		hear(t, r.subs[1], "second")
		awaitPeers(t, r.pub, 1)
	})
}

func TestOversizedDatagramCostsOnlyItself(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		r := udpRig(newNetwork(t, portable))
		good := numbered(3, 50)
		wantError(t, r.pub.Send([]Packet{good, numbered(1, maxUDP+1), good}), r.subs[0].Info().Local.String())
		expect(t, r.subs[1], good, good)
	})
}

func TestTakenPortIsAnError(t *testing.T) {
	n := newNetwork(t, false)
	for _, open := range []func(netip.AddrPort) (Conn, error){
		func(local netip.AddrPort) (Conn, error) { return n.OpenUDP(local, nil, loopback) },
		func(local netip.AddrPort) (Conn, error) { return n.ListenTCP(local, loopback) },
	} {
		taken := n.must(open(anyPort)).Info().Local
		_, err := open(taken)
		wantError(t, err, taken.String())
	}
}

func TestGroupsOnOnePortStayApart(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		n := newNetwork(t, portable)
		group := n.freeGroup()
		var subs []Conn
		for range 100 { // Linux allows one socket 20
			subs = append(subs, n.must(n.JoinGroup(group, loopback)))
			group = netip.AddrPortFrom(group.Addr().Next(), group.Port())
		}
		pub := n.must(n.OpenUDP(anyPort, nil, loopback))
		for _, sub := range subs {
			say(t, pub, sub.Info().Local.String(), sub.Info().Local)
		}
		for _, sub := range subs {
			hear(t, sub, sub.Info().Local.String())
		}
	})
}

func TestClampedBufferWarnsOnce(t *testing.T) {
	n := newNetwork(t, false)
	o := loopback
	o.ReceiveBuffer = 1 << 30
	granted := n.must(n.OpenUDP(anyPort, nil, o)).Info().ReceiveBuffer
	if granted/bufferCharge >= maxBuffer {
		t.Skip("this system does not limit buffers")
	}
	if limit := n.ReceiveBufferLimit(o.ReceiveBuffer); limit != granted || n.book.String() != "" {
		t.Errorf("granted %d, predicted %d, and logged %q", granted, limit, n.book)
	}
	o.QuietBuffers = false
	n.must(n.OpenUDP(anyPort, nil, o))
	n.must(n.JoinGroup(n.freeGroup(), o))
	for _, words := range []string{"WARN", "wanted=1073741824 granted=", receiveBufferSetting} {
		if n.book.count(words) != 1 {
			t.Errorf("want %q once in:\n%s", words, n.book)
		}
	}
}

func TestQuietSocketsAreCheap(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the portable path keeps 64 KiB for each socket")
	}
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	const sockets = 200
	n, before := newNetwork(t, false), heap()
	for range sockets {
		c := n.must(n.OpenUDP(anyPort, nil, loopback))
		say(t, c, "feedback", c.Info().Local)
		hear(t, c, "feedback")
	}
	if each := (heap() - before) / sockets; each > 8<<10 {
		t.Errorf("each socket holds %d bytes", each)
	}
}
