package ops_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
)

// A mixer makes runs of like samples, which the quick paths take, broken by
// changes of size, class and key, which they must notice.
type mixer struct {
	dice        *rand.Rand
	size, class int
	key         string
}

func (m *mixer) shape(n int) kit.AnyShape {
	switch m.dice.IntN(40) {
	case 0:
		m.size = m.dice.IntN(1 << m.dice.IntN(11))
	case 1:
		m.size = max(m.size+m.dice.IntN(9)-4, 0)
	case 2:
		m.class = m.dice.IntN(3)
	case 3:
		m.key = strings.Repeat("k", m.dice.IntN(3))
	}
	shape := kit.Shape{Label: fmt.Sprintf("%06d%x", n, noise()[n:][:m.size/2])}
	shape.Key = m.key
	return []kit.AnyShape{&shape, &kit.Circle{Shape: shape}, &kit.Ring{Circle: kit.Circle{Shape: shape}, Notches: make([]int32, 3)}}[m.class]
}

func TestAnyMixtureOfSamplesAndCallsKeepsItsOrder(t *testing.T) {
	t.Parallel()
	kinds := append([]string{"stream", "reliable keyed msgpack", "tcp", "inprocess msgpack", "inprocess stream"}, everyForm...)
	scenes(t, kinds, func(s *scene) {
		s.topic.DataType = "kit.Shape"
		p := s.join()
		all := subscriberOf[*kit.Shape](s, p, mainTopic, nil)
		keyed := subscriberOf[kit.AnyShape](s, p, mainTopic, &ops.SubscriberOptions{Keys: []string{"k"}})
		pub := readyPublisher[kit.AnyShape](s, 2, nil)
		m := mixer{dice: rand.New(rand.NewPCG(1, uint64(len(s.words))))}
		in := make([]ops.Sample[*kit.Shape], 50)
		for n := 0; n < 10_000; {
			out := make([]kit.AnyShape, 1+m.dice.IntN(120))
			for i := range out {
				out[i] = m.shape(n + i)
			}
			single := m.dice.IntN(len(out))
			for _, shape := range out[:single] {
				s.ok(pub.Write(s.ctx, shape))
			}
			s.fails(pub.Write(s.ctx, &kit.Shape{Label: string(noise()[:60_000])}), ops.ErrTooLarge)
			s.ok(errorOf(pub.WriteBatch(s.ctx, out[single:])))

			for len(out) > 0 {
				count, err := all.NextBatch(s.ctx, in[:1+m.dice.IntN(len(in))])
				s.ok(err)
				for _, got := range in[:count] {
					want := out[0].AsShape()
					if got.ID != int64(n) || got.Lost != 0 || got.Data.Label != want.Label || got.Data.Key != want.Key {
						s.Fatalf("sample %d came as %d, after %d lost: %.30q", n, got.ID, got.Lost, got.Data.Label)
					}
					if want.Key == "k" {
						same(s, "with the key", nextOf(s, keyed).Data, out[0])
					}
					out, n = out[1:], n+1
				}
			}
		}
	})
}
