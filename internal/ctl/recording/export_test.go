package recording

import (
	"bytes"
	"encoding/csv"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/kit/kit/geo"
	"github.com/opscast/opscast/internal/mcap"
	"github.com/opscast/opscast/ops/codec"
)

// writeRecording makes a recording with chosen times, and a chunk for each second.
func writeRecording(t *testing.T, b *ctltest.Bench, fill func(add func(topic, publisher string, at time.Duration, data codec.Object))) string {
	schema, err := idl.Load(kitIDL)
	ctltest.Must(t, err)
	var file bytes.Buffer
	w, err := newWriter(&file, "Test", schema, false)
	ctltest.Must(t, err)
	w.Uncompressed = true
	encoder, id := codec.NewEncoder(codec.EncoderOptions{}), uint32(0)
	fill(func(topic, publisher string, at time.Duration, data codec.Object) {
		body, header, err := encoder.Append(nil, data)
		ctltest.Must(t, err)
		if at%time.Second == 0 {
			ctltest.Must(t, w.Flush())
		}
		id++
		ctltest.Must(t, w.add(&sample{&origin{topic: topic, publisher: publisher, header: *header, idHigh: 1}, uint64(1e18 + at), id, body}))
	})
	ctltest.Must(t, w.Close())
	ctltest.Must(t, os.WriteFile(b.Path("made.mcap"), file.Bytes(), 0o644))
	return b.Path("made.mcap")
}

func TestVersion1(t *testing.T) {
	b := newBench(t)
	want, err := os.ReadFile("testdata/version1.jsonl")
	ctltest.Must(t, err)
	if got := b.Run("export", stored).Stdout.String(); got != strings.ReplaceAll(string(want), "\r", "") {
		t.Errorf("got\n%s", got)
	}
	ctltest.Contains(t, b.Run("info", stored, "--verify").Stdout.String(), "included", "4, and 0 lost", "kit.Circle, kit.Shape  msgpack")
	ctltest.Contains(t, b.Run("info", storedLossy, "--verify").Stdout.String(), "not included", "3, and 2 lost")
}

func TestMessagePackIsExportedWithoutIDL(t *testing.T) {
	b := newBench(t)
	var file bytes.Buffer
	w, err := newWriter(&file, "Test", nil, false)
	ctltest.Must(t, err)
	header := codec.Header{TypeString: "py.Reading "}
	ctltest.Must(t, w.add(&sample{origin: &origin{topic: "Packed", format: codec.MessagePack, header: header}, time: 1, data: []byte("\x82\xa2=x\x07\xa1p\x91\x81\xa1y\xc3")}))
	ctltest.Must(t, w.add(&sample{origin: &origin{topic: "Binary", header: header}, time: 2}))
	ctltest.Must(t, w.Close())
	path := b.Path("run.mcap")
	ctltest.Must(t, os.WriteFile(path, file.Bytes(), 0o644))
	ctltest.Contains(t, b.Run("export", path, "Packed").Stdout.String(), `"data":{"$type":"py.Reading","$key":"","=x":7,"p":[{"$key":"","y":true}]}}`)
	ctltest.Contains(t, b.Run("export", path, "Packed", "--format", "csv").Stdout.String(), "$key,'=x,p[0].y\n", ",py.Reading,,7,true\n")
	b.Fail("give --idl", "export", path)
}

func TestAPartHasItsOwnLosses(t *testing.T) {
	b := newBench(t)
	var file bytes.Buffer
	w, err := newWriter(&file, "Test", nil, false)
	ctltest.Must(t, err)
	o := &origin{topic: "T"}
	for i := range uint64(10) {
		ctltest.Must(t, w.add(&sample{origin: o, time: (1 + i) * 1e9}))
	}
	ctltest.Must(t, w.addLost([]loss{{"T", 3, 2e9, 3e9}, {"T", 40, 8e9, 9e9}, {"T", 500, 11e9, 12e9}}))
	ctltest.Must(t, w.Close())
	ctltest.Must(t, os.WriteFile(b.Path("run.mcap"), file.Bytes(), 0o644))
	for flag, want := range map[string]string{"--to=4": " 3 ", "--from=4": " 540 ", "--from=0": " 543 "} {
		job := b.Run("export", b.Path("run.mcap"), flag, "-o", b.Path("part.mcap"), "--force")
		ctltest.Contains(t, job.Stderr.String(), "had lost"+want)
		ctltest.Contains(t, b.Run("info", b.Path("part.mcap")).Stdout.String(), "and"+want+"lost")
	}
}

func TestNewerVersion(t *testing.T) {
	b := newBench(t)
	var file bytes.Buffer
	w, err := mcap.NewWriter(&file, profile, "")
	ctltest.Must(t, err)
	_, err = w.AddChannel(mcap.Channel{Metadata: map[string]string{keyVersion: "2"}})
	ctltest.Must(t, err)
	ctltest.Must(t, w.Close())
	ctltest.Must(t, os.WriteFile(b.Path("new.mcap"), file.Bytes(), 0o644))
	b.Fail(`version "2", and this opsctl reads version 1`, "info", b.Path("new.mcap"))
}

