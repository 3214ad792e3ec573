package ops_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/kit/kit/extra"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
)

var everyForm = []string{"classic ops", "classic msgpack", "reliable ops", "reliable msgpack"}

func TestSubclassesArriveAsTheBestClassKnown(t *testing.T) {
	t.Parallel()
	shape := kit.Shape{Label: "round"}
	ring := &kit.Ring{Circle: kit.Circle{Shape: shape, Radius: 2}, Hole: 1, Notches: []int32{7}}
	scenes(t, everyForm, func(s *scene) {
		s.topic.DataType = "kit.Shape"
		plain := subscriberOf[*kit.Shape](s, s.join(), mainTopic, nil)
		circles := subscriberOf[*kit.Circle](s, s.join(), mainTopic, nil)
		unaware := subscriberOf[kit.AnyShape](s, s.join(), mainTopic, nil)
		s.opts.Types = []*codec.Package{extra.Types}
		aware := subscriberOf[kit.AnyShape](s, s.join(), mainTopic, nil)
		pub := readyPublisher[kit.AnyShape](s, 4, nil)
		s.ok(errorOf(pub.WriteBatch(s.ctx, []kit.AnyShape{&shape, &extra.Marker{Shape: shape}, ring})))

		var reused ops.Sample[kit.AnyShape]
		for _, want := range [][2]string{{"*kit.Shape", "*kit.Shape"}, {"*kit.Shape", "*extra.Marker"}, {"*kit.Ring", "*kit.Ring"}} {
			s.ok(aware.NextInto(s.ctx, &reused))
			same(s, "classes", [2]string{fmt.Sprintf("%T", nextOf(s, unaware).Data), fmt.Sprintf("%T", reused.Data)}, want)
			same(s, "label", nextOf(s, plain).Data.Label, "round")
		}
		same[kit.AnyShape](s, "the ring", reused.Data, ring)
		circle := nextOf(s, circles)
		same(s, "radius", circle.Data.Radius, 2)
		same(s, "shapes that were no circles", circle.Lost, 2)
	})
}

// bodyOf returns obj as undecoded bytes.
func bodyOf(s *scene, obj codec.Object) *codec.Raw {
	raw := new(codec.Raw)
	if s.topic.Encoding == "msgpack" {
		raw.Format = codec.MessagePack
	}
	data, header, err := codec.NewEncoder(codec.EncoderOptions{Format: raw.Format}).Append(nil, obj)
	s.ok(err)
	raw.Data, raw.Header = data, *header
	return raw
}

// otherBlob is what a program sends whose IDL gives kit.Blob other fields. Its
// bytes would pass for a blob's.
func otherBlob(s *scene, padding int) *codec.Raw {
	raw := bodyOf(s, &kit.Words{Func: 666, Map: strings.Repeat("x", padding)})
	raw.TypeString = "kit.Blob "
	return raw
}

// relay passes n samples of the main topic on to another, as T.
func relay[T ops.Data](s *scene, to string) (pass func(n int)) {
	p := s.join()
	sub, pub := subscriberOf[T](s, p, mainTopic, nil), publisherOf[T](s, p, to, nil)
	return func(n int) {
		s.ok(pub.WaitForSubscribers(s.ctx, 1))
		for range n {
			s.ok(pub.Write(s.ctx, nextOf(s, sub).Data))
		}
	}
}

