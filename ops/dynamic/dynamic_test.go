package dynamic_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/dynamic"
)

func Example() {
	schema, _ := idl.Parse(idl.Source{Name: "Point.idl", Text: "package geo; class Point { double x; double y; }"})
	dec := dynamic.NewDecoder(schema)

	var raw codec.Raw // what a Publisher[*codec.Raw] writes
	v, _ := dec.ParseJSON("geo.Point", []byte(`{"x": 1.5}`))
	_ = dynamic.NewEncoder(codec.EncoderOptions{}).Encode(&raw, v)

	v, _ = dec.Decode(&raw)
	x, _ := v.Get("x")
	fmt.Println(x, v)
	// Output: 1.5 {"$type":"geo.Point","$key":"","x":1.5,"y":0}
}

func TestNumbersAsOtherProgramsWriteThem(t *testing.T) {
	dec := dynamic.NewDecoder(kitSchema(t))
	v, err := dec.ParseJSON("kit.Scalars", []byte(`{"small": "-1e2", "medium": "7", "large": 9007199254740993.0, "single": "-Infinity", "precise": "0.25"}`))
	must(t, err)
	if want := `"small":-100,"medium":7,"large":9007199254740993,"single":"-Inf","precise":0.25`; !strings.Contains(v.String(), want) {
		t.Errorf("got %s", v)
	}
}

func TestInspectNeedsNoSchemaForMessagePack(t *testing.T) {
	dec, typed := dynamic.NewDecoder(nil), dynamic.NewDecoder(kitSchema(t))
	packed := codec.EncoderOptions{Format: codec.MessagePack}
	for _, object := range []codec.Object{
		&kit.Scalars{Base: codec.Base{Key: "k"}, Flag: true, Large: -5, Single: 0.1, Precise: 0.1, Text: "å"},
		&kit.Circle{Radius: 2}, &kit.Blob{Body: []byte{1, 200}},
	} {
		raw := generated(t, packed, object)
		want, err := typed.Decode(raw)
		must(t, err)
		got, err := dec.Inspect(raw)
		if must(t, err); got.String() != want.String() {
			t.Errorf("got %s, want %s", got, want)
		}
		if dynamic.NewEncoder(packed).Encode(new(codec.Raw), got) == nil {
			t.Error("a value with no types was encoded")
		}
	}
	raw := generated(t, packed, &kit.Drawing{Layers: []kit.AnyShape{&kit.Circle{Radius: 2}}})
	v, err := dec.Inspect(raw)
	must(t, err)
	if layer, _ := v.Get("layers[0]"); layer.Class() != "kit.Circle" || !strings.Contains(layer.String(), `"radius":2`) {
		t.Errorf("got %s", v)
	}
	for _, data := range []string{"", "\x01", "\x80\x00", "\x81\x01\x01", "\x82\xa1a\x01\xa1a\x02", "\x81\xa1a" + strings.Repeat("\x91", 1000) + "\x00"} {
		if raw.Data = []byte(data); !fails(dec.Inspect(raw)) {
			t.Errorf("%.20q was read", data)
		}
	}
	if _, err := dec.Inspect(generated(t, codec.EncoderOptions{}, &kit.Blob{})); !errors.Is(err, codec.ErrUnknownClass) {
		t.Errorf("OPS binary: %v", err)
	}
}

func TestAnUnknownNestedClassIsRefusedEachTime(t *testing.T) {
	dec := dynamic.NewDecoder(kitSchema(t))
	raw := generated(t, codec.EncoderOptions{NoStamps: true}, &kit.Bag{Items: []codec.Object{&kit.Blob{}}})
	raw.Data = bytes.Replace(raw.Data, []byte("kit.Blob"), []byte("kit.Glob"), 1)
	for range 2 {
		if _, err := dec.Decode(raw); !errors.Is(err, codec.ErrUnknownClass) {
			t.Errorf("got %v", err)
		}
	}
}

func fails(_ dynamic.Value, err error) bool { return err != nil }

