package keyfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/opscast/opscast/ops/keyfile"
)

func Example() {
	// To change keys, accept the new one everywhere before sending with it.
	old, next := keyfile.Generate(), keyfile.Generate()
	keys, err := keyfile.Parse(keyfile.Marshal(old, next))
	fmt.Println(len(keys), keys[0] == old, err)
	// Output: 2 true <nil>
}

func line(k keyfile.Key) string { return fmt.Sprintf("opscast-key-1:%x", k[:]) }

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := []keyfile.Key{keyfile.Generate(), keyfile.Generate()}
	a, b := line(want[0]), line(want[1])
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b + "\r\n")
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, text := range map[string]string{
		"as written":      string(keyfile.Marshal(want...)),
		"no last newline": a + "\n" + b,
		"CRLF":            a + "\r\n" + b + "\r\n",
		"CR":              "# keys\r" + a + "\r" + b,
		"joined files":    "\ufeff" + a + "\n\ufeff" + b + "\n" + a,
		"spaces":          "\n \t" + strings.Replace(a, ":", " : ", 1) + "\u00a0\n\n" + b + " # new\n",
		"upper case":      strings.ToUpper(a + "\n" + b),
		"Latin-1 comment": "# nyckel f\xf6r test\n" + a + "\n" + b,
		"UTF-16LE":        utf16(unicode.LittleEndian),
		"UTF-16BE":        utf16(unicode.BigEndian),
	} {
		if got, err := keyfile.Parse([]byte(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestErrorsNameTheCauseAndKeepTheSecret(t *testing.T) {
	good := line(keyfile.Generate())
	var many []keyfile.Key
	for range 17 {
		many = append(many, keyfile.Generate())
	}
	for text, want := range map[string]string{
		"# nothing\n":                          "holds no key",
		good[14:]:                              "line 1: not a key",
		good + "\r\n" + good[:60]:              "line 2: the key has 46 characters, not 64",
		good[:77] + "g":                        "not a hexadecimal digit",
		strings.Replace(good, "-1:", "-2:", 1): "unknown version",
		string(keyfile.Marshal(many...)):       "the limit is 16",
		strings.Repeat(good+"\n", 1000):        "longer than the limit",
	} {
		_, err := keyfile.Parse([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), good[20:30]) {
			t.Errorf("%v, want %q", err, want)
		}
	}
}

func TestCreateAndLoad(t *testing.T) {
	path, key := filepath.Join(t.TempDir(), "topic.key"), keyfile.Generate()
	if _, err := keyfile.Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	if err := keyfile.Create(path, key); err != nil {
		t.Fatal(err)
	}
	if err := keyfile.Create(path, keyfile.Generate()); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second Create: %v", err)
	}
	if got, err := keyfile.Load(path); err != nil || !slices.Equal(got, []keyfile.Key{key}) {
		t.Errorf("%v, %v", got, err)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm()&0o077 != 0 {
		t.Errorf("others may read it: %v, %v", info, err)
	}
}

func TestPrintingShowsOnlyTheID(t *testing.T) {
	key := keyfile.Generate()
	for _, verb := range []string{"%v", "%#v", "%x", "%s", "%d"} {
		if got, want := fmt.Sprintf(verb, key), fmt.Sprintf("key %08x", key.ID()); got != want {
			t.Errorf("%s gives %s", verb, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(keyfile.Marshal(keyfile.Key{1}, keyfile.Key{2}))
	f.Add([]byte("\xff\xfe#\x00"))
	f.Fuzz(func(t *testing.T, text []byte) {
		keys, err := keyfile.Parse(text)
		if err != nil {
			return
		}
		if again, err := keyfile.Parse(keyfile.Marshal(keys...)); err != nil || !slices.Equal(keys, again) {
			t.Errorf("%v came back as %v, %v", keys, again, err)
		}
	})
}
