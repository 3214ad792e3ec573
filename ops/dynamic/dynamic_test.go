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

func TestBadJSONNamesTheField(t *testing.T) {
	dec := dynamic.NewDecoder(kitSchema(t))
	for _, c := range [][3]string{
		{"kit.Scalars", `{"octet": 256}`, "kit.Scalars.octet: invalid value: expected a whole number from 0 to 255, but found 256"},
		{"kit.Scalars", `{"large": 9223372036854775808}`, "large: "},
		{"kit.Scalars", `{"large": 4503599627370497.5}`, "large: "},
		{"kit.Scalars", `{"medium": 1.5}`, "medium: "},
		{"kit.Scalars", `{"medium": "1"}`, "medium: "},
		{"kit.Scalars", `{"single": 1e39}`, "fits a float"},
		{"kit.Scalars", `{"flag": 1}`, "true or false"},
		{"kit.Scalars", `{"text": null}`, "expected a string"},
		{"kit.Scalars", `{"text": "\ud800"}`, "surrogate"},
		{"kit.Scalars", "{\"text\": \"\xe5\"}", "not UTF-8"},
		{"kit.Scalars", `{"txet": ""}`, "did you mean text?"},
		{"kit.Scalars", `{"flag": true, "flag": false}`, "flag: it is given twice"},
		{"kit.Scalars", `{"flag": true,}`, "not JSON, at byte 15"},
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
			if n := testing.AllocsPerRun(100, func() { _, _ = dec.AppendJSON(out, raw) }); n > 0 {
				t.Errorf("%s in %s: %v allocations", raw.TypeString, format, n)
			}
		}
	}
}

func BenchmarkJSON(b *testing.B) {
	dec := dynamic.NewDecoder(kitSchema(b))
	for _, format := range []codec.Format{codec.OPS, codec.MessagePack} {
		raw, enc := typical(b, format), dynamic.NewEncoder(codec.EncoderOptions{Format: format})
		text, err := dec.AppendJSON(nil, raw)
		must(b, err)
		b.Run("from "+format.String(), func(b *testing.B) {
			for b.Loop() {
				text, _ = dec.AppendJSON(text[:0], raw)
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
