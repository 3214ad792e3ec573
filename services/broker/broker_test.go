package broker_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/services/broker"
	"github.com/opscast/opscast/services/broker/internal/node"
)

var update = flag.Bool("update", false, "write the sample backup again")

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func dial(t testing.TB, address string) *broker.Client {
	t.Helper()
	c, err := broker.Dial(address, nil)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

func startNode(t testing.TB, maxStore int64) (address string) {
	t.Helper()
	n, err := node.Start(t.Context(), node.Config{Listen: ":0", Data: t.TempDir(), MaxStore: maxStore, Logger: slog.New(slog.DiscardHandler)})
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	return n.Addr().String()
}

// start returns a client of a new broker with the one topic "t".
func start(t *testing.T, settings *broker.Settings) (context.Context, *broker.Client) {
	t.Helper()
	t.Parallel()
	ctx, c := opstest.Context(t), dial(t, startNode(t, 0))
	check(t, c.Create(ctx, "t", settings))
	return ctx, c
}

func subscribe(t *testing.T, c *broker.Client, topic, name string, start *broker.Start) *broker.Subscription {
	t.Helper()
	sub, err := c.Subscribe(t.Context(), topic, name, start)
	check(t, err)
	t.Cleanup(sub.Close)
	return sub
}

func drain(t *testing.T, sub *broker.Subscription) (messages []broker.Message) {
	t.Helper()
	for {
		m, err := sub.TryNext(t.Context())
		if errors.Is(err, broker.ErrEnd) {
			return messages
		}
		check(t, err)
		messages = append(messages, m)
	}
}

func texts(messages []broker.Message) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Data))
	}
	return all
}

func wantTexts(t *testing.T, sub *broker.Subscription, want ...string) {
	t.Helper()
	if got := texts(drain(t, sub)); !slices.Equal(got, want) {
		t.Fatalf("got %.200q, want %.200q", got, want)
	}
}

func send(t *testing.T, c *broker.Client, topic string, messages ...string) {
	t.Helper()
	s, err := c.NewSender(t.Context(), topic)
	check(t, err)
	for _, m := range messages {
		check(t, s.Send([]byte(m)))
	}
	_, err = s.Flush()
	check(t, err)
}

func TestEverySubscriberSeesOneOrder(t *testing.T) {
	ctx, c := start(t, nil)
	const senders, each = 4, 5000
	var group sync.WaitGroup
	for who := range senders {
		group.Go(func() {
			var messages []string
			for i := range each {
				messages = append(messages, fmt.Sprint(who, i))
			}
			send(t, c, "t", messages...)
		})
	}
	live, next := subscribe(t, c, "t", "live", nil), map[string]int{}
	var order []string
	for range senders * each {
		m, err := live.Next(ctx)
		check(t, err)
		who, i, _ := strings.Cut(string(m.Data), " ")
		if i != fmt.Sprint(next[who]) {
			t.Fatalf("got %s of sender %s, want %d", i, who, next[who])
		}
		next[who]++
		order = append(order, string(m.Data))
	}
	group.Wait()
	wantTexts(t, subscribe(t, c, "t", "late", nil), order...)
}

func TestPositions(t *testing.T) {
	ctx, c := start(t, nil)
	send(t, c, "t", "a", "", "c", "d")
	check(t, c.Send(ctx, "t", []byte("e")))
	sub, rival := subscribe(t, c, "t", "x", nil), subscribe(t, c, "t", "x", nil)
	all := drain(t, sub)
	for i, m := range all {
		check(t, sub.Commit(ctx, m))
		wantTexts(t, subscribe(t, c, "t", "x", nil), texts(all[i+1:])...)
		wantTexts(t, subscribe(t, c, "t", "y", &broker.Start{Position: m.Position}), texts(all[i:])...)
	}
	wantError(t, rival.Commit(ctx, all[0]), broker.ErrConflict)
	wantTexts(t, subscribe(t, c, "t", "y", &broker.Start{Since: all[4].Time}), "e")
	wantTexts(t, subscribe(t, c, "t", "y", &broker.Start{Since: time.Now().Add(time.Hour)}))
	wantTexts(t, subscribe(t, c, "t", "y", &broker.Start{End: true}))
	if _, err := c.Subscribe(ctx, "t", "y", &broker.Start{Position: broker.Position{Entry: 99}}); err == nil {
		t.Error("a position past the end was accepted")
	}
}

