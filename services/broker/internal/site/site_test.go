package site

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/node"
	"github.com/opscast/opscast/services/broker/internal/store"
)

type foo = *foopackage.FooData

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(opstest.Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

// A place is a broker and a domain with the one topic T.
type place struct {
	t             testing.TB
	name, address string
	dir           string
	conn          *store.Conn
	domain        *config.Domain
	topic         *config.Topic
	program       *ops.Participant
	since         time.Time // where its new links start
	onlyFetches   bool

	mu  sync.Mutex
	log bytes.Buffer
}

func newPlace(t testing.TB, name string, adjust func(*config.Topic)) *place {
	p := &place{t: t, name: name, dir: t.TempDir(), domain: opstest.Domain(t)}
	p.topic = p.domain.AddTopic("T", "foopackage.FooData", opstest.Port(t))
	if adjust != nil {
		adjust(p.topic)
	}
	n, err := node.Start(t.Context(), node.Config{Listen: ":0", Data: p.dir, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	p.address = n.Addr().String()
	p.conn, err = store.Dial(p.address, store.Options{})
	check(t, err)
	t.Cleanup(p.conn.Close)
	p.program = opstest.Join(t, p.domain, nil)
	return p
}

func (p *place) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.t.Logf("%s: %s", p.name, bytes.TrimSpace(line))
	return p.log.Write(line)
}

func (p *place) awaitLog(text string) {
	p.t.Helper()
	eventually(p.t, text, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return strings.Contains(p.log.String(), text)
	})
}

// run starts a site that keeps T, and fetches it from the others.
func (p *place) run(others ...*place) (stop func()) {
	topics := []*config.Topic{p.topic}
	c := Config{Domain: p.domain, Name: p.name, ID: idPrefix + rand.Text(), Keep: topics, Fetch: topics, Since: p.since, Logger: slog.New(slog.NewTextHandler(p, nil))}
	if p.onlyFetches {
		c.Keep = nil
	}
	for _, other := range others {
		c.Links = append(c.Links, Link{Site: other.name, Servers: other.address})
	}
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan struct{}), make(chan error, 1)
	go func() { ended <- Run(ctx, p.conn, c, func() { close(ready) }) }()
	stop = sync.OnceFunc(func() { cancel(); check(p.t, <-ended) })
	select {
	case <-ready:
		p.t.Cleanup(stop)
	case err := <-ended:
		p.t.Fatal(err)
	}
	return stop
}

func (p *place) publisher() *ops.Publisher[foo] {
	pub, err := ops.NewPublisher[foo](p.program, "T", &ops.PublisherOptions{Name: "sensor"})
	check(p.t, err)
	return pub
}

func (p *place) subscriber() *ops.Subscriber[foo] {
	sub, err := ops.NewSubscriber[foo](p.program, "T", nil)
	check(p.t, err)
	return sub
}

func (p *place) write(pub *ops.Publisher[foo], text string, from, to int64) {
	ctx := opstest.Context(p.t)
	check(p.t, pub.WaitForSubscribers(ctx, 1))
	for i := from; i < to; i++ {
		check(p.t, pub.Write(ctx, &foopackage.FooData{Text: text, Count: i}))
	}
	check(p.t, pub.Flush(ctx))
}

// expect reads, for each text, the counts from up to to, in order and with nothing else.
func expect(t *testing.T, sub *ops.Subscriber[foo], from, to int64, texts ...string) {
	t.Helper()
	ctx, next := opstest.Context(t), map[string]int64{}
	for _, text := range texts {
		next[text] = from
	}
	for range int(to-from) * len(texts) {
		s, err := sub.Next(ctx)
		check(t, err)
		if want, known := next[s.Data.Text]; !known || want != s.Data.Count || s.Publisher != "sensor" {
			t.Fatalf("got %.20q %d from %q, want %d", s.Data.Text, s.Data.Count, s.Publisher, want)
		}
		next[s.Data.Text]++
	}
}

// kept returns the samples in the store, and their positions.
func (p *place) kept() (samples []entry.Sample, positions []store.Position) {
	ctx := opstest.Context(p.t)
	topic, err := p.conn.Open(ctx, TopicName(p.name, "T"))
	check(p.t, err)
	reader, err := topic.Read(ctx, store.Position{})
	check(p.t, err)
	for {
		e, err := reader.TryNext(ctx)
		if errors.Is(err, store.ErrEnd) {
			return samples, positions
		}
		check(p.t, err)
		more, _, err := Secrecy{}.unpack(e.Body, topic.Name, p.topic)
		check(p.t, err)
		for i, s := range more {
			samples, positions = append(samples, s), append(positions, e.At(i, len(more)))
		}
	}
}

func (p *place) wantKept(n int) {
	p.t.Helper()
	var samples []entry.Sample
	eventually(p.t, fmt.Sprint(n, " samples"), func() bool { samples, _ = p.kept(); return len(samples) >= n })
	if len(samples) != n {
		p.t.Fatalf("%s has kept %d samples, want %d", p.name, len(samples), n)
	}
}

