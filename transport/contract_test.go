package transport

import (
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
)

// A rig is a publisher with two subscribers that are ready to hear it.
type rig struct {
	pub  Conn
	subs [2]Conn
}

type kind struct {
	name     string
	portable bool
	open     func(n testNetwork) rig
}

func kinds() []kind {
	return []kind{
		{"multicast", false, multicastRig}, {"multicast-portable", true, multicastRig},
		{"udp", false, udpRig}, {"udp-portable", true, udpRig},
		{"tcp", false, tcpRig}, {"inprocess", false, hubRig},
	}
}

func multicastRig(n testNetwork) (r rig) {
	group := n.freeGroup()
	for i := range r.subs {
		r.subs[i] = n.must(n.JoinGroup(group, loopback))
	}
	r.pub = n.must(n.OpenUDP(anyPort, to(group), loopback))
	return r
}

func udpRig(n testNetwork) (r rig) {
	for i := range r.subs {
		r.subs[i] = n.must(n.OpenUDP(anyPort, nil, loopback))
	}
	r.pub = n.must(n.OpenUDP(anyPort, to(r.subs[0].Info().Local, r.subs[1].Info().Local), loopback))
	return r
}

func tcpRig(n testNetwork) (r rig) {
	r.pub = n.must(n.ListenTCP(anyPort, loopback))
	for i := range r.subs {
		r.subs[i] = n.must(n.DialTCP(to(r.pub.Info().Local), loopback))
	}
	awaitPeers(n.t, r.pub, len(r.subs))
	return r
}

func hubRig(testNetwork) rig {
	h := NewHub()
	return rig{h.Open("topic", false), [2]Conn{h.Open("topic", true), h.Open("topic", true)}}
}

func (r rig) all() []Conn { return []Conn{r.pub, r.subs[0], r.subs[1]} }

// contract runs test on every transport.
func contract(t *testing.T, test func(t *testing.T, r rig)) {
	for _, k := range kinds() {
		t.Run(k.name, func(t *testing.T) { test(t, k.open(newNetwork(t, k.portable))) })
	}
}

func TestDatagramsArriveWholeAndInOrder(t *testing.T) {
	shortTail := numbered(5, 100)
	shortTail.Data = shortTail.Data[:450]
	var singles []Packet
	for size := 2; size < 100; size++ {
		singles = append(singles, Packet{Data: numbered(1, size).Data})
	}
	contract(t, func(t *testing.T, r rig) {
		for _, packets := range [][]Packet{
			{{Data: []byte("hi")}},
			{numbered(1, 60000)},
			{numbered(2, 60000)},
			{numbered(200, 16)},  // more datagrams than one offloaded packet holds
			{numbered(60, 1400)}, // more bytes
			{shortTail, {Data: []byte("size beyond the data"), Size: 1000}, shortTail},
			singles,
		} {
			check(t, r.pub.Send(packets))
			for _, sub := range r.subs {
				expect(t, sub, packets...)
			}
		}
	})
}

func TestSourceIsThePublishersAddress(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		data := []byte("hello")
		check(t, r.pub.Send([]Packet{{Data: data}}))
		clear(data) // Send keeps none of it
		info := r.pub.Info()
		if from := hear(t, r.subs[0], "hello"); from != info.Local || !from.Addr().IsLoopback() || from.Port() == 0 {
			t.Errorf("heard from %v, but the publisher is %v", from, info.Local)
		}
		if info.MaxDatagram < 1400 || info.Peers == 0 {
			t.Errorf("Info is %+v", info)
		}
	})
}

func TestReceiveWithoutWaiting(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		check(t, r.pub.Send(nil))
		for _, c := range r.all() {
			if packets, err := c.Receive(false); len(packets) != 0 || err != nil {
				t.Fatalf("an idle Conn returned %v, %v", packets, err)
			}
		}
		say(t, r.pub, "polled", anyPort)
		eventually(t, "the datagram", func() bool {
			packets, err := r.subs[0].Receive(false)
			check(t, err)
			return len(packets) == 1 && string(packets[0].Data) == "polled"
		})
	})
}

func TestPacketsLastUntilTheNextReceive(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		say(t, r.pub, "first", anyPort)
		held, err := r.subs[0].Receive(true)
		check(t, err)
		hear(t, r.subs[1], "first")
		for range 5 {
			say(t, r.pub, "later", anyPort)
			hear(t, r.subs[1], "later")
		}
		if string(held[0].Data) != "first" {
			t.Errorf("the packet became %q", held[0].Data)
		}
	})
}

