package codec_test

import (
	"bytes"
	"fmt"
	"math"
	"testing"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops/codec"
	after "github.com/opscast/opscast/ops/codec/internal/after/evo"
	before "github.com/opscast/opscast/ops/codec/internal/before/evo"
)

type object = map[string]any

// foreign is what another program's MessagePack library would send for obj's class.
func foreign(t *testing.T, obj codec.Object, value any) message {
	body, err := msgpack.Marshal(value)
	must(t, err)
	return message{codec.MessagePack, codec.Header{TypeString: obj.OPSType().Name + " "}, body}
}

func TestOrdinaryLibraryReadsIt(t *testing.T) {
	choices := &kit.Choices{Gear: kit.ChoicesGearDrive, Palette: []kit.Color{kit.ColorBlue}}
	m := encode(t, codec.MessagePack, &kit.Bag{Base: codec.Base{Key: "k"}, Items: []codec.Object{&kit.Blob{Body: []byte{1}, Trailer: 2}, choices}})
	var got object
	must(t, msgpack.Unmarshal(m.body, &got))
	wantEqual(t, got, object{"$key": "k", "items": []any{
		object{"$type": "kit.Blob", "body": []byte{1}, "trailer": int8(2)},
		object{
			"$type": "kit.Choices", "gear": "DRIVE", "history": []any{}, "lastTwo": []any{"PARK", "PARK"},
			"level": "LOW", "axis": "NORTH", "color": "RED", "palette": []any{"BLUE"},
		},
	}})
	if !bytes.HasPrefix(m.body, []byte("\x82\xa4$key\xa1k\xa5items\x92\x83\xa5$type")) || m.header.Stamp != "" {
		t.Errorf("got %q with the stamp %q", m.body, m.header.Stamp)
	}
}

func TestFieldsMayComeAndGo(t *testing.T) {
	old := &before.Loose{Count: 3, Name: "kept", Ratio: 0.1, Data: []byte{1}}
	got := &after.Loose{Added: 1}
	must(t, encode(t, codec.MessagePack, old).into(got))
	wantEqual(t, []any{got.Count, got.Ratio, got.Added, got.Data}, []any{int64(3), float64(old.Ratio), int16(7), old.Data})

	back := new(before.Loose)
	must(t, encode(t, codec.MessagePack, got).into(back))
	codec.Forget(back)
	wantEqual(t, back, old)
}

func TestARelayKeepsTheUnknownEntriesOfNestedMaps(t *testing.T) {
	part := func(more object) object {
		more["$type"], more["id"] = "evo.Part", int8(1)
		return more
	}
	relay := new(before.Holder) // reused, so each sample must also replace the entries of the last
	must(t, foreign(t, relay, object{}).into(relay))
	var sent object
	must(t, msgpack.Unmarshal(encode(t, codec.MessagePack, relay).body, &sent))
	sent["top"], sent["dial"].(object)["plain"] = "a", "b"
	for _, parts := range [][]any{
		{part(object{"x": "c", "y": object{"z": true}}), part(object{})},
		{part(object{}), part(object{"x": "d"})},
	} {
		sent["parts"] = parts
		must(t, foreign(t, relay, sent).into(relay))
		var got object
		must(t, msgpack.Unmarshal(encode(t, codec.MessagePack, relay.Clone()).body, &got))
		wantEqual(t, got, sent)
	}

	alone := new(before.Part)
	must(t, encode(t, codec.MessagePack, relay.Parts[1]).into(alone))
	wantEqual(t, string(codec.SpareBytes(alone)), "\xa1x\xa1d")
	must(t, encode(t, codec.OPS, relay).into(new(before.Holder)))
}

func TestMissingAndNilGiveInitialValues(t *testing.T) {
	got := &kit.Presets{Base: codec.Base{Key: "old"}, Eight: 1, State: "old"}
	must(t, foreign(t, got, object{"state": nil}).into(got))
	wantEqual(t, got, kit.NewPresets())
}

