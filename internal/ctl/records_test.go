package ctl

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func records(in io.Reader) (found []string) {
	for r := newRecordReader(in, 1<<30); r.Scan(); {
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

// sendable returns the records that could be sent, and the error of the whole.
func sendable(in io.Reader, limit int) (found []string, err error) {
	r := newRecordReader(in, limit)
	for r.Scan() {
		if r.stray() == nil && json.Valid(r.Bytes()) {
			found = append(found, r.Text())
		} else {
			r.refused()
		}
	}
	return found, r.Err()
}

func TestOnlyWholeObjectsAreSent(t *testing.T) {
	for _, text := range []string{
		`{"a": {"x": 1}}, "b": 2}`,
		`{"a": 1}}`,
		`{"a": [1]}], "b": 2}`,
		"{\n  \"a\": {}},\n  \"b\": [\n    {}\n  ]\n}",
		"{\n  \"a\": 1}\n  \"b\": 2\n}",
		"{\"a\": {}}, // and\n \"b\": 2}",
		"/*\n{}\n*/ // {}\n# {}",
		"```json",
	} {
		text += "\n{\"z\": 1} // last"
		for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got, err := sendable(in, 1000); err != nil || !slices.Equal(got, []string{`{"z": 1}`}) {
				t.Errorf("%q gives %q, %v", text, got, err)
			}
		}
	}
}

func TestALineIsSentWithoutWaitingForTheNext(t *testing.T) {
	for _, text := range []string{"{}\n", "{\n  \"a\": 1\n}\r\n", "{\"a\": 1,\n \"b\": 2}\n"} {
		if advance, _, _ := newRecordReader(nil, 100).split([]byte(text), false); advance == 0 {
			t.Errorf("%q waits", text)
		}
	}
}

func TestFaultsOfTheWholeInput(t *testing.T) {
	for text, want := range map[string]string{
		" \n": "no JSON object", "[{},\n{},": "line 2: the input ends inside an array",
		"{}\n{" + strings.Repeat(" ", 100) + "}": "line 2: the object does not end within 100 bytes",
	} {
		if _, err := sendable(strings.NewReader(text), 100); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("{\"a\": [\n{}]}\n{\"cut\": 1,\n{\"b\": \"\\\"}\"} text\n"))
	f.Add([]byte("[{\n\"a\": 1}, /* c */\n{} // d\n], \"b\": 2}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		whole, pieces := records(bytes.NewReader(text)), records(iotest.OneByteReader(bytes.NewReader(text)))
		if !slices.Equal(whole, pieces) {
			t.Errorf("%q at once, but %q in pieces", whole, pieces)
		}
	})
}
