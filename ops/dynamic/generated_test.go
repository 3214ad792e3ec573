package dynamic_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/opscast/opscast/internal/stamps"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/dynamic"
)

func everyEncoding() []codec.EncoderOptions {
	return []codec.EncoderOptions{{}, {OptNonVirt: true}, {NoStamps: true, Key: "k"}, {Format: codec.MessagePack}}
}

func TestEqualsGeneratedCode(t *testing.T) {
	dec, packed := dynamic.NewDecoder(kitSchema(t)), codec.EncoderOptions{Format: codec.MessagePack}
	for seed := range uint64(1500) {
		obj := newFiller(seed).object(reflect.TypeFor[codec.Object](), 0)
		for _, opts := range everyEncoding() {
			want := generated(t, opts, obj)
			v, err := dec.Decode(want)
			must(t, err)
			wantSame(t, "decoded and encoded", encode(t, opts, v), want)

			received, err := decodeGenerated(want)
			must(t, err)
			wantSame(t, "turned into MessagePack", encode(t, packed, v), generated(t, packed, received))

			text := v.AppendJSON(nil)
			v, err = dec.ParseJSON("OPSObject", text)
			must(t, err)
			wantSame(t, string(text), encode(t, opts, v), want)
		}
	}
}

func TestMissingFieldsEqualNewObjects(t *testing.T) {
	dec := dynamic.NewDecoder(kitSchema(t))
	for _, obj := range kitObjects() {
		for _, opts := range everyEncoding() {
			want := generated(t, opts, obj)
			v, err := dec.ParseJSON(obj.OPSType().Name, []byte("{}"))
			must(t, err)
			wantSame(t, "from JSON", encode(t, opts, v), want)

			v, err = dec.Decode(&codec.Raw{Format: codec.MessagePack, Header: codec.Header{TypeString: generated(t, everyEncoding()[3], obj).TypeString}, Data: []byte{0x80}})
			must(t, err)
			wantSame(t, "from MessagePack", encode(t, opts, v), want)
		}
	}
}

// agree holds that both readers take a sample or both refuse it, and that its JSON is sound.
func agree(t *testing.T, dec *dynamic.Decoder, raw *codec.Raw) {
	obj, wantErr := decodeGenerated(raw)
	text, err := appendJSON(dec, nil, raw)
	if _, unknown := obj.(*codec.Raw); !unknown && (err == nil) != (wantErr == nil) {
		t.Fatalf("%q %q: got error %v, and generated code %v", raw.Header, raw.Data, err, wantErr)
	}
	if err == nil && (!json.Valid(text) || bytes.ContainsAny(text, "\x1b\n\u009b\u202e")) {
		t.Fatalf("%q %q gives %q", raw.Header, raw.Data, text)
	}
}

func TestRefusesWhatGeneratedCodeRefuses(t *testing.T) {
	dec := dynamic.NewDecoder(kitSchema(t))
	for seed := range uint64(4000) {
		f := newFiller(seed)
		raw := generated(t, pick(f, everyEncoding()...), f.object(reflect.TypeFor[codec.Object](), 0))
		switch at := f.IntN(len(raw.Data)); f.IntN(5) {
		case 0:
			raw.Data = raw.Data[:at]
		case 1:
			raw.Data = append(raw.Data, 1)
		case 2:
			raw.Stamp = pick(f, "~5AAAAA", stamps.Short(raw.Stamp), "other text")
		default:
			raw.Data[at] = byte(f.Uint32())
		}
		agree(t, dec, raw)
	}
}

func FuzzDecode(f *testing.F) {
	for seed := range uint64(60) {
		raw := generated(f, everyEncoding()[seed%4], newFiller(seed).object(reflect.TypeFor[codec.Object](), 0))
		f.Add(raw.Format == codec.MessagePack, raw.TypeString, raw.Stamp, raw.Data)
	}
	dec, untyped := dynamic.NewDecoder(kitSchema(f)), dynamic.NewDecoder(nil)
	f.Fuzz(func(t *testing.T, packed bool, typeString, stamp string, data []byte) {
		raw := &codec.Raw{Format: codec.Format(codec.BoolByte(packed)), Header: codec.Header{TypeString: typeString, Stamp: stamp}, Data: data}
		if text, err := dynamic.AppendPackedJSON(nil, data); err == nil && !json.Valid(text) {
			t.Fatalf("with no schema: %q", text)
		}
		if v, err := untyped.Inspect(raw); err == nil && !json.Valid(v.AppendJSON(nil)) {
			t.Fatalf("inspected: %s", v)
		}
		if text, err := appendJSON(dec, nil, raw); err == nil {
			if _, err := dec.ParseJSON("OPSObject", text); err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			survives(t, dec, text)
		}
	})
}

// survives holds that what is sent for some JSON can be read again.
func survives(t *testing.T, dec *dynamic.Decoder, text []byte) {
	for _, format := range []codec.Format{codec.OPS, codec.MessagePack} {
		if raw, err := fromJSON(dec, format, "OPSObject", string(text)); err == nil && !bytes.Contains(text, []byte("$unknown")) {
			if _, err := dec.Decode(raw); err != nil {
				t.Fatalf("%s in %s: %v", text, format, err)
			}
		}
	}
}

func FuzzParseJSON(f *testing.F) {
	dec := dynamic.NewDecoder(kitSchema(f))
	for seed := range uint64(60) {
		text, err := appendJSON(dec, nil, generated(f, codec.EncoderOptions{}, newFiller(seed).object(reflect.TypeFor[codec.Object](), 0)))
		must(f, err)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) { survives(t, dec, text) })
}
