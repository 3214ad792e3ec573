package ops_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
)

func total(drops map[ops.Reason]uint64) (n int) {
	for _, count := range drops {
		n += int(count)
	}
	return n
}

// overhead returns how much of sampleMaxSize a sample takes beyond its padding,
// going by the error for one that is too large.
func overhead[T ops.Data](s *scene, pub *ops.Publisher[T], padded func(n int) T) int {
	s.Helper()
	err := pub.Write(s.ctx, padded(s.topic.SampleMaxSize))
	s.fails(err, ops.ErrTooLarge)
	_, text, _ := strings.Cut(err.Error(), "it takes ")
	var size int
	s.ok(errorOf(fmt.Sscan(text, &size)))
	return size - s.topic.SampleMaxSize
}

func blobOfSize(size int) *kit.Blob { return blob(0, size) }

func TestSampleMaxSizeHoldsToTheByte(t *testing.T) {
	t.Parallel()
	for _, limit := range []int{1000, 59_986, 59_987, 2 * 59_986} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			scenes(t, everyForm, func(s *scene) {
				s.topic.SampleMaxSize = limit
				pub, sub := s.pair()
				most := limit - overhead(s, pub, blobOfSize)
				// On the way up, stamps first spill into another segment and then cease to fit.
				for n := range 40 {
					s.write(pub, n, n+1, most-39+n)
					s.read(sub, n, n+1, most-39+n)
				}
				s.fails(pub.Write(s.ctx, blob(0, most+1)), ops.ErrTooLarge, mainTopic, fmt.Sprint(limit+1), fmt.Sprint(limit))
				s.write(pub, 40, 41, 8)
				same(s, "the next id", s.read(sub, 40, 41, 8).ID, 40)
			})
		})
	}
}

func TestASubscriberKeepsItsOwnLimit(t *testing.T) {
	t.Parallel()
	scenes(t, everyForm, func(s *scene) {
		sub := s.subscriber(nil)
		s.topic.SampleMaxSize = megabytes
		pub := s.publisher(1, nil)
		s.write(pub, 0, 1, 130_000)
		s.write(pub, 1, 2, 8)
		got := nextOf(s, sub)
		same(s, "id and loss", [2]int64{got.ID, got.Lost}, [2]int64{1, 1})
		same(s, "too large", sub.Stats().Drops[ops.DropTooLarge], 1)
	})
}

func TestADifferentIDLIsRefusedAtTheSizeLimit(t *testing.T) {
	t.Parallel()
	s := newScene(t, "udp")
	sub, tap := s.subscriber(nil), s.tap()
	pub := publisherOf[*codec.Raw](s, s.join(), mainTopic, tap.options(""))
	padded := func(n int) *codec.Raw { return otherBlob(s, n) }
	s.ok(pub.Write(s.ctx, padded(s.topic.SampleMaxSize-overhead(s, pub, padded))))
	s.ok(pub.Write(s.ctx, bodyOf(s, blob(1, 8))))
	datagrams := tap.take(2)
	same(s, "the datagram's length", len(datagrams[0]), 60_000)
	tap.send(sub.Addr(), datagrams...)
	same(s, "first delivered", nextOf(s, sub).Data.Trailer, 1)
	s.dropped(sub.Stats().Drops, ops.DropTypeMismatch, 1)
}

func TestTheHeadOfOneSampleIsNotJoinedToTheTailOfAnother(t *testing.T) {
	t.Parallel()
	for name, spare := range map[string]int{"with room for a checksum": 100, "at the size limit": 0} {
		t.Run(name, func(t *testing.T) {
			scenes(t, []string{"udp ops", "udp msgpack"}, func(s *scene) {
				s.topic.SampleMaxSize = 2*59_986 - 9*strings.Count(s.Name(), "msgpack")
				p, tap := s.join(), s.tap()
				sub := subscriberOf[*kit.Blob](s, p, mainTopic, nil)
				pub := s.publisher(0, tap.options(""))
				size := s.topic.SampleMaxSize - overhead(s, pub, blobOfSize) - spare
				segments := func(n int) [][]byte {
					s.write(pub, n, n+1, size)
					return tap.take(2)
				}
				tap.send(sub.Addr(), segments(0)...)
				s.read(sub, 0, 1, size)
				tap.send(sub.Addr(), segments(1)[0], segments(2)[1])
				s.until("the mixture is counted", func() bool { return p.Stats().Drops[ops.DropChecksum] == 1 })
				tap.send(sub.Addr(), segments(3)...)
				got := nextOf(s, sub)
				same(s, "id and loss", [2]int64{got.ID, got.Lost}, [2]int64{3, 2})
			})
		})
	}
}

func TestSegmentsOfTwoPublishersMayAlternate(t *testing.T) {
	t.Parallel()
	s := newScene(t, "udp large")
	sub := s.subscriber(nil)
	taps, segments := [2]*tap{s.tap(), s.tap()}, [2][][]byte{}
	for i, tap := range taps {
		s.write(s.publisher(0, tap.options("twin")), i, i+1, 70_000)
		segments[i] = tap.take(2)
	}
	for n := range 4 {
		taps[n%2].send(sub.Addr(), segments[n%2][n/2])
	}
	s.read(sub, 0, 2, 70_000)
}