func TestInterrupt(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		for _, c := range r.all() {
			c.Interrupt()
			c.Interrupt()
			_, err := c.Receive(false) // leaves it for a call that waits
			check(t, err)
			wantIs(t, waiting(t, c)(), ErrInterrupted)
			for i := range 200 { // meet Receive at every stage
				result := waiting(t, c)
				Pause(time.Duration(i%20) * 5 * time.Microsecond)
				c.Interrupt()
				wantIs(t, result(), ErrInterrupted)
			}
		}
		result := waiting(t, r.subs[0])
		say(t, r.pub, "no interrupt is left over", anyPort)
		check(t, result())
	})
}

func TestEveryDatagramWakesItsReceiver(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		check(t, r.subs[1].Close())
		for i := range 500 {
			if i%3 == 0 {
				_, err := r.subs[0].Receive(false)
				check(t, err)
			}
			result := waiting(t, r.subs[0])
			if i%2 == 0 {
				runtime.Gosched()
			}
			say(t, r.pub, "wake", anyPort)
			check(t, result())
		}
	})
}

func TestClose(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		for _, c := range []Conn{r.subs[0], r.subs[1], r.pub} {
			result := waiting(t, c)
			Pause(time.Millisecond)
			check(t, c.Close())
			wantIs(t, result(), net.ErrClosed)
			check(t, c.Close())
			_, err := c.Receive(false)
			wantIs(t, err, net.ErrClosed)
			c.Interrupt()
			c.SetPeers(nil)
			c.Info()
		}
		wantIs(t, r.pub.Send([]Packet{numbered(1, 10)}), net.ErrClosed)
	})
}

func TestWhatWasSentBeforeCloseArrives(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		last := numbered(50, 1000)
		check(t, r.pub.Send([]Packet{last}))
		closed := inBackground(t, r.pub.Close)
		if _, tcp := r.pub.(*tcpServer); tcp {
			check(t, closed())
			expect(t, r.subs[0], last, Packet{})
			return
		}
		expect(t, r.subs[0], last)
		check(t, closed())
	})
}

func TestCloseInFullFlow(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		var users sync.WaitGroup
		for range 2 {
			users.Go(func() {
				packets := []Packet{numbered(20, 100)}
				for !errors.Is(r.pub.Send(packets), net.ErrClosed) {
					r.pub.Info()
				}
			})
		}
		var readers sync.WaitGroup
		for _, sub := range r.subs {
			readers.Go(func() {
				for reads := 0; ; reads++ {
					if _, err := sub.Receive(true); err != nil {
						return
					}
					if reads == 20 {
						discard(sub) // from inside its own read loop
					}
				}
			})
		}
		check(t, inBackground(t, func() error {
			readers.Wait()
			defer users.Wait()
			return r.pub.Close()
		})())
	})
}

func TestNoDescriptorIsLeft(t *testing.T) {
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		if err != nil {
			t.Skipf("cannot count descriptors: %v", err)
		}
		return len(entries)
	}
	useAll := func() {
		for _, k := range kinds() {
			n := newNetwork(t, k.portable)
			r := k.open(n)
			say(t, r.pub, "hello", anyPort)
			hear(t, r.subs[0], "hello")
			n.Close()
			_, err := n.OpenUDP(anyPort, nil, loopback)
			wantIs(t, err, net.ErrClosed)
		}
	}
	useAll() // the runtime's poller stays
	before := descriptors()
	useAll()
	if after := descriptors(); after > before {
		t.Errorf("%d descriptors became %d", before, after)
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	contract(t, func(t *testing.T, r rig) {
		for _, p := range []Packet{numbered(1, 100), numbered(10, 100)} {
			packets := []Packet{p}
			exchange := func() {
				check(t, r.pub.Send(packets))
				for _, sub := range r.subs {
					for left := len(p.Data); left > 0; sub.Info() {
						got, err := sub.Receive(true)
						check(t, err)
						for _, q := range got {
							left -= len(q.Data)
						}
					}
				}
			}
			if allocs := testing.AllocsPerRun(500, exchange); allocs > 0 {
				t.Errorf("%v allocations for each exchange", allocs)
			}
		}
	})
}
