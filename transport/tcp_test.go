package transport

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"
)

// rawClient connects to server with a plain socket.
func rawClient(t *testing.T, server Conn) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp4", server.Info().Local.String())
	check(t, err)
	t.Cleanup(func() { discard(conn) })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return conn
}

// rawServer listens with a plain socket.
func rawServer(t *testing.T) (addr netip.AddrPort, accept func() net.Conn) {
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at("127.0.0.1:0")))
	check(t, err)
	t.Cleanup(func() { discard(listener) })
	check(t, listener.SetDeadline(time.Now().Add(patience)))
	return addrPort(listener.Addr()), func() net.Conn {
		conn, err := listener.Accept()
		check(t, err)
		t.Cleanup(func() { discard(conn) })
		check(t, conn.SetDeadline(time.Now().Add(patience)))
		return conn
	}
}

func write(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	check(t, err)
}

func read(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(conn, got)
	check(t, err)
	if string(got) != want {
		t.Fatalf("read %q, want %q", got, want)
	}
}

func awaitHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stays open")
	}
}

func awaitLog(t *testing.T, n testNetwork, words string) {
	t.Helper()
	eventually(t, "a log line with "+words, func() bool { return n.book.count(words) > 0 })
}

func frame(text string) string { return string(appendFrame(nil, []byte(text))) }

func beating(timeout time.Duration) Options {
	o := loopback
	o.HeartbeatPeriod, o.HeartbeatTimeout = 5*time.Millisecond, timeout
	return o
}

func limitedServer(n testNetwork, limits sessionLimits) *tcpServer {
	s := n.must(n.ListenTCP(anyPort, loopback)).(*tcpServer)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limits = limits
	return s
}

func TestServerSpeaksEachClientsVersion(t *testing.T) {
	n := newNetwork(t, false)
	server := n.must(n.ListenTCP(anyPort, beating(50*time.Millisecond)))
	version1, version2 := rawClient(t, server), rawClient(t, server)
	write(t, version2, probeFrame)
	read(t, version2, heartbeatFrame)
	awaitHangUp(t, version2) // it sends no heartbeats
	awaitLog(t, n, "no heartbeat for 50ms")
	say(t, server, "first bytes ever", anyPort)
	read(t, version1, frame("first bytes ever"))
}

func TestClientSpeaksEachServersVersion(t *testing.T) {
	n := newNetwork(t, false)
	addr1, accept1 := rawServer(t)
	addr2, accept2 := rawServer(t)
	client := n.must(n.DialTCP(to(addr1, addr2), beating(200*time.Millisecond)))
	version1, version2 := accept1(), accept2()
	write(t, version2, heartbeatFrame)
	read(t, version2, probeFrame+heartbeatFrame)
	if lost := hear(t, client, ""); lost != addr2 {
		t.Errorf("lost %v, want %v", lost, addr2)
	}
	read(t, accept2(), probeFrame)
	write(t, version1, frame("still here"))
	hear(t, client, "still here")
	check(t, client.Close())
	if all, _ := io.ReadAll(version1); string(all) != probeFrame {
		t.Errorf("the version 1 server was sent %q", all)
	}
}

func TestHeartbeatsKeepAnIdleConnection(t *testing.T) {
	n := newNetwork(t, false)
	server := n.must(n.ListenTCP(anyPort, beating(time.Second)))
	client := n.must(n.DialTCP(to(server.Info().Local), beating(time.Second)))
	awaitPeers(t, server, 1)
	time.Sleep(1200 * time.Millisecond)
	say(t, server, "same connection", anyPort)
	hear(t, client, "same connection")
}

func TestClientReadsCapturesInAnyPieces(t *testing.T) {
	stream := batch{data: append(capture(t, "tcp_v2_server"), capture(t, "tcp_segments")...)}
	_, _, err := stream.splitFrames(anyPort)
	check(t, err)
	for _, piece := range []int{7, 1000, len(stream.data)} {
		n := newNetwork(t, false)
		addr, accept := rawServer(t)
		client, conn := n.must(n.DialTCP(to(addr), loopback)), accept()
		written := inBackground(t, func() error {
			_, err := io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{bytes.NewReader(stream.data)}, make([]byte, piece))
			return err
		})
		expect(t, client, stream.packets...)
		check(t, written())
	}
}

func TestJunkCostsOnlyItsConnection(t *testing.T) {
	for _, junk := range []string{
		"GET / HTTP/1.1\r\nHost: x\r\n\r\n",
		dataTag + "\xff\xff\xff\x7f",
		dataTag + "\x61\xea\x00\x00", // 60,001
		dataTag + "\x00\x00\x00\x00",
	} {
		n := newNetwork(t, false)
		server := n.must(n.ListenTCP(anyPort, loopback))
		addr, accept := rawServer(t)
		client := n.must(n.DialTCP(to(server.Info().Local, addr), loopback))
		awaitPeers(t, server, 1)
		badClient, badServer := rawClient(t, server), accept()
		write(t, badClient, junk)
		write(t, badServer, frame("good")+junk+frame("never"))
		awaitHangUp(t, badClient)
		expect(t, client, Packet{Data: []byte("good")}, Packet{})
		awaitLog(t, n, "not an OPS frame")
		say(t, server, "unharmed", anyPort)
		hear(t, client, "unharmed")
	}
}

