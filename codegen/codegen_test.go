package codegen_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/opscast/opscast/codegen"
	aux "github.com/opscast/opscast/codegen/internal/odd/aux_"
	"github.com/opscast/opscast/codegen/internal/odd/names"
	other "github.com/opscast/opscast/codegen/internal/odd/type_/main_"
	"github.com/opscast/opscast/codegen/internal/odd/user"
	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/stamps"
	"github.com/opscast/opscast/ops/codec"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func generate(tb testing.TB, texts ...string) ([]codegen.File, error) {
	tb.Helper()
	var sources []idl.Source
	for i, text := range texts {
		sources = append(sources, idl.Source{Name: fmt.Sprint(i, ".idl"), Text: text})
	}
	schema, err := idl.Parse(sources...)
	must(tb, err)
	return codegen.Generate(schema, "example.com/app")
}

func TestCheckedInCodeIsCurrent(t *testing.T) {
	for source, out := range map[string]string{
		"internal/kit/idl":              "internal/kit",
		"ops/internal/builtin/idl":      "ops/internal",
		"ops/codec/internal/before/idl": "ops/codec/internal/before",
		"ops/codec/internal/after/idl":  "ops/codec/internal/after",
		"codegen/internal/odd/idl":      "codegen/internal/odd",
		"bench/codec/idl":               "bench/codec",
	} {
		schema, err := idl.Load(filepath.Join("..", source))
		must(t, err)
		files, err := codegen.Generate(schema, "github.com/opscast/opscast/"+out)
		must(t, err)
		for _, f := range files {
			old, err := os.ReadFile(filepath.Join("..", out, f.Path))
			if err != nil || !bytes.Equal(bytes.ReplaceAll(old, []byte("\r"), nil), f.Source) {
				t.Errorf("%s/%s is out of date: run go generate ./...", out, f.Path)
			}
		}
	}
}

func TestAwkwardNamesRoundTrip(t *testing.T) {
	clash := names.Clash{Type: 1, Range: -1, Key_: 2, String: "3", FooBar: 4, FooBar_: 5, Clone_: 6, Validate_: 7, Base_: 8, X: 9, X2d: 10, UserID: "11"}
	clash.Key = "the key"
	for _, obj := range []codec.Object{
		&names.Shadow{Clash: clash, Type: "own", Clash_: 12, AsClash_: 13},
		&aux.Power{Volts: 12},
		&names.Derived{Base: names.Base{A: 1}, Base_: names.Base{A: 2}},
		&user.User{
			B: &other.Clash{Clash: clash, Inner: clash, Type: 14}, C: []names.Clash{clash}, E: names.AuxEA_,
			Request: &names.Request{Request: codec.Request{RequestID: "r"}, A: 1}, Reply: codec.Reply{Message: "m"},
		},
	} {
		for _, format := range []codec.Format{codec.OPS, codec.MessagePack} {
			body, header, err := codec.NewEncoder(codec.EncoderOptions{Format: format}).Append(nil, obj)
			must(t, err)
			d := codec.NewDecoder(codec.DecoderOptions{Format: format, Type: obj.OPSType()})
			must(t, d.SetHeader(*header))
			got, err := d.Decode(body)
			must(t, err)
			if !reflect.DeepEqual(got, obj) {
				t.Errorf("%v: got %+v, want %+v", format, got, obj)
			}
		}
	}
	if class, err := codec.TypeFor[other.AnyClash](); err != nil || class.Name != "type.main.Clash" {
		t.Errorf("TypeFor gave %v, %v", class, err)
	}
}

func chain(n int) string {
	text := "package a; class C1 {}"
	for i := 2; i <= n; i++ {
		text += fmt.Sprintf("\nclass C%d extends C%d {}", i, i-1)
	}
	return text
}

func TestWhatGoCannotExpress(t *testing.T) {
	for want, texts := range map[string][]string{
		"circle, which Go packages cannot: a uses b (0.idl:2:5), b uses a (1.idl:1:18)": {
			"package a; class A {\nb.B b; } class Root {}", "package b; class B extends a.Root {}",
		},
		"1.idl:1:18: package a and package A (0.idl:1:18) would share": {"package A; class X {}", "package a; class Y {}"},
		"0.idl:20:7: class C20 and its bases are 20 classes":           {chain(20)},
		"hides the generated method AsA of class A (0.idl:1:18)":       {"package a; class A {} class AsA extends A {} class B extends AsA {}"},
	} {
		if _, err := generate(t, texts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	_, err := generate(t, chain(stamps.MaxChain))
	must(t, err)
}

func TestTheLongestNamesFitInFileNames(t *testing.T) {
	name := strings.Repeat("N", 254)
	files, err := generate(t, "package a; class "+name+"a {} class "+name+"b {}")
	must(t, err)
	dir := t.TempDir()
	_, err = codegen.Write(dir, files)
	must(t, err)
	if written, err := os.ReadDir(filepath.Join(dir, "a")); len(written) != 3 {
		t.Error(written, err)
	}
}

func TestCommentsStayComments(t *testing.T) {
	files, err := generate(t, "package a;\n/* go:build x\n+build y\n50%d \x01 */ class A {\n/* Why. */ int a; }")
	must(t, err)
	source := string(files[1].Source)
	if !strings.Contains(source, "// Why.\n") || !strings.Contains(source, "// 50%d") || strings.Contains(source, "//go:build") {
		t.Error(source)
	}
}

// BenchmarkGenerate uses classes that all reach each other, the hardest case for the layout hashes.
func BenchmarkGenerate(b *testing.B) {
	for _, n := range []int{1000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			var texts []string
			for i := range n {
				texts = append(texts, fmt.Sprintf("package a; class C%d { int a; string b; C%d[] c; virtual C%d d; }", i, (i+1)%n, i/2))
			}
			for b.Loop() {
				_, err := generate(b, texts...)
				must(b, err)
			}
		})
	}
}
