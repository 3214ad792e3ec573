package codec

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
	"google.golang.org/protobuf/proto"

	"github.com/opscast/opscast/bench/codec/pb"
	"github.com/opscast/opscast/bench/codec/types"
	"github.com/opscast/opscast/ops/codec"
)

// The message for msgpack's reflection.
type (
	vector struct {
		X float64 `msgpack:"x"`
		Y float64 `msgpack:"y"`
		Z float64 `msgpack:"z"`
	}
	track struct {
		ID         int64   `msgpack:"id"`
		Label      string  `msgpack:"label"`
		Position   vector  `msgpack:"position"`
		Velocity   vector  `msgpack:"velocity"`
		Confidence float32 `msgpack:"confidence"`
	}
	scene struct {
		Time   int64     `msgpack:"time"`
		Sensor string    `msgpack:"sensor"`
		Frame  int32     `msgpack:"frame"`
		Live   bool      `msgpack:"live"`
		Origin vector    `msgpack:"origin"`
		Tracks []track   `msgpack:"tracks"`
		Ranges []float32 `msgpack:"ranges"`
	}
)

// newScene returns one of a series of messages. Decoding alternates between
// two, so that no decoder gains from finding its strings unchanged.
func newScene(n int) *types.Scene {
	s := &types.Scene{
		Time: 1_800_000_000_000_000_000, Sensor: fmt.Sprint("radar-front-", n), Frame: 4711, Live: true,
		Origin: types.Vector{X: 1.5, Y: -2.25, Z: 0.1},
	}
	for i := range 8 {
		f := float64(i + n + 1)
		s.Tracks = append(s.Tracks, types.Track{
			ID: int64(1000 + i), Label: fmt.Sprint("vehicle-", i+n), Confidence: 0.9,
			Position: types.Vector{X: f, Y: f / 3, Z: -f}, Velocity: types.Vector{X: f / 7, Y: 0.5, Z: f * f},
		})
		s.Ranges = append(s.Ranges, float32(f), float32(f/3))
	}
	return s
}

func protoScene(s *types.Scene) *pb.Scene {
	vec := func(v types.Vector) *pb.Vector { return &pb.Vector{X: v.X, Y: v.Y, Z: v.Z} }
	m := &pb.Scene{Time: s.Time, Sensor: s.Sensor, Frame: s.Frame, Live: s.Live, Origin: vec(s.Origin), Ranges: s.Ranges}
	for _, t := range s.Tracks {
		m.Tracks = append(m.Tracks, &pb.Track{
			Id: t.ID, Label: t.Label, Position: vec(t.Position), Velocity: vec(t.Velocity), Confidence: t.Confidence,
		})
	}
	return m
}

func must(tb testing.TB, err error) {
	if err != nil {
		tb.Fatal(err)
	}
}

func encode(tb testing.TB, f codec.Format, obj codec.Object) ([]byte, *codec.Decoder) {
	body, header, err := codec.NewEncoder(codec.EncoderOptions{Format: f}).Append(nil, obj)
	must(tb, err)
	d := codec.NewDecoder(codec.DecoderOptions{Format: f, Type: obj.OPSType()})
	must(tb, d.SetHeader(*header))
	return body, d
}

func bodies(tb testing.TB, f codec.Format) (two [2][]byte, d *codec.Decoder) {
	two[0], _ = encode(tb, f, newScene(0))
	two[1], d = encode(tb, f, newScene(1))
	return two, d
}

func reflectionEncoder(out *bytes.Buffer) *msgpack.Encoder {
	enc := msgpack.NewEncoder(out)
	enc.UseCompactInts(true)
	return enc
}

func TestReflectionWritesTheSameBytes(t *testing.T) {
	body, _ := encode(t, codec.MessagePack, newScene(0))
	var s scene
	var out bytes.Buffer
	must(t, msgpack.Unmarshal(body, &s))
	must(t, reflectionEncoder(&out).Encode(&s))
	if !bytes.Equal(out.Bytes(), body) {
		t.Errorf("reflection wrote\n%x, the codec\n%x", out.Bytes(), body)
	}
}

func benchAppend(f codec.Format, obj codec.Object) func(*testing.B) {
	return func(b *testing.B) {
		e, buf := codec.NewEncoder(codec.EncoderOptions{Format: f}), make([]byte, 0, 4096)
		b.ReportAllocs()
		for b.Loop() {
			if _, _, err := e.Append(buf, obj); err != nil {
				b.Fatal(err)
			}
		}
	}
}

func BenchmarkSample64(b *testing.B) {
	sample := &types.Sample{Payload: make([]byte, 64)}
	b.Run("append", benchAppend(codec.OPS, sample))
	b.Run("decode-into", func(b *testing.B) {
		body, d := encode(b, codec.OPS, sample)
		b.ReportAllocs()
		for b.Loop() {
			if err := d.DecodeInto(body, sample); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkEncode(b *testing.B) {
	b.Run("ops", benchAppend(codec.OPS, newScene(0)))
	b.Run("protobuf", func(b *testing.B) {
		m, buf := protoScene(newScene(0)), make([]byte, 0, 4096)
		b.ReportAllocs()
		for b.Loop() {
			_, err := proto.MarshalOptions{}.MarshalAppend(buf, m)
			must(b, err)
		}
	})
	b.Run("msgpack", benchAppend(codec.MessagePack, newScene(0)))
	b.Run("msgpack-reflection", func(b *testing.B) {
		var s scene
		var out bytes.Buffer
		body, _ := encode(b, codec.MessagePack, newScene(0))
		must(b, msgpack.Unmarshal(body, &s))
		enc := reflectionEncoder(&out)
		b.ReportAllocs()
		for b.Loop() {
			out.Reset()
			must(b, enc.Encode(&s))
		}
	})
}

// BenchmarkDecodeNew makes a new message each time.
func BenchmarkDecodeNew(b *testing.B) { benchDecode(b, false) }

// BenchmarkDecodeInto reuses one message, as far as each library can.
func BenchmarkDecodeInto(b *testing.B) { benchDecode(b, true) }

func benchDecode(b *testing.B, reuse bool) {
	opsBodies, opsDecoder := bodies(b, codec.OPS)
	b.Run("ops", decodeLoop(opsBodies, reuse, func(body []byte, s *types.Scene) error { return opsDecoder.DecodeInto(body, s) }))

	var protoBodies [2][]byte
	for i := range protoBodies {
		var err error
		protoBodies[i], err = proto.Marshal(protoScene(newScene(i)))
		must(b, err)
	}
	b.Run("protobuf", decodeLoop(protoBodies, reuse, func(body []byte, s *pb.Scene) error { return proto.Unmarshal(body, s) }))

	packed, unpacker := bodies(b, codec.MessagePack)
	b.Run("msgpack", decodeLoop(packed, reuse, func(body []byte, s *types.Scene) error { return unpacker.DecodeInto(body, s) }))

	var in bytes.Reader
	dec := msgpack.NewDecoder(&in)
	b.Run("msgpack-reflection", decodeLoop(packed, reuse, func(body []byte, s *scene) error {
		in.Reset(body)
		return dec.Decode(s)
	}))
}

func decodeLoop[M any](bodies [2][]byte, reuse bool, decode func([]byte, *M) error) func(*testing.B) {
	return func(b *testing.B) {
		m := new(M)
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			if !reuse {
				m = new(M)
			}
			must(b, decode(bodies[i&1], m))
		}
	}
}
