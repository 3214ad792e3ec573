package ops_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
)

// writeKeys publishes one blob for each letter, numbered by its place.
func (s *scene) writeKeys(pub blobPublisher, letters string) {
	s.Helper()
	for n, key := range letters {
		s.ok(pub.Write(s.ctx, keyedBlob(string(key), n)))
	}
}

// readKeys expects samples such as "a0", with no loss reported.
func (s *scene) readKeys(sub blobSubscriber, want ...string) {
	s.Helper()
	for _, w := range want {
		got := nextOf(s, sub)
		same(s, "sample", fmt.Sprint(got.Data.Key, got.Data.Trailer), w)
		same(s, "id and loss", [2]int64{got.ID, got.Lost}, [2]int64{got.Data.Trailer, 0})
	}
}

func TestKeysAndFiltersAreNoLoss(t *testing.T) {
	t.Parallel()
	scenes(t, everyForm, func(s *scene) {
		p := s.join()
		byKey := subscriberOf[*kit.Blob](s, p, mainTopic, &ops.SubscriberOptions{Keys: []string{"a", "c"}})
		byValue := subscriberOf[*kit.Blob](s, p, mainTopic, nil)
		byValue.SetFilter(func(b *kit.Blob) bool { return b.Trailer%3 == 2 })
		s.writeKeys(s.publisher(2, nil), "baabcbab")

		s.readKeys(byKey, "a1", "a2", "c4", "a6")
		s.readKeys(byValue, "a2", "b5")
		byValue.SetFilter(nil)
		s.readKeys(byValue, "a6", "b7")
		s.dropped(byValue.Stats().Drops, ops.DropFiltered, 4)
		same(s, "warnings", s.log.String(), "")
	})
}

func TestAPublishersKeyReplacesTheSamples(t *testing.T) {
	t.Parallel()
	scenes(t, everyForm, func(s *scene) {
		sub := s.subscriber(&ops.SubscriberOptions{Keys: []string{"fixed"}})
		b := keyedBlob("own", 0)
		s.ok(s.publisher(1, &ops.PublisherOptions{Key: "fixed"}).Write(s.ctx, b))
		s.readKeys(sub, "fixed0")
		same(s, "the caller's key", b.Key, "own")
	})
}

func TestMinSeparationThinsEachKey(t *testing.T) {
	scenes(t, deliveries, func(s *scene) {
		const period = 20 * time.Millisecond
		once := s.subscriber(&ops.SubscriberOptions{MinSeparation: time.Hour})
		thinned := s.subscriber(&ops.SubscriberOptions{MinSeparation: period, Keys: []string{"z"}})
		pub := s.publisher(2, nil)
		s.writeKeys(pub, "aabbac")
		s.readKeys(once, "a0", "b2", "c5")

		s.until("several periods have passed", func() bool {
			s.ok(pub.Write(s.ctx, keyedBlob("z", 0)))
			return thinned.Stats().Queued >= 4
		})
		last := nextOf(s, thinned).Received
		for range 3 {
			at := nextOf(s, thinned).Received
			if at.Sub(last) < period {
				s.Errorf("samples are %v apart", at.Sub(last))
			}
			last = at
		}
	})
}

func TestADeadlineIsMissedWithoutAnyoneReading(t *testing.T) {
	t.Parallel()
	s := newScene(t, "classic")
	start := time.Now()
	patient := s.subscriber(&ops.SubscriberOptions{Deadline: time.Hour})
	sub := s.subscriber(&ops.SubscriberOptions{Deadline: 20 * time.Millisecond, Keys: []string{"wanted"}})
	pub := s.publisher(2, nil)
	s.until("other keys have failed to meet it twice", func() bool {
		s.ok(pub.Write(s.ctx, keyedBlob("other", 0)))
		return sub.Stats().DeadlinesMissed >= 2
	})
	s.event(sub.Events(), ops.DeadlineMissed)
	if missed := sub.Stats().DeadlinesMissed; time.Duration(missed)*20*time.Millisecond > time.Since(start) {
		t.Errorf("%d deadlines were missed in %v", missed, time.Since(start))
	}
	same(s, "missed in an hour", patient.Stats().DeadlinesMissed, 0)
}

