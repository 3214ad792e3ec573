package ctlenv

import (
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
)

func TestQueuesShareALimit(t *testing.T) {
	const size, limit = 1000, 30_000
	d, sent := opstest.Domain(t), []int{2, 40, 60}
	for _, name := range []string{"Quiet", "Busy", "Busier"} {
		d.AddTopic(name, "kit.Blob", opstest.Port(t))
	}
	p := opstest.Join(t, d, nil)
	w, ctx := Subscribe(p, d, d.Topics, "", WatchOptions{}), opstest.Context(t)
	for i, topic := range w.Topics {
		pub, err := ops.NewPublisher[*kit.Blob](p, topic.Name, nil)
		for n := 0; n < sent[i] && err == nil; n++ {
			err = pub.Write(ctx, &kit.Blob{Body: make([]byte, size)})
		}
		for err == nil && topic.Sub.Stats().Queued < sent[i] {
			err = Sleep(ctx, shedPeriod/10)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	w.shed(limit)
	total := 0
	for i, topic := range w.Topics {
		stats := topic.Sub.Stats()
		if total += stats.QueuedBytes; stats.Queued+int(topic.Shed()) != sent[i] || (i == 0) != (topic.Shed() == 0) {
			t.Errorf("%s: %d queued and %d shed", topic.Name, stats.Queued, topic.Shed())
		}
		_ = topic.read(ctx, func(batch []Sample) error {
			if batch[0].Lost != int64(topic.Shed()) {
				t.Errorf("%s: the next sample tells of %d lost", topic.Name, batch[0].Lost)
			}
			return ops.ErrClosed
		})
	}
	if total > limit || total < limit/2 {
		t.Errorf("%d bytes are left", total)
	}
}
