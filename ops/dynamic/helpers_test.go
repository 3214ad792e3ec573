package dynamic_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/kit/kit/extra"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/dynamic"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func kitSchema(tb testing.TB) *idl.Schema {
	schema, err := idl.Load("../../internal/kit/idl")
	must(tb, err)
	return schema
}

// parseIDL makes a schema of package t from one declaration a string.
func parseIDL(tb testing.TB, declarations ...string) *idl.Schema {
	var sources []idl.Source
	for i, text := range declarations {
		sources = append(sources, idl.Source{Name: fmt.Sprint(i), Text: "package t;\n" + text})
	}
	schema, err := idl.Parse(sources...)
	must(tb, err)
	return schema
}

func appendJSON(dec *dynamic.Decoder, b []byte, raw *codec.Raw) ([]byte, error) {
	v, err := dec.Decode(raw)
	return v.AppendJSON(b), err
}

// generated encodes with generated code.
func generated(tb testing.TB, opts codec.EncoderOptions, obj codec.Object) *codec.Raw {
	tb.Helper()
	data, header, err := codec.NewEncoder(opts).Append(nil, obj)
	must(tb, err)
	return &codec.Raw{Format: opts.Format, Header: *header, Data: data}
}

func decodeGenerated(raw *codec.Raw) (codec.Object, error) {
	dec := codec.NewDecoder(codec.DecoderOptions{Format: raw.Format, Packages: []*codec.Package{kit.Types, extra.Types}})
	if err := dec.SetHeader(raw.Header); err != nil {
		return nil, err
	}
	return dec.Decode(raw.Data)
}

func encode(tb testing.TB, opts codec.EncoderOptions, v dynamic.Value) *codec.Raw {
	tb.Helper()
	raw := new(codec.Raw)
	must(tb, dynamic.NewEncoder(opts).Encode(raw, v))
	return raw
}

func fromJSON(dec *dynamic.Decoder, format codec.Format, class, text string) (*codec.Raw, error) {
	v, err := dec.ParseJSON(class, []byte(text))
	if err != nil {
		return nil, err
	}
	raw := new(codec.Raw)
	return raw, dynamic.NewEncoder(codec.EncoderOptions{Format: format}).Encode(raw, v)
}

func wantSame(tb testing.TB, what string, got, want *codec.Raw) {
	tb.Helper()
	if got.Header != want.Header || !bytes.Equal(got.Data, want.Data) {
		tb.Fatalf("%s:\n got %q %q\nwant %q %q", what, got.Header, got.Data, want.Header, want.Data)
	}
}

func kitObjects() []codec.Object {
	return []codec.Object{
		kit.NewBag(), kit.NewBlob(), kit.NewChoices(), kit.NewCircle(), kit.NewDrawing(), kit.NewEmpty(), kit.NewFixed(),
		kit.NewLists(), kit.NewPresets(), kit.NewProbe(), kit.NewRing(), kit.NewScalars(), kit.NewSensor(), kit.NewSensorLog(),
		kit.NewShape(), kit.NewSumReply(), kit.NewSumRequest(), kit.NewWords(), new(kit.ColorObject), extra.NewMarker(),
	}
}

// A filler makes random objects of the kit's classes.
type filler struct{ *rand.Rand }

func newFiller(seed uint64) filler { return filler{rand.New(rand.NewPCG(seed, 1))} }

func pick[T any](f filler, from ...T) T { return from[f.IntN(len(from))] }

// object returns one that can be sent, of a type that fits the interface.
func (f filler) object(fits reflect.Type, depth int) codec.Object {
	for {
		obj := pick(f, kitObjects()...)
		if !reflect.TypeOf(obj).AssignableTo(fits) {
			continue
		}
		if f.fill(reflect.ValueOf(obj).Elem(), depth); obj.Validate() == nil {
			return obj
		}
	}
}

func (f filler) fill(v reflect.Value, depth int) {
	if !v.CanSet() || f.IntN(4) == 0 { // keeps initial values, and so often within limits
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			f.fill(v.Field(i), depth)
		}
		if obj, ok := v.Addr().Interface().(*kit.Sensor); ok {
			f.chooseVersion(obj)
		}
	case reflect.Interface:
		v.Set(reflect.ValueOf(f.object(v.Type(), depth+1)))
	case reflect.Slice:
		n := f.IntN(max(1, 5-2*depth))
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			if v.Index(i).Kind() == reflect.Interface {
				v.Index(i).Set(reflect.ValueOf(f.object(v.Type().Elem(), depth+1)))
			}
			f.fill(v.Index(i), depth)
		}
	default:
		f.scalar(v)
	}
}

func (f filler) chooseVersion(obj *kit.Sensor) {
	if version := f.IntN(6); version < 4 {
		_ = codec.SetVersion(obj, "kit.Sensor", uint8(version))
	} else if version == 4 {
		_ = codec.Untag(obj)
	}
}

func (f filler) scalar(v reflect.Value) {
	_, enum := v.Interface().(fmt.Stringer)
	switch {
	case enum:
		v.SetInt(f.Int64N(3))
	case v.Kind() == reflect.Bool:
		v.SetBool(f.IntN(2) == 0)
	case v.Kind() == reflect.String:
		v.SetString(pick(f, "", "a", "åäö😀", "\"\\\n\t\x00\x1b\u202e\U000e0001", "\xff\xfe", "\ufffd\n", "{[,:", "0 "))
	case v.CanUint():
		v.SetUint(f.Uint64N(256))
	case v.CanInt():
		v.SetInt(int64(f.Uint64()) >> (64 - v.Type().Bits() + f.IntN(v.Type().Bits())))
	default:
		v.SetFloat(pick(f, f.NormFloat64(), math.Ldexp(f.Float64(), f.IntN(300)-150), float64(f.Int32()),
			math.Inf(-1), math.Copysign(0, -1), math.Float64frombits(0x7FF8<<48), math.MaxFloat64, math.SmallestNonzeroFloat64))
	}
}
