package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait. Only a failing test uses it up.
const patience = 20 * time.Second

var (
	loopback = Options{LocalInterface: "127.0.0.1", TimeToLive: 1, ReceiveBuffer: 1 << 20, QuietBuffers: true}
	anyPort  netip.AddrPort
)

func on(localInterface string) Options {
	o := loopback
	o.LocalInterface = localInterface
	return o
}

func at(text string) netip.AddrPort               { return netip.MustParseAddrPort(text) }
func to(peers ...netip.AddrPort) []netip.AddrPort { return peers }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got error %v, want one with %q", err, word)
		}
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// A logBook is a log that tests can read while it is written.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBook) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logBook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logBook) count(words string) int { return strings.Count(l.String(), words) }

// A testNetwork fails its test where a Network returns an error.
type testNetwork struct {
	*Network
	t    testing.TB
	book *logBook
}

func newNetwork(t testing.TB, portable bool) testNetwork {
	book := &logBook{}
	n := NewNetwork(NetworkOptions{Logger: slog.New(slog.NewTextHandler(book, nil)), Portable: portable})
	t.Cleanup(n.Close)
	return testNetwork{n, t, book}
}

// bothPaths runs test with this system's sockets and with the portable ones.
func bothPaths(t *testing.T, test func(t *testing.T, portable bool)) {
	for name, portable := range map[string]bool{"system": false, "portable": true} {
		t.Run(name, func(t *testing.T) { test(t, portable) })
	}
}

func (n testNetwork) must(c Conn, err error) Conn {
	n.t.Helper()
	check(n.t, err)
	return c
}

// freeGroup returns a group at a port that no other test has.
func (n testNetwork) freeGroup() netip.AddrPort {
	c := n.must(n.OpenUDP(anyPort, nil, loopback))
	defer discard(c)
	return netip.AddrPortFrom(netip.MustParseAddr("239.77.0.1"), c.Info().Local.Port())
}

func awaitPeers(t testing.TB, c Conn, n int) {
	t.Helper()
	eventually(t, "the number of peers", func() bool { return c.Info().Peers == n })
}

func say(t testing.TB, c Conn, text string, peer netip.AddrPort) {
	t.Helper()
	check(t, c.Send([]Packet{{Data: []byte(text), Addr: peer}}))
}

// collect returns at least n datagrams, each as a packet of its own.
func collect(t testing.TB, c Conn, n int) (got []Packet) {
	t.Helper()
	defer time.AfterFunc(patience, c.Interrupt).Stop()
	for len(got) < n {
		packets, err := c.Receive(true)
		if err != nil {
			t.Fatalf("after %d of %d datagrams: %v", len(got), n, err)
		}
		for _, p := range packets {
			for d := range p.Datagrams() {
				got = append(got, Packet{Data: bytes.Clone(d), Addr: p.Addr})
			}
		}
	}
	return got
}

// hear requires the next datagram to be text, and returns its source.
func hear(t testing.TB, c Conn, text string) netip.AddrPort {
	t.Helper()
	got := collect(t, c, 1)
	if len(got) != 1 || string(got[0].Data) != text {
		t.Fatalf("got %d datagrams, the first %q; want only %q", len(got), got[0].Data, text)
	}
	return got[0].Addr
}

// numbered returns count datagrams that each tell their place.
func numbered(count, size int) Packet {
	p := Packet{Data: make([]byte, count*size), Size: size}
	for i := range count {
		d := p.Data[i*size:][:size]
		binary.LittleEndian.PutUint16(d, uint16(i))
		d[size-1] ^= byte(i)
	}
	return p
}

// expect requires the next datagrams to be exactly those of want.
func expect(t testing.TB, c Conn, want ...Packet) {
	t.Helper()
	var datagrams [][]byte
	for _, p := range want {
		for d := range p.Datagrams() {
			datagrams = append(datagrams, d)
		}
	}
	got := collect(t, c, len(datagrams))
	if len(got) != len(datagrams) {
		t.Fatalf("got %d datagrams, want %d", len(got), len(datagrams))
	}
	for i, d := range datagrams {
		if !bytes.Equal(got[i].Data, d) {
			t.Fatalf("datagram %d differs: got %d bytes, want %d", i, len(got[i].Data), len(d))
		}
	}
}

// inBackground runs f, and returns a function that waits for its result.
func inBackground(t testing.TB, f func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return func() error {
		t.Helper()
		select {
		case err := <-result:
			return err
		case <-time.After(patience):
			t.Fatal("a call in the background did not return")
			return nil
		}
	}
}

func waiting(t testing.TB, c Conn) (wait func() error) {
	return inBackground(t, func() error {
		_, err := c.Receive(true)
		return err
	})
}

func wantIs(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}
