package content

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"lukechampine.com/blake3"

	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

// The proof of a live block is its Place, as First, Signed and a byte for Last, and
// then a signature.
const (
	placeSize = 8 + 8 + 1
	// LiveProofSize is the length of the proof of a live block.
	LiveProofSize = placeSize + ed25519.SignatureSize

	// What is signed starts with its purpose, so that it serves no other.
	blockPurpose    = "opsswarm 1 block\x00"
	registerPurpose = "opsswarm 1 register\x00"

	maxKeyFile = 16 << 10
)

// A Key is the secret with which a live channel is fed.
type Key struct{ private ed25519.PrivateKey }

// NewKey returns the key of a new channel.
func NewKey() *Key {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // it never fails
	return &Key{ed25519.NewKeyFromSeed(seed)}
}

// LoadKey reads a key from a PKCS #8 PEM file. If there is no such file it makes
// one, for its owner alone.
func LoadKey(path string) (*Key, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		key := NewKey()
		return key, key.save(path)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(transform.NewReader(io.LimitReader(f, maxKeyFile), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			return &Key{private}, nil
		}
	}
	return nil, fmt.Errorf("%s is not an Ed25519 private key in PEM form", path)
}

func (k *Key) save(path string) error {
	der, err := x509.MarshalPKCS8PrivateKey(k.private)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(pem.Encode(f, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), f.Sync(), f.Close())
}

// ID returns the name of the key's channel.
func (k *Key) ID() ID {
	return ID{Live: true, Bytes: [hashSize]byte(k.private.Public().(ed25519.PublicKey))}
}

// Sign gives a block its proof.
func (k *Key) Sign(b *swarmmsg.Block, place Place) {
	b.Proof = binary.LittleEndian.AppendUint64(nil, uint64(place.First))
	b.Proof = append(binary.LittleEndian.AppendUint64(b.Proof, uint64(place.Signed)), 0)
	if place.Last {
		b.Proof[placeSize-1] = 1
	}
	b.Proof = append(b.Proof, ed25519.Sign(k.private, signedPart(b))...)
}

func signedPart(b *swarmmsg.Block) []byte {
	hash := blake3.Sum256(b.Data)
	text := binary.LittleEndian.AppendUint64([]byte(blockPurpose), uint64(b.Index))
	return append(append(text, b.Proof[:placeSize]...), hash[:]...)
}

func verifyLive(id ID, b *swarmmsg.Block) (Place, bool) {
	if len(b.Proof) != LiveProofSize || len(b.Data) > LiveBlockSize {
		return Place{}, false
	}
	place := Place{
		First: int64(binary.LittleEndian.Uint64(b.Proof)), Signed: int64(binary.LittleEndian.Uint64(b.Proof[8:])), Last: b.Proof[placeSize-1] == 1,
	}
	return place, place.First >= 0 && place.First <= b.Index && ed25519.Verify(id.Bytes[:], signedPart(b), b.Proof[placeSize:])
}

// Claim proves to whoever chose the nonce that the caller has the key.
func (k *Key) Claim(nonce []byte) []byte {
	return ed25519.Sign(k.private, append([]byte(registerPurpose), nonce...))
}

// Claimed reports whether a signature is the [Key.Claim] of this channel's key.
func (id ID) Claimed(nonce, signature []byte) bool {
	return id.Live && ed25519.Verify(id.Bytes[:], append([]byte(registerPurpose), nonce...), signature)
}
