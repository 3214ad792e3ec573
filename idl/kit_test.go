package idl_test

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/opscast/opscast/idl"
)

func loadKit(t testing.TB) *idl.Schema {
	t.Helper()
	s, err := idl.Load("../internal/kit/idl")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func field(t *testing.T, s *idl.Schema, class, name string) *idl.Field {
	t.Helper()
	c := s.Class(class)
	if c == nil {
		t.Fatalf("no class %s", class)
	}
	i := slices.IndexFunc(c.Fields, func(f *idl.Field) bool { return f.Name == name })
	if i < 0 {
		t.Fatalf("no field %s in %s", name, class)
	}
	return c.Fields[i]
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

func TestKitClasses(t *testing.T) {
	s := loadKit(t)
	equal(t, "warnings", s.Warnings, nil)
	var packages []string
	for _, p := range s.Packages {
		packages = append(packages, p.Name)
	}
	equal(t, "packages", packages, []string{"kit", "kit.extra", "kit.geo"})
	for name, want := range map[string]string{
		"kit.Ring":         "kit.Ring kit.Circle kit.Shape ",
		"kit.extra.Marker": "kit.extra.Marker kit.Shape ",
		"kit.Drawing":      "kit.Drawing kit.Stamped ",
		"kit.SumReply":     "kit.SumReply ",
	} {
		equal(t, name, s.Class(name).TypeString(), want)
	}
	reply := s.Class("kit.SumReply")
	equal(t, "chain", slices.Equal(reply.Chain(), []*idl.Class{s.Object, s.Reply, reply}), true)
	equal(t, "is", [2]bool{reply.Is(s.Reply), reply.Is(s.Request)}, [2]bool{true, false})
	for name, want := range map[string][3]bool{
		"kit.Shape":     {true, false, false},
		"kit.geo.Point": {false, false, false},
		"kit.Stamped":   {false, true, false},
		"kit.Limits":    {false, true, true},
	} {
		c := s.Class(name)
		equal(t, name+" flags", [3]bool{c.TopLevel, c.NoFactory, c.OnlyDefinition}, want)
	}
}

func TestKitFieldTypes(t *testing.T) {
	s := loadKit(t)
	for _, c := range []struct {
		class, field, want string
		kind               idl.Kind
	}{
		{"kit.Fixed", "pair", "string<4>[2]", idl.String},
		{"kit.Lists", "octets", "byte[]", idl.Byte},
		{"kit.Bag", "items", "virtual OPSObject[]", idl.Object},
		{"kit.Drawing", "ends", "virtual kit.Shape[2]", idl.Object},
		{"kit.Drawing", "path", "kit.geo.Point[]", idl.Object},
		{"kit.Choices", "gear", "kit.Choices.Gear", idl.ClassEnum},
		{"kit.Choices", "level", "kit.Limits.Level", idl.ClassEnum},
		{"kit.Choices", "axis", "kit.geo.Frame.Axis", idl.ClassEnum},
		{"kit.Choices", "palette", "kit.Color[]", idl.FileEnum},
		{"ops.Reply", "requestAccepted", "boolean", idl.Bool},
	} {
		typ := field(t, s, c.class, c.field).Type
		equal(t, c.field, typ.String(), c.want)
		equal(t, c.field+" kind", typ.Kind, c.kind)
	}
}

func TestKitConstants(t *testing.T) {
	got := map[string]idl.Value{}
	for _, c := range loadKit(t).Class("kit.Limits").Consts {
		got[c.Name] = c.Value
	}
	equal(t, "constants", got, map[string]idl.Value{
		"MASK": {Int: 0xF0}, "FLOOR": {Int: -32768}, "MODE": {Int: 0o755}, "NOTHING": {}, "HUGE_ID": {Int: math.MaxInt64},
		"HALF": {Float: .5}, "TINY": {Float: -1.25e-3}, "MILLION": {Float: 1e6},
		"STRICT": {Bool: true}, "MOTTO": {Text: "tab\there \"quoted\""},
	})
}

func TestKitDirectives(t *testing.T) {
	s := loadKit(t)
	for name, want := range map[string]*idl.Value{
		"armed": {Bool: true}, "gain": {Int: 200}, "celsius": {Int: -5}, "eight": {Int: 8}, "hertz": {Float: 1500},
		"state": {Text: "idle"}, "level": {Int: 2, Text: "HIGH"}, "modes": {Int: 2, Text: "ON"}, "tags": nil,
	} {
		equal(t, name, field(t, s, "kit.Presets", name).Init, want)
	}
	equal(t, "range", *field(t, s, "kit.Presets", "celsius").Range, idl.Range{Min: idl.Value{Int: -40}, Max: idl.Value{Int: 85}})
	tags := field(t, s, "kit.Presets", "tags")
	equal(t, "limits", [2]int{tags.MaxArrayLen, tags.MaxStrLen}, [2]int{4, 3})
}

func TestKitVersions(t *testing.T) {
	s := loadKit(t)
	equal(t, "versions", [2]int{s.Class("kit.Sensor").Version, s.Class("kit.Probe").Version}, [2]int{3, 1})
	equal(t, "versioned", [2]bool{s.Class("kit.Probe").Versioned(), s.Class("kit.SensorLog").Versioned()}, [2]bool{true, false})
	for version, want := range [][]string{{"id", "coarse"}, {"id", "coarse", "unit"}, {"id", "fine"}, {"id", "fine", "unit"}} {
		var got []string
		for _, f := range s.Class("kit.Sensor").Fields {
			if f.PresentAt(version) {
				got = append(got, f.Name)
			}
		}
		equal(t, "fields", got, want)
	}
}

func TestSourcesGiveTheSameSchemaInAnyOrder(t *testing.T) {
	s := loadKit(t)
	sources := slices.Clone(s.Sources)
	slices.Reverse(sources)
	again, err := idl.Parse(sources...)
	if err != nil || !reflect.DeepEqual(s, again) {
		t.Errorf("the schemas differ; error: %v", err)
	}
}