func TestANewTopicOfTheSameNameIsAnother(t *testing.T) {
	ctx, c := start(t, nil)
	send(t, c, "t", "old")
	sub := subscribe(t, c, "t", "x", nil)
	check(t, sub.Commit(ctx, drain(t, sub)[0]))
	stale, err := c.NewSender(ctx, "t")
	check(t, err)
	check(t, c.Delete(ctx, "t"))
	wantError(t, c.Send(ctx, "t", nil), broker.ErrUnknownTopic)
	check(t, c.Create(ctx, "t", nil))
	send(t, c, "t", "new")
	check(t, stale.Send([]byte("stale")))
	_, err = stale.Flush()
	wantError(t, err, broker.ErrUnknownTopic)
	_, err = sub.Next(ctx)
	wantError(t, err, broker.ErrUnknownTopic)
	wantTexts(t, subscribe(t, c, "t", "x", nil), "new")
}

func TestNamesStayText(t *testing.T) {
	ctx, c := start(t, nil)
	names := []string{"a.b", "a.*", "a.>", "*", ">", ".", "../x", "A.B", "two words", "$JS.API.INFO", "räv", strings.Repeat("n", 255)}
	for _, name := range names {
		check(t, c.Create(ctx, name, nil))
		send(t, c, name, name)
	}
	for _, name := range names {
		wantTexts(t, subscribe(t, c, name, name, nil), name)
	}
	for _, name := range []string{"", " a", "a\n", "\x1b[2J", "\xff", strings.Repeat("n", 256)} {
		if c.Create(ctx, name, nil) == nil {
			t.Errorf("the name %q was accepted", name)
		}
	}
	wantError(t, c.Create(ctx, "t", nil), broker.ErrExists)
	if topics, err := c.Topics(ctx); err != nil || len(topics) != len(names)+1 {
		t.Errorf("got %d topics, %v", len(topics), err)
	}
}

func TestTheLargestMessageOnAForeignServerWithASmallPayload(t *testing.T) {
	t.Parallel()
	s, err := server.NewServer(&server.Options{Host: opstest.Loopback, Port: -1, JetStream: true, StoreDir: t.TempDir(), MaxPayload: 128 << 10, NoSigs: true})
	check(t, err)
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(opstest.Patience) {
		t.Fatal("the server did not start")
	}
	ctx, c, largest := opstest.Context(t), dial(t, s.ClientURL()), strings.Repeat("x", broker.MaxMessage)
	check(t, c.Create(ctx, "t", nil))
	wantError(t, c.Send(ctx, "t", []byte(largest+"x")), broker.ErrTooLarge)
	send(t, c, "t", "a", largest, "b")
	wantTexts(t, subscribe(t, c, "t", "x", nil), "a", largest, "b")
}

func TestAFullStoreRefusesDropsNothingAndCanBeRead(t *testing.T) {
	t.Parallel()
	ctx, c := opstest.Context(t), dial(t, startNode(t, 1<<20))
	check(t, c.Create(ctx, "t", nil))
	var stored []string
	for _, size := range []int{100_000, 5000, 200, 1} {
		for {
			m := fmt.Sprintf("%*d", size, len(stored))
			if err := c.Send(ctx, "t", []byte(m)); err != nil {
				wantError(t, err, broker.ErrFull)
				break
			}
			stored = append(stored, m)
		}
	}
	sub := subscribe(t, c, "t", "x", nil)
	got := drain(t, sub)
	if len(stored) < 9 || !slices.Equal(texts(got), stored) {
		t.Fatalf("got %d messages of the %d stored", len(got), len(stored))
	}
	check(t, sub.Commit(ctx, got[len(got)-1]))
	check(t, c.Delete(ctx, "t"))
	check(t, c.Create(ctx, "t", nil))
	send(t, c, "t", stored[0])
}

