package codec_test

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/kit/kit/extra"
	"github.com/opscast/opscast/internal/kit/kit/geo"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/builtin"
)

var (
	formats  = []codec.Format{codec.OPS, codec.MessagePack}
	packages = []*codec.Package{extra.Types, builtin.Types}
)

// message is an encoded top-level object.
type message struct {
	format codec.Format
	header codec.Header
	body   []byte
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(tb testing.TB, err, kind error, text string) {
	tb.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		tb.Errorf("got error %v, want %v with %q", err, kind, text)
	}
}

func wantEqual[T any](tb testing.TB, got, want T) {
	tb.Helper()
	if !reflect.DeepEqual(got, want) {
		tb.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func encodeWith(tb testing.TB, opts codec.EncoderOptions, obj codec.Object) message {
	tb.Helper()
	body, header, err := codec.NewEncoder(opts).Append(nil, obj)
	must(tb, err)
	return message{opts.Format, *header, body}
}

func encode(tb testing.TB, f codec.Format, obj codec.Object) message {
	tb.Helper()
	return encodeWith(tb, codec.EncoderOptions{Format: f}, obj)
}

func (m message) decoder(t *codec.Type, known ...*codec.Package) (*codec.Decoder, error) {
	d := codec.NewDecoder(codec.DecoderOptions{Format: m.format, Type: t, Packages: known})
	return d, d.SetHeader(m.header)
}

// into decodes m with only the classes that obj's package knows.
func (m message) into(obj codec.Object) error {
	d, err := m.decoder(obj.OPSType())
	if err != nil {
		return err
	}
	return d.DecodeInto(m.body, obj)
}

// decode decodes m with every class of the kit.
func (m message) decode() (codec.Object, error) {
	d, err := m.decoder(nil, packages...)
	if err != nil {
		return nil, err
	}
	return d.Decode(m.body)
}

func ring() *kit.Ring {
	r := &kit.Ring{Hole: 1.5, Notches: []int32{3, 6}}
	r.Key, r.Label, r.Radius = "k", "washer", 4
	return r
}

func drawing() *kit.Drawing {
	d := kit.NewDrawing()
	d.Plain.Label, d.Any, d.Checksum = "plain", ring(), 7
	d.Path = []geo.Point{{X: 1, Y: 2}, {X: 3}}
	d.Layers = []kit.AnyShape{&kit.Circle{Radius: 2}, ring(), &kit.Shape{Label: "s"}}
	return d
}

// samples covers every kind of field. Versioned fields that do not travel are left zero.
func samples() []codec.Object {
	probe := &kit.Probe{Sensor: kit.Sensor{ID: 4, Fine: 0.5, Unit: "m"}, Depth: 2}
	return []codec.Object{
		&kit.Empty{},
		&kit.Scalars{Flag: true, Octet: 200, Small: -3, Medium: 1 << 30, Large: -1 << 62, Single: 0.1, Precise: 1e100, Text: "caf\xe9\x00"},
		&kit.Lists{
			Flags: []bool{true, false}, Octets: []byte{1, 255}, Smalls: []int16{-1}, Mediums: []int32{1 << 20}, Larges: []int64{1 << 40},
			Singles: []float32{0.5}, Precises: []float64{0.1}, Texts: []string{"", "é", strings.Repeat("long", 100)},
		},
		&kit.Fixed{Flags: [3]bool{true}, Octets: [4]byte{1, 2, 3, 4}, Texts: [2]string{"a"}, Code: "ABCDEFGH", Codes: []string{"wxyz"}},
		&kit.Choices{Gear: kit.ChoicesGearDrive, History: []kit.ChoicesGear{1, 2}, Color: kit.ColorBlue, Palette: []kit.Color{1, 0}},
		kit.NewPresets(), ring(), drawing(), probe,
		&kit.SensorLog{Rest: []kit.Sensor{{ID: 2}}, Mixed: []kit.AnySensor{probe}},
		&kit.Bag{Items: []codec.Object{&kit.Empty{}, &kit.ColorObject{Value: kit.ColorGreen}, probe}},
		&kit.SumRequest{Request: codec.Request{RequestID: "r1"}, Terms: []int32{1}},
		&kit.SumReply{Reply: codec.Reply{RequestID: "r1", RequestAccepted: true, Message: "ok"}, Sum: 1},
		&kit.ColorObject{Value: kit.ColorBlue},
	}
}

// eachSample runs a test for every sample in every format.
func eachSample(t *testing.T, test func(t *testing.T, obj codec.Object, m message)) {
	for _, f := range formats {
		for _, obj := range samples() {
			t.Run(f.String()+"/"+obj.OPSType().Name, func(t *testing.T) { test(t, obj, encode(t, f, obj)) })
		}
	}
}