func (p *place) replay(r Replay) error {
	r.Domain, r.Topic, r.Site = p.domain, p.topic, p.name
	return r.Run(opstest.Context(p.t), p.conn)
}

func TestThreeSitesExchangeEachSampleOnce(t *testing.T) {
	for name, adjust := range map[string]func(*config.Topic){
		"classic":  nil,
		"reliable": func(t *config.Topic) { t.Delivery, t.Encoding = config.Reliable, config.EncodingMsgpack },
		"udp":      func(t *config.Topic) { t.Transport, t.Address, t.Port = config.UDP, "", 0 },
		"tcp":      func(t *config.Topic) { t.Transport, t.Address, t.Port = config.TCP, "", 0 },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b, c := newPlace(t, "a", adjust), newPlace(t, "b", adjust), newPlace(t, "c", adjust)
			places := []*place{a, b, c}
			var subs []*ops.Subscriber[foo]
			var pubs []*ops.Publisher[foo]
			for _, p := range places {
				subs, pubs = append(subs, p.subscriber()), append(pubs, p.publisher())
			}
			stops := []func(){a.run(b, c), b.run(a, c), c.run(a, b)}
			for round := int64(0); round < 200; round += 100 {
				for i, p := range places {
					check(t, pubs[i].WaitForSubscribers(opstest.Context(t), 2))
					p.write(pubs[i], p.name, round, round+100)
				}
				for _, sub := range subs {
					expect(t, sub, round, round+100, "a", "b", "c")
				}
			}
			for i, p := range places {
				stops[i]()
				p.wantKept(200)
			}
		})
	}
}

func TestANewLinkCarriesOldSamplesOnlyOfATopicWithHistory(t *testing.T) {
	for name, c := range map[string]struct {
		depth       int
		onlyFetches bool
		first       int64
	}{"kept here too": {0, false, 3}, "only fetched": {0, true, 3}, "history": {1, false, 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			adjust := func(t *config.Topic) { t.Delivery, t.HistoryDepth = config.Reliable, c.depth }
			a, b := newPlace(t, "a", adjust), newPlace(t, "b", adjust)
			b.onlyFetches = c.onlyFetches
			pub, sub := a.publisher(), b.subscriber()
			a.run()
			a.write(pub, "a", 0, 3)
			a.wantKept(3)
			time.Sleep(time.Second) // a link errs on the early side, by its round trip
			b.run(a)
			a.write(pub, "a", 3, 5)
			expect(t, sub, c.first, 5, "a")
		})
	}
}

func TestALinkGoesOnWhereItStopped(t *testing.T) {
	t.Parallel()
	a, b := newPlace(t, "a", nil), newPlace(t, "b", nil)
	a.run()
	pub, sub := a.publisher(), b.subscriber()
	b.since = time.Now()
	for round := int64(0); round < 150; round += 50 {
		a.write(pub, "a", round, round+50)
		stop := b.run(a, a, b)
		expect(t, sub, round, round+50, "a")
		b.awaitLog("another link leads to the same site")
		b.awaitLog("it leads back to this site")
		stop()
	}
}

func TestALinkFollowsAReturnToABackup(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		running bool
		more    int64
	}{"stopped, and overtaken": {false, 8}, "stopped": {false, 2}, "running": {true, 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, a, b := opstest.Context(t), newPlace(t, "a", nil), newPlace(t, "b", nil)
			stopKeeper, pub, sub, stopLink := a.run(), a.publisher(), b.subscriber(), b.run(a)
			keep := func(from, to, lost int64) {
				for i := from; i < to; i++ { // an entry for each
					a.write(pub, "a", i, i+1)
					a.wantKept(int(i + 1 - lost))
				}
			}
			keep(0, 3, 0)
			var backup bytes.Buffer
			_, err := a.conn.Backup(ctx, &backup)
			check(t, err)
			keep(3, 8, 0)
			expect(t, sub, 0, 8, "a")
			if stopKeeper(); !c.running {
				stopLink()
			}
			topic, err := a.conn.Open(ctx, "a/T")
			check(t, err)
			check(t, topic.Delete(ctx))
			_, err = a.conn.Restore(ctx, bytes.NewReader(backup.Bytes()), int64(backup.Len()))
			check(t, err)
			a.run()
			if keep(8, 8+c.more, 5); !c.running {
				b.run(a)
			}
			expect(t, sub, 8, 8+c.more, "a")
			b.awaitLog("gone back to a backup")
		})
	}
}

func TestAKeeperStartsAtOnceAfterAMove(t *testing.T) {
	t.Parallel()
	ctx, old, moved := opstest.Context(t), newPlace(t, "a", nil), newPlace(t, "a", nil)
	old.run()
	var backup bytes.Buffer
	_, err := old.conn.Backup(ctx, &backup)
	check(t, err)
	_, err = moved.conn.Restore(ctx, bytes.NewReader(backup.Bytes()), int64(backup.Len()))
	check(t, err)
	moved.run()()
	if strings.Contains(moved.log.String(), "standing by") {
		t.Error("it waited for the old keeper")
	}
}