func TestBadJSONNamesTheField(t *testing.T) {
	dec := dynamic.NewDecoder(kitSchema(t))
	for _, c := range [][3]string{
		{"kit.Scalars", `{"octet": 256}`, "kit.Scalars.octet: invalid value: expected a whole number from 0 to 255, but found 256"},
		{"kit.Scalars", `{"large": 9223372036854775808}`, "large: "},
		{"kit.Scalars", `{"large": 4503599627370497.5}`, "large: "},
		{"kit.Scalars", `{"medium": 1.5}`, "medium: "},
		{"kit.Scalars", `{"medium": "1 m"}`, "medium: "},
		{"kit.Scalars", `{"medium": "010"}`, "medium: "},
		{"kit.Scalars", `{"precise": "1,5"}`, "precise: "},
		{"kit.Scalars", `{"precise": null}`, "left out"},
		{"kit.Scalars", `{"medium": 1}, "small": 2}`, "a } too many"},
		{"kit.Scalars", `{'medium': 1}`, "double quotes"},
		{"kit.Scalars", "{// one\n}", "comment"},
		{"kit.Scalars", `{"single": 1e39}`, "fits a float"},
		{"kit.Scalars", `{"flag": 1}`, "true or false"},
		{"kit.Scalars", `{"text": null}`, "expected a string"},
		{"kit.Scalars", `{"text": "\ud800"}`, "surrogate"},
		{"kit.Scalars", "{\"text\": \"\xe5\"}", "not UTF-8"},
		{"kit.Scalars", `{"txet": ""}`, "did you mean text?"},
		{"kit.Scalars", `{"flag": true, "flag": false}`, "flag: it is given twice"},
		{"kit.Scalars", `{"flag": true,}`, "not JSON, at byte 15: take away the comma"},
		{"kit.Scalars", `{"single": -Infinity}`, "in quotes"},
		{"kit.Scalars", ``, "not JSON"},
		{"kit.Scalars", `5`, "expected an object"},
		{"kit.Shape", `{"$type": "kit.Blob"}`, "kit.Blob is not a kit.Shape"},
		{"kit.Shape", `{"$typeString": "kit.Blob "}`, "does not name a kit.Shape"},
		{"kit.Drawing", `{"path": [{}, {"x": []}]}`, "kit.Drawing.path[1].x: "},
		{"kit.Drawing", `{"bounds": [{}]}`, "a fixed array of 2 elements has 1"},
		{"kit.Drawing", `{"plain": {"$type": "kit.Circle"}}`, "not virtual"},
		{"kit.Drawing", `{"any": {"$type": "kit.Square"}}`, "unknown class"},
		{"kit.Bag", `{"items": [{}]}`, "needs the name of a subclass"},
		{"kit.Choices", `{"gear": "FAST"}`, "one of PARK, REVERSE, NEUTRAL, DRIVE"},
		{"kit.Choices", `{"gear": 4}`, "4 is not a member"},
		{"kit.Presets", `{"celsius": 86}`, "outside the range -40 .. 85"},
		{"kit.Presets", `{"ratio": "NaN"}`, "outside the range"},
		{"kit.Presets", `{"tags": ["a", "long"]}`, "tags[1]: invalid value: 4 bytes, over the limit of 3"},
		{"kit.Presets", `{"tags": ["", "", "", "", ""]}`, "5 elements, over the limit of 4"},
		{"kit.Sensor", `{"coarse": 1}`, "would be lost"},
		{"kit.Sensor", `{"$versions": {"kit.Sensor": 4}}`, "from 0 to 3"},
		{"kit.Blob", `{"body": {"$pattern": {"length": 4000000000}}}`, "patterns may make"},
		{"kit.Bag", strings.Repeat(`{"$type":"kit.Bag","items":[`, 202) + strings.Repeat("]}", 202), "nest more than 200"},
	} {
		if _, err := fromJSON(dec, codec.OPS, c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%.80s: got %v, want %q", c[1], err, c[2])
		}
	}
}

func TestOtherSpellings(t *testing.T) {
	dec := dynamic.NewDecoder(kitSchema(t))
	for _, c := range [][3]string{
		{"kit.Scalars", " {\r\n\t\"medium\" : 1e3 , \"small\":5.0 } ", `{"small":5,"medium":1000}`},
		{"kit.Scalars", `{"\u0074ext": {"$hex": "6869"}}`, `{"text":"hi"}`},
		{"kit.Choices", `{"color": "BLUE"}`, `{"color":{"value":"BLUE"}}`},
		{"kit.Blob", `{"body": {"$pattern": {"length": 3, "mul": 200, "add": 1}}}`, `{"body":[1,201,150]}`},
		{"kit.Shape", `{"radius": 2, "$type": "kit.Circle"}`, `{"$type":"kit.Circle","radius":2}`},
		{"kit.Sensor", `{"$type": "kit.Sensor", "fine": 2}`, `{"$versions":{"kit.Sensor":3},"fine":2}`},
	} {
		got, err := fromJSON(dec, codec.OPS, c[0], c[1])
		must(t, err)
		want, err := fromJSON(dec, codec.OPS, c[0], c[2])
		must(t, err)
		wantSame(t, c[1], got, want)
	}
}

func TestUnknownSubclassIsPassedOn(t *testing.T) {
	const base = "class Base { int a; }"
	sender, relay := dynamic.NewDecoder(parseIDL(t, base, "class Sub extends Base { int a; }")), dynamic.NewDecoder(parseIDL(t, base))
	for _, format := range []codec.Format{codec.OPS, codec.MessagePack} {
		want, err := fromJSON(sender, format, "t.Sub", `{"a": 1, "t.Sub.a": 2}`)
		must(t, err)
		v, err := relay.Decode(want)
		must(t, err)
		if v.Class() != "t.Base" || v.Undecoded() == 0 {
			t.Errorf("got %s", v)
		}
		wantSame(t, "relayed", encode(t, codec.EncoderOptions{Format: format}, v), want)

		got, err := fromJSON(relay, format, "t.Base", v.String())
		must(t, err)
		want.Stamp = "" // JSON does not carry it
		wantSame(t, "through JSON", got, want)
	}
}

