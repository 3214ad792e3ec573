package transport

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/netns"
)

var testGroup = at("239.77.0.1:7000")

// A lan is the test's own namespace, 10.9.0.1, and another, 10.9.0.2, joined by eth0.
type lan struct {
	testNetwork
	here, there *netns.Namespace
}

func onLAN(t *testing.T, portable bool, test func(l lan)) {
	t.Parallel()
	netns.Run(t, func(here *netns.Namespace) {
		l := lan{newNetwork(t, portable), here, netns.New(t)}
		netns.Veth(here, "eth0", "10.9.0.1/24", l.there, "eth0", "10.9.0.2/24")
		test(l)
	})
}

// remote opens a Conn in the other namespace.
func (l lan) remote(open func(*Network, Options) (Conn, error)) (c Conn) {
	l.there.Do(func() { c = l.must(open(newNetwork(l.t, l.portable).Network, on("10.9.0.2"))) })
	return c
}

func join(n *Network, o Options) (Conn, error)    { return n.JoinGroup(testGroup, o) }
func publish(n *Network, o Options) (Conn, error) { return n.OpenUDP(anyPort, to(testGroup), o) }
func unicast(n *Network, o Options) (Conn, error) { return n.OpenUDP(anyPort, nil, o) }

// awaitDelivery repeats text, whatever Send makes of it, until sub hears it.
func awaitDelivery(t *testing.T, pub, sub Conn, text string) {
	t.Helper()
	eventually(t, text, func() bool {
		_ = pub.Send([]Packet{{Data: []byte(text)}})
		packets, err := sub.Receive(false)
		check(t, err)
		return len(packets) > 0 && string(packets[len(packets)-1].Data) == text
	})
}

func TestInterfaceChoice(t *testing.T) {
	t.Parallel()
	netns.Run(t, func(here *netns.Namespace) {
		chosen := func(want string) {
			t.Helper()
			n := newNetwork(t, false)
			sub, pub := n.must(join(n.Network, on(""))), n.must(publish(n.Network, on("0.0.0.0")))
			say(t, pub, "hello", anyPort)
			if from := hear(t, sub, "hello"); from != pub.Info().Local || n.book.count(want+" "+from.Addr().String()) != 1 {
				t.Fatalf("heard %v from %v, and want %s logged once in:\n%s", from, pub.Info().Local, want, n.book)
			}
			n.Close()
		}
		there := netns.New(t)
		chosen("lo")
		netns.Veth(here, "docker0", "172.17.0.1/16", there, "a", "")
		netns.Veth(here, "tun0", "10.8.0.1/24", there, "b", "")
		netns.Veth(here, "eth0", "10.7.0.1/24", there, "c", "")
		here.IP("link set eth0 down")
		chosen("lo")
		netns.Veth(here, "eth1", "10.9.0.1/24", there, "d", "")
		netns.Veth(here, "virbr0", "10.6.0.1/24", there, "e", "")
		chosen("eth1")
		here.IP("route add default dev tun0")
		chosen("tun0")
		here.IP("route add 224.0.0.0/4 dev lo")
		chosen("lo")
		here.IP("route add 239.77.0.0/16 dev docker0")
		chosen("docker0")
	})
}

func TestUnmatchedInterfaceListsTheCandidates(t *testing.T) {
	onLAN(t, false, func(l lan) {
		for _, text := range []string{"10.9.0.2", "10.9.1.0/24"} {
			_, err := join(l.Network, on(text))
			wantError(t, err, text, "lo 127.0.0.1/8", "eth0 10.9.0.1/24")
		}
	})
}

