package entry

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/opscast/opscast/ops/keyfile"
)

// A sealed entry is its version and kind, the key's ID, a salt, and another entry
// under AES-256-GCM. The salt gives each entry a key of its own, so the nonce is 0.
const (
	saltAt    = 2 + 4
	sealedAt  = saltAt + 24
	nonceSize = 12
)

func cipherOf(key keyfile.Key, head []byte, topic string) (cipher.AEAD, error) {
	derived, err := hkdf.Key(sha256.New, key[:], head, "opsbroker entry "+topic, len(key))
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// Seal encrypts an entry for the named topic, in which alone it can be opened.
func Seal(body []byte, key keyfile.Key, topic string) ([]byte, error) {
	head := make([]byte, sealedAt, sealedAt+len(body)+aes.BlockSize)
	head[0], head[1] = version, kindSealed
	binary.BigEndian.PutUint32(head[2:], key.ID())
	_, _ = rand.Read(head[saltAt:]) // it never fails
	aead, err := cipherOf(key, head, topic)
	if err != nil {
		return nil, err
	}
	return aead.Seal(head, make([]byte, nonceSize), body, nil), nil
}

// IsSealed reports whether an entry is encrypted.
func IsSealed(body []byte) bool { return parse(body, kindSealed).err == nil }

// Open undoes Seal, with whichever of the keys was used.
func Open(body []byte, keys []keyfile.Key, topic string) ([]byte, error) {
	if !IsSealed(body) || len(body) < sealedAt {
		return nil, errDamaged
	}
	id := binary.BigEndian.Uint32(body[2:])
	failure := fmt.Errorf("it is encrypted under key %08x, which is not in the topic's keyFile or a --key file", id)
	for _, key := range keys {
		if key.ID() != id {
			continue
		}
		aead, err := cipherOf(key, body[:sealedAt], topic)
		if err != nil {
			return nil, err
		}
		if opened, err := aead.Open(nil, make([]byte, nonceSize), body[sealedAt:], nil); err == nil {
			return opened, nil
		}
		failure = errors.New("it was changed, or encrypted for another topic")
	}
	return nil, failure
}
