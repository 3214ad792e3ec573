package codec_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/kit/kit/extra"
	"github.com/opscast/opscast/ops/codec"
)

func TestRoundTrip(t *testing.T) {
	eachSample(t, func(t *testing.T, obj codec.Object, m message) {
		got, err := m.decode()
		must(t, err)
		clear(m.body) // nothing may refer to it
		wantEqual(t, got, obj)
		must(t, got.Validate())
	})
}

func TestDecodeIntoOverwritesEverything(t *testing.T) {
	for _, f := range formats {
		log := &kit.SensorLog{Base: codec.Base{Key: "old"}, First: kit.Sensor{Coarse: 9}, Mixed: []kit.AnySensor{new(kit.Probe), nil}}
		must(t, codec.Untag(&log.First))
		want := &kit.SensorLog{Mixed: []kit.AnySensor{&kit.Sensor{ID: 1}}}
		must(t, encode(t, f, want).into(log))
		wantEqual(t, log, want)

		shape := new(kit.Shape)
		must(t, encode(t, f, ring()).into(shape))
		must(t, encode(t, f, &kit.Shape{}).into(shape))
		wantEqual(t, shape, &kit.Shape{})
	}
}

func TestKeptStringsDoNotChange(t *testing.T) {
	m := encode(t, codec.OPS, &kit.Shape{})
	d, err := m.decoder(nil)
	must(t, err)
	var shape kit.Shape
	var got, want []string
	for i := range 2000 {
		want = append(want, string(rune('a'+i)))
		must(t, d.DecodeInto(encode(t, codec.OPS, &kit.Shape{Label: want[i]}).body, &shape))
		got = append(got, shape.Label)
	}
	wantEqual(t, got, want)
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	for _, f := range formats {
		objects := samples()
		e := codec.NewEncoder(codec.EncoderOptions{Format: f})
		d := codec.NewDecoder(codec.DecoderOptions{Format: f, Packages: packages})
		targets, raw, sliced := samples(), new(codec.Raw), new(kit.Shape)
		headers := make([]*codec.Header, len(objects))
		buf := make([]byte, 0, 4096)
		pass := func(obj, target codec.Object) *codec.Header {
			body, header, err := e.Append(buf, obj)
			if err != nil || d.SetHeader(*header) != nil || d.DecodeInto(body, target) != nil {
				t.Fatalf("%v: %T did not pass", f, obj)
			}
			return header
		}
		washer := ring()
		allocs := testing.AllocsPerRun(20, func() {
			for i, obj := range objects {
				header := pass(obj, targets[i])
				if headers[i] != nil && headers[i] != header {
					t.Errorf("%v: the header of %T moved", f, obj)
				}
				headers[i] = header
				pass(obj, raw)
				pass(raw, targets[i])
			}
			pass(washer, sliced)
			pass(sliced, washer)
		})
		if allocs != 0 {
			t.Errorf("%v: %v allocations a round", f, allocs)
		}
	}
}

func TestKeys(t *testing.T) {
	eachSample(t, func(t *testing.T, obj codec.Object, m message) {
		before := codec.Clone(obj)
		raw := new(codec.Raw)
		must(t, m.into(raw))
		wantEqual(t, raw.Key, obj.OPSBase().Key)
		wantEqual(t, encode(t, m.format, raw), m)

		opts := codec.EncoderOptions{Format: m.format, Key: "other"}
		keyed := encodeWith(t, opts, obj)
		wantEqual(t, obj, before)
		wantEqual(t, encodeWith(t, opts, raw), keyed)
		key, ok := codec.PeekKey(m.format, keyed.header.TypeString, keyed.body)
		if !ok || string(key) != "other" {
			t.Errorf("PeekKey gave %q, %v", key, ok)
		}
	})
}

func TestRawKeepsItsFormat(t *testing.T) {
	raw := new(codec.Raw)
	must(t, encode(t, codec.OPS, ring()).into(raw))
	_, _, err := codec.NewEncoder(codec.EncoderOptions{Format: codec.MessagePack}).Append(nil, raw)
	wantError(t, err, codec.ErrInvalid, "in the ops encoding")
}

func TestRelayLosesNothing(t *testing.T) {
	for _, f := range formats {
		m := encode(t, f, ring())
		d, err := m.decoder(new(kit.Shape).OPSType())
		must(t, err)
		obj, err := d.DecodeNew(m.body)
		must(t, err)
		shape := obj.(*kit.Shape).Clone()
		clear(codec.SpareBytes(obj))
		wantEqual(t, encode(t, f, shape), m)

		// The spare bytes belong to the top-level object alone.
		wantEqual(t, encode(t, f, &kit.Circle{Shape: *shape}).header.TypeString, "kit.Circle kit.Shape ")
		codec.Forget(shape)
		wantEqual(t, encode(t, f, shape).header.TypeString, "kit.Shape ")
	}
}

func TestDecodeBuildsTheMostDerivedKnownClass(t *testing.T) {
	for _, f := range formats {
		m := encode(t, f, &extra.Marker{})
		shape := new(kit.Shape).OPSType()
		for _, c := range []struct {
			class *codec.Type
			known *codec.Package
			want  string
		}{{shape, nil, "kit.Shape"}, {shape, extra.Types, "kit.extra.Marker"}, {nil, kit.Types, "kit.Shape"}, {nil, nil, ""}} {
			d, err := m.decoder(c.class, c.known)
			must(t, err)
			obj, err := d.Decode(m.body)
			must(t, err)
			wantEqual(t, obj.OPSType().Name, c.want)
			wantEqual(t, encode(t, f, obj), m)
		}
	}
}

