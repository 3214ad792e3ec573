package broker_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/services/broker"
	"github.com/opscast/opscast/services/broker/internal/store"
)

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

func random(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func wantSize(t *testing.T, c *broker.Client, least, most uint64) {
	t.Helper()
	if topics, err := c.Topics(t.Context()); err != nil || topics[0].Bytes < least || topics[0].Bytes > most {
		t.Fatalf("got %+v, %v; want %d to %d bytes", topics, err, least, most)
	}
}

// startRaw is start with a way round the client's checks.
func startRaw(t *testing.T) (context.Context, *broker.Client, *store.Topic) {
	t.Parallel()
	ctx, address := opstest.Context(t), startNode(t, 0)
	conn, err := store.Dial(address, store.Options{})
	check(t, err)
	t.Cleanup(conn.Close)
	topic, err := conn.Create(ctx, "t", store.Messages, store.Settings{})
	check(t, err)
	return ctx, dial(t, address), topic
}

func TestFilesComeBackTheSameAndReplaceNothing(t *testing.T) {
	ctx, c := start(t, nil)
	sub, dir := subscribe(t, c, "t", "x", nil), t.TempDir()
	for i, size := range []int{0, 1, 3<<20 + 7} {
		content := random(size)
		var sent, got int64
		check(t, c.SendFile(ctx, "t", writeFile(t, "a.bin", content), func(done, _ int64) {
			sent = done
			check(t, c.Send(ctx, "t", []byte("among the parts")))
		}))
		messages := drain(t, sub)
		path, err := messages[len(messages)-1].File.Save(ctx, dir, func(done, _ int64) { got = done })
		check(t, err)
		saved, err := os.ReadFile(path)
		check(t, err)
		if want := []string{"a.bin", "a (2).bin", "a (3).bin"}[i]; !bytes.Equal(saved, content) || filepath.Base(path) != want || sent != int64(size) || got != sent {
			t.Errorf("%s: %d bytes of %d, with progress %d and %d", path, len(saved), size, sent, got)
		}
	}
}

func TestAFileThatIsInterruptedOrChangedLeavesNothing(t *testing.T) {
	ctx, c := start(t, nil)
	path := writeFile(t, "a", random(4<<20))
	interrupted, cancel := context.WithCancel(ctx)
	defer cancel()
	for name, disturb := range map[string]func(){
		"interrupted": cancel,
		"rewritten":   func() { check(t, os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour))) },
		"grown":       func() { check(t, os.Truncate(path, 5<<20)) },
		"shrunk":      func() { check(t, os.Truncate(path, 3<<20)) },
	} {
		ctx := ctx
		if name == "interrupted" {
			ctx = interrupted
		}
		check(t, os.Truncate(path, 4<<20))
		err := c.SendFile(ctx, "t", path, func(done, _ int64) {
			if done > 2<<20 {
				disturb()
			}
		})
		if err == nil {
			t.Errorf("%s: no error", name)
		}
		wantTexts(t, subscribe(t, c, "t", "x", nil))
		wantSize(t, c, 0, 0)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestSweepTakesOnlyAbandonedParts(t *testing.T) {
	ctx, c, topic := startRaw(t)
	check(t, c.SendFile(ctx, "t", writeFile(t, "whole", random(1000)), nil))
	stall := readerFunc(func([]byte) (int, error) {
		wantSize(t, c, 1<<20-1000, 2<<20)
		check(t, topic.Sweep(ctx, time.Hour))
		wantSize(t, c, 1<<20-1000, 2<<20)
		check(t, topic.Sweep(ctx, 0))
		wantSize(t, c, 1000, 2000)
		return 0, io.EOF
	})
	content := io.MultiReader(bytes.NewReader(random(1<<20)), stall, bytes.NewReader(random(1<<20)))
	if topic.AppendBlob(ctx, "id", store.Blob{Name: "stalled", Size: 2 << 20}, content) == nil {
		t.Error("a file was completed without its first part")
	}
	got := drain(t, subscribe(t, c, "t", "x", nil))
	if len(got) != 1 {
		t.Fatalf("got %d files", len(got))
	}
	check(t, got[0].File.Copy(ctx, io.Discard, nil))
}

func TestANameNeverLeavesTheFolder(t *testing.T) {
	ctx, c, topic := startRaw(t)
	names := []string{"../up", "/root", "..", ".", `..\up`, "a/../../up", "a\x00\n", "link", strings.Repeat("å", 300)}
	for _, name := range names {
		check(t, topic.AppendBlob(ctx, rand.Text(), store.Blob{Name: name, Size: 1, Mode: os.ModeSetuid | 0o777}, strings.NewReader("x")))
	}
	outer := t.TempDir()
	dir := filepath.Join(outer, "in")
	check(t, errors.Join(os.Mkdir(dir, 0o700), os.Symlink("../up", filepath.Join(dir, "link"))))
	for _, m := range drain(t, subscribe(t, c, "t", "x", nil)) {
		path, err := m.File.Save(ctx, dir, nil)
		check(t, err)
		if info, err := os.Lstat(path); err != nil || info.Mode()&^0o777 != 0 {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	inside, _ := os.ReadDir(dir)
	outside, _ := os.ReadDir(outer)
	if len(inside) != len(names)+1 || len(outside) != 1 {
		t.Errorf("inside: %v; outside: %v", inside, outside)
	}
}

func TestRetentionNeverYieldsPartOfAFile(t *testing.T) {
	ctx, c := start(t, &broker.Settings{MaxSize: 4 << 20})
	path := writeFile(t, "a", random(3<<20))
	check(t, errors.Join(c.SendFile(ctx, "t", path, nil), c.SendFile(ctx, "t", path, nil)))
	if c.SendFile(ctx, "t", writeFile(t, "big", random(5<<20)), nil) == nil {
		t.Error("a file over the topic's limit was accepted")
	}
	files, dir := drain(t, subscribe(t, c, "t", "x", nil)), t.TempDir()
	_, err := files[0].File.Save(ctx, dir, nil)
	wantError(t, err, broker.ErrExpired)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	check(t, files[1].File.Copy(ctx, io.Discard, nil))
}

func TestARepeatedAppendStoresOnce(t *testing.T) {
	ctx, _, topic := startRaw(t)
	check(t, errors.Join(topic.Append(ctx, "id", nil), topic.Append(ctx, "id", nil)))
	now, err := topic.Refresh(ctx)
	check(t, err)
	own, unanswered := now.Exclusive(), now.Exclusive()
	check(t, own.Append(ctx, "own", nil))
	wantError(t, unanswered.Append(ctx, "own", nil), broker.ErrConflict)
	if done, err := own.EndsWith(ctx, "own"); err != nil || !done || own.Last != 2 {
		t.Errorf("%d entries; the last is ours: %v, %v", own.Last, done, err)
	}
}