func TestNumbersConvertOnlyExactly(t *testing.T) {
	for _, c := range []struct {
		field string
		value any
		want  *kit.Scalars // nil if refused
	}{
		{"octet", uint64(255), &kit.Scalars{Octet: 255}},
		{"small", -2.0, &kit.Scalars{Small: -2}},
		{"large", uint64(math.MaxInt64), &kit.Scalars{Large: math.MaxInt64}},
		{"single", 0.5, &kit.Scalars{Single: 0.5}},
		{"single", math.Inf(-1), &kit.Scalars{Single: float32(math.Inf(-1))}},
		{"precise", 7, &kit.Scalars{Precise: 7}},
		{"precise", uint64(1 << 63), &kit.Scalars{Precise: 1 << 63}},
		{"text", []byte("a"), &kit.Scalars{Text: "a"}},
		{"octet", 256, nil}, {"octet", -1, nil}, {"small", 1 << 15, nil}, {"medium", 1.5, nil}, {"medium", math.NaN(), nil},
		{"large", uint64(1 << 63), nil}, {"large", 1e19, nil}, {"single", 0.1, nil}, {"single", 1<<24 + 1, nil},
		{"precise", int64(1<<53 + 1), nil}, {"precise", int64(math.MaxInt64), nil}, {"precise", uint64(1<<63 + 1), nil},
		{"flag", 1, nil}, {"medium", "1", nil}, {"text", 1, nil},
	} {
		got := new(kit.Scalars)
		if err := foreign(t, got, object{c.field: c.value}).into(got); c.want == nil {
			wantError(t, err, codec.ErrMismatch, "kit.Scalars."+c.field)
		} else {
			must(t, err)
			wantEqual(t, got, c.want)
		}
	}
}

func TestEveryWidthOfInteger(t *testing.T) {
	for _, value := range []any{
		int8(-100), int16(-30_000), int32(-1 << 31), int64(-1 << 63), uint8(200), uint16(60_000), uint32(1<<32 - 1), uint64(1 << 62),
		0, 127, -1, -32, float32(3),
	} {
		got := new(kit.Scalars)
		m := foreign(t, got, object{"large": value})
		must(t, m.into(got))
		wantEqual(t, fmt.Sprint(got.Large), fmt.Sprint(value))
		m.body = m.body[:len(m.body)-1]
		wantError(t, m.into(got), nil, "ends early")
	}
}

func TestEntriesInAnyOrder(t *testing.T) {
	const key, label, radius, other = "\xa4$key\xa1k", "\xa5label\xa1l", "\xa6radius\x02", "\xa5$type\xa1t"
	header := codec.Header{TypeString: "kit.Circle kit.Shape "}
	want := &kit.Circle{Radius: 2}
	want.Key, want.Label = "k", "l"
	for _, body := range []string{
		"\x83" + key + label + radius, "\x83" + label + key + radius, "\x83" + radius + label + key,
		"\x84" + other + key + radius + label, "\x84" + key + label + other + radius,
	} {
		got := new(kit.Circle)
		must(t, message{codec.MessagePack, header, []byte(body)}.into(got))
		wantEqual(t, got, want)
		for _, again := range []string{key, label, radius} {
			twice := append([]byte(body), again...)
			twice[0]++
			wantError(t, message{codec.MessagePack, header, twice}.into(got), nil, "twice")
		}
	}
}

func TestForeignForms(t *testing.T) {
	blob := new(kit.Blob)
	must(t, foreign(t, blob, object{"body": []int{1, 200}}).into(blob))
	wantEqual(t, blob.Body, []byte{1, 200})

	type late struct {
		Radius float64 `msgpack:"radius"`
		Extra  object  `msgpack:"extra"`
		Key    string  `msgpack:"$key"`
		Type   string  `msgpack:"$type"`
	}
	m := foreign(t, blob, late{Key: "k"})
	if key, ok := codec.PeekKey(m.format, m.header.TypeString, m.body); !ok || string(key) != "k" {
		t.Errorf("PeekKey gave %q, %v", key, ok)
	}
	d := new(kit.Drawing)
	m = foreign(t, d, object{"layers": []any{late{2, object{"a": []any{1, nil}}, "", "kit.Circle"}, object{"label": "s"}}})
	m.header.TypeString += "kit.Stamped "
	must(t, m.into(d))
	wantEqual(t, string(codec.SpareBytes(d.Layers[0])), "\xa5extra\x81\xa1a\x92\x01\xc0")
	codec.Forget(d.Layers[0])
	wantEqual(t, d.Layers, []kit.AnyShape{&kit.Circle{Radius: 2}, &kit.Shape{Label: "s"}})
}

func TestForeignMistakes(t *testing.T) {
	choices, holder := new(kit.Choices), new(before.Holder)
	wantError(t, foreign(t, choices, object{"gear": "FLY"}).into(choices), codec.ErrMismatch, `no member "FLY"`)
	wantError(t, foreign(t, choices, object{"lastTwo": []string{"PARK"}}).into(choices), nil, "2 elements has 1")
	wantError(t, foreign(t, choices, []int{}).into(choices), nil, "expected a map")
	wantError(t, foreign(t, choices, msgpack.RawMessage("\x82\xa4gear\xa4PARK\xa4gear\xa4PARK")).into(choices), nil, "twice")
	wantError(t, foreign(t, holder, object{"parts": []any{object{"$type": "evo.Dial"}}}).into(holder), codec.ErrMismatch, "is not a evo.Part")
}
