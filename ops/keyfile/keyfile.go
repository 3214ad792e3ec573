// Package keyfile reads and makes the files that hold a topic's shared keys.
//
// A key file is text with one key on a line. Blank lines, and everything after
// a #, are ignored. The first key protects what is sent and every key is
// accepted, which is what lets a running system change keys.
//
//	# A key is its format's name and version, then 32 bytes in hexadecimal.
//	opscast-key-1:000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f
package keyfile

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// MaxSize is the longest that a file may be, in bytes.
	MaxSize = 64 << 10

	maxKeys = 16
	format  = "opscast-key-"
	version = "1"
)

// A Key is a shared secret. Printing one shows its ID only.
type Key [32]byte

// Generate returns a new random key.
func Generate() Key {
	var k Key
	_, _ = rand.Read(k[:]) // It never fails.
	return k
}

// ID names the key on the wire and in messages without revealing it.
func (k Key) ID() uint32 {
	sum := sha256.Sum256(append([]byte("opscast key id"), k[:]...))
	return binary.BigEndian.Uint32(sum[:])
}

// Format prints the key's ID whatever the verb, to keep the secret out of logs.
func (k Key) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "key %08x", k.ID())
}

// Marshal returns the text of a file that holds keys.
func Marshal(keys ...Key) []byte {
	text := []byte("# Opscast keys. Keep this file secret. The first key sends; all are accepted.\n")
	for _, k := range keys {
		text = fmt.Appendf(text, "%s%s:%x # id %08x\n", format, version, k[:], k.ID())
	}
	return text
}

// Create writes keys to a new file that only its owner may read. It never
// replaces a file.
func Create(path string, keys ...Key) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("key file: %w", err)
	}
	_, err = f.Write(Marshal(keys...))
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return fmt.Errorf("key file: %w", errors.Join(err, os.Remove(path)))
	}
	return nil
}

// Load reads the keys in a file. There is at least one.
func Load(path string) ([]Key, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("key file: %w", err)
	}
	keys, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return keys, nil
}

// Parse returns the keys in the text of a file, which is UTF-8, or UTF-16 with
// a byte order mark. There is at least one. Errors never quote the text.
func Parse(text []byte) ([]Key, error) {
	if len(text) > MaxSize {
		return nil, fmt.Errorf("longer than the limit of %d bytes", MaxSize)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	var keys []Key
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	for i, line := range strings.Split(lines, "\n") {
		line, _, _ = strings.Cut(line, "#")
		// Joining two files leaves a byte order mark in the middle.
		line = strings.Join(strings.Fields(strings.TrimPrefix(line, "\ufeff")), "")
		if line == "" {
			continue
		}
		k, err := parseKey(strings.ToLower(line))
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		if !slices.Contains(keys, k) {
			keys = append(keys, k)
		}
	}
	switch {
	case len(keys) == 0:
		return nil, errors.New("holds no key")
	case len(keys) > maxKeys:
		return nil, fmt.Errorf("holds %d keys; the limit is %d", len(keys), maxKeys)
	}
	return keys, nil
}

func parseKey(line string) (Key, error) {
	name, digits, ok := strings.Cut(line, ":")
	if !ok || !strings.HasPrefix(name, format) {
		return Key{}, fmt.Errorf("not a key: a key starts with %q", format+version+":")
	}
	if name != format+version {
		return Key{}, fmt.Errorf("unknown version of the key format: this program reads version %s", version)
	}
	if want := hex.EncodedLen(len(Key{})); len(digits) != want {
		return Key{}, fmt.Errorf("the key has %d characters, not %d", len(digits), want)
	}
	var k Key
	if _, err := hex.Decode(k[:], []byte(digits)); err != nil {
		return Key{}, errors.New("the key has a character that is not a hexadecimal digit")
	}
	return k, nil
}
