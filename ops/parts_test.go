package ops

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/record"
)

// pausingOutbox lets another goroutine's call in during its first send, as a
// send that waits for the pacer does.
type pausingOutbox struct {
	outbox
	w         *writer
	meanwhile func()
	sends     []bool // whether each was of everything
}

func (o *pausingOutbox) send(_ context.Context, all bool) error {
	if o.sends = append(o.sends, all); len(o.sends) == 1 {
		o.w.sending = true
		o.meanwhile()
		o.w.sending = false
	}
	return nil
}

func (*pausingOutbox) blocked() bool { return false }

func TestAFlushDuringAPausedSendIsMadeAfterIt(t *testing.T) {
	w := new(writer)
	out := &pausingOutbox{w: w, meanwhile: func() { w.keep(w.send(t.Context(), true)) }}
	w.out = out
	if err := w.send(t.Context(), false); err != nil || !slices.Equal(out.sends, []bool{false, true}) {
		t.Errorf("sends of everything: %v; %v", out.sends, err)
	}
}

func TestBusyTopicsShareTheirSocketsBuffer(t *testing.T) {
	const buffer = 240_000
	var c crowd
	var loads [4]load
	for i, step := range []struct {
		at                 time.Duration
		topic, bytes, want int
	}{
		{0, 0, 60_000, buffer},
		{0, 0, 60_000, buffer},
		{0, 3, 100, buffer},
		{0, 1, 20_000, buffer},
		{0, 1, 20_000, buffer / 2},
		{0, 2, 60_000, buffer / 3},
		{crowdRound, 0, 60_000, buffer / 3},
		{2 * crowdRound, 0, 60_000, buffer},
		{2 * crowdRound, 1, 60_000, buffer / 2},
		{9 * crowdRound, 1, 100, buffer},
	} {
		if got := c.share(step.at, &loads[step.topic], step.bytes, buffer); got != step.want {
			t.Errorf("step %d: a share of %d, want %d", i, got, step.want)
		}
	}
}

func TestAnOversizedHeadIsRefusedAndNotRemembered(t *testing.T) {
	d, err := newSampleDecoder[*codec.Raw](new(Participant), new(topic), false)
	if err != nil {
		t.Fatal(err)
	}
	d.setHead(record.Head[string]{Publisher: strings.Repeat("x", 1<<20), TypeString: "a.B "}.Append(nil))
	var data *codec.Raw
	if err := d.decodeNew(make([]byte, 4), &data); err == nil || len(d.heads) > 0 {
		t.Errorf("%d heads are remembered; error %v", len(d.heads), err)
	}
}
