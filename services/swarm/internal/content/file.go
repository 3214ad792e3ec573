package content

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"

	"lukechampine.com/blake3/guts"

	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// BLAKE3 hashes a file as a binary tree, and each block is a whole subtree. A
// block's proof is the values beside its path to the root, from the bottom up.

// A chainValue is the hash of a subtree.
type chainValue = [8]uint32

// groupSize is as much as BLAKE3 compresses in one pass of vector instructions.
const groupSize = guts.MaxSIMD * guts.ChunkSize

// subtree returns the top node of data, which starts at an offset in its file.
func subtree(data []byte, offset int64) guts.Node {
	if len(data) <= groupSize {
		return guts.CompressSlice(data, &guts.IV, uint64(offset/guts.ChunkSize), 0)
	}
	half := 1 << (bits.Len(uint(len(data)-1)) - 1)
	return parent(guts.ChainingValue(subtree(data[:half], offset)), guts.ChainingValue(subtree(data[half:], offset+int64(half))))
}

func parent(left, right chainValue) guts.Node { return guts.ParentNode(left, right, &guts.IV, 0) }

func rootHash(top guts.Node) (hash [hashSize]byte) {
	top.Flags |= guts.FlagRoot
	appendValue(hash[:0], guts.ChainingValue(top))
	return hash
}

func appendValue(b []byte, v chainValue) []byte {
	for _, word := range v {
		b = binary.LittleEndian.AppendUint32(b, word)
	}
	return b
}

func cutValue(b []byte) (v chainValue, rest []byte) {
	for i := range v {
		v[i] = binary.LittleEndian.Uint32(b[4*i:])
	}
	return v, b[hashSize:]
}

// verifyFile needs no word on the file's size. Each 1 in the block's number has a
// sibling on the left. The proof's other values are siblings on the right, which
// the lowest 0s have; the last block has none.
func verifyFile(id ID, b *swarmmsg.Block) (Place, bool) {
	rights := len(b.Proof)/hashSize - bits.OnesCount64(uint64(b.Index))
	last := rights == 0
	if rights < 0 || len(b.Proof)%hashSize != 0 || b.Index >= MaxFileBlocks ||
		len(b.Data) > FileBlockSize || !last && len(b.Data) < FileBlockSize {
		return Place{}, false
	}
	top := subtree(b.Data, b.Index*FileBlockSize)
	var sibling chainValue
	for path, proof := b.Index, b.Proof; len(proof) > 0; path >>= 1 {
		if path&1 == 1 {
			sibling, proof = cutValue(proof)
			top = parent(sibling, guts.ChainingValue(top))
		} else if rights > 0 {
			sibling, proof = cutValue(proof)
			top, rights = parent(guts.ChainingValue(top), sibling), rights-1
		}
	}
	return Place{Last: last}, rootHash(top) == id.Bytes
}

// A Tree is the hash of a file, with what it takes to prove its blocks.
type Tree struct {
	ID     ID
	Size   int64
	levels [][]chainValue // from the blocks up to the root
}

// FileBlocks returns how many blocks a file has. An empty file has one.
func FileBlocks(size int64) int64 { return max(1, (size+FileBlockSize-1)/FileBlockSize) }

// ErrTooLarge is the error for a file of more than [MaxFileBlocks].
var ErrTooLarge = errors.New("the file is over the limit of 1 TiB")

// HashFile reads a file to its end.
func HashFile(ctx context.Context, r io.Reader) (*Tree, error) {
	t := &Tree{}
	var level []chainValue
	var top guts.Node
	for block := make([]byte, FileBlockSize); t.Size == int64(len(level))*FileBlockSize; {
		n, err := io.ReadFull(r, block)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = nil
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		if n == 0 && t.Size > 0 {
			break
		}
		if len(level) == MaxFileBlocks {
			return nil, ErrTooLarge
		}
		top = subtree(block[:n], t.Size)
		level, t.Size = append(level, guts.ChainingValue(top)), t.Size+int64(n)
	}
	for len(level) > 1 {
		var above []chainValue
		for i := 0; i+1 < len(level); i += 2 {
			top = parent(level[i], level[i+1])
			above = append(above, guts.ChainingValue(top))
		}
		above = append(above, level[2*len(above):]...) // an odd one moves up as it is
		t.levels, level = append(t.levels, level), above
	}
	t.ID.Bytes = rootHash(top)
	return t, nil
}

// Proof returns the proof of a block.
func (t *Tree) Proof(index int64) []byte {
	proof := make([]byte, 0, len(t.levels)*hashSize)
	for _, level := range t.levels {
		if sibling := index ^ 1; sibling < int64(len(level)) {
			proof = appendValue(proof, level[sibling])
		}
		index >>= 1
	}
	return proof
}
