package idl_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/opscast/opscast/idl"
)

// outline lists the fields of p.A.
func outline(s *idl.Schema) string {
	var b strings.Builder
	for _, f := range s.Class("p.A").Fields {
		fmt.Fprintf(&b, "%s %s %q %v line %d; ", f.Type, f.Name, f.Doc, f.Init, f.Pos.Line)
	}
	return b.String()
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	clean := class("/* Größe,\n   in metres. */\ndouble size;\n//@init = \"å\"\nstring unit;")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	want := outline(parse(t, clean))
	for name, text := range map[string]string{
		"byte order mark":  "\uFEFF" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":           utf16,
		"no-break spaces":  strings.ReplaceAll(clean, "double ", "double\u00a0"),
		"no final newline": clean + "// the end",
		"Latin-1 comment":  "/* \xe5 */ " + clean,
		"line mark":        clean + "# 1 \"A.idl\"\n",
	} {
		s := parse(t, text)
		equal(t, name, outline(s), want)
		matches(t, s.Warnings)
	}
}

func TestFormsWithOneMeaningAreAccepted(t *testing.T) {
	s := parse(t, "package p; class A {\nE e; enum E { X, Y, }\n//@range = 1..4\n/* doc */ //@init = 2\nfloat f; //@ init = 3 int static;\n};")
	equal(t, "type", field(t, s, "p.A", "e").Type.String(), "p.A.E")
	f := field(t, s, "p.A", "f")
	equal(t, "values", [3]float64{f.Range.Min.Float, f.Init.Float, f.Range.Max.Float}, [3]float64{1, 2, 4})
	equal(t, "init", field(t, s, "p.A", "static").Init.Int, 3)
}

func TestLiterals(t *testing.T) {
	for text, want := range map[string]idl.Value{
		`string c = "\n\t\v\b\r\f\a\\\?\'\""`: {Text: "\n\t\v\b\r\f\a\\?'\""},
		`string c = "\101\0\0x41\3777"`:       {Text: "A\x00A\xff7"},
		`string c = "// /* å"`:                {Text: "// /* å"},
		"long c = -9223372036854775808":       {Int: -1 << 63},
		"double c = 1.":                       {Float: 1},
		"double c = -.5E+1":                   {Float: -5},
		"boolean c = false":                   {},
	} {
		equal(t, text, parse(t, class("const "+text+";")).Class("p.A").Consts[0].Value, want)
	}
}

func TestARangeIsNarrowedToItsType(t *testing.T) {
	r := field(t, parse(t, class("//@range = -1 .. 300\nbyte b;")), "p.A", "b").Range
	equal(t, "range", [2]int64{r.Min.Int, r.Max.Int}, [2]int64{0, 255})
}

func TestNames(t *testing.T) {
	s := parse(t,
		"package p; class A extends Base { E before; enum E { X }; E after; Inherited i; Far.F f; q.A other; A[] list; virtual A next; int id; }",
		"package p; class E {}",
		"package p; class Base { enum Inherited { X }; int id; }",
		"package q; class Far { enum F { X }; p.Base back; }",
		"package q; class A {}",
	)
	for name, want := range map[string]string{
		"before": "p.E", "after": "p.A.E", "i": "p.Base.Inherited", "f": "q.Far.F", "other": "q.A", "list": "p.A[]", "id": "int",
	} {
		equal(t, name, field(t, s, "p.A", name).Type.String(), want)
	}
	equal(t, "enum", s.Enum("q.Far.F").Class == s.Class("q.Far"), true)
}

func TestWireName(t *testing.T) {
	s := parse(t, "package p;\n//@wirename = \"Info\"\nclass A {}", "package p; class B extends A {}")
	equal(t, "type string", s.Class("p.B").TypeString(), "p.B Info ")
	equal(t, "found by both names", s.Class("Info") == s.Class("p.A"), true)
}

func TestDocComments(t *testing.T) {
	s := parse(t, `/* A licence. */
package p;
/**
 * First.
 *
 * Second.
 */
//@toplevel = false
class A {
	// Apart.

	// Above.
	int a; // Beside.
	int b; /* After b. */
	/* Before c. */ int c; /* Before d. */ int d;
	//@init = 1 // On the directive.
	int e;
	int none;
	/* Kinds. */
	enum E {
		X, // Ex.
		/* Why. */ Y
	};
	const int K = 1; /* Bell`+"\a"+`. */ }`)
	c := s.Class("p.A")
	docs := []string{c.Doc, c.Enums[0].Doc, c.Enums[0].Members[0].Doc, c.Enums[0].Members[1].Doc, c.Consts[0].Doc}
	for _, f := range c.Fields {
		docs = append(docs, f.Doc)
	}
	equal(t, "docs", docs, []string{
		"First.\n\nSecond.", "Kinds.", "Ex.", "Why.", "Bell.",
		"Above.\nBeside.", "After b.", "Before c.", "Before d.", "On the directive.", "",
	})
}