func TestCSV(t *testing.T) {
	b := newBench(t)
	path := writeRecording(t, b, func(add func(topic, publisher string, at time.Duration, data codec.Object)) {
		add("Scalars", "@pub", 0, &kit.Scalars{Base: codec.Base{Key: "+k"}, Medium: -5, Large: math.MaxInt64, Precise: math.Inf(1), Text: "=1+1,\"x\"\n"})
		add("Drawings", "", 1, &kit.Drawing{Path: []geo.Point{{X: 1}}})
		add("Drawings", "", 2, &kit.Drawing{Path: []geo.Point{{X: 2}, {X: 3}}})
		add("Blobs", "", 3, &kit.Blob{Body: make([]byte, 20_000), Trailer: 7})
	})
	rows, err := csv.NewReader(strings.NewReader(b.Run("export", path, "Scalars", "--format", "csv").Stdout.String())).ReadAll()
	ctltest.Must(t, err)
	want := []string{"2001-09-09T01:46:40.000000000Z", "'@pub", "4294967297", "kit.Scalars", "'+k", "false", "0", "0", "-5", "9223372036854775807", "0", "+Inf", "'=1+1,\"x\"\n"}
	if len(rows) != 2 || !slices.Equal(rows[1], want) || rows[0][8] != "medium" {
		t.Errorf("got %q", rows)
	}
	ctltest.Contains(t, b.Run("export", path, "Draw*", "--format", "csv", "--field", "path[0].x,path[1].x").Stdout.String(),
		"$key,path[0].x,path[1].x\n", ",1,\n", ",2,3\n")
	ctltest.Contains(t, b.Run("export", path, "Draw*", "--format", "csv", "--field", "path").Stdout.String(), "path[1].y")
	b.Fail("--field", "export", path, "Blobs", "--format", "csv")
	b.Fail(`no sample has a field "tail"`, "export", path, "Blobs", "--format", "csv", "--field", "tail")
	b.Fail("CSV holds one topic", "export", path, "-o", b.Path("all.CSV"))
}

func TestExportAndReplayRefusals(t *testing.T) {
	b := newBench(t)
	path := b.Path("copy.mcap")
	b.Run("export", stored, "-o", path)
	b.Fail("--force", "export", stored, "-o", path)
	b.Fail("the recording itself", "export", path, "-o", path, "--force")
	b.Fail("it has Scalars, Shapes", "export", path, "Nothing")
	b.Fail("nothing lies between", "export", path, "--from", "1h")
	b.Fail("such as 1m30s", "export", path, "--from", "noon")
	b.Fail("left out 2 samples", "export", path, "--idl", "../../../examples/idl")
	b.Fail("recorded in the msgpack encoding", "replay", path, "--remap", "Shapes=Scalars")
	b.Fail("Blobs carries kit.Blob", "replay", path, "--remap", "Scalars=Blobs")
	b.Fail("not among the topics", "replay", path, "--remap", "Nothing=Scalars")
	b.Fail("--speed", "replay", path, "--speed", "NaN")
	if !slices.Equal(contents(t, path), contents(t, stored)) {
		t.Error("the copy differs")
	}
}

func TestNamesInARecordingStayText(t *testing.T) {
	b := newBench(t)
	path := writeRecording(t, b, func(add func(topic, publisher string, at time.Duration, data codec.Object)) {
		add("Scalars", "\u009b2J", 0, &kit.Scalars{Text: "å\x1b\xff\n"})
	})
	for _, args := range [][]string{{"info", path}, {"info", path, "--json"}, {"export", path, "-o", "-"}} {
		ctltest.Contains(t, b.Run(args...).Stdout.String(), `\u009b2J`)
	}
	ctltest.Contains(t, b.Run("export", path, "--format", "csv").Stdout.String(), `\u009b2J`, `"å\x1b\xff`+"\n\"")
}

func TestDamagedRecording(t *testing.T) {
	b := newBench(t)
	path := writeRecording(t, b, func(add func(topic, publisher string, at time.Duration, data codec.Object)) {
		for i, text := range []string{"before it", "the victim", "after it"} {
			add("Scalars", "", time.Duration(i)*time.Second, &kit.Scalars{Text: text})
		}
	})
	file, err := os.ReadFile(path)
	ctltest.Must(t, err)
	file = bytes.Replace(file, []byte("the victim"), []byte("the villain")[:10], 1)
	for size, said := range map[int]string{len(file): "from 1.000 s to 1.000 s", len(file) - 1: "has no index"} {
		ctltest.Must(t, os.WriteFile(path, file[:size], 0o644))
		job := b.Fail("damaged in 1 place", "export", path)
		ctltest.Contains(t, job.Stderr.String(), said, "fails its checksum")
		if out := job.Stdout.String(); !strings.Contains(out, "before it") || strings.Contains(out, "the vi") || !strings.Contains(out, "after it") {
			t.Errorf("got\n%s", out)
		}
		b.Fail("damaged", "info", path, "--verify")
		b.Fail("damaged", "export", path, "-o", b.Path("mended.mcap"), "--force")
		ctltest.Contains(t, b.Run("info", b.Path("mended.mcap"), "--verify", "--json").Stdout.String(), `"samples": 2,`, `"indexed": true`)
	}
}

func TestIDLTravelsWithoutItsFolders(t *testing.T) {
	packed, err := packIDL([]idl.Source{
		{Name: "/home/someone/idl/a/A.idl", Text: "package a; class A { virtual A[] more; }"},
		{Name: "/home/someone/idl/ab/B.idl", Text: "package ab; class B { /* Metres. */ double x; a.A a; }"},
	})
	ctltest.Must(t, err)
	schema, err := unpackIDL(packed)
	ctltest.Must(t, err)
	if schema.Sources[0].Name != "a/A.idl" || bytes.Contains(packed, []byte("someone")) {
		t.Errorf("got %q", schema.Sources)
	}
	const want = `{"type":"object","properties":{"a":{"type":"object","properties":{"more":{"type":"array","items":{"type":"object","properties":{}}}}},` +
		`"x":{"type":"number","description":"Metres."}}}`
	if got := jsonSchema(idl.Type{Kind: idl.Object, Class: schema.Class("ab.B")}); string(got) != want {
		t.Errorf("got %s", got)
	}
}
