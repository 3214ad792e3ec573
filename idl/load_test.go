package idl_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/opscast/opscast/idl"
)

func TestLoad(t *testing.T) {
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"A.idl":          {Data: []byte(class("q.B b;"))},
		"deep/B.IDL":     {Data: []byte("package q; class B {}")},
		"._A.idl":        {Data: []byte("\x00\x05")},
		".old/A.idl":     {Data: []byte(class(""))},
		"none/notes.txt": {Data: []byte("notes")},
	})
	if err != nil {
		t.Fatal(err)
	}
	s, err := idl.Load(dir, filepath.Join(dir, "A.idl"))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "sources", len(s.Sources), 2)
	equal(t, "source", *s.Class("p.A").Source, idl.Source{Name: filepath.Join(dir, "A.idl"), Text: class("q.B b;")})
	if _, err := idl.Load(filepath.Join(dir, "none")); err == nil || !strings.Contains(err.Error(), "no .idl file") {
		t.Errorf("a folder with no IDL: %v", err)
	}
	if _, err := idl.Load(filepath.Join(dir, "missing")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing path: %v", err)
	}
}

// many returns n sources made from a format that is given each class's number, and the one before it.
func many(n int, format string) []idl.Source {
	list := []idl.Source{{Name: "C0", Text: "package p; class C0 {}"}}
	for i := 1; i < n; i++ {
		list = append(list, idl.Source{Name: fmt.Sprint("C", i), Text: fmt.Sprintf("package p;\n"+format, i, i-1)})
	}
	return list
}

const nested = "class C%d { enum E { X, Y }; E e; C%d inner; string[] names; }"

func TestTenThousandClasses(t *testing.T) {
	s, err := idl.Parse(many(10_000, nested)...)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "classes", len(s.Classes()), 10_000)
}

func TestLimits(t *testing.T) {
	if _, err := idl.Parse(many(101, "class C%d extends C%d {}")...); err != nil {
		t.Errorf("100 bases: %v", err)
	}
	members := make([]string, 1<<15+1)
	for i := range members {
		members[i] = fmt.Sprint("M", i)
	}
	for want, list := range map[string][]idl.Source{
		"limit of 100 base":       many(102, "class C%d extends C%d {}"),
		"limit of 256 MiB":        many(64, "class C%d { C%[2]d a; C%[2]d b; }"),
		"stopped after 1000":      many(2000, "class C%d { Unknown%d u; }"),
		"limit of 4 MiB":          sources(strings.Repeat(" ", 4<<20+1)),
		"the limit is 32768":      sources("package p; enum E {" + strings.Join(members, ",") + "}"),
		"the limit is 10000":      sources(class("int " + strings.Join(members[:10_001], ";int ") + ";")),
		"limit of 3000000 words":  sources(class(strings.Repeat(";", 3_000_000))),
		"limit of 100000 classes": sources("package p;" + strings.Repeat("enum E{X}", 100_001)),
		"limit of 255":            sources(class(strings.Repeat("a.", 200) + "B b;")),
	} {
		if _, err := idl.Parse(list...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %.200v", want, err)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	for _, n := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(n, "classes"), func(b *testing.B) {
			list := many(n, nested)
			for b.Loop() {
				if _, err := idl.Parse(list...); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
