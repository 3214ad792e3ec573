package compat

import (
	"testing"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/dynamic"
)

func parse(t *testing.T, fields string) *idl.Schema {
	schema, err := idl.Parse(
		idl.Source{Name: "A", Text: "package t; class A {\n" + fields + "\n}"},
		idl.Source{Name: "B", Text: "package t; class B { int x; }"},
		idl.Source{Name: "C", Text: "package t; class C extends B { int y; }"},
	)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// reads reports whether a sample really gets from the sender to the reader. If
// the sender cannot make it, sent is false.
func (l *link) reads(class, text string) (read, sent bool) {
	var raw codec.Raw
	v, err := dynamic.NewDecoder(l.sender).ParseJSON(class, []byte(text))
	if err != nil || dynamic.NewEncoder(codec.EncoderOptions{Format: l.format}).Encode(&raw, v) != nil {
		return false, false
	}
	v, err = dynamic.NewDecoder(l.reader).Decode(&raw)
	return err == nil && v.Class() == class, true
}

func (l *link) holdsToSamples(t *testing.T, class string, samples ...string) {
	v, reasons := l.judge(class)
	for _, text := range samples {
		if read, sent := l.reads(class, text); sent && (v == yes && !read || v == no && read) {
			t.Errorf("%s in %s: %v because %v, but read is %t for %s", class, l.format, v, reasons, read, text)
		}
	}
}

func TestVerdictsHoldForEveryChangeOfType(t *testing.T) {
	fields := []string{
		"boolean f;", "byte f;", "short f;", "int f;", "long f;", "float f;", "double f;", "string f;", "string<2> f;",
		"byte[] f;", "byte[2] f;", "int[] f;", "int[2] f;", "int[3] f;", "long[] f;", "string[] f;", "B f;", "C f;",
		"virtual B f;", "virtual C f;", "enum E { X, Y }; E f;", "enum E { X }; E f;", "int g;", "//@version = 1\nint f;",
	}
	samples := []string{
		`{"f":true}`, `{"f":255}`, `{"f":-32768}`, `{"f":2147483647}`, `{"f":9223372036854775807}`, `{"f":0.1}`, `{"f":"Y"}`,
		`{"f":"long"}`, `{"f":[1,2]}`, `{"f":[1,2,3]}`, `{"f":["a"]}`, `{"f":{"x":1}}`, `{"f":{"$type":"t.C"}}`, `{"g":1}`,
	}
	for _, sent := range fields {
		for _, read := range fields {
			for _, format := range []codec.Format{codec.OPS, codec.MessagePack} {
				l := &link{sender: parse(t, sent), reader: parse(t, read), format: format}
				if v, _ := l.judge("t.A"); sent == read && v != yes {
					t.Errorf("%v for no change", v)
				}
				if l.holdsToSamples(t, "t.A", samples...); t.Failed() {
					t.Fatalf("%s to %s", sent, read)
				}
			}
		}
	}
}

func TestVerdictsHoldForEvolvedClasses(t *testing.T) {
	before, err := idl.Load("../../../ops/codec/internal/before/idl")
	if err != nil {
		t.Fatal(err)
	}
	after, err := idl.Load("../../../ops/codec/internal/after/idl")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range typeNames(before) {
		for _, format := range []codec.Format{codec.OPS, codec.MessagePack} {
			if has(after, name) {
				(&link{sender: before, reader: after, format: format}).holdsToSamples(t, name, "{}")
				(&link{sender: after, reader: before, format: format}).holdsToSamples(t, name, "{}")
			}
		}
	}
}
