package codec_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops/codec"
	before "github.com/opscast/opscast/ops/codec/internal/before/evo"
)

func TestTruncatedOrPaddedIsRefused(t *testing.T) {
	eachSample(t, func(t *testing.T, obj codec.Object, m message) {
		d, err := m.decoder(obj.OPSType())
		must(t, err)
		target := codec.Clone(obj)
		for n := range len(m.body) {
			must(t, d.DecodeInto(m.body, target))
			if d.DecodeInto(m.body[:n], target) == nil {
				t.Errorf("%d of %d bytes were accepted", n, len(m.body))
			}
		}
		must(t, d.DecodeInto(m.body, target))
		wantEqual(t, target, obj)
		wantError(t, d.DecodeInto(append(m.body, 0), target), nil, "1 bytes follow")
	})
}

func TestTruncationIsNoMismatch(t *testing.T) {
	m := encode(t, codec.OPS, &kit.Drawing{})
	m.body = m.body[:len(m.body)-20]
	if err := m.into(new(kit.Drawing)); err == nil || errors.Is(err, codec.ErrMismatch) {
		t.Errorf("got %v", err)
	}
}

func TestUnstampedTrailingBytesAreSpare(t *testing.T) {
	m := encodeWith(t, codec.EncoderOptions{NoStamps: true}, &kit.Shape{})
	m.body = append(m.body, "more"...)
	shape := new(kit.Shape)
	must(t, m.into(shape))
	wantEqual(t, string(codec.SpareBytes(shape)), "more")
	wantEqual(t, encode(t, codec.OPS, shape), m)
}

func TestFixedSizesAreEnforced(t *testing.T) {
	m := encode(t, codec.OPS, &kit.Fixed{Code: "ABCDEFGH"})
	good := m.body
	m.body = bytes.Replace(good, []byte("\x08\x00\x00\x00ABCDEFGH"), []byte("\x09\x00\x00\x00ABCDEFGHI"), 1)
	wantError(t, m.into(new(kit.Fixed)), codec.ErrInvalid, "code: invalid value: 9 bytes")
	m.body = slices.Concat(good[:4], []byte{2, 0, 0, 0}, good[9:])
	wantError(t, m.into(new(kit.Fixed)), nil, "a fixed array of 3 elements has 2")
}

func allocated(f func()) uint64 {
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	f()
	runtime.ReadMemStats(&end)
	return end.TotalAlloc - start.TotalAlloc
}

func TestHugeCountsAllocateLittle(t *testing.T) {
	huge := map[codec.Format][]string{
		codec.OPS:         {"\xff\xff\xff\x7f", "\xff\xff\xff\xff", "\x00\x00\x00\x01"},
		codec.MessagePack: {"\xdd\x01\x00\x00\x00", "\xdf\x7f\xff\xff\xff", "\xdb\x01\x00\x00\x00", "\xc6\x01\x00\x00\x00", "\xc9\xff\xff\xff\xff"},
	}
	eachSample(t, func(t *testing.T, obj codec.Object, m message) {
		d, err := m.decoder(obj.OPSType())
		must(t, err)
		used := allocated(func() {
			for i := range m.body {
				for _, count := range huge[m.format] {
					body := slices.Clone(m.body)
					copy(body[i:], count)
					_, _ = d.Decode(body)
				}
			}
		})
		if limit := uint64(len(m.body)+10) * 16 << 10; used > limit {
			t.Errorf("allocated %d bytes, over %d", used, limit)
		}
	})
}

func TestSmallDataCannotClaimHugeObjects(t *testing.T) {
	const n = 5000
	header := codec.Header{TypeString: "evo.Heap "}
	for _, m := range []message{
		{codec.OPS, header, append(binary.LittleEndian.AppendUint32(make([]byte, 4), n), make([]byte, 8*n)...)},
		{codec.MessagePack, header, append(binary.BigEndian.AppendUint16([]byte("\x81\xa5items\xdc"), n), bytes.Repeat([]byte{0x80}, n)...)},
	} {
		wantError(t, m.into(new(before.Heap)), nil, "out of proportion")
	}
}

func TestLeftOutFieldsCannotClaimHugeObjects(t *testing.T) {
	const n = 5000
	header := codec.Header{TypeString: "evo.Yard "}
	for _, m := range []message{
		{codec.OPS, header, append(binary.LittleEndian.AppendUint32(make([]byte, 4), n), make([]byte, 8*n)...)},
		{codec.MessagePack, header, append(binary.BigEndian.AppendUint16([]byte("\x81\xa5items\xdc"), n), bytes.Repeat([]byte{0x80}, n)...)},
	} {
		wantError(t, m.into(new(before.Yard)), nil, "out of proportion")
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	const n = 100_000
	header := codec.Header{TypeString: "evo.Tree "}
	for _, m := range []message{
		{codec.OPS, header, bytes.Repeat([]byte("\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00"), n)},
		{codec.MessagePack, header, bytes.Repeat([]byte("\x81\xa8children\x91"), n)},
	} {
		wantError(t, m.into(new(before.Tree)), nil, "nest more than 200 deep")
	}
	unknown := slices.Concat([]byte("\x81\xa1x"), bytes.Repeat([]byte{0x91}, n), []byte{0})
	must(t, message{codec.MessagePack, header, unknown}.into(new(before.Tree)))
}

func FuzzOPS(f *testing.F)         { fuzz(f, codec.OPS) }
func FuzzMessagePack(f *testing.F) { fuzz(f, codec.MessagePack) }

// fuzz checks that whatever decodes has the key that PeekKey sees and, if it can be sent, survives being sent.
func fuzz(f *testing.F, format codec.Format) {
	for _, obj := range samples() {
		m := encode(f, format, obj)
		f.Add(m.header.TypeString, m.header.Stamp, m.body)
		f.Add("a.B "+m.header.TypeString, "", m.body)
	}
	f.Fuzz(func(t *testing.T, typeString, stamp string, body []byte) {
		obj, err := message{format, codec.Header{TypeString: typeString, Stamp: stamp}, body}.decode()
		key, ok := codec.PeekKey(format, typeString, body)
		if err != nil {
			return
		}
		if !ok || string(key) != obj.OPSBase().Key {
			t.Fatalf("PeekKey gave %q, %v for the key %q", key, ok, obj.OPSBase().Key)
		}
		if obj.Validate() != nil {
			return
		}
		first := encodeWith(t, codec.EncoderOptions{Format: format, Key: "k"}, obj)
		again, err := first.decode()
		must(t, err)
		wantEqual(t, encode(t, format, again), first)
	})
}
