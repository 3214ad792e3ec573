package command

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestSplitLine(t *testing.T) {
	for line, want := range map[string][]string{
		"  # a comment":               nil,
		`create "two words"  --json`:  {"create", "two words", "--json"},
		`send-file t C:\dir\it's.txt`: {"send-file", "t", `C:\dir\it's.txt`},
		`send 'a b' -5  isn't "this"`: {"send", "--", "a b", `-5  isn't "this"`},
	} {
		if got, err := splitLine(line); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", line, got, err)
		}
	}
	if _, err := splitLine(`create "open`); err == nil {
		t.Error("an open quote was accepted")
	}
}

func FuzzSplitLine(f *testing.F) {
	f.Add(`subscribe "a b" --name 'x'`)
	f.Fuzz(func(t *testing.T, line string) {
		words, _ := splitLine(line)
		for _, word := range words {
			if word != "--" && !strings.Contains(line, word) {
				t.Errorf("%q is not in %q", word, line)
			}
		}
	})
}

func TestSizesAndAges(t *testing.T) {
	var s size
	var a age
	if s.Set("1.5 GiB") != nil || s != 3<<29 || a.Set("1.5d") != nil || time.Duration(a) != 36*time.Hour {
		t.Errorf("got %v and %v", s, a)
	}
	for _, bad := range []string{"", "-1", "1,5GB", "1h2d", "-3d", "999999d", "99EB"} {
		if s.Set(bad) == nil || a.Set(bad) == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
