package idl_test

import (
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/opscast/opscast/idl"
)

// FuzzParse requires positioned, printable errors, or else a schema that is resolved throughout.
func FuzzParse(f *testing.F) {
	const second = "package kit; class Shape { enum Kind { A, B }; }"
	for _, src := range loadKit(f).Sources {
		f.Add(src.Text, second)
	}
	f.Add("package kit;\n//@wirename = \"X\"\nclass A extends Shape { Kind k; //\n /** x **/ A[] a; }", second)
	f.Fuzz(func(t *testing.T, a, b string) {
		s, err := idl.Parse(sources(a, b)...)
		if list, ok := errors.AsType[idl.ErrorList](err); ok {
			checkDiagnostics(t, list)
		}
		if err != nil {
			return
		}
		checkDiagnostics(t, s.Warnings)
		for _, c := range s.Classes() {
			checkResolved(t, s, c)
		}
		if _, err := idl.Parse(s.Sources...); err != nil {
			t.Errorf("the schema's own sources fail: %v", err)
		}
	})
}

func checkDiagnostics(t *testing.T, list []idl.Diagnostic) {
	for _, d := range list {
		if d.Pos.File == "" || d.Pos.Line < 1 || d.Pos.Col < 1 || !utf8.ValidString(d.Msg) || strings.ContainsFunc(d.Msg, unicode.IsControl) {
			t.Errorf("bad diagnostic %q", d)
		}
	}
}

func checkResolved(t *testing.T, s *idl.Schema, c *idl.Class) {
	if c.Chain()[0] != s.Object || s.Class(c.WireName) != c || !strings.HasPrefix(c.TypeString(), c.WireName+" ") || !utf8.ValidString(c.Doc) {
		t.Errorf("class %s is not resolved", c.FullName)
	}
	for _, f := range c.Fields {
		typ := f.Type
		isEnum := typ.Kind == idl.ClassEnum || typ.Kind == idl.FileEnum
		if typ.Kind == 0 || (typ.Kind == idl.Object) != (typ.Class != nil) || isEnum != (typ.Enum != nil && len(typ.Enum.Members) > 0) {
			t.Errorf("field %s is not resolved: %+v", f.Name, typ)
		}
	}
}