func TestDamagedDatagramsAreCountedAndNeverDelivered(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"udp ops", "udp msgpack", "udp stream"}, func(s *scene) {
		p, tap := s.join(), s.tap()
		sub := subscriberOf[*kit.Blob](s, p, mainTopic, nil)
		s.write(s.publisher(0, tap.options("Ada")), 0, 1, 40)
		good := tap.take(1)[0]
		for frameKind(good) != 0 && !isDataFrame(good) {
			good = tap.take(1)[0]
		}

		junk := [][]byte{[]byte("GET / HTTP/1.1\r\n\r\n"), noise()[:1400], make([]byte, 60_000), append([]byte("\xc0OS\x01"), noise()[:99]...)}
		for n := range len(good) {
			junk = append(junk, good[:n])
		}
		// The segment's count and index, and the length of the body's array.
		for _, at := range []int{6, 10, bytes.Index(good, blob(0, 40).Body) - 4} {
			for _, lie := range []uint32{1<<31 - 1, 1<<32 - 1} {
				d := slices.Clone(good)
				binary.LittleEndian.PutUint32(d[at:], lie)
				junk = append(junk, d)
			}
		}
		dropped := func() int { return total(p.Stats().Drops) + total(sub.Stats().Drops) }
		for i, d := range junk {
			before := dropped()
			tap.send(sub.Addr(), d)
			s.until(fmt.Sprintf("datagram %d is counted", i), func() bool {
				if got, ok := sub.TryNext(); ok {
					s.Fatalf("datagram %d, %q, was delivered as %+v", i, d, got.Data)
				}
				return dropped() > before
			})
		}
		tap.send(sub.Addr(), good)
		same(s, "the sample after all that", nextOf(s, sub).Data, blob(0, 40))
		if lines := strings.Count(s.log.String(), "\n"); lines == 0 || lines > 6 {
			s.Errorf("%d datagrams from one source were logged in %d lines", len(junk), lines)
		}
	})
}

func TestManySourcesCannotFloodTheLog(t *testing.T) {
	t.Parallel()
	s := newScene(t, "udp")
	p := s.join()
	sub := subscriberOf[*kit.Blob](s, p, mainTopic, nil)
	for range 100 {
		s.tap().send(sub.Addr(), []byte("hello"))
	}
	s.until("all are counted", func() bool { return p.Stats().Drops[ops.DropForeign] == 100 })
	same(s, "lines", strings.Count(s.log.String(), "\n"), 16)
}

func TestALossIsReportedWithTheNextSample(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"udp classic", "udp stream"}, func(s *scene) {
		sub, tap := s.subscriber(nil), s.tap()
		tap.forward(sub.Addr(), func(d []byte) bool { return !bytes.Contains(d, blob(1, 30).Body) })
		pub := s.publisher(0, tap.options(""))
		for n := range 3 {
			s.write(pub, n, n+1, 30)
			s.ok(pub.Flush(s.ctx))
		}
		s.read(sub, 0, 1, 30)
		got := nextOf(s, sub)
		same(s, "id and loss", [2]int64{got.ID, got.Lost}, [2]int64{2, 1})
		same(s, "missing", sub.Stats().Drops[ops.DropMissing], 1)
	})
}

func TestAFirstSampleThatLacksASegmentIsReportedLost(t *testing.T) {
	t.Parallel()
	s := newScene(t, "udp large")
	sub, tap := s.subscriber(nil), s.tap()
	pub := s.publisher(0, tap.options(""))
	s.write(pub, 0, 2, 70_000)
	tap.send(sub.Addr(), slices.Delete(tap.take(4), 1, 2)...)
	got := nextOf(s, sub)
	same(s, "id and loss", [2]int64{got.ID, got.Lost}, [2]int64{1, 1})
}

func TestARestartUnderTheSameNameAndPortIsNoLoss(t *testing.T) {
	t.Parallel()
	scenes(t, []string{"udp classic", "udp stream", "udp reliable", "udp reliable keyed", "tcp"}, func(s *scene) {
		sub, opts := s.subscriber(nil), &ops.PublisherOptions{Name: "phoenix"}
		if s.topic.Transport == "udp" {
			tap := s.tap()
			tap.forward(sub.Addr(), nil)
			opts = tap.options(opts.Name)
		}
		n := 0
		for _, count := range []int{5, 1, 1, 7} {
			p := s.join()
			pub := publisherOf[*kit.Blob](s, p, mainTopic, opts)
			if s.topic.Delivery == "reliable" || s.topic.Transport == "tcp" {
				s.ok(pub.WaitForSubscribers(s.ctx, 1))
			}
			s.write(pub, n, n+count, 8)
			s.read(sub, n, n+count, 8)
			s.ok(p.Close())
			n += count
		}
		same(s, "missing", sub.Stats().Drops[ops.DropMissing], 0)
	})
}
