package idl_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/opscast/opscast/idl"
)

// class returns a file whose line 3 is the first of body.
func class(body string) string { return "package p;\nclass A {\n" + body + "\n}\n" }

// sources names the texts a, b and so on.
func sources(texts ...string) []idl.Source {
	var list []idl.Source
	for i, text := range texts {
		list = append(list, idl.Source{Name: string(rune('a' + i)), Text: text})
	}
	return list
}

func parse(t *testing.T, texts ...string) *idl.Schema {
	t.Helper()
	s, err := idl.Parse(sources(texts...)...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// matches requires one diagnostic for each "position|part of the message".
func matches(t *testing.T, got []idl.Diagnostic, want ...string) {
	t.Helper()
	ok := len(got) == len(want)
	for i := 0; ok && i < len(want); i++ {
		pos, part, _ := strings.Cut(want[i], "|")
		ok = got[i].Pos.String() == pos && strings.Contains(got[i].Msg, part)
	}
	if !ok {
		t.Errorf("want %q, got:\n%v", want, idl.ErrorList(got))
	}
}

func failures(texts ...string) idl.ErrorList {
	_, err := idl.Parse(sources(texts...)...)
	list, _ := errors.AsType[idl.ErrorList](err)
	return list
}

func TestFaultyMembers(t *testing.T) {
	for body, want := range map[string]string{
		"doubel y;":                             "a:3:1|unknown type doubel; did you mean double?",
		"bool b;":                               "a:3:1|did you mean boolean?",
		"uint32_t u;":                           "a:3:1|only byte is unsigned",
		"ulong u;":                              "a:3:1|only byte is unsigned",
		"sequence<int> s;":                      "a:3:9|an array is written",
		"q::B b;":                               "a:3:2|joined by dots",
		"String s;":                             "a:3:1|did you mean string?",
		"int x;\nlong x;":                       "a:4:6|x is declared twice; the other is at a:3:5",
		"const int x = 1;\nint x;":              "a:4:5|declared twice",
		"A self;":                               "a:3:3|contain itself",
		"A[2] selves;":                          "a:3:6|contain itself",
		"int x\nint y;":                         `a:3:6|expected ";" after "x"`,
		"int a[3];":                             "a:3:6|brackets go after the type",
		"int a, b;":                             "a:3:6|each field by itself",
		"int a = 1;":                            "a:3:7|//@init",
		"int[2][2] a;":                          "a:3:7|one dimension",
		"int[0] a;":                             "a:3:5|size in decimal",
		"int[010] a;":                           "a:3:5|size in decimal",
		"string<N> a;":                          "a:3:8|size in decimal",
		"long[100000000] a;":                    "a:3:17|over the limit of 256 MiB",
		"int class;":                            "a:3:5|reserved word",
		"int größe;":                            "a:3:7|names are made of",
		"virtual int a;":                        "a:3:9|only a class",
		"enum E { X };\nvirtual E e;":           "a:4:9|only a class",
		"static const int a = 1;":               `a:3:1|no "static"`,
		"unsigned int a;":                       `a:3:1|no "unsigned"`,
		"void f() { return; }":                  "a:3:7|unexpected '('",
		"enum E { X = 1, Y = 2 };\nE e;":        "a:3:12|take no values",
		"enum E { };":                           "a:3:10|enum member",
		"enum E { X, X };":                      "a:3:13|declared twice",
		"enum E { X };\nenum E { Y };":          "a:4:6|p.A.E is declared twice",
		"const byte b = 256;":                   "a:3:16|outside the range 0 .. 255",
		"const int i = 0xFFFFFFFF;":             "a:3:15|outside the range",
		"const int i = -0x1;":                   "a:3:15|expected an integer",
		"const int i = 09;":                     "a:3:15|expected an integer",
		"const long i = 5L;":                    "a:3:16|expected an integer",
		"const int i = 1 + 2;":                  "a:3:17|unexpected '+'",
		"const float f = 1e39;":                 "a:3:17|too large for a float",
		"const float f = 1.5f;":                 "a:3:17|expected a number",
		"const boolean b = 1;":                  "a:3:19|true or false",
		`const string s = "\x41";`:              "a:3:18|unknown escape",
		`const string s = "\400";`:              "a:3:18|highest byte",
		`const string<2> s = "abc";`:            "a:3:21|does not fit",
		"const string s = \"open;\nint a;":      "a:3:18|no closing quote",
		"const string s = \"\xe5\";":            "a:3:18|not UTF-8",
		"const string s = “a”;":                 "a:3:18|plain double quotes",
		"#include \"B.idl\"\nint a;":            "a:3:1|no preprocessor",
		"//@todo don't forget\nint a;":          "a:3:9|starts a directive",
		"//@\nint a;":                           "a:3:1|directive's name",
		"//@init =\nint a;":                     "a:3:1|lacks its value",
		"//@init = 1\nconst int a = 1;":         "a:3:1|applies to nothing",
		"//@init = 1.5\nint a;":                 "a:3:1|expected an integer",
		"//@init = 1 .. 2\nint a;":              "a:3:1|one value",
		"enum E { ON };\n//@init = On\nE e;":    "a:4:1|did you mean ON?",
		"//@version = 256\nint a;":              "a:3:1|0 .. 255",
		"//@version = 3 .. 2\nint a;":           "a:3:1|lower end",
		"//@range = 1\nint a;":                  "a:3:1|two ends",
		"//@range = 0...5\nint a;":              "a:3:13|two dots",
		"//@range = 300 .. 400\nbyte a;":        "a:3:1|no byte",
		"//@maxarrlen = 0\nint[] a;":            "a:3:1|outside the range",
		"int " + strings.Repeat("n", 256) + ";": "a:3:5|limit of 255",
	} {
		t.Run(fmt.Sprintf("%.30s", body), func(t *testing.T) { matches(t, failures(class(body)), want) })
	}
}

func TestFaultyFiles(t *testing.T) {
	const other = "package q;\nclass B { enum E { X }; }"
	for name, c := range map[string]struct{ texts, want []string }{
		"empty":          {[]string{""}, []string{"a:1:1|package name;"}},
		"no package":     {[]string{"class A {}"}, []string{"a:1:1|package name;"}},
		"no class":       {[]string{"package p;"}, []string{"a:1:11|a class or an enum"}},
		"import":         {[]string{"package p;\nimport q.B;\nclass A {}"}, []string{"a:2:1|no imports"}},
		"struct":         {[]string{"package p;\nstruct A { int a; };"}, []string{`a:2:1|"class" or "enum"`}},
		"open class":     {[]string{"package p;\nclass A { int a;"}, []string{"a:2:17|to close class A"}},
		"open comment":   {[]string{"package p;\nclass A {} /* x"}, []string{"a:2:12|no closing */"}},
		"twice":          {[]string{class(""), class("")}, []string{"b:2:7|the other is at a:2:7"}},
		"built in":       {[]string{"package ops; class Reply {}"}, []string{"a:1:20|built in"}},
		"other package":  {[]string{class("B b;"), other}, []string{"a:3:1|did you mean q.B?"}},
		"ambiguous enum": {[]string{class("B.E e;"), other, "package r; class B { enum E { Y }; }"}, []string{"a:3:1|q.B.E or r.B.E"}},
		"enum as base":   {[]string{"package p; class A extends q.B.E {}", other}, []string{"a:1:28|is an enum"}},
		"field cycle":    {[]string{class("B b;"), "package p; class B { A a; }"}, []string{"b:1:24|contain itself"}},
		"cycle by base":  {[]string{class("B b;"), "package p; class B extends A {}"}, []string{"a:3:3|contain itself"}},
		"base cycle": {
			[]string{"package p; class X extends A {}", "package p; class A extends B {}", "package p; class B extends A {}"},
			[]string{"b:1:28|extends itself"},
		},
		"definitions": {
			[]string{class("B b;"), "package p;\n//@onlydefinition\nclass B { int x; }"},
			[]string{"a:3:1|only its enums", "b:3:15|no fields"},
		},
		"wire name taken": {[]string{"package p;\n//@wirename = \"q.B\"\nclass A {}", other}, []string{"a:3:7|q.B is declared twice"}},
		"wire name form":  {[]string{"package p;\n//@wirename = \"0 x\"\nclass A {}"}, []string{"a:2:1|expected a name"}},
		"all at once": {
			[]string{class("doubel x;\nint y[2];\nint z\nlong z;\nenum E { P Q };\nE e;"), "package p; class B extends Nope {}"},
			[]string{"a:3:1|doubel", "a:4:6|brackets", `a:5:6|";"`, "a:6:6|twice", `a:7:12|","`, "b:1:28|Nope"},
		},
	} {
		t.Run(name, func(t *testing.T) { matches(t, failures(c.texts...), c.want...) })
	}
}

func TestWarningsWhereOPSReadsOtherwise(t *testing.T) {
	for body, want := range map[string][]string{
		"//\nint a;":                           {"a:3:1|drops the line"},
		"const int C = 1; //\nint a;":          {"a:3:18|drops the line"},
		"//\r\nint a;":                         nil,
		"// \nint a;":                          nil,
		"//\n// text\n//\n\nint a;":            nil,
		"//\n//\nint a;":                       nil,
		"/** text **/ int a; /* more */":       {"a:3:11|**/"},
		"/** text */ /**/ int a;":              nil,
		"// @version = 1\nint a;":              {"a:3:1|write //@version with no space"},
		"// @version 1.2 of this file\nint a;": nil,
		"//@myinit = 4\nint a;":                {"a:3:1|takes it for //@init"},
		"//@verison = 4\nint a;":               {"a:3:1|did you mean version?"},
		"//@nofactory\nint a;":                 {"a:3:1|above a class"},
		"//@init = 1 //@init = 2\nint a;":      {"a:3:13|only the first"},
		"//@init = 1\nint[] a;":                {"a:3:1|starts empty"},
		"//@range = 1 .. 2\nstring a;":         {"a:3:1|not a number"},
		"//@range = 1..2 //@init = 3\nint a;":  {"a:4:5|outside its //@range"},
	} {
		t.Run(body, func(t *testing.T) {
			s := parse(t, class(body))
			matches(t, s.Warnings, want...)
			field(t, s, "p.A", "a")
		})
	}
}

func TestDirectiveAtTheEndOfALine(t *testing.T) {
	s := parse(t, class("int a; //@version = 2\nint b;"))
	matches(t, s.Warnings, "a:3:8|belongs to the next")
	equal(t, "versions", [2]int{len(field(t, s, "p.A", "a").Versions), len(field(t, s, "p.A", "b").Versions)}, [2]int{0, 1})
	matches(t, failures(class("int a; //@version = 2")), "a:3:8|applies to nothing")
}

func TestWarningsAboutFiles(t *testing.T) {
	s, err := idl.Parse(idl.Source{Name: "B.idl", Text: "package p;\nclass A {}\nclass B { A a; }"})
	if err != nil {
		t.Fatal(err)
	}
	matches(t, s.Warnings, "B.idl:2:7|file named A.idl", "B.idl:3:7|merges")
	equal(t, "classes", len(s.Classes()), 2)
}
