package store

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func holds(t *testing.T, s Source, want interval.Set) {
	t.Helper()
	if got := s.Held(); !slices.Equal(got, want) {
		t.Fatalf("holds %v, want %v", got, want)
	}
}

func TestAFileResumesAndAppearsOnlyWhenComplete(t *testing.T) {
	data := make([]byte, 3*content.FileBlockSize+9)
	_, _ = rand.Read(data)
	tree, err := content.HashFile(t.Context(), bytes.NewReader(data))
	must(t, err)
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	open := func(indexes ...int64) *File {
		f, err := OpenFile(t.Context(), path, tree.ID, false)
		must(t, err)
		for _, i := range indexes {
			b := &swarmmsg.Block{Index: i, Proof: tree.Proof(i), Data: slices.Collect(slices.Chunk(data, content.FileBlockSize))[i]}
			must(t, f.Put(b, content.Place{Last: i == 3}))
		}
		return f
	}
	f := open(3, 0, 2)
	if _, statErr := os.Stat(path); f.Finish() == nil || statErr == nil {
		t.Fatal("an incomplete file has its final name")
	}
	if _, err := OpenFile(t.Context(), path, tree.ID, false); !strings.Contains(fmt.Sprint(err), "another get is fetching") {
		t.Errorf("a second writer: %v", err)
	}
	_, err = f.data.WriteAt([]byte("damage"), 100)
	must(t, errors.Join(err, f.Close()))

	f = open()
	holds(t, f, interval.Range(2, 4))
	must(t, f.Close())
	f = open(0, 1)
	must(t, errors.Join(f.Finish(), f.Close()))
	got, _ := os.ReadFile(path)
	if left, _ := os.ReadDir(dir); !bytes.Equal(got, data) || len(left) != 1 {
		t.Fatalf("got %d bytes, among %v", len(got), left)
	}

	f = open()
	holds(t, f, interval.Range(0, 4))
	must(t, f.Get(3, &swarmmsg.Block{}))
	must(t, os.WriteFile(path, make([]byte, len(data)), 0o600))
	if f.Get(3, &swarmmsg.Block{}) == nil {
		t.Error("an edited file is passed on")
	}
	must(t, f.Close())
	if _, err := OpenFile(t.Context(), path, tree.ID, false); err == nil {
		t.Error("another file would be overwritten")
	}
}

func TestARingKeepsTheNewestBlocks(t *testing.T) {
	key, path := content.NewKey(), filepath.Join(t.TempDir(), "ring")
	ring, err := OpenRing(path, key.ID())
	must(t, err)
	const end = content.RingBlocks + 3
	for _, i := range []int64{0, 1, 2, 3, 4, end - 1, end - 2, 1} {
		b, place := &swarmmsg.Block{Index: i, Data: []byte{byte(i)}}, content.Place{Last: i == end-1}
		key.Sign(b, place)
		must(t, ring.Put(b, place))
	}
	for range 2 {
		holds(t, ring, interval.Range(3, 5).Merge(interval.Range(end-2, end)))
		var b swarmmsg.Block
		if must(t, ring.Get(end-2, &b)); b.Index != end-2 || ring.End() != end || !errors.Is(ring.Get(1, &b), ErrAbsent) {
			t.Errorf("got block %d, and the end %d", b.Index, ring.End())
		}
		must(t, ring.Close())
		ring, err = OpenRing(path, key.ID())
		must(t, err)
	}
	must(t, ring.Close())
}

func TestAPoolDropsWhatWasUsedLongestAgo(t *testing.T) {
	pool, err := OpenPool(t.TempDir(), MinPoolSize)
	must(t, err)
	defer pool.Close()
	a, b := pool.Channel(content.ID{}), pool.Channel(content.ID{Live: true})
	block := &swarmmsg.Block{Data: make([]byte, content.FileBlockSize)}
	must(t, a.Put(block, content.Place{}))
	for block.Index = range 100 {
		must(t, errors.Join(b.Put(block, content.Place{}), a.Get(0, &swarmmsg.Block{})))
	}
	holds(t, b, interval.Range(int64(101-pool.capacity), 100))
	if info, err := pool.slots.Stat(); err != nil || info.Size() > MinPoolSize {
		t.Errorf("the pool's file: %v, %v", info, err)
	}
}

func TestVersion1FilesOpen(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	text, err := os.ReadFile(filepath.Join(dir, "ring.id"))
	must(t, err)
	live, err := content.ParseID(string(bytes.TrimSpace(text)))
	must(t, err)
	ring, err := OpenRing(filepath.Join(dir, "ring"), live)
	must(t, err)
	defer ring.Close()
	tree, err := content.HashFile(t.Context(), bytes.NewReader([]byte("sample")))
	must(t, err)
	file, err := OpenFile(t.Context(), filepath.Join(dir, "file"), tree.ID, false)
	must(t, err)
	defer file.Close()
	for _, s := range []Source{ring, file} {
		var b swarmmsg.Block
		if must(t, s.Get(0, &b)); string(b.Data) != "sample" || s.End() != 1 {
			t.Errorf("%T: got %q, and the end %d", s, b.Data, s.End())
		}
	}
	if _, err := OpenRing(filepath.Join(dir, "ring.id"), live); err == nil {
		t.Error("a file of another format opens as a ring")
	}
}

func TestThePartOfAnotherRunIsNotPublished(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	part, err := os.Create(path + ".part")
	must(t, err)
	if err := os.Remove(part.Name()); err != nil {
		part.Close()
		t.Skip("an open file cannot be removed here:", err)
	}
	must(t, os.WriteFile(part.Name(), []byte("half"), 0o600))
	err = Publish(part, path, false)
	if _, statErr := os.Stat(path); err == nil || statErr == nil {
		t.Errorf("half a file has its final name (%v)", err)
	}
}

func TestTheFileOfAnotherRunIsNotReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	part, err := os.Create(path + ".part")
	must(t, errors.Join(err, os.WriteFile(path, []byte("first"), 0o600)))
	err = Publish(part, path, false)
	if kept, _ := os.ReadFile(path); err == nil || string(kept) != "first" {
		t.Errorf("it holds %q (%v)", kept, err)
	}
}

func FuzzSlots(f *testing.F) {
	sample, err := os.ReadFile("testdata/ring")
	ring, ringErr := ScratchRing()
	if err := errors.Join(err, ringErr); err != nil {
		f.Fatal(err)
	}
	defer ring.Close()
	f.Add(sample)
	f.Fuzz(func(t *testing.T, stored []byte) {
		_, err := ring.slots.WriteAt(stored, 0)
		must(t, errors.Join(err, ring.slots.Truncate(int64(len(stored)))))
		var b swarmmsg.Block
		if ring.slots.read(0, &b) == nil && (!bytes.Contains(stored, b.Data) || !bytes.Contains(stored, b.Proof)) {
			t.Errorf("read %+v", b)
		}
	})
}