func TestASlowLinkSavesItsPositionWithinABatch(t *testing.T) {
	t.Parallel()
	a, b := newPlace(t, "a", nil), newPlace(t, "b", func(t *config.Topic) { t.MaxRate = 20_000 })
	a.run()
	a.write(a.publisher(), strings.Repeat("x", 1000), 0, 1)
	a.wantKept(1)
	ctx := opstest.Context(t)
	samples, _ := a.kept()
	var pack entry.Packer
	for range 2000 {
		pack.Add(*samples[0].Origin, time.Now(), samples[0].Data)
	}
	topic, err := a.conn.Open(ctx, "a/T")
	check(t, err)
	check(t, topic.Append(ctx, "long", pack.Entry(entry.Summary{})))
	b.since = time.Now().Add(-time.Hour)
	b.run(a)
	eventually(t, "a position within the entry", func() bool {
		marks, err := store.Notes[bookmark](ctx, b.conn, topic.ID)
		check(t, err)
		return len(marks) == 1 && marks[0].Position.Index > 0 && marks[0].Doubt.Count < 100
	})
}

func TestSitesOnOneNetworkDoNotEcho(t *testing.T) {
	t.Parallel()
	a, b := newPlace(t, "a", nil), newPlace(t, "b", nil)
	b.domain, b.topic = a.domain, a.topic
	a.run(b)
	b.run(a)
	pub := a.publisher()
	a.write(pub, "a", 0, 1)
	a.awaitLog("is on this network")
	b.awaitLog("is on this network")
}

func TestReplayIsNotKeptAgain(t *testing.T) {
	t.Parallel()
	a := newPlace(t, "a", nil)
	stop, pub := a.run(), a.publisher()
	a.write(pub, "a", 0, 50)
	a.wantKept(50)
	between := time.Now()
	a.write(pub, "a", 50, 100)
	a.wantKept(100)
	_, positions := a.kept()
	sub := a.subscriber()
	for from, r := range map[int64]Replay{0: {}, 37: {From: positions[37], Speed: 10}, 50: {Since: between}} {
		check(t, a.replay(r))
		expect(t, sub, from, 100, "a")
	}
	a.write(pub, "a", 100, 101)
	a.wantKept(101)
	stop()
	a.wantKept(101)
}

func TestAReplayOfAnotherSiteDoesNotGoBackThere(t *testing.T) {
	t.Parallel()
	a, b := newPlace(t, "a", nil), newPlace(t, "b", nil)
	a.run()
	b.run()
	a.write(a.publisher(), "a", 0, 5)
	a.wantKept(5)
	astray := Replay{Domain: b.domain, Topic: b.topic, Site: "a"}
	if err := astray.Run(opstest.Context(t), a.conn); err == nil || !strings.Contains(err.Error(), "--link") || astray.Count > 0 {
		t.Fatalf("through the other site's broker: %d samples, %v", astray.Count, err)
	}
	sub := b.subscriber()
	check(t, b.replay(Replay{Link: &Link{Site: "a", Servers: a.address}}))
	expect(t, sub, 0, 5, "a")
	b.write(b.publisher(), "b", 0, 1)
	expect(t, sub, 0, 1, "b")
	b.wantKept(1)
}

func TestAStandbyTakesOverAndHistoryIsKeptOnce(t *testing.T) {
	t.Parallel()
	a := newPlace(t, "a", func(t *config.Topic) { t.Delivery, t.HistoryDepth = config.Reliable, 5 })
	stop, pub := a.run(), a.publisher()
	a.run()
	a.awaitLog("standing by")
	a.write(pub, "a", 0, 10)
	a.wantKept(10)
	stop()
	a.write(pub, "a", 10, 13)
	a.wantKept(13)
}

func TestAnEncryptedTopicIsNeverInClearText(t *testing.T) {
	t.Parallel()
	key := filepath.Join(t.TempDir(), "key")
	check(t, keyfile.Create(key, keyfile.Generate()))
	encrypt := func(t *config.Topic) { t.Delivery, t.KeyFile, t.SampleMaxSize = config.Reliable, key, 3<<20 }
	a, b, open := newPlace(t, "a", encrypt), newPlace(t, "b", encrypt), newPlace(t, "open", nil)
	sub, leak := b.subscriber(), open.subscriber()
	a.run()
	b.run(a, open)
	open.run(a)
	secret := strings.Repeat("secret", 400_000) // also more than one NATS message
	a.write(a.publisher(), secret, 0, 2)
	open.awaitLog("has no keyFile here")
	if leak.Stats().Queued > 0 {
		t.Error("it was published in clear text")
	}
	open.write(open.publisher(), "forged", 0, 1)
	b.awaitLog("it was not encrypted")
	expect(t, sub, 0, 2, secret)
	size := 0
	check(t, filepath.WalkDir(a.dir, func(path string, _ fs.DirEntry, _ error) error {
		data, _ := os.ReadFile(path)
		if size += len(data); bytes.Contains(data, []byte("secret")) || bytes.Contains(data, []byte("sensor")) {
			t.Error("clear text in", path)
		}
		return nil
	}))
	if size < 2*len(secret) {
		t.Errorf("the store has only %d bytes", size)
	}
}