func TestSamplesPutADeadlineOff(t *testing.T) {
	t.Parallel()
	const deadline = 300 * time.Millisecond
	s := newScene(t, "classic")
	sub := s.subscriber(&ops.SubscriberOptions{Deadline: deadline})
	pub := s.publisher(1, nil)
	time.Sleep(deadline / 2)
	s.write(pub, 0, 1, 8)
	heard, before := nextOf(s, sub).Received, sub.Stats().DeadlinesMissed
	s.until("the deadline is missed", func() bool { return sub.Stats().DeadlinesMissed > before })
	if since := time.Since(heard); since < deadline {
		t.Errorf("the deadline was missed %v after a sample", since)
	}
}

func TestLimitsAreCheckedOnWriteAndOnRequest(t *testing.T) {
	t.Parallel()
	s := newScene(t, "classic")
	s.topic.DataType = "kit.Presets"
	strict := subscriberOf[*kit.Presets](s, s.join(), mainTopic, &ops.SubscriberOptions{Validate: true})
	lenient := subscriberOf[*kit.Presets](s, s.join(), mainTopic, nil)
	pub := readyPublisher[codec.Object](s, 2, nil)
	s.fails(pub.Write(s.ctx, &kit.Presets{Celsius: 86}), nil, "celsius")

	// A stock publisher checks nothing. The temperature follows the key and two bytes.
	hot := bodyOf(s, &kit.Presets{})
	hot.Data[6] = 86
	s.ok(pub.Write(s.ctx, hot))
	s.ok(pub.Write(s.ctx, &kit.Presets{Celsius: 85}))
	same(s, "unchecked", nextOf(s, lenient).Data.Celsius, 86)
	same(s, "checked", nextOf(s, strict).Data.Celsius, 85)
	s.dropped(strict.Stats().Drops, ops.DropInvalid, 1)
}

func TestLatestKeepsTheNewestOfEachKey(t *testing.T) {
	t.Parallel()
	scenes(t, everyForm, func(s *scene) {
		latest, err := ops.NewLatest[*kit.Blob](s.join(), mainTopic, &ops.SubscriberOptions{QueueSamples: 3})
		s.ok(err)
		value := func(key string) int64 {
			if got, ok := latest.Get(key); ok {
				return got.Data.Trailer
			}
			return -1
		}
		same(s, "before any", value("a"), -1)
		s.writeKeys(s.publisher(1, &ops.PublisherOptions{Name: "Ada"}), "cabadab")
		s.until("the last has arrived", func() bool { return value("b") == 6 })
		s.ok(latest.Close())

		same(s, "keys", latest.Keys(), []string{"a", "b", "c"})
		same(s, "values", []int64{value("a"), value("c"), value("d")}, []int64{5, 0, -1})
		got, _ := latest.Get("a")
		same(s, "origin", fmt.Sprint(got.Publisher, got.ID, got.Received.IsZero()), "Ada5 false")
		s.dropped(latest.Stats().Drops, ops.DropOverLimit, 1)
	})
}

func TestASampleThatIsRefusedHidesNoGoodOne(t *testing.T) {
	t.Parallel()
	s := newScene(t, "classic")
	p := s.join()
	latest, err := ops.NewLatest[*kit.Blob](p, mainTopic, nil)
	s.ok(err)
	thinned := subscriberOf[*kit.Blob](s, p, mainTopic, &ops.SubscriberOptions{MinSeparation: time.Hour})
	s.topic.DataType = "" // another program, whose file allows anything
	pub := readyPublisher[codec.Object](s, 2, nil)
	for _, obj := range []codec.Object{&kit.Shape{}, blob(1, 8), &kit.Shape{}, otherBlob(s, 0), keyedBlob("end", 2)} {
		s.ok(pub.Write(s.ctx, obj))
	}
	s.until("all have arrived", func() bool { return len(latest.Keys()) == 2 })
	got, _ := latest.Get("")
	same(s, "the latest", got.Data, blob(1, 8))
	same(s, "the first past MinSeparation", nextOf(s, thinned).Data, blob(1, 8))
}
