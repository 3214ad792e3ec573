package ctl

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func records(in io.Reader) (found []string) {
	for r := newRecordReader(in); r.Scan(); {
		found = append(found, r.where()+" "+r.Text())
	}
	return found
}

func TestRecordsAsPeopleSaveThem(t *testing.T) {
	const clean = "{\"a\": \"å\"}\n{}\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{clean, "\ufeff" + clean, utf16, strings.ReplaceAll(clean, "\n", " \r\n"), "[{\"a\": \"å\"},\n{}]"} {
		if got := records(strings.NewReader(text)); !slices.Equal(got, []string{`line 1 {"a": "å"}`, "line 2 {}"}) {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("{\"a\": [\n{}]}\n{\"cut\": 1,\n{\"b\": \"\\\"}\"} text\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		whole, pieces := records(bytes.NewReader(text)), records(iotest.OneByteReader(bytes.NewReader(text)))
		if !slices.Equal(whole, pieces) {
			t.Errorf("%q at once, but %q in pieces", whole, pieces)
		}
	})
}