func TestUnknownClassInVirtualField(t *testing.T) {
	for _, f := range formats {
		err := encode(t, f, &kit.Drawing{Any: &extra.Marker{}}).into(new(kit.Drawing))
		wantError(t, err, codec.ErrUnknownClass, `kit.Drawing.any: unknown class "kit.extra.Marker": add the Types`)
	}
}

func TestNamesMatchWhole(t *testing.T) {
	for _, typeString := range []string{"kit.ShapeX ", "akit.Shape ", "kit.Shap ", "x.kit.Shape ", "kit.Empty "} {
		m := message{header: codec.Header{TypeString: typeString}}
		wantError(t, m.into(new(kit.Shape)), codec.ErrMismatch, "is not a kit.Shape")
		wantEqual(t, m.header.Is("kit.Shape"), false)
	}
	for _, typeString := range []string{"kit.Shape", " a.B  kit.Shape ", "0   a.B kit.Shape "} {
		m := message{header: codec.Header{TypeString: typeString}}
		_, err := m.decoder(new(kit.Shape).OPSType())
		must(t, err)
		wantEqual(t, m.header.Is("kit.Shape"), true)
	}
}

func TestRefusedHeaderStopsDecoding(t *testing.T) {
	m := encode(t, codec.OPS, &kit.Shape{})
	d, err := m.decoder(new(kit.Shape).OPSType())
	must(t, err)
	must(t, d.DecodeInto(m.body, new(kit.Shape)))
	wantError(t, d.SetHeader(codec.Header{TypeString: "kit.Empty "}), codec.ErrMismatch, "")
	wantError(t, d.DecodeInto(m.body, new(kit.Shape)), nil, "no header")
}

func TestRequestsAreKnownByTheirClass(t *testing.T) {
	request, err := codec.TypeFor[codec.AnyRequest]()
	must(t, err)
	m := encode(t, codec.OPS, &kit.SumRequest{})
	_, err = m.decoder(request, kit.Types)
	must(t, err)
	_, err = m.decoder(request)
	wantError(t, err, codec.ErrUnknownClass, "kit.SumRequest")
	_, err = encode(t, codec.OPS, &kit.SumReply{}).decoder(request, kit.Types)
	wantError(t, err, codec.ErrMismatch, "is not a ops.Request")
}

// labelled is an application's own type round a generated one.
type labelled struct {
	*kit.Ring
}

func typeName[T codec.Object]() string {
	t, err := codec.TypeFor[T]()
	if err != nil {
		return "error"
	}
	return t.Name
}

func TestTypeFor(t *testing.T) {
	wantEqual(t,
		[]string{typeName[*kit.Ring](), typeName[kit.AnyRing](), typeName[kit.AnyCircle](), typeName[kit.AnySumReply]()},
		[]string{"kit.Ring", "kit.Ring", "kit.Circle", "kit.SumReply"})
	wantEqual(t,
		[]string{typeName[codec.Object](), typeName[*codec.Raw](), typeName[*labelled](), typeName[labelled]()},
		[]string{"", "", "error", "error"})
	class := new(kit.Ring).OPSType()
	wantEqual(t, []bool{class.Is("kit.Ring"), class.Is("kit.Shape"), class.Is("kit.Sha")}, []bool{true, true, false})
}

func TestEmbeddedObjectTravelsAsItsClass(t *testing.T) {
	for _, f := range formats {
		wrapped := &labelled{ring()}
		wantEqual(t, encode(t, f, wrapped), encode(t, f, ring()))
		wantEqual(t, encode(t, f, &kit.Drawing{Any: wrapped}), encode(t, f, &kit.Drawing{Any: ring()}))
	}
}

func TestClone(t *testing.T) {
	for _, obj := range append(samples(), &kit.Drawing{}, &kit.Lists{Flags: []bool{}}, (*kit.Ring)(nil), &codec.Raw{Data: []byte{1}}) {
		wantEqual(t, codec.Clone(obj), obj)
	}
	original := drawing()
	c := original.Clone()
	c.Path[0].X++
	c.Any.(*kit.Ring).Notches[0]++
	c.Layers[0].AsShape().Label = "changed"
	wantEqual(t, original, drawing())
}

func TestPlainFieldIsAlwaysTagged(t *testing.T) {
	log := new(kit.SensorLog)
	must(t, codec.Untag(&log.First))
	if m := encode(t, codec.OPS, log); !bytes.Contains(m.body, []byte("0 kit.Sensor \x00\x00\x00\x00\x00\x00")) {
		t.Errorf("no tag and version 0 in %q", m.body)
	}
}

func TestAppendKeepsWhatIsThere(t *testing.T) {
	eachSample(t, func(t *testing.T, obj codec.Object, m message) {
		e := codec.NewEncoder(codec.EncoderOptions{Format: m.format})
		for range 2 {
			out, _, err := e.Append([]byte("head"), obj)
			must(t, err)
			wantEqual(t, out, slices.Concat([]byte("head"), m.body))
		}
	})
}
