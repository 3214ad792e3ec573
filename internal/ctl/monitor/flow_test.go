package monitor

import (
	"fmt"
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/codec"
)

func TestRatesAreSteady(t *testing.T) {
	for _, c := range []struct {
		period time.Duration
		burst  uint64
	}{{time.Millisecond, 1}, {time.Second / 60, 1}, {time.Second, 1000}, {10 * time.Second, 1}} {
		var f flow
		now, want := time.Unix(1, 0), float64(c.burst)/c.period.Seconds()
		for i := range 5000 {
			now = now.Add(c.period)
			f.add(now, counts{samples: c.burst, bytes: 10 * c.burst, lost: c.burst})
			got := f.read(now.Add(c.period * time.Duration(i%10) / 10))
			if i > 300 && (math.Abs(got.Rate/want-1) > 0.001 || math.Abs(got.Bandwidth/want-10) > 0.01 || got.Loss != 0.5 || len(f.marks) > 10) {
				t.Fatalf("%+v: got %+v with %d marks", c, got, len(f.marks))
			}
		}
		if got := f.read(now.Add(2*c.period + rateWindow)); got.Rate != 0 || got.Samples != 5000*c.burst {
			t.Errorf("%+v, after a silence: %+v", c, got)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	topic := trackedTopic{senders: map[sender]*flow{}, feed: &feed{keys: map[string]*keyFeed{}}}
	now := time.Now()
	arrive := func(key string, port uint16, size int) {
		topic.take([]ctlenv.Sample{{
			Data:     &codec.Raw{Base: codec.Base{Key: key}, Data: make([]byte, size)},
			Source:   netip.AddrPortFrom(netip.IPv6Loopback(), port),
			Received: now,
		}})
	}
	for i := range 1000 {
		arrive(fmt.Sprint(i), uint16(i), 10)
	}
	if len(topic.senders) != maxSenders || len(topic.feed.keys) != maxKeys || topic.samples != 1000 {
		t.Errorf("%d senders, %d keys, %d samples", len(topic.senders), len(topic.feed.keys), topic.samples)
	}
	now = now.Add(2 * forgetAfter)
	arrive("0", 0, 10)
	if len(topic.senders) != 1 || len(topic.feed.keys) != 1 {
		t.Errorf("%d senders and %d keys are remembered", len(topic.senders), len(topic.feed.keys))
	}
	key := topic.feed.keys["0"]
	for range 100 {
		now = now.Add(2 * plotSpacing)
		key.viewed = now
		arrive("0", 0, 1<<20)
	}
	held := 0
	for _, s := range key.recent {
		held += cap(s.raw.Data)
	}
	if held != topic.feed.bytes || held > maxFeedBytes+1<<20 || len(key.recent) < 16 {
		t.Errorf("%d samples hold %d bytes, counted as %d", len(key.recent), held, topic.feed.bytes)
	}
	now = now.Add(viewLease)
	if arrive("0", 0, 10); len(key.recent) != 1 {
		t.Errorf("%d samples are kept for nobody", len(key.recent))
	}
}