func TestStampShowsAnotherIDL(t *testing.T) {
	raw, err := fromJSON(dynamic.NewDecoder(parseIDL(t, "class A { int x; int y; }")), codec.OPS, "t.A", "{}")
	must(t, err)
	for _, other := range []string{"class A { int y; int x; }", "class A { int x; }", "class A { int x; long y; }"} {
		if _, err := dynamic.NewDecoder(parseIDL(t, other)).Decode(raw); !errors.Is(err, codec.ErrMismatch) {
			t.Errorf("%s: got %v", other, err)
		}
	}
}

func TestSmallDataCannotMakeHugeValues(t *testing.T) {
	dec := dynamic.NewDecoder(parseIDL(t, "class Big { byte[1000000] b; }", "class Many { Big[] all; }", "class Loop { virtual Loop next; }"))
	data := append([]byte("\x81\xa3all\xdc\x10\x00"), bytes.Repeat([]byte{0x80}, 0x1000)...)
	_, err := dec.Decode(&codec.Raw{Format: codec.MessagePack, Header: codec.Header{TypeString: "t.Many "}, Data: data})
	if err == nil || !strings.Contains(err.Error(), "out of proportion") {
		t.Errorf("got %v", err)
	}
	if _, err := fromJSON(dec, codec.OPS, "t.Loop", "{}"); err == nil || !strings.Contains(err.Error(), "contain itself") {
		t.Errorf("got %v", err)
	}
}

func TestPaths(t *testing.T) {
	v, err := dynamic.NewDecoder(kitSchema(t)).ParseJSON("kit.Bag", []byte(`{"items": [
		{"$type": "kit.Ring", "label": "r", "radius": 2.5, "notches": [3, 6, 9]}, {"$type": "kit.Color", "value": "BLUE"}]}`))
	must(t, err)
	var got []string
	for path, leaf := range v.Leaves(2) {
		again, _ := v.Get(string(path))
		number, _ := leaf.Number()
		got = append(got, fmt.Sprint(string(path), "=", again, "/", number))
	}
	const want = "items[0].label=r/0 items[0].radius=2.5/2.5 items[0].hole=0/0 items[0].notches[0]=3/3 items[0].notches[1]=6/6 items[1].value=BLUE/2"
	if strings.Join(got, " ") != want {
		t.Errorf("got %s", got)
	}
	for _, path := range []string{"item", "items[2]", "items[-1]", "items[0", "items.label", "items[0].label[0]", "items[0].radius.x", "."} {
		if found, ok := v.Get(path); ok {
			t.Errorf("%s: got %s", path, found)
		}
	}
}

func TestPackedJSONNeedsNoSchema(t *testing.T) {
	raw := generated(t, codec.EncoderOptions{Format: codec.MessagePack}, &kit.Blob{Body: []byte{1, 20, 255}, Trailer: -300})
	got, err := dynamic.AppendPackedJSON(nil, raw.Data)
	if must(t, err); string(got) != `{"body":[1,20,255],"trailer":-300}` {
		t.Errorf("got %s", got)
	}
}

func typical(tb testing.TB, format codec.Format) *codec.Raw {
	return generated(tb, codec.EncoderOptions{Format: format},
		&kit.Scalars{Flag: true, Octet: 7, Small: -300, Medium: 123456, Large: 1 << 40, Single: 0.1, Precise: 3.141592653589793, Text: "a typical sample"})
}

func TestSteadyDecodingDoesNotAllocate(t *testing.T) {
	dec, out := dynamic.NewDecoder(kitSchema(t)), make([]byte, 0, 4096)
	for _, format := range []codec.Format{codec.OPS, codec.MessagePack} {
		for _, raw := range []*codec.Raw{typical(t, format), generated(t, codec.EncoderOptions{Format: format}, kit.NewDrawing())} {
			if n := testing.AllocsPerRun(100, func() { _, _ = appendJSON(dec, out, raw) }); n > 0 {
				t.Errorf("%s in %s: %v allocations", raw.TypeString, format, n)
			}
		}
	}
}

func BenchmarkJSON(b *testing.B) {
	dec := dynamic.NewDecoder(kitSchema(b))
	for _, format := range []codec.Format{codec.OPS, codec.MessagePack} {
		raw, enc := typical(b, format), dynamic.NewEncoder(codec.EncoderOptions{Format: format})
		text, err := appendJSON(dec, nil, raw)
		must(b, err)
		b.Run("from "+format.String(), func(b *testing.B) {
			for b.Loop() {
				text, _ = appendJSON(dec, text[:0], raw)
			}
		})
		b.Run("to "+format.String(), func(b *testing.B) {
			for b.Loop() {
				v, _ := dec.ParseJSON("kit.Scalars", text)
				must(b, enc.Encode(raw, v))
			}
		})
	}
}
