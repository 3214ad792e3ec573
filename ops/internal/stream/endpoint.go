package stream

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	cryptorand "crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/transport"
)

const (
	checksumSize = 4
	keyNameSize  = 12 // the key's id and the origin's salt
	tagSize      = 16
)

// An endpoint is what a Sender and a Receiver have in common: an identity, and
// the means to protect datagrams and to check those of others.
type endpoint struct {
	Config
	topic, id uint64
	flags     byte
	born      time.Duration
	stamp     uint64 // the last one used
	random    *rand.Rand
	drops     Drops

	ring  *keyring // nil on a topic without keys
	salt  uint64
	own   peerKey
	nonce [12]byte

	control []byte // the control datagrams of the current Poll
	plain   []byte // the body last decrypted
}

// A keyring is one generation of keys.
type keyring struct {
	keys []keyfile.Key
	ids  []uint32
}

// A peerKey remembers the key derived for one origin.
type peerKey struct {
	ring *keyring
	name [keyNameSize]byte
	aead cipher.AEAD
}

func newEndpoint(cfg Config, now time.Duration) endpoint {
	if cfg.Random == nil {
		var seed [32]byte
		_, _ = cryptorand.Read(seed[:]) // It never fails.
		cfg.Random = rand.NewChaCha8(seed)
	}
	if cfg.MaxSample <= 0 || cfg.MaxSample > MaxSample {
		cfg.MaxSample = MaxSample
	}
	e := endpoint{Config: cfg, topic: TopicID(cfg.Domain, cfg.Topic), born: now, random: rand.New(cfg.Random)}
	e.id, e.salt = e.random.Uint64(), e.random.Uint64()
	if len(cfg.Keys) > 0 {
		e.flags = flagKeyed
		e.setKeys(cfg.Keys)
	}
	return e
}

func (e *endpoint) keyed() bool { return e.flags&flagKeyed != 0 }

// setKeys never turns encryption on or off.
func (e *endpoint) setKeys(keys []keyfile.Key) {
	if !e.keyed() || len(keys) == 0 {
		return
	}
	e.Keys = slices.Clone(keys)
	e.ring = &keyring{keys: e.Keys}
	for _, k := range keys {
		e.ring.ids = append(e.ring.ids, k.ID())
	}
	var name [keyNameSize]byte
	binary.LittleEndian.PutUint32(name[:], e.ring.ids[0])
	binary.LittleEndian.PutUint64(name[4:], e.salt)
	e.own, _ = e.derive(e.id, name)
}

// derive makes the key of one origin. Its identity and salt are 128 random bits,
// so no two origins share a key, and each can count its own nonces from zero.
func (e *endpoint) derive(origin uint64, name [keyNameSize]byte) (peerKey, bool) {
	i := slices.Index(e.ring.ids, binary.LittleEndian.Uint32(name[:]))
	if i < 0 {
		return peerKey{}, false
	}
	salt := append(binary.LittleEndian.AppendUint64(nil, origin), name[4:]...)
	info := "opscast stream 1" + string(topicName(e.Domain, e.Topic))
	key := must(hkdf.Key(sha256.New, e.ring.keys[i][:], salt, info, 32))
	return peerKey{e.ring, name, must(cipher.NewGCM(must(aes.NewCipher(key))))}, true
}

// must is for calls that fail only on sizes, which are constant here.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// margins returns how many bytes of a datagram lie before and after its body.
func (e *endpoint) margins(k kind) (before, after int) {
	before, after = headerSize, checksumSize
	if k.addressed() {
		before += targetSize
	}
	if e.keyed() {
		return before + keyNameSize, tagSize
	}
	return before, after
}

func (e *endpoint) nonceFor(h *header) []byte {
	e.nonce[0] = byte(h.kind)
	binary.LittleEndian.PutUint64(e.nonce[4:], h.number)
	return e.nonce[:]
}

