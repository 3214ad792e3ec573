package codec_test

import (
	"math"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops/codec"
	before "github.com/opscast/opscast/ops/codec/internal/before/evo"
)

func presets(change func(*kit.Presets)) *kit.Presets {
	p := kit.NewPresets()
	change(p)
	return p
}

func TestInvalidObjects(t *testing.T) {
	loop := new(before.Node)
	loop.Next = loop
	for text, obj := range map[string]codec.Object{
		"kit.Presets.celsius: invalid value: 86 is outside the range -40 .. 85": presets(func(p *kit.Presets) { p.Celsius = 86 }),

		"ratio: invalid value: NaN is outside":          presets(func(p *kit.Presets) { p.Ratio = float32(math.NaN()) }),
		"state: invalid value: 13 bytes":                presets(func(p *kit.Presets) { p.State = "thirteen long" }),
		"tags: invalid value: 5 elements":               presets(func(p *kit.Presets) { p.Tags = make([]string, 5) }),
		"tags[1]: invalid value: 4 bytes":               presets(func(p *kit.Presets) { p.Tags = []string{"", "four"} }),
		"modes[1]: invalid value: -1 is not a member":   presets(func(p *kit.Presets) { p.Modes[1] = -1 }),
		"kit.Bag.items[1].pair[0]: invalid value":       &kit.Bag{Items: []codec.Object{&kit.Empty{}, &kit.Fixed{Pair: [2]string{"12345"}}}},
		"palette[0]: invalid value: 3 is not a member":  &kit.Choices{Palette: []kit.Color{3}},
		"items[0]: invalid value: receivers cannot":     &kit.Bag{Items: []codec.Object{&kit.Stamped{}}},
		"cannot build a OPSObject":                      &kit.Bag{Items: []codec.Object{&codec.Raw{}}},
		"value: invalid value: it is nil, and there is": &before.Anything{},
		"evo.Node.next: invalid value: it is nil":       before.NewNode(),
		"nest more than 200 deep":                       loop,
		"the object is nil":                             (*kit.Ring)(nil),
	} {
		wantError(t, obj.Validate(), codec.ErrInvalid, text)
		for _, f := range formats {
			e := codec.NewEncoder(codec.EncoderOptions{Format: f})
			out, _, err := e.Append([]byte("head"), obj)
			wantError(t, err, codec.ErrInvalid, text)
			wantEqual(t, string(out), "head")
			out, _, err = e.Append(nil, drawing())
			must(t, err)
			wantEqual(t, out, encode(t, f, drawing()).body)
		}
	}
}

func TestNilAfterAGoodObject(t *testing.T) {
	e := codec.NewEncoder(codec.EncoderOptions{})
	for _, obj := range []codec.Object{nil, (*kit.Shape)(nil), (*codec.Raw)(nil)} {
		_, _, err := e.Append(nil, obj)
		wantError(t, err, codec.ErrInvalid, "nil")
		_, _, err = e.Append(nil, &kit.Shape{})
		must(t, err)
	}
}

func TestDepthLimitIsTheSameEverywhere(t *testing.T) {
	var tree before.Tree
	for range codec.MaxDepth {
		tree = before.Tree{Children: []before.Tree{tree}}
	}
	deeper := &before.Tree{Children: []before.Tree{tree}}
	must(t, tree.Validate())
	wantError(t, deeper.Validate(), codec.ErrInvalid, "deep")
	for _, f := range formats {
		must(t, encode(t, f, &tree).into(new(before.Tree)))
		_, _, err := codec.NewEncoder(codec.EncoderOptions{Format: f}).Append(nil, deeper)
		wantError(t, err, codec.ErrInvalid, "deep")
	}
}

func TestDecoderValidatesOnRequest(t *testing.T) {
	for _, f := range formats {
		m := encode(t, f, presets(func(p *kit.Presets) { p.Celsius = 85 }))
		changed := encode(t, f, presets(func(p *kit.Presets) { p.Celsius = 84 }))
		for i := range m.body {
			m.body[i] += m.body[i] - changed.body[i]
		}
		got := new(kit.Presets)
		must(t, m.into(got))
		wantEqual(t, got.Celsius, 86)
		d := codec.NewDecoder(codec.DecoderOptions{Format: f, Validate: true})
		must(t, d.SetHeader(m.header))
		wantError(t, d.DecodeInto(m.body, got), codec.ErrInvalid, "kit.Presets.celsius")
	}
}
