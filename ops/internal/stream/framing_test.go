package stream

import (
	"testing"
	"time"

	"github.com/opscast/opscast/ops/internal/record"
)

func TestEverySizeAroundFrameEnds(t *testing.T) {
	w := newWorld(t, 1, false)
	s, p := w.newSub(), w.newPub(func(c *SenderConfig) { c.FrameSize = MinFrameSize })
	for size := range 3 * MinFrameSize {
		p.write(3, size, size)
	}
	for _, size := range []int{record.MaxShort, record.MaxShort + 1, LargeRecord - 20, LargeRecord} {
		p.SetFrameSize(MaxFrameSize)
		p.write(3, size, 0)
	}
	s.expect(p, time.Second, p.total(), 0)
}

func TestBurstLeavesAsEqualFramesInFewPackets(t *testing.T) {
	s := NewSender(SenderConfig{FrameSize: 1472}, 0)
	s.Poll(0, nil)
	head := []byte("head")
	for i := 0; s.Pending() < 300_000; i++ {
		s.Append(head, noise()[:i*37%5000], nil)
	}
	s.Flush()
	out, _ := s.Poll(0, nil)
	if len(out) != 2 || s.Pending() != 0 {
		t.Fatalf("%d packets, and %d bytes left", len(out), s.Pending())
	}
	for _, p := range out {
		if p.Size != 1472 {
			t.Errorf("frames of %d bytes", p.Size)
		}
	}
}

func TestPacketsOutliveAppendAndFeedback(t *testing.T) {
	s := NewSender(SenderConfig{FrameSize: 1472}, 0)
	for range 20 {
		s.Append(nil, noise()[:200_000], nil)
		s.Flush()
		out, _ := s.Poll(0, nil)
		s.Append(nil, noise()[1:200_000], nil)
		for _, p := range out {
			for d := range p.Datagrams() {
				if _, ok := s.open(d, headerOf(d), nil); !ok {
					t.Fatal("a packet was overwritten before the next Poll")
				}
			}
		}
	}
}

func TestBestEffortLosesOnlyWhatTouchesTheFrame(t *testing.T) {
	for _, lose := range []uint64{0, 3, 7} { // the first, one in the middle, and the last
		w := newWorld(t, 2, false)
		var lost uint64
		w.tap = func(h *header, d []byte) {
			var f frame
			if h.kind.fromReceiver() {
				t.Fatal("feedback")
			} else if h.kind == kindData && h.number == lose && f.parse(d[headerSize:len(d)-checksumSize]) {
				lost = uint64(f.count + min(f.start, 1) + min(f.tailSize, 1))
			}
		}
		w.drop = func(h *header, _, _ *host) bool { return h.kind == kindData && h.number == lose }
		s, p := w.newSub(), w.newPub()
		p.write(100, 100, 0)
		if lost == 0 || p.sent != 8 {
			t.Fatalf("%d frames", p.sent)
		}
		s.expect(p, 20*ms, 100-lost, lost)
	}
}

func TestBestEffortSurvivesReordering(t *testing.T) {
	w := newWorld(t, 3, false)
	w.late, w.repeat = 0.3, 0.1
	s, p := w.newSub(), w.newPub()
	p.write(2000, 700, 0)
	p.close(time.Second)
	s.expect(p, time.Second, 2000, 0)
}

func TestSampleOverTheReceiversLimitIsSkipped(t *testing.T) {
	w := newWorld(t, 4, true)
	s, p := w.newSub(func(c *ReceiverConfig) { c.MaxSample = 1000 }), w.newPub()
	p.write(1, 10, 0)
	p.write(1, 1<<20, 0)
	p.write(1, 1000, 0)
	s.expect(p, time.Second, 2, 1)
	if s.Stats().TooLarge != 1 || s.buffers != 0 {
		t.Errorf("%+v, %d bytes taken", s.Stats(), s.buffers)
	}
}

func TestBodiesWrittenInPlace(t *testing.T) {
	w := newWorld(t, 5, false)
	s, p := w.newSub(), w.newPub()
	inPlace := 0
	for size := range 300 {
		p.samples = append(p.samples, sample{size: size})
		head, body := p.content(uint64(size))
		if room := p.Room(); cap(room) >= size+2 {
			p.Commit(1, len(record.Append(room, nil, body)))
			inPlace++
		} else {
			p.Append(head, body, nil)
		}
	}
	p.step()
	if s.expect(p, time.Second, 300, 0); inPlace < 200 {
		t.Errorf("%d were written in place", inPlace)
	}
}
