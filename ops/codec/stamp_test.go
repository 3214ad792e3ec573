package codec_test

import (
	"testing"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/layout"
	"github.com/opscast/opscast/internal/stamps"
	"github.com/opscast/opscast/ops/codec"
	after "github.com/opscast/opscast/ops/codec/internal/after/evo"
	before "github.com/opscast/opscast/ops/codec/internal/before/evo"
)

func atVersion0[T codec.Object](t *testing.T, obj T) T {
	must(t, codec.SetVersion(obj, obj.OPSType().Name, 0))
	return obj
}

func TestChangedIDLIsRefused(t *testing.T) {
	for name, pair := range map[string][2]codec.Object{
		"swapped":              {&before.Swapped{A: 1}, &after.Swapped{}},
		"inserted":             {&before.Inserted{}, &after.Inserted{}},
		"retyped":              {&before.Retyped{}, &after.Retyped{}},
		"renamed":              {&before.Renamed{}, &after.Renamed{}},
		"appended":             {&before.Appended{}, &after.Appended{}},
		"enum member":          {&before.Geared{}, &after.Geared{}},
		"file-level enum":      {&before.Painted{}, &after.Painted{}},
		"two classes down":     {&before.Outer{}, &after.Outer{}},
		"new base":             {&before.Rebased{}, &after.Rebased{}},
		"fields of a version":  {&before.Dial{}, &after.Dial{}},
		"nested version":       {&before.Holder{}, &after.Holder{}},
		"subclass at top":      {&before.Wheel{}, &after.Wheel{}},
		"enum in a root field": {&before.HueObject{}, &after.HueObject{}},
		"virtual subclass": {
			&before.Holder{Parts: []before.AnyPart{&before.Wheel{}}, Dial: *atVersion0(t, &before.Dial{})},
			&after.Holder{Parts: []after.AnyPart{&after.Wheel{}}, Dial: *atVersion0(t, &after.Dial{})},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for i := range pair {
				m := encode(t, codec.OPS, pair[i])
				wantError(t, m.into(codec.Clone(pair[1-i])), codec.ErrMismatch, "")
				m.header.Stamp = stamps.Short(m.header.Stamp)
				wantError(t, m.into(codec.Clone(pair[1-i])), codec.ErrMismatch, "")
			}
		})
	}
	err := encode(t, codec.OPS, &before.Swapped{}).into(&after.Swapped{})
	wantError(t, err, codec.ErrMismatch, "add a subclass, add fields under //@version")
}

func TestEvolvedIDLPasses(t *testing.T) {
	grown := &after.Grown{B: 1}
	must(t, encode(t, codec.OPS, &before.Grown{A: 5}).into(grown))
	wantEqual(t, [2]int32{grown.A, grown.B}, [2]int32{5, 9})

	old := new(before.Grown)
	wantError(t, encode(t, codec.OPS, &after.Grown{}).into(old), codec.ErrMismatch, "sent at version 1")
	must(t, encode(t, codec.OPS, atVersion0(t, &after.Grown{A: 6})).into(old))
	wantEqual(t, old.A, 6)

	// What differs between the two is not in these samples.
	holder := &before.Holder{Parts: []before.AnyPart{&before.Part{ID: 1}}, Dial: *atVersion0(t, &before.Dial{})}
	must(t, encode(t, codec.OPS, holder).into(new(after.Holder)))
	must(t, encode(t, codec.OPS, &after.Axle{}).into(new(before.Part)))
}

func TestRelayPassesTheStampOn(t *testing.T) {
	part := new(before.Part)
	must(t, encode(t, codec.OPS, &after.Wheel{Width: 3}).into(part))
	part.ID = 8
	relayed := encode(t, codec.OPS, part)
	wantError(t, relayed.into(new(before.Wheel)), codec.ErrMismatch, "")
	wheel := new(after.Wheel)
	must(t, relayed.into(wheel))
	wantEqual(t, wheel, &after.Wheel{Part: after.Part{ID: 8}, Width: 3})
}