func TestLoopbackStaysOnLoopback(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		onLAN(t, portable, func(l lan) {
			sub, pub := l.must(join(l.Network, loopback)), l.must(publish(l.Network, loopback))
			say(t, pub, "with no route", anyPort) // and lo has no MULTICAST flag
			hear(t, sub, "with no route")

			l.here.IP("route add 224.0.0.0/4 dev eth0")
			lanSub, farSub, farPub := l.must(join(l.Network, on("10.9.0.1"))), l.remote(join), l.remote(publish)
			say(t, pub, "private", anyPort)
			hear(t, sub, "private")
			say(t, farPub, "public", anyPort)
			hear(t, lanSub, "public")
			hear(t, farSub, "public")
			say(t, pub, "private again", anyPort)
			hear(t, sub, "private again")

			far, near := farPub.Info().Local, at("10.9.0.1:7001")
			refused := func(_ Conn, err error) { t.Helper(); wantError(t, err, "loopback") }
			refused(nil, pub.Send([]Packet{{Data: []byte("no"), Addr: far}}))
			refused(l.OpenUDP(anyPort, to(far), loopback))
			refused(l.OpenUDP(near, nil, loopback))
			refused(l.ListenTCP(near, loopback))
			refused(l.DialTCP(to(far), loopback))
			pub.SetPeers(to(far, pub.Info().Local))
			awaitPeers(t, pub, 1)
			l.must(l.ListenTCP(at("0.0.0.0:7002"), loopback))
			l.must(l.OpenUDP(at("0.0.0.0:7002"), nil, loopback))
			if sockets := l.here.Exec("ss", "-Hnltu", "sport = 7002"); strings.Count(sockets, "127.0.0.1:7002") != 2 {
				t.Errorf("listening on:\n%s", sockets)
			}
		})
	})
}

func TestUnicastFollowsTheRoutingTable(t *testing.T) {
	onLAN(t, false, func(l lan) {
		netns.Veth(l.here, "eth1", "10.8.0.1/24", l.there, "eth1", "10.8.0.2/24")
		near, far := l.must(unicast(l.Network, on(""))), l.remote(unicast)
		say(t, far, "to the announced address", near.Info().Local)
		hear(t, near, "to the announced address")
		var other Conn
		l.there.Do(func() { other = l.must(unicast(newNetwork(t, false).Network, on("10.8.0.2"))) })
		say(t, near, "by the other link", other.Info().Local)
		if from := hear(t, other, "by the other link"); from.Addr() != netip.MustParseAddr("10.8.0.1") {
			t.Errorf("it came from %v", from)
		}
	})
}

func TestLinksThatGoAndComeBack(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		onLAN(t, portable, func(l lan) {
			o := on("10.9.0.0/24")
			pub, sub, server := l.must(publish(l.Network, o)), l.must(join(l.Network, o)), l.must(l.ListenTCP(anyPort, o))
			port := pub.Info().Local.Port()
			idle := waiting(t, pub)
			delivers := func(when string) {
				t.Helper()
				farSub, farPub := l.remote(join), l.remote(publish)
				awaitDelivery(t, pub, farSub, "out "+when)
				awaitDelivery(t, farPub, sub, "in "+when)
			}
			delivers("at first")
			l.here.IP("link set eth0 down")
			awaitLog(t, l.testNetwork, "(down)")
			l.here.IP("link set eth0 up")
			delivers("after down and up")
			l.here.IP("link delete eth0")
			awaitLog(t, l.testNetwork, "gone")
			netns.Veth(l.here, "eth0", "10.9.0.1/24", l.there, "eth0", "10.9.0.2/24")
			delivers("on a new link")
			l.here.IP("address flush dev eth0", "address add 10.9.0.7/24 dev eth0", "link set eth0 mtu 1300")
			delivers("at a new address")

			moved := netip.AddrPortFrom(netip.MustParseAddr("10.9.0.7"), port)
			eventually(t, "Info to follow", func() bool {
				return pub.Info().Local == moved && pub.Info().MaxDatagram == 1272 && server.Info().Local.Addr() == moved.Addr()
			})
			l.there.Do(func() { rawClient(t, server) })
			say(t, l.remote(unicast), "to the Receive that waited all along", moved)
			check(t, idle())
			l.here.IP("link set eth0 down")
			check(t, inBackground(t, pub.Close)())
		})
	})
}

func TestAutomaticChoiceMovesToALinkThatAppears(t *testing.T) {
	t.Parallel()
	netns.Run(t, func(here *netns.Namespace) {
		l := lan{newNetwork(t, false), here, netns.New(t)}
		pub, sub := l.must(publish(l.Network, on(""))), l.must(join(l.Network, on("")))
		netns.Veth(here, "eth0", "10.9.0.1/24", l.there, "eth0", "10.9.0.2/24")
		awaitDelivery(t, pub, l.remote(join), "out")
		awaitDelivery(t, l.remote(publish), sub, "in")
	})
}