// seal fills in the margins of d and, with keys, encrypts its body in place.
func (e *endpoint) seal(d []byte, k kind, number, target uint64) {
	h := header{kind: k, flags: e.flags, topic: e.topic, origin: e.id, number: number, target: target}
	h.put(d)
	before, after := e.margins(k)
	end := len(d) - after
	if !e.keyed() {
		binary.LittleEndian.PutUint32(d[end:], crc32.ChecksumIEEE(d[:end]))
		return
	}
	copy(d[before-keyNameSize:], e.own.name[:])
	e.own.aead.Seal(d[before:before], e.nonceFor(&h), d[before:end], d[:before])
}

// open checks d and returns its body, which is valid until the next call. It
// counts what it refuses, and changes key only for an authentic datagram.
func (e *endpoint) open(d []byte, h *header, key *peerKey) ([]byte, bool) {
	before, after := e.margins(h.kind)
	end := len(d) - after
	switch keyed := h.flags&flagKeyed != 0; {
	case keyed && !e.keyed():
		e.drops.WrongKey++
	case !keyed && e.keyed():
		e.drops.ClearText++
	case end < before || len(d) > MaxFrameSize:
		e.drops.Malformed++
	case keyed:
		return e.decrypt(d, before, h, key)
	case binary.LittleEndian.Uint32(d[end:]) != crc32.ChecksumIEEE(d[:end]):
		e.drops.Damaged++
	default:
		return d[before:end], true
	}
	return nil, false
}

func (e *endpoint) decrypt(d []byte, before int, h *header, key *peerKey) ([]byte, bool) {
	k, name := *key, [keyNameSize]byte(d[before-keyNameSize:])
	if k.ring != e.ring || k.name != name {
		var ok bool
		if k, ok = e.derive(h.origin, name); !ok {
			e.drops.WrongKey++
			return nil, false
		}
	}
	e.plain = slices.Grow(e.plain[:0], len(d))
	body, err := k.aead.Open(e.plain, e.nonceFor(h), d[before:], d[:before])
	if err != nil {
		e.drops.Forged++
		return nil, false
	}
	*key = k
	return body, true
}

// begin starts a control datagram in the memory of the current Poll.
func (e *endpoint) begin(k kind) coder {
	before, _ := e.margins(k)
	return coder{b: extended(e.control, before)}
}

// extended returns b with n more bytes, which seal will fill.
func extended(b []byte, n int) []byte { return slices.Grow(b, n)[:len(b)+n] }

// finish stamps and seals the datagram that begin started.
func (e *endpoint) finish(now time.Duration, c *coder, k kind, target uint64, to netip.AddrPort) transport.Packet {
	_, after := e.margins(k)
	start := len(e.control)
	e.control = extended(c.b, after)
	e.stamp = max(e.stamp+1, uint64(max(now-e.born, 0)))
	d := slices.Clip(e.control[start:])
	e.seal(d, k, e.stamp, target)
	return transport.Packet{Data: d, Addr: to}
}

// wellFormed reports whether c read a whole message, and counts it if not.
func (e *endpoint) wellFormed(c *coder) bool {
	if c.bad {
		e.drops.Malformed++
	}
	return !c.bad
}

// stamps tells one origin's new control datagrams from repeated ones.
type stamps struct {
	last uint64
	at   time.Duration
}

// fresh reports whether a stamp is later than those before it, and counts it if
// not. Without keys anyone can forge a stamp, so one far in the future is not
// allowed to shut out the real ones that follow.
func (e *endpoint) fresh(now time.Duration, s *stamps, stamp uint64) bool {
	if stamp <= s.last {
		e.drops.Duplicate++
		return false
	}
	if !e.keyed() && s.last != 0 {
		stamp = min(stamp, s.last+uint64(max(now-s.at, 0)+time.Second))
	}
	*s = stamps{stamp, now}
	return true
}

func (e *endpoint) tell(event Event) {
	if e.OnEvent != nil {
		e.OnEvent(event)
	}
}
