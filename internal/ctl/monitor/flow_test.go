package monitor

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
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
	topic := trackedTopic{senders: map[sender]*flow{}, feed: newFeed(new(int))}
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
	if _, chosen, samples := topic.feed.view("999", 0); chosen != "999" || samples != nil || !topic.feed.more {
		t.Errorf("for a key with no room: %q, %v", chosen, samples)
	}
	arrive("998", 0, 10)
	arrive("999", 0, 10)
	if names, _, samples := topic.feed.view("999", 0); len(names) != maxKeys || len(samples) != 1 || samples[0].raw.Key != "999" {
		t.Errorf("once it was asked for: %d keys, %v", len(names), samples)
	}
	now = now.Add(2 * forgetAfter)
	arrive("0", 0, 10)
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
	held := keyCost + len("0")
	for _, s := range key.recent {
		held += cap(s.raw.Data)
	}
	if held != topic.feed.bytes || held != *topic.feed.all || held > maxFeedBytes+1<<20 || len(key.recent) < 16 {
		t.Errorf("%d samples hold %d bytes, counted as %d", len(key.recent), held, topic.feed.bytes)
	}
	now = now.Add(viewLease)
	if arrive("0", 0, 10); len(key.recent) != 1 {
		t.Errorf("%d samples are kept for nobody", len(key.recent))
	}
}

func TestFeedsShareALimit(t *testing.T) {
	f := newFeed(new(maxAllBytes + 1))
	for _, key := range []string{"first", "second"} {
		f.keep(&ctlenv.Sample{Data: &codec.Raw{Base: codec.Base{Key: key}}, Received: time.Now()})
	}
	if len(f.keys) != 1 || !f.more {
		t.Errorf("%d keys", len(f.keys))
	}
}

func TestPlotsKeepASpike(t *testing.T) {
	topic, now := trackedTopic{senders: map[sender]*flow{}, feed: newFeed(new(int))}, time.Now()
	batch := make([]ctlenv.Sample, 1000)
	for i := range batch {
		batch[i] = ctlenv.Sample{Data: &codec.Raw{Data: []byte{1}}, Received: now.Add(time.Duration(i/10) * time.Millisecond)}
	}
	batch[503].Data.Data[0], batch[505].Data.Data[0] = 9, 0
	topic.take(batch[:1])
	topic.feed.view("", 0)
	topic.take(batch[1:])
	_, _, samples := topic.feed.view("", 1)
	var points [][]*float64
	for _, s := range samples {
		points = append(points, []*float64{new(s.at.Sub(now).Seconds() * 1000), nil, new(float64(s.raw.Data[0]))})
	}
	values := ""
	for _, p := range thin(points) {
		values += fmt.Sprint(*p[2])
	}
	if len(values) > 60 || strings.Trim(values, "1") != "90" {
		t.Errorf("got %s", values)
	}
}