func TestBatchesSurviveWhatOffloadCannotDo(t *testing.T) {
	onLAN(t, false, func(l lan) {
		pub, sub := l.must(publish(l.Network, on("10.9.0.1"))), l.remote(join)
		delivers := func(packets ...Packet) {
			t.Helper()
			check(t, pub.Send(packets))
			say(t, pub, "end", anyPort) // shows up a datagram sent twice
			expect(t, sub, append(packets, Packet{Data: []byte("end")})...)
		}
		small, large := numbered(5, 100), numbered(20, 1400)
		delivers(small, large, numbered(3, 4000), small)
		// A route's MTU is one that the Conn never learns.
		l.here.IP("route add 224.0.0.0/4 dev eth0 mtu 1000")
		delivers(small, large, small)
		l.here.IP("route delete 224.0.0.0/4", "link set eth0 mtu 1200")
		delivers(small, large, small)
		l.here.IP("link set eth0 mtu 1500")
		l.here.Exec("ethtool", "-K", "eth0", "tx", "off") // older kernels then answer EIO
		delivers(small, large, small)
	})
}

func TestOneBadPeerDoesNotStopTheOthers(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		onLAN(t, portable, func(l lan) {
			filtered, closed, good := l.remote(unicast), l.remote(unicast), l.remote(unicast)
			check(t, closed.Close())
			_, port, _ := strings.Cut(filtered.Info().Local.String(), ":")
			l.here.Nft("add table ip t; add chain ip t out { type filter hook output priority 0; }; add rule ip t out udp dport " + port + " drop")
			pub := l.must(l.OpenUDP(anyPort, to(filtered.Info().Local, closed.Info().Local, good.Info().Local), on("")))
			for _, p := range []Packet{numbered(1, 100), numbered(10, 100), numbered(10, 100)} {
				wantError(t, pub.Send([]Packet{p, p}), filtered.Info().Local.String())
				expect(t, good, p, p)
			}
		})
	})
}

// Up to 208 KiB for each host that does not answer ARP wait in the sender's
// buffer. The largest that a stock Linux grants has room for one such host.
func TestSilentHostDoesNotStopTheOthers(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		onLAN(t, portable, func(l lan) {
			good := l.remote(unicast)
			o := on("")
			o.SendBuffer = 208 << 10
			pub := l.must(l.OpenUDP(anyPort, to(at("10.9.0.3:7000"), good.Info().Local), o))
			for range 100 {
				p := numbered(20, 1000)
				check(t, pub.Send([]Packet{p}))
				expect(t, good, p)
			}
		})
	})
}

func TestFullSendBufferWaits(t *testing.T) {
	bothPaths(t, func(t *testing.T, portable bool) {
		onLAN(t, portable, func(l lan) {
			o := on("10.9.0.1")
			o.SendBuffer = 8 << 10
			pub, sub := l.must(publish(l.Network, o)), l.remote(join)
			throttle := func(rate string) {
				l.here.Exec("tc", strings.Fields("qdisc replace dev eth0 root tbf burst 2000 limit 10000000 rate "+rate)...)
			}
			throttle("20mbit")
			data := numbered(150, 1000)
			check(t, pub.Send([]Packet{data}))
			expect(t, sub, data)
			throttle("800bit")
			wantIs(t, pub.Send([]Packet{data}), errSendBufferFull)
			sent := inBackground(t, func() (err error) {
				for !errors.Is(err, net.ErrClosed) {
					err = pub.Send([]Packet{data})
				}
				return nil
			})
			Pause(10 * time.Millisecond)
			check(t, pub.Close())
			check(t, sent())
		})
	})
}

func TestKernelDropsAreCounted(t *testing.T) {
	onLAN(t, false, func(l lan) {
		o := loopback
		o.ReceiveBuffer = 16 << 10
		sub, pub := l.must(join(l.Network, o)), l.must(publish(l.Network, loopback))
		for _, p := range []Packet{numbered(1, 1000), numbered(4, 1000)} {
			const sends = 100
			before, arrived := sub.Info().Drops, 0
			for range sends {
				check(t, pub.Send([]Packet{p}))
			}
			for more := true; more; {
				packets, err := sub.Receive(false)
				check(t, err)
				arrived, more = arrived+len(packets), len(packets) > 0
			}
			check(t, pub.Send([]Packet{p}))
			expect(t, sub, p)
			// A batch counts as one drop, or as many on some kernels.
			lost := uint64(sends - arrived)
			if drops := sub.Info().Drops - before; lost == 0 || drops < lost || drops > lost*uint64(len(p.Data)/p.Size) {
				t.Errorf("%d packets were lost, and %d drops counted", lost, drops)
			} else {
				t.Logf("%d packets were lost, and %d drops counted", lost, drops)
			}
		}
	})
}