func TestRetentionBySizeTellsWhoMissedSomething(t *testing.T) {
	ctx, c := start(t, &broker.Settings{MaxSize: 4 << 20})
	sub := subscribe(t, c, "t", "slow", nil)
	for i := range 6 {
		check(t, c.Send(ctx, "t", bytes.Repeat([]byte{byte(i)}, broker.MaxMessage)))
	}
	check(t, c.Update(ctx, "t", broker.Settings{})) // what is gone stays gone
	if got := drain(t, sub); len(got) != 4 || got[0].Data[0] != 2 || !got[0].Gap || got[1].Gap {
		t.Errorf("got %d messages, or a wrong start or gap", len(got))
	}
	if drain(t, subscribe(t, c, "t", "new", nil))[0].Gap {
		t.Error("a new subscriber was told of a gap")
	}
}

func TestRetentionByAge(t *testing.T) {
	ctx, c := start(t, nil)
	send(t, c, "t", "old")
	check(t, c.Update(ctx, "t", broker.Settings{MaxAge: time.Second}))
	for len(drain(t, subscribe(t, c, "t", "x", nil))) > 0 {
		check(t, ctx.Err())
		time.Sleep(50 * time.Millisecond)
	}
}

func TestTheSampleBackupRestores(t *testing.T) {
	const sample = "testdata/v1.backup"
	ctx, c := start(t, nil)
	if *update {
		send(t, c, "t", "one", "two", "three")
		check(t, c.SendFile(ctx, "t", writeFile(t, "a.txt", []byte("content")), nil))
		sub := subscribe(t, c, "t", "x", nil)
		check(t, sub.Commit(ctx, drain(t, sub)[0]))
		var b bytes.Buffer
		_, err := c.Backup(ctx, &b)
		check(t, errors.Join(err, os.WriteFile(sample, b.Bytes(), 0o644)))
	}
	backup, err := os.ReadFile(sample)
	check(t, err)
	restore := func(data []byte) error {
		_, err := c.Restore(ctx, bytes.NewReader(data), int64(len(data)))
		return err
	}
	wantError(t, restore(backup), broker.ErrExists)
	check(t, c.Delete(ctx, "t"))
	damaged := bytes.Clone(backup)
	damaged[200] ^= 1
	if restore(damaged) == nil || restore(backup[:len(backup)-30]) == nil {
		t.Fatal("a damaged backup was accepted")
	}
	check(t, restore(backup))
	got := drain(t, subscribe(t, c, "t", "x", nil))
	if !slices.Equal(texts(got), []string{"two", "three", ""}) {
		t.Fatalf("got %q", texts(got))
	}
	var content strings.Builder
	if err := got[2].File.Copy(ctx, &content, nil); err != nil || content.String() != "content" {
		t.Errorf("got the file %q, %v", &content, err)
	}
}

// The broker notices snapshots by a line of the server's log, which could change.
func TestABackupOfManyTopicsCollectsItsGarbage(t *testing.T) {
	ctx, c := opstest.Context(t), dial(t, startNode(t, 0))
	for i := range 16 {
		check(t, c.Create(ctx, fmt.Sprint("t", i), nil))
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := c.Backup(ctx, new(bytes.Buffer))
	check(t, err)
	if runtime.ReadMemStats(&after); after.NumForcedGC == before.NumForcedGC {
		t.Error("nothing was collected")
	}
}

func TestWhatMayBeARepeatIsMarked(t *testing.T) {
	ctx, c := start(t, nil)
	again := func(c *broker.Client) (marked []bool) {
		for _, m := range drain(t, subscribe(t, c, "t", "x", nil)) {
			marked = append(marked, m.Again)
		}
		return marked
	}
	want := func(got []bool, want ...bool) {
		if t.Helper(); !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
	send(t, c, "t", "a", "b", "c")
	sub := subscribe(t, c, "t", "x", nil)
	m, err := sub.Next(ctx)
	check(t, errors.Join(err, sub.Commit(ctx, m)))
	var backup bytes.Buffer
	_, err = c.Backup(ctx, &backup)
	check(t, err)
	want(again(c), false, false)
	send(t, c, "t", "d")
	want(again(c), true, true, false)

	restored := dial(t, startNode(t, 0))
	_, err = restored.Restore(ctx, bytes.NewReader(backup.Bytes()), int64(backup.Len()))
	check(t, err)
	send(t, restored, "t", "e")
	want(again(restored), true, true, false)
}
