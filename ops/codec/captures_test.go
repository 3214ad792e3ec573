package codec_test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops/codec"
)

const captureDir = "../../testdata/captures"

// capture is one datagram message sent by OPS C++, with the values that it was given.
type capture struct {
	name       string
	Transport  string
	OptNonVirt bool
	Defaults   bool
	Files      []string
	Messages   []struct{ Data map[string]any }
	message
	nestedTypeString bool
}

func loadCapture(tb testing.TB, name string) capture {
	text, err := os.ReadFile(filepath.Join(captureDir, name+".json"))
	must(tb, err)
	c := capture{name: name}
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	must(tb, dec.Decode(&c))
	if c.Transport == "tcp" {
		return c
	}
	_, onTop := c.Messages[0].Data["$typeString"]
	c.nestedTypeString = !onTop && bytes.Contains(text, []byte("$typeString"))
	for _, file := range c.Files {
		segment, err := os.ReadFile(filepath.Join(captureDir, file))
		must(tb, err)
		c.body = append(c.body, segment[14:]...)
	}
	cut := func() string {
		end := 4 + binary.LittleEndian.Uint32(c.body)
		s := string(c.body[4:end])
		c.body = c.body[end:]
		return s
	}
	_, _ = cut(), cut()                     // the envelope's type string and key
	c.body = c.body[10:]                    // message type, priority and publication id
	_, _, _, _ = cut(), cut(), cut(), cut() // publisher, topic, topLevelKey and address
	c.header.TypeString = cut()
	return c
}

func loadCaptures(tb testing.TB) (all []capture) {
	names, err := filepath.Glob(filepath.Join(captureDir, "*.json"))
	must(tb, err)
	for _, name := range names {
		if c := loadCapture(tb, strings.TrimSuffix(filepath.Base(name), ".json")); c.Transport != "tcp" {
			all = append(all, c)
		}
	}
	if len(all) < 40 {
		tb.Fatalf("found only %d captures", len(all))
	}
	return all
}

func TestCaptures(t *testing.T) {
	schema, err := idl.Load("../../internal/kit/idl", "../internal/builtin/idl")
	must(t, err)
	for _, c := range loadCaptures(t) {
		t.Run(c.name, func(t *testing.T) {
			obj, err := c.decode()
			must(t, err)
			comparer{t, schema}.object("data", obj, c.Messages[0].Data)
			if c.nestedTypeString {
				return
			}
			opts := codec.EncoderOptions{OptNonVirt: c.OptNonVirt, NoStamps: true}
			if c.name == "relay_tagged" { // its sender was a relay, which added spaces
				c.header.TypeString = strings.Replace(c.header.TypeString, "   ", " ", 1)
			}
			wantEqual(t, encodeWith(t, opts, obj), c.message)
		})
	}
}

func TestNewObjectsMatchOPS(t *testing.T) {
	for name, objects := range map[string][]codec.Object{
		"presets":        {kit.NewPresets()},
		"nested_default": {kit.NewDrawing(), &kit.Drawing{}, &kit.Drawing{Any: (*kit.Ring)(nil)}},
	} {
		for _, obj := range objects {
			wantEqual(t, encodeWith(t, codec.EncoderOptions{NoStamps: true}, obj), loadCapture(t, name).message)
		}
	}
}

func TestChosenVersionsMatchOPS(t *testing.T) {
	opts := codec.EncoderOptions{NoStamps: true}
	s := &kit.Sensor{Base: codec.Base{Key: "k"}, ID: 11, Coarse: -300, Fine: 1, Unit: "mV"}
	must(t, codec.SetVersion(s, "kit.Sensor", 1))
	wantEqual(t, encodeWith(t, opts, s), loadCapture(t, "version_1").message)

	s = &kit.Sensor{ID: 12, Coarse: 300, Fine: 1}
	must(t, codec.Untag(s))
	wantEqual(t, encodeWith(t, opts, s), loadCapture(t, "version_off").message)

	wantError(t, codec.SetVersion(s, "kit.Sensor", 4), nil, "its newest is 3")
	wantError(t, codec.SetVersion(s, "kit.Probe", 0), nil, "is not a kit.Probe")
}

func TestSlicedCapturesAreRelayedWhole(t *testing.T) {
	for name, known := range map[string]codec.Object{"relay_sliced": new(kit.Shape), "relay_tagged": new(kit.Sensor)} {
		c := loadCapture(t, name)
		must(t, c.into(known))
		if len(codec.SpareBytes(known)) == 0 {
			t.Errorf("%s has no spare bytes", name)
		}
		wantEqual(t, encode(t, codec.OPS, known), c.message)
	}
}

// comparer holds objects to the JSON of a capture.
type comparer struct {
	*testing.T
	schema *idl.Schema
}

func (c comparer) same(path string, got, want any) {
	if got != want {
		c.Errorf("%s is %v, want %v", path, got, want)
	}
}

func (c comparer) object(path string, obj codec.Object, want map[string]any) {
	c.same(path+".$type", obj.OPSType().Name, want["$type"])
	c.same(path+".$key", obj.OPSBase().Key, want["$key"])
	v := reflect.ValueOf(obj).Elem()
	class := c.schema.Class(obj.OPSType().Name)
	if class == nil {
		c.value(path+".value", v.Field(1), want["value"])
		return
	}
	versions, tagged := want["$versions"].(map[string]any)
	c.same(path+" tagged", codec.Tagged(obj), tagged)
	for ; class.Base != nil; class, v = class.Base, v.Field(0) {
		version, _ := codec.Version(obj, class.FullName)
		if tagged {
			c.same(path+" version", json.Number(fmt.Sprint(version)), versions[class.FullName])
		}
		for i, f := range class.Fields {
			if f.PresentAt(int(version)) {
				c.value(path+"."+f.Name, v.Field(i+1), want[f.Name])
			} else {
				c.same(path+"."+f.Name+" is zero", v.Field(i+1).IsZero(), true)
			}
		}
	}
}

func (c comparer) value(path string, v reflect.Value, want any) {
	members, _ := want.(map[string]any)
	switch v.Kind() {
	case reflect.Struct:
		c.object(path, v.Addr().Interface().(codec.Object), members)
	case reflect.Interface:
		c.object(path, v.Interface().(codec.Object), members)
	case reflect.Slice, reflect.Array:
		c.array(path, v, want)
	case reflect.String:
		if members != nil {
			c.same(path, hex.EncodeToString([]byte(v.String())), members["$hex"])
		} else {
			c.same(path, v.String(), want)
		}
	case reflect.Float32, reflect.Float64:
		f, err := strconv.ParseFloat(fmt.Sprint(want), v.Type().Bits())
		must(c, err)
		if !math.IsNaN(f) || !math.IsNaN(v.Float()) {
			c.same(path, math.Float64bits(v.Float()), math.Float64bits(f))
		}
	default:
		if members != nil {
			want = members["value"]
		}
		c.same(path, fmt.Sprint(v.Interface()), fmt.Sprint(want))
	}
}

func (c comparer) array(path string, v reflect.Value, want any) {
	list, ok := want.([]any)
	if !ok {
		var p struct{ Length, Mul, Add int }
		text, err := json.Marshal(want.(map[string]any)["$pattern"])
		must(c, err)
		must(c, json.Unmarshal(text, &p))
		for i := range p.Length {
			list = append(list, (i*p.Mul+p.Add)%251)
		}
	}
	c.same(path+" length", v.Len(), len(list))
	for i := range min(v.Len(), len(list)) {
		c.value(path+"["+strconv.Itoa(i)+"]", v.Index(i), list[i])
	}
}
