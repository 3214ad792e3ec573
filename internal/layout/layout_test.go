package layout_test

import (
	"strings"
	"testing"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/layout"
)

const circle = `package p;
class A { B[] b; }
class B { virtual C c; }
class C extends Root { A[] a; }
class Root { int id; }`

func parse(t *testing.T, text string) *idl.Schema {
	schema, err := idl.Parse(idl.Source{Name: "p.idl", Text: text})
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func TestOrderOfAskingDoesNotMatter(t *testing.T) {
	classes := parse(t, circle).Classes()
	for _, first := range classes {
		var h layout.Hasher
		h.Class(first, 0)
		for _, c := range classes {
			if got, want := h.Class(c, 0), new(layout.Hasher).Class(c, 0); got != want {
				t.Errorf("%s after %s is %08x, and alone %08x", c.Name, first.Name, got, want)
			}
		}
	}
}

func TestWhatCounts(t *testing.T) {
	hashOfA := func(text string) uint32 { return new(layout.Hasher).Class(parse(t, text).Class("p.A"), 0) }
	for field, counts := range map[string]bool{
		"long id;": true, "int[1] id;": true, "int name;": true, "int id; int more;": true,
		"/* why */ const int K = 1; int id;":    false,
		"//@range = 0 .. 9\nint id;":            false,
		"int id;\n//@version = 1\nA[] another;": false,
	} {
		if changed := hashOfA(strings.Replace(circle, "int id;", field, 1)) != hashOfA(circle); changed != counts {
			t.Errorf("with %q, changed is %v", field, changed)
		}
	}
}
