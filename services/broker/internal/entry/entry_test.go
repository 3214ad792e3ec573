package entry

import (
	"bytes"
	"flag"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/keyfile"
)

var update = flag.Bool("update", false, "write the sample entry again")

var (
	testKey = keyfile.Key{1, 2, 3}
	pose    = &Origin{Publisher: "arm", Header: codec.Header{TypeString: "geo.Pose ", Stamp: "abc"}}
	packed  = &Origin{Format: codec.MessagePack}
	summary = Summary{Keeper: "k", Lost: 3, Heard: 1_600_000_000_000_000, Began: 1_600_000_002_000_000, Marks: []Mark{{1 << 63, 7}, {2, -1}}}
	story   = []Sample{
		{pose, time.UnixMicro(1_800_000_000_000_000), []byte("first")},
		{pose, time.UnixMicro(1_800_000_000_000_250), []byte{}},
		{packed, time.UnixMicro(1_700_000_000_000_000), []byte("the clock stepped back")},
	}
)

func pack(summary Summary, samples []Sample) []byte {
	var p Packer
	for _, s := range samples {
		p.Add(*s.Origin, s.Received, s.Data)
	}
	return p.Entry(summary)
}

func TestTheSampleEntryOpens(t *testing.T) {
	const path = "testdata/v1.sealed"
	if *update {
		sealed, err := Seal(pack(summary, story), testKey, "D/T")
		if err != nil || os.WriteFile(path, sealed, 0o644) != nil {
			t.Fatal("cannot write", path, err)
		}
	}
	sealed, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	body, err := Open(sealed, []keyfile.Key{{9}, testKey}, "D/T")
	if err != nil || !bytes.Equal(body, pack(summary, story)) {
		t.Fatalf("got %q, %v", body, err)
	}
	if samples, got, err := Samples(body); err != nil || !reflect.DeepEqual(got, summary) || !reflect.DeepEqual(samples, story) {
		t.Errorf("got %v, %v, %v", got, samples, err)
	}
}

func TestASealHoldsOnlyForItsKeyTopicAndBytes(t *testing.T) {
	keys := []keyfile.Key{testKey}
	sealed, _ := Seal([]byte("secret"), testKey, "T")
	again, _ := Seal([]byte("secret"), testKey, "T")
	if bytes.Contains(sealed, []byte("secret")) || bytes.Equal(sealed[sealedAt:], again[sealedAt:]) {
		t.Error("the content shows")
	}
	if _, err := Open(sealed, keys, "U"); err == nil {
		t.Error("it opened for another topic")
	}
	if _, err := Open(sealed, []keyfile.Key{{9}}, "T"); err == nil {
		t.Error("it opened with another key")
	}
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		for _, bad := range [][]byte{changed, sealed[:i]} {
			if _, err := Open(bad, keys, "T"); err == nil {
				t.Errorf("it opened when changed or cut at %d", i)
			}
		}
	}
}

// What parses must mean the same once it is written again.
func FuzzParse(f *testing.F) {
	f.Add(pack(summary, story))
	f.Add(AppendMessage(AppendMessage(nil, []byte("a")), nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		if messages, err := Messages(body); err == nil && len(messages) > 0 {
			var again []byte
			for _, m := range messages {
				again = AppendMessage(again, m)
			}
			if got, err := Messages(again); err != nil || !reflect.DeepEqual(got, messages) {
				t.Errorf("got %q, %v; want %q", got, err, messages)
			}
		}
		if samples, summary, err := Samples(body); err == nil {
			if got, again, err := Samples(pack(summary, samples)); err != nil || !reflect.DeepEqual(again, summary) || !reflect.DeepEqual(got, samples) {
				t.Errorf("got %v, %v; want %v", got, err, samples)
			}
		}
	})
}