func TestHalfAFrameIsNotDelivered(t *testing.T) {
	n := newNetwork(t, false)
	addr, accept := rawServer(t)
	client, conn := n.must(n.DialTCP(to(addr), loopback)), accept()
	write(t, conn, frame("cut short")[:headerSize+3])
	discard(conn)
	hear(t, client, "")
	write(t, accept(), frame("whole"))
	hear(t, client, "whole")
}

func TestReconnectionAndStatus(t *testing.T) {
	n := newNetwork(t, false)
	events := make(chan bool, 10)
	o := loopback
	o.OnConnection = func(_ netip.AddrPort, up bool) { events <- up }
	client := n.must(n.DialTCP(nil, o))
	next := func(want bool) {
		t.Helper()
		eventually(t, "a connection event", func() bool { return len(events) > 0 })
		if up := <-events; up != want {
			t.Fatalf("up is %v, want %v", up, want)
		}
	}
	var addr netip.AddrPort
	for _, leave := range []func(Conn){func(s Conn) { discard(s) }, func(Conn) { client.SetPeers(nil) }} {
		server := n.must(n.ListenTCP(addr, loopback))
		addr = server.Info().Local
		client.SetPeers(to(addr, addr))
		next(true)
		awaitPeers(t, server, 1)
		say(t, server, "hello", anyPort)
		hear(t, client, "hello")
		leave(server)
		next(false)
		hear(t, client, "")
		awaitPeers(t, server, 0)
	}
}

func TestSendToOneClient(t *testing.T) {
	n := newNetwork(t, false)
	server := n.must(n.ListenTCP(anyPort, loopback))
	chosen, other := rawClient(t, server), rawClient(t, server)
	awaitPeers(t, server, 2)
	say(t, server, "one", addrPort(chosen.LocalAddr()))
	for _, size := range []int{1, maxFrameData + 1} {
		wantError(t, server.Send([]Packet{numbered(1, 10), {Data: make([]byte, size)}}), "60000")
	}
	say(t, server, "all", anyPort)
	read(t, chosen, frame("one")+frame("all"))
	read(t, other, frame("all"))
}

func TestBurstOfShortSendsArrives(t *testing.T) {
	r := tcpRig(newNetwork(t, false))
	burst := numbered(20000, 64)
	sent := inBackground(t, func() (err error) {
		for d := range burst.Datagrams() {
			err = errors.Join(err, r.pub.Send([]Packet{{Data: d}}))
		}
		return err
	})
	expect(t, r.subs[0], burst)
	expect(t, r.subs[1], burst)
	check(t, sent())
}

// flood is more than the kernel's buffers hold.
func flood() Packet { return numbered(500, maxFrameData) }

func TestStuckClientIsCutOffAndStallsNobody(t *testing.T) {
	n := newNetwork(t, false)
	server := limitedServer(n, sessionLimits{clients: 2, behind: 8 << 20, stall: time.Hour})
	rawClient(t, server)
	client := n.must(n.DialTCP(to(server.Info().Local), loopback))
	awaitPeers(t, server, 2)
	data := flood()
	sent := inBackground(t, func() error { return server.Send([]Packet{data}) })
	expect(t, client, data)
	check(t, sent())
	awaitLog(t, n, "more than 8 MiB behind")
	awaitPeers(t, server, 1)
}

func TestSlowClientCatchesUp(t *testing.T) {
	n := newNetwork(t, false)
	server := limitedServer(n, sessionLimits{clients: 2, behind: maxBehind, stall: time.Hour})
	fast, slow := n.must(n.DialTCP(to(server.Info().Local), loopback)), n.must(n.DialTCP(to(server.Info().Local), loopback))
	awaitPeers(t, server, 2)
	data := flood()
	sent := inBackground(t, func() error { return server.Send([]Packet{data}) })
	expect(t, fast, data)
	check(t, sent())
	expect(t, slow, data)
}

func TestSendGivesUpOnItsOnlyClient(t *testing.T) {
	n := newNetwork(t, false)
	server := limitedServer(n, sessionLimits{clients: 1, behind: 4 << 20, stall: 100 * time.Millisecond})
	rawClient(t, server)
	awaitPeers(t, server, 1)
	check(t, inBackground(t, func() error { return server.Send([]Packet{flood()}) })())
	awaitLog(t, n, "took no data for 100ms") // and not that it fell behind: Send waited
}

func TestCloseWithAStuckClient(t *testing.T) {
	n := newNetwork(t, false)
	server := limitedServer(n, sessionLimits{clients: 1, behind: maxBehind, stall: time.Hour})
	rawClient(t, server)
	awaitPeers(t, server, 1)
	sent := inBackground(t, func() error { return server.Send([]Packet{flood()}) })
	eventually(t, "Send to wait", func() bool {
		server.mu.Lock()
		defer server.mu.Unlock()
		return server.sessions[0].backlog.blocks > waitBlocks
	})
	wantIs(t, inBackground(t, server.Close)(), errAbandoned)
	wantIs(t, sent(), net.ErrClosed)
}

func TestClientsAreLimited(t *testing.T) {
	n := newNetwork(t, false)
	server := limitedServer(n, sessionLimits{clients: 1, behind: maxBehind, stall: time.Hour})
	first := rawClient(t, server)
	awaitHangUp(t, rawClient(t, server))
	awaitLog(t, n, "refusing tcp clients")
	write(t, first, strings.Repeat(frame("ignored, as OPS does"), 100))
	say(t, server, "hello", anyPort)
	read(t, first, frame("hello"))
}