func TestARelayLosesNoByte(t *testing.T) {
	t.Parallel()
	ring := &kit.Ring{Hole: 1, Notches: make([]int32, 20_000)}
	ring.Key = "k"
	samples := []kit.AnyShape{&kit.Shape{Label: "a"}, &extra.Marker{}, ring}
	for _, c := range []struct {
		name, from, to string
		relay          func(*scene, string) func(int)
	}{
		{"raw", "classic", "reliable", relay[*codec.Raw]},
		{"raw", "reliable", "tcp", relay[*codec.Raw]},
		{"raw", "stream msgpack", "classic msgpack", relay[*codec.Raw]},
		{"as the base class", "classic", "classic", relay[*kit.Shape]},
		{"as an interface", "reliable", "reliable", relay[kit.AnyShape]},
	} {
		t.Run(c.name+" from "+c.from+" to "+c.to, func(t *testing.T) {
			s := newScene(t, c.from+" large")
			s.topic.DataType = "kit.Shape"
			s.addTopic("Far", "kit.Shape", c.to+" large")
			far := subscriberOf[*codec.Raw](s, s.join(), "Far", nil)
			pass := c.relay(s, "Far")
			s.ok(errorOf(readyPublisher[kit.AnyShape](s, 1, nil).WriteBatch(s.ctx, samples)))
			pass(len(samples))
			for _, sample := range samples {
				got, want := nextOf(s, far).Data, bodyOf(s, sample)
				same(s, "header", got.Header, want.Header)
				same(s, "key", got.Key, sample.OPSBase().Key)
				same(s, "bytes are equal", string(got.Data) == string(want.Data), true)
			}
		})
	}
}

func TestADifferentIDLGivesNoWrongValue(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"classic", "stream", "reliable", "tcp"}, func(s *scene) {
		s.addTopic("Far", "kit.Blob", "classic")
		near, far := s.subscriber(nil), subscriberOf[*kit.Blob](s, s.join(), "Far", nil)
		pass := relay[*codec.Raw](s, "Far")
		pub := readyPublisher[codec.Object](s, 2, &ops.PublisherOptions{Name: "stranger"})
		s.ok(errorOf(pub.WriteBatch(s.ctx, []codec.Object{otherBlob(s, 0), otherBlob(s, 0), otherBlob(s, 0), blob(1, 8)})))
		for i, sub := range []blobSubscriber{near, far} {
			got := nextOf(s, sub)
			same(s, "first delivered", got.Data, blob(1, 8))
			same(s, "lost", got.Lost, 3)
			s.dropped(sub.Stats().Drops, ops.DropTypeMismatch, 3)
			same(s, "reports", strings.Count(s.log.String(), "type_mismatch"), i+1)
			if sub == near {
				s.mentions(s.log.String(), "topic="+mainTopic, "kit.Blob", "stranger", got.Source.String())
				pass(4)
			}
		}
	})
}

func TestClassNamesMatchWhole(t *testing.T) {
	t.Parallel()
	scenes(t, everyForm, func(s *scene) {
		s.topic.DataType = "kit.Sensor"
		raw := subscriberOf[*codec.Raw](s, s.join(), mainTopic, nil)
		s.fails(publisherOf[codec.Object](s, s.join(), mainTopic, nil).Write(s.ctx, &kit.SensorLog{}), nil, "kit.SensorLog", "dataType is kit.Sensor")

		s.topic.DataType = "" // another program, whose file allows anything
		s.ok(errorOf(readyPublisher[codec.Object](s, 1, nil).WriteBatch(s.ctx, []codec.Object{&kit.SensorLog{}, &kit.Probe{}})))
		same(s, "a probe came first", nextOf(s, raw).Data.Is("kit.Probe"), true)
		s.dropped(raw.Stats().Drops, ops.DropWrongType, 1)
	})
}

func TestFilesThatDisagreeAreReported(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ subscriber, publisher, want string }{
		{"classic ops", "classic msgpack", "encoding"},
		{"stream msgpack", "stream ops", "encoding"},
		{"classic", "stream", "another delivery"},
		{"stream", "classic", "another delivery"},
	} {
		t.Run(c.subscriber+" from "+c.publisher, func(t *testing.T) {
			s := newScene(t, c.subscriber)
			sub := s.subscriber(nil)
			port := s.topic.Port
			s.domain.Topics = nil
			s.addTopic(mainTopic, "kit.Blob", c.publisher).Port = port
			s.write(s.publisher(1, nil), 0, 1, 8)
			s.until("the cause is logged", func() bool {
				if _, ok := sub.TryNext(); ok {
					s.Error("a sample was delivered")
				}
				return strings.Contains(s.log.String(), c.want)
			})
		})
	}
}
