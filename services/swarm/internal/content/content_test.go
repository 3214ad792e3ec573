package content

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"lukechampine.com/blake3"

	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// refusesChanges checks that no change to a good block goes unnoticed.
func refusesChanges(t *testing.T, id ID, good *swarmmsg.Block) {
	t.Helper()
	changes := map[string]func(*swarmmsg.Block){
		"the next number": func(b *swarmmsg.Block) { b.Index++ },
		"the one before":  func(b *swarmmsg.Block) { b.Index-- },
		"more data":       func(b *swarmmsg.Block) { b.Data = append(b.Data, 0) },
		"a longer proof":  func(b *swarmmsg.Block) { b.Proof = append(b.Proof, make([]byte, hashSize)...) },
	}
	if len(good.Data) > 0 {
		changes["one bit"] = func(b *swarmmsg.Block) { b.Data[len(b.Data)/2] ^= 1 }
		changes["less data"] = func(b *swarmmsg.Block) { b.Data = b.Data[:len(b.Data)-1] }
	}
	if len(good.Proof) > 0 {
		changes["a shorter proof"] = func(b *swarmmsg.Block) { b.Proof = b.Proof[:len(b.Proof)-hashSize] }
		changes["another first"] = func(b *swarmmsg.Block) { b.Proof[0] ^= 1 }
		changes["another time"] = func(b *swarmmsg.Block) { b.Proof[8] ^= 1 }
		changes["another last"] = func(b *swarmmsg.Block) { b.Proof[placeSize-1] ^= 1 }
	}
	for name, change := range changes {
		b := good.Clone()
		change(b)
		if _, err := id.Verify(b); err == nil {
			t.Errorf("block %d verifies with %s", good.Index, name)
		}
	}
}

func TestAFileIsNamedByItsBLAKE3AndEachBlockProvesItself(t *testing.T) {
	const block = FileBlockSize
	all := make([]byte, 11*block)
	_, _ = rand.Read(all)
	for _, size := range []int64{0, 1, 1024, 1025, groupSize + 1, block - 1, block, block + 1, 2 * block, 3 * block, 4*block + 5000, 6*block + 70_000, 11 * block} {
		tree, err := HashFile(t.Context(), bytes.NewReader(all[:size]))
		if err != nil || tree.Size != size || tree.ID.Bytes != blake3.Sum256(all[:size]) {
			t.Fatalf("%d bytes: got %+v, %v", size, tree, err)
		}
		for i := range FileBlocks(size) {
			b := &swarmmsg.Block{Index: i, Proof: tree.Proof(i), Data: all[i*block : min((i+1)*block, size)]}
			if place, err := tree.ID.Verify(b); err != nil || place.Last != (i == FileBlocks(size)-1) {
				t.Errorf("%d bytes, block %d: %+v, %v", size, i, place, err)
			}
			refusesChanges(t, tree.ID, b)
		}
	}
}

func TestOnlyTheKeyMakesLiveBlocks(t *testing.T) {
	key, b, want := NewKey(), &swarmmsg.Block{Index: 9, Data: []byte("frame")}, Place{First: 4, Last: true, Signed: 77}
	key.Sign(b, want)
	if place, err := key.ID().Verify(b); place != want || err != nil {
		t.Errorf("got %+v, %v", place, err)
	}
	refusesChanges(t, key.ID(), b)
	if _, err := NewKey().ID().Verify(b); err == nil {
		t.Error("the block verifies in another channel")
	}
	if claim := key.Claim([]byte("a")); !key.ID().Claimed([]byte("a"), claim) || key.ID().Claimed([]byte("b"), claim) {
		t.Error("a claim must hold for its own nonce alone")
	}
}

func TestKeyFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	key, err := LoadKey(path)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	for saved, valid := range map[string]bool{string(text): true, "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n"): true, "": false, "notes": false} {
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if again, err := LoadKey(path); valid != (err == nil) || valid && again.ID() != key.ID() {
			t.Errorf("%.30q: %v", saved, err)
		}
	}
}

func FuzzParseID(f *testing.F) {
	for _, seed := range []string{strings.Repeat("aB", 32), "live:" + strings.Repeat("0", 64), "../" + strings.Repeat("a", 61)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if id, err := ParseID(text); err == nil && id.String() != strings.ToLower(text) {
			t.Errorf("%q became %v", text, id)
		}
	})
}

func FuzzVerify(f *testing.F) {
	f.Add(int64(5), slices.Repeat([]byte{1}, 96), []byte("data"))
	f.Add(int64(0), make([]byte, LiveProofSize), []byte{})
	live := NewKey().ID()
	f.Fuzz(func(t *testing.T, index int64, proof, data []byte) {
		for _, id := range []ID{live, {Bytes: live.Bytes}} {
			if _, err := id.Verify(&swarmmsg.Block{Index: index, Proof: proof, Data: data}); err == nil {
				t.Error("a made-up block verifies")
			}
		}
	})
}
