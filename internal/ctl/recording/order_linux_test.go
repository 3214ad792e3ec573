package recording

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
)

// An effect must not be recorded before its cause, though each has its own socket.
func TestRecordKeepsTheOrderAcrossTopics(t *testing.T) {
	t.Parallel()
	const samples = 1200
	topics := []ctltest.Topic{
		{Name: "A", Type: "kit.Blob"}, {Name: "B", Type: "kit.Blob"}, {Name: "C", Type: "kit.Blob", XML: "<delivery>stream</delivery>"},
	}
	b := ctltest.New(t, Commands, topics...)
	job := b.Start("record", b.Path("run.mcap"), "--count", fmt.Sprint(samples))
	p := b.Join("source")
	var pubs []*ops.Publisher[codec.Object]
	for _, topic := range topics {
		pubs = append(pubs, newPublisher(t, p, topic.Name, ops.PublisherOptions{}))
	}
	time.Sleep(100 * time.Millisecond) // the kernel turns its stamps on in the background, with no signal
	for i := range samples {
		ctltest.Must(t, pubs[i%len(pubs)].Write(t.Context(), &kit.Blob{Trailer: int64(i)}))
		ctltest.Must(t, pubs[i%len(pubs)].Flush(t.Context()))
	}
	ctltest.Must(t, job.Wait())
	all := contents(t, b.Path("run.mcap"))
	for i := range samples {
		if sent := binary.LittleEndian.Uint64([]byte(all[i].data[len(all[i].data)-8:])); sent != uint64(i) {
			t.Fatalf("sample %d was recorded in place %d", sent, i)
		}
	}
}
