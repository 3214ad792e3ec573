package sketch

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"math/bits"
)

// An Item is as much of a thing's hash as a sketch needs.
type Item uint32

// A Hasher makes items under a secret key, without which nobody can test whether a
// sketch holds a given thing. It is for one goroutine.
type Hasher struct {
	cipher cipher.Block
	block  [aes.BlockSize]byte
}

// NewHasher returns the hasher of a key. Stored sketches depend on what it computes.
func NewHasher(key [32]byte) *Hasher {
	derived, _ := hkdf.Key(sha256.New, key[:], nil, "opsdht 1 sketch", len(key)) // only a wrong length fails
	block, _ := aes.NewCipher(derived)
	return &Hasher{cipher: block}
}

// Item hashes a thing.
func (h *Hasher) Item(thing uint64) Item {
	clear(h.block[:])
	binary.BigEndian.PutUint64(h.block[:], thing)
	h.cipher.Encrypt(h.block[:], h.block[:])
	x := binary.BigEndian.Uint64(h.block[:])
	rank := min(bits.LeadingZeros64(x<<sparseBits), 64-sparseBits) + 1
	return Item(x>>(64-sparseBits))<<rankBits | Item(rank)
}
