// Package content names channels, and makes and checks the proofs with which each
// block can be verified against that name alone.
package content

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

const (
	// FileBlockSize is the size of every block of a file but its last.
	FileBlockSize = 256 << 10
	// LiveBlockSize is the most that a block of a live channel holds.
	LiveBlockSize = 64 << 10
	// MaxFileBlocks makes the largest file 1 TiB.
	MaxFileBlocks = 1 << maxDepth
	// MaxProofSize is the longest proof of either kind.
	MaxProofSize = maxDepth * hashSize
	// RingBlocks is how many of a live channel's newest blocks are kept.
	RingBlocks = 1024

	maxDepth   = 22
	hashSize   = 32
	livePrefix = "live:"
)

// ErrBadBlock is wrapped by the error for a block that is not of its channel.
var ErrBadBlock = errors.New("bad block")

// An ID names a channel: a file by its BLAKE3 hash, or a live stream by its
// source's Ed25519 public key.
type ID struct {
	Live  bool
	Bytes [hashSize]byte
}

// ParseID is the reverse of [ID.String].
func ParseID(text string) (id ID, err error) {
	digits, live := strings.CutPrefix(text, livePrefix)
	if len(digits) == 2*hashSize {
		if _, err := hex.Decode(id.Bytes[:], []byte(digits)); err == nil {
			id.Live = live
			return id, nil
		}
	}
	return ID{}, fmt.Errorf("%.80q is not a channel's ID, which is 64 hexadecimal digits, after %q if it is live", text, livePrefix)
}

// String returns the ID as users and messages write it.
func (id ID) String() string {
	if id.Live {
		return livePrefix + id.Hex()
	}
	return id.Hex()
}

// Hex returns the ID's digits, which are safe in the name of a file.
func (id ID) Hex() string { return hex.EncodeToString(id.Bytes[:]) }

// A Place is what a verified block proves about the rest of its channel.
type Place struct {
	// First is the number of the block with which the file or broadcast starts.
	First int64
	// Last says that it ends with this block.
	Last bool
	// Signed is when the source made a live block, in Unix microseconds by its clock.
	Signed int64
}

// Verify checks that b is the channel's block of that number.
func (id ID) Verify(b *swarmmsg.Block) (Place, error) {
	verify := verifyFile
	if id.Live {
		verify = verifyLive
	}
	if b.Index >= 0 && b.Index < interval.Max {
		if place, ok := verify(id, b); ok {
			return place, nil
		}
	}
	return Place{}, fmt.Errorf("%w: number %d is not what its proof says", ErrBadBlock, b.Index)
}
