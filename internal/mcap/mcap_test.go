package mcap

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"
)

const perChunk = 10

// sample returns a file of four chunks that overlap in time, its messages in the
// order written, and where each chunk and its indexes end.
func sample(t testing.TB) (file []byte, written []Message, ends []int) {
	var out bytes.Buffer
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	w, err := NewWriter(&out, "test", "test")
	must(err)
	must(w.WriteMetadata(Metadata{"facts", map[string]string{"a": "b"}}))
	schema, err := w.AddSchema(Schema{Name: "S", Encoding: "text", Data: []byte("schema")})
	must(err)
	for _, topic := range []string{"one", "two"} {
		_, err = w.AddChannel(Channel{SchemaID: schema, Topic: topic, Encoding: "raw", Metadata: map[string]string{"k": topic}})
		must(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 4 * perChunk {
		m := Message{uint16(1 + i%2), uint32(i), uint64(100 + i/2 + random.IntN(8)), bytes.Repeat([]byte{byte(i)}, 1+i)}
		must(w.Write(m))
		if written = append(written, m); len(written)%perChunk == 0 {
			must(w.Flush())
			ends, w.Uncompressed = append(ends, out.Len()), !w.Uncompressed
		}
	}
	must(w.Close())
	return out.Bytes(), written, ends
}

func readAll(file []byte, start, end uint64) (*Reader, []Message, error) {
	r, err := Open(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, nil, err
	}
	var all []Message
	for m := range r.Messages(start, end) {
		m.Data = slices.Clone(m.Data)
		all = append(all, m)
	}
	return r, all, nil
}

func byTime(ms []Message) []Message {
	return slices.SortedStableFunc(slices.Values(ms), func(a, b Message) int { return cmp.Compare(a.Time, b.Time) })
}

func TestRoundTrip(t *testing.T) {
	file, written, _ := sample(t)
	r, got, err := readAll(file, 0, math.MaxUint64)
	if err != nil || !r.Indexed || len(r.Damage) > 0 {
		t.Fatalf("%v, %+v", err, r)
	}
	want := byTime(written)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	if start, end := r.Span(); start != want[0].Time || end != want[len(want)-1].Time {
		t.Errorf("span %d to %d", start, end)
	}
	if r.Counts[2] != 20 || r.Channels[2].Metadata["k"] != "two" || string(r.Schemas[1].Data) != "schema" || r.Metadata[0].Values["a"] != "b" {
		t.Errorf("summary: %+v", r)
	}
	_, got, _ = readAll(file, 110, 115)
	want = slices.DeleteFunc(want, func(m Message) bool { return m.Time < 110 || m.Time > 115 })
	if !reflect.DeepEqual(got, want) {
		t.Errorf("from 110 to 115: got %v\nwant %v", got, want)
	}
}

func TestCutAnywhere(t *testing.T) {
	file, written, ends := sample(t)
	for size := len(magic); size < len(file); size++ {
		r, got, err := readAll(file[:size], 0, math.MaxUint64)
		if err != nil || r.Indexed {
			t.Fatalf("cut at %d: %v, %+v", size, err, r)
		}
		whole, _ := slices.BinarySearch(ends, size+1)
		if len(got) < whole*perChunk || !reflect.DeepEqual(got, byTime(written[:len(got)])) {
			t.Fatalf("cut at %d, after %d chunks: got %v", size, whole, got)
		}
	}
}

// One wrong byte costs at most one chunk, never changes a message, and is
// reported if it costs anything; with the summary and without.
func TestDamageAnywhere(t *testing.T) {
	whole, written, ends := sample(t)
	for _, file := range [][]byte{whole, whole[:ends[3]]} {
		for i := range file {
			for _, flip := range []byte{0x01, 0x80} {
				damaged := slices.Clone(file)
				damaged[i] ^= flip
				r, got, err := readAll(damaged, 0, math.MaxUint64)
				if err != nil || len(got) < len(written)-perChunk || len(got) > len(written) || len(got) < len(written) && len(r.Damage) == 0 {
					t.Fatalf("byte %d of %d ^ %#x: %d messages, %v", i, len(file), flip, len(got), err)
				}
				for _, m := range got {
					if !reflect.DeepEqual(m, written[m.Sequence]) || r.Channels[m.Channel] == nil {
						t.Fatalf("byte %d: wrong message %v", i, m)
					}
				}
			}
		}
	}
}

func TestOtherFiles(t *testing.T) {
	for _, text := range []string{"", "short", "this is a longer file, of plain text, and nothing else at all"} {
		if _, _, err := readAll([]byte(text), 0, 0); !errors.Is(err, ErrNotMCAP) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestChannelLimit(t *testing.T) {
	w, err := NewWriter(new(bytes.Buffer), "", "")
	added := -1
	for ; err == nil; added++ {
		_, err = w.AddChannel(Channel{})
	}
	if !errors.Is(err, ErrFull) || added != math.MaxUint16 {
		t.Errorf("after %d channels: %v", added, err)
	}
}

func TestALargeIndexStaysOutOfMemory(t *testing.T) {
	const channels, chunks = 1000, 250
	var file bytes.Buffer
	w, err := NewWriter(&file, "", "")
	w.TempDir, w.Uncompressed = t.TempDir(), true
	for range channels + 1 {
		_, _ = w.AddChannel(Channel{})
	}
	for i := range channels * chunks {
		if err = cmp.Or(err, w.Write(Message{Channel: uint16(1 + i%channels), Time: uint64(i)})); i%channels == 0 {
			err = cmp.Or(err, w.Flush())
		}
	}
	if len(w.chunkIndex.tail) > spoolMemory || w.chunkIndex.stored < 2*spoolMemory {
		t.Errorf("%d bytes are in memory, and %d are not", len(w.chunkIndex.tail), w.chunkIndex.stored)
	}
	if err = cmp.Or(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	r, got, err := readAll(file.Bytes(), 123_456, 123_457)
	if left, _ := os.ReadDir(w.TempDir); err != nil || !r.Indexed || len(r.chunks) != chunks+1 || len(got) != 2 || len(left) > 0 {
		t.Errorf("%v; %d chunks, %v; left %v", err, len(r.chunks), got, left)
	}
}

func TestChunksOfOtherChannelsStayClosed(t *testing.T) {
	var file bytes.Buffer
	w, err := NewWriter(&file, "", "")
	for range 3 {
		id, _ := w.AddChannel(Channel{})
		err = cmp.Or(err, w.Write(Message{Channel: id, Time: 1}), w.Flush())
	}
	unindexed := file.Len()
	if err = cmp.Or(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	for _, size := range []int{unindexed, file.Len()} {
		r, _, _ := readAll(file.Bytes()[:size], 0, 0)
		if got := slices.Collect(r.Messages(0, 1, 2)); len(got) != 1 || got[0].Channel != 2 {
			t.Errorf("got %v", got)
		}
	}
}

// An index may name the same record any number of times.
func TestASmallFileCannotFillMemory(t *testing.T) {
	var file bytes.Buffer
	w, err := NewWriter(&file, "", "")
	err = cmp.Or(err, w.WriteMetadata(Metadata{Name: string(make([]byte, 1<<20))}))
	w.metadataIndex = bytes.Repeat(builder{}.record(opMetadataIndex, w.metadataIndex[prefixSize:][:16]), 300)
	if err = cmp.Or(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	r, _, err := readAll(file.Bytes(), 0, math.MaxUint64)
	if err != nil || len(r.Metadata) > maxNotesSize>>20 || len(r.Damage) == 0 || !errors.Is(r.Damage[0].Err, errTooMany) {
		t.Errorf("kept %d records, with %d damaged: %v", len(r.Metadata), len(r.Damage), err)
	}
}

func FuzzReader(f *testing.F) {
	file, _, ends := sample(f)
	f.Add(file)
	f.Add(file[:ends[1]])
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, _, err := readAll(file, 0, math.MaxUint64); err != nil && !errors.Is(err, ErrNotMCAP) {
			t.Fatal(err)
		}
	})
}