func TestRelayMayChangeVersions(t *testing.T) {
	sensor := new(kit.Sensor)
	must(t, encode(t, codec.OPS, &kit.Probe{Depth: 2}).into(sensor))
	wantError(t, codec.Untag(sensor), nil, "spare bytes")
	must(t, codec.SetVersion(sensor, "kit.Sensor", 1))
	probe := new(kit.Probe)
	must(t, encode(t, codec.OPS, sensor).into(probe))
	wantEqual(t, probe.Depth, 2)
}

func TestShortAndForeignStamps(t *testing.T) {
	for _, obj := range samples() {
		m := encode(t, codec.OPS, obj)
		short := stamps.Short(m.header.Stamp)
		if len(short) != 3 || stamps.FromShort(short[1], short[2]) != short || stamps.Short(short) != short {
			t.Fatalf("%q became %q", m.header.Stamp, short)
		}
		for _, m.header.Stamp = range []string{short, "", "abc", "~5", "~5AAAA", "~5AAAA!", "~9AAAAAAAAA"} {
			got, err := m.decode()
			must(t, err)
			wantEqual(t, got, obj)
		}
	}
	m := encode(t, codec.OPS, ring())
	m.header.Stamp = stamps.Short(m.header.Stamp)
	must(t, m.into(new(kit.Circle)))
}

func TestStampIgnoresLengthAndOrder(t *testing.T) {
	a, b := drawing(), drawing()
	b.Layers = []kit.AnyShape{ring(), ring(), ring(), &kit.Circle{}}
	wantEqual(t, encode(t, codec.OPS, a).header, encode(t, codec.OPS, b).header)
}

func TestStampFitsTheLongestChain(t *testing.T) {
	var s stamps.Stamper
	for n := 1; n <= stamps.MaxChain; n++ {
		s.Class(0xFFFFFFFF - uint32(n))
		s.Next()
		text := s.String()
		if len(text) > 60 || !s.Matches(text, n) || !s.Matches(stamps.Short(text), n) || stamps.Short(text) == "" {
			t.Errorf("%d classes give %q", n, text)
		}
	}
}

// A tool that has only the schema must arrive at the stamps of generated code.
func TestStampFromSchema(t *testing.T) {
	schema, err := idl.Load("../../internal/kit/idl")
	must(t, err)
	var h layout.Hasher
	for _, obj := range []codec.Object{ring(), &kit.SumRequest{}, &kit.SumReply{}, &kit.Probe{}, &kit.Drawing{}} {
		var s stamps.Stamper
		for _, c := range schema.Class(obj.OPSType().Name).Chain()[1:] {
			if s.Class(h.Class(c, c.Version)); !c.BuiltIn() {
				s.Next()
			}
		}
		wantEqual(t, s.String(), encode(t, codec.OPS, obj).header.Stamp)
	}
}

func TestAReceivedVersionSwallowsNoNewValue(t *testing.T) {
	old := encode(t, codec.OPS, &before.Grown{A: 5})
	grown := new(after.Grown)
	must(t, old.into(grown))
	must(t, encode(t, codec.OPS, grown).into(new(before.Grown)))

	grown.B++
	_, _, err := codec.NewEncoder(codec.EncoderOptions{}).Append(nil, grown)
	wantError(t, err, codec.ErrInvalid, "evo.Grown.b: invalid value: it is set, but the object was received at version 0")
	wantError(t, grown.Validate(), codec.ErrInvalid, "codec.Forget")

	must(t, encode(t, codec.OPS, atVersion0(t, grown.Clone()).Clone()).into(new(before.Grown)))
	codec.Forget(grown)
	got := new(after.Grown)
	must(t, encode(t, codec.OPS, grown).into(got))
	wantEqual(t, got, grown)
}
