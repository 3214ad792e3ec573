package ops_test

import (
	"bytes"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
)

// A tap is a plain socket on loopback, which stands between the two ends of a
// udp topic. Whatever it passes on comes from one address.
type tap struct {
	s    *scene
	conn *net.UDPConn
}

func (s *scene) tap() *tap {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(opstest.Loopback)})
	s.ok(err)
	s.Cleanup(func() { _ = conn.Close() })
	s.ok(conn.SetReadBuffer(4 * megabytes))
	return &tap{s, conn}
}

// options are those of a publisher that sends to the tap.
func (t *tap) options(name string) *ops.PublisherOptions {
	return &ops.PublisherOptions{Name: name, Address: t.conn.LocalAddr().String()}
}

// take returns the next n datagrams.
func (t *tap) take(n int) (datagrams [][]byte) {
	t.s.Helper()
	t.s.ok(t.conn.SetReadDeadline(time.Now().Add(opstest.Patience)))
	buf := make([]byte, 1<<16)
	for range n {
		size, err := t.conn.Read(buf)
		t.s.ok(err)
		datagrams = append(datagrams, bytes.Clone(buf[:size]))
	}
	return datagrams
}

func (t *tap) send(to netip.AddrPort, datagrams ...[]byte) {
	t.s.Helper()
	for _, d := range datagrams {
		t.s.ok(errorOf(t.conn.WriteToUDPAddrPort(d, to)))
	}
}

// forward passes the datagrams that keep lets through to a subscriber, and its
// answers back to the newest publisher.
func (t *tap) forward(subscriber netip.AddrPort, keep func(datagram []byte) bool) {
	var running sync.WaitGroup
	running.Go(func() {
		var publisher netip.AddrPort
		buf := make([]byte, 1<<16)
		for {
			n, from, err := t.conn.ReadFromUDPAddrPort(buf)
			if err != nil {
				return
			}
			to := publisher
			if !isFeedback(buf[:n]) {
				publisher, to = from, subscriber
			}
			if keep == nil || keep(buf[:n]) {
				_, _ = t.conn.WriteToUDPAddrPort(buf[:n], to) // a failure is one more loss
			}
		}
	})
	t.s.Cleanup(func() {
		_ = t.conn.Close()
		running.Wait()
	})
}

// frameKind returns the kind of a datagram of the stream protocol, or else 0.
func frameKind(datagram []byte) byte {
	if len(datagram) > 4 && bytes.HasPrefix(datagram, []byte("\xc0OS")) {
		return datagram[4]
	}
	return 0
}

func isDataFrame(datagram []byte) bool { return frameKind(datagram) == 1 }
func isFeedback(datagram []byte) bool  { return frameKind(datagram) >= 5 }
