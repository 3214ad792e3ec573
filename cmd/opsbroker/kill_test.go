package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/services/broker"
)

const senders = 3

// A load sends numbered messages to the topic "load" and reads them back, and fails
// unless each sender's come once and in order.
type load struct {
	t        *testing.T
	client   *broker.Client
	stop     atomic.Bool
	acked    [senders]atomic.Int64
	read     [senders]atomic.Int64
	sending  errgroup.Group
	reading  errgroup.Group
	stopRead context.CancelFunc
}

func startLoad(t *testing.T, client *broker.Client) *load {
	l := &load{t: t, client: client}
	check(t, client.Create(t.Context(), "load", nil))
	for who := range senders {
		sender, err := client.NewSender(t.Context(), "load")
		check(t, err)
		l.sending.Go(func() error { return l.report(l.send(sender, who)) })
	}
	ctx, cancel := context.WithCancel(t.Context())
	l.stopRead = cancel
	l.reading.Go(func() error { return l.report(l.follow(ctx)) })
	return l
}

func (l *load) report(err error) error {
	if err != nil && !errors.Is(err, context.Canceled) {
		l.t.Error(err)
	}
	return err
}

func (l *load) send(sender *broker.Sender, who int) error {
	for n := 0; !l.stop.Load(); {
		for range 1 + 10*who {
			if err := sender.Send(fmt.Append(nil, who, n)); err != nil {
				return err
			}
			n++
		}
		stored, err := sender.Flush()
		if l.acked[who].Store(stored); err != nil {
			return err
		}
	}
	return nil
}

// count counts a message, if it is the next of its sender.
func count(next *[senders]atomic.Int64, m broker.Message) error {
	var who, n int64
	if _, err := fmt.Sscan(string(m.Data), &who, &n); err != nil {
		return err
	}
	if want := next[who].Add(1) - 1; n != want {
		return fmt.Errorf("at %v: got %d of sender %d, want %d", m.Position, n, who, want)
	}
	return nil
}

func (l *load) follow(ctx context.Context) error {
	sub, err := l.client.Subscribe(ctx, "load", "live", nil)
	for err == nil {
		var m broker.Message
		if m, err = sub.Next(ctx); err == nil {
			err = count(&l.read, m)
		}
		if err == nil && !sub.Buffered() {
			err = sub.Commit(ctx, m)
		}
	}
	return err
}

// advance waits until more of each sender's messages have been stored and read.
func (l *load) advance(more int64) {
	for who := range senders {
		goal := l.acked[who].Load() + more
		eventually(l.t, "messages", func() bool { return l.t.Failed() || l.read[who].Load() >= goal })
	}
	if l.t.Failed() {
		l.t.FailNow()
	}
}

// finish checks that the store has exactly what was acknowledged.
func (l *load) finish() {
	t := l.t
	l.stop.Store(true)
	check(t, l.sending.Wait())
	l.advance(0)
	l.stopRead()
	_ = l.reading.Wait()
	sub, err := l.client.Subscribe(t.Context(), "load", "late", nil)
	var stored [senders]atomic.Int64
	for err == nil {
		var m broker.Message
		if m, err = sub.TryNext(t.Context()); err == nil {
			err = count(&stored, m)
		}
	}
	for who := range senders {
		t.Logf("sender %d: %d acknowledged, %d stored", who, l.acked[who].Load(), stored[who].Load())
		if !errors.Is(err, broker.ErrEnd) || stored[who].Load() != l.acked[who].Load() {
			t.Error("the store differs from what was acknowledged:", err)
		}
	}
}

func dial(t *testing.T, address string, opts *broker.Options) *broker.Client {
	c, err := broker.Dial(address, opts)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

// TestACluster has credentials and TLS, and starts from a single broker's backup.
func TestACluster(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	single := newAddress(t)
	old := serve(t, "--listen", single, "--data", in("single"))
	for _, args := range [][]string{{"create", "old"}, {"send", "old", "read"}, {"send", "old", "unread"}, {"retrieve", "old"}, {"backup", in("backup")}} {
		run(t, single, args...)
	}
	old.kill()

	certify(t, in("tls"))
	check(t, os.WriteFile(in("credentials"), []byte("\ufeffops:p@ss:w/rd\r\n"), 0o600))
	secure := []string{"--credentials", in("credentials"), "--tls-ca", in("tls.pem")}
	var addresses, peers []string
	for range 3 {
		addresses, peers = append(addresses, newAddress(t)), append(peers, newAddress(t))
	}
	start := func(i int) *process {
		return serve(t, append(secure, "--listen", addresses[i], "--data", in(fmt.Sprint(i)), "--cluster", peers[i],
			"--peers", strings.Join(peers, ","), "--tls-cert", in("tls.pem"), "--tls-key", in("tls.key"))...)
	}
	at := func(i int, args ...string) string { return run(t, addresses[i], append(args, secure...)...) }
	brokers := []*process{start(0), start(1), start(2)}

	at(0, "create", "t")
	at(1, "send", "t", "one")
	at(1, "send", "t", "two")
	at(1, "restore", in("backup"))
	if got := at(2, "retrieve-all", "t", "--count", "2") + at(2, "retrieve", "old"); got != "one\ntwo\nunread\n" {
		t.Fatalf("got %q", got)
	}

	client := dial(t, addresses[0], &broker.Options{User: "ops", Password: "p@ss:w/rd", TLS: trust(t, in("tls.pem"))})
	l := startLoad(t, client)
	victims := []int{0, 1, 2}
	if !*full { // each election takes seconds, so only the worst case: the leader
		victims = []int{leader(t, client, peers)}
	}
	for _, i := range victims {
		l.advance(50)
		t.Logf("killing broker %d; the leader is %d", i, leader(t, client, peers))
		brokers[i].kill()
		l.advance(50)
		brokers[i] = start(i)
		eventually(t, "every copy to be current", func() bool {
			topics, err := client.Topics(t.Context())
			return err == nil && !slices.ContainsFunc(topics, func(topic broker.Topic) bool {
				return topic.Replicas != 3 || topic.Name != "load" && len(topic.Behind) > 0
			})
		})
	}
	l.finish()
}

// leader returns which of the peers leads the topic "load".
func leader(t *testing.T, client *broker.Client, peers []string) int {
	topics, err := client.Topics(t.Context())
	check(t, err)
	return slices.IndexFunc(peers, func(peer string) bool {
		_, port, _ := strings.Cut(peer, ":")
		return strings.HasSuffix(topics[0].Leader, "-"+port)
	})
}

func trust(t *testing.T, path string) *tls.Config {
	pem, err := os.ReadFile(path)
	check(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(pem)
	return config
}

func TestASingleBrokerIsKilled(t *testing.T) {
	t.Parallel()
	address := newAddress(t)
	args := []string{"--listen", address, "--data", t.TempDir()}
	p := serve(t, args...)
	l, kills := startLoad(t, dial(t, address, nil)), 2
	if *full {
		kills = 10
	}
	for range kills {
		l.advance(50)
		p.kill()
		p = serve(t, args...)
	}
	l.advance(50)
	l.finish()
}
