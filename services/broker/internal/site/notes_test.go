package site

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

func TestVersion1NotesOpen(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.notes")
	check(t, err)
	notes, when := json.NewDecoder(bytes.NewReader(sample)), time.Unix(1_800_000_000, 5).UTC()
	at := reach{store.Position{Entry: 7, Index: 2}, store.Stamp{Seq: 7, Time: when}}
	wantNote(t, notes, bookmark{"site b", "L", at, doubt{store.Position{Entry: 6, Index: 1}, 3}})
	wantNote(t, notes, receipt{at, when.Add(time.Second)})
	wantNote(t, notes, checkpoint{8, when.UnixMicro(), []entry.Mark{{Voice: 1<<63 + 1, ID: -1}}})
}

// wantNote checks that the next note reads as want, and is what want is written as.
func wantNote[T any](t *testing.T, notes *json.Decoder, want T) {
	t.Helper()
	var stored json.RawMessage
	var got T
	check(t, notes.Decode(&stored))
	check(t, json.Unmarshal(stored, &got))
	if written, err := json.Marshal(want); err != nil || !bytes.Equal(written, stored) || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v and wrote %s (%v), want %s", got, written, err, stored)
	}
}
