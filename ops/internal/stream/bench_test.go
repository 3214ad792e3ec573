package stream

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/transport"
)

// A pipe joins a Sender to a Receiver with no network between them.
type pipe struct {
	sender     *Sender
	receiver   *Receiver
	now        time.Duration
	head, body []byte
	out, back  []transport.Packet
	spare      []byte
	// handling is the time spent in the Receiver's Handle, if timed.
	timed    bool
	handling time.Duration
}

func newPipe(cfg SenderConfig, size int) *pipe {
	p := &pipe{sender: NewSender(cfg, 0), head: noise()[:40], body: noise()[:size]}
	p.receiver = NewReceiver(ReceiverConfig{Config: cfg.Config, Sink: p}, 0)
	for p.sender.Stats().Bytes < 2*maxLog {
		p.write()
	}
	return p
}

func (p *pipe) Deliver(run Run) {
	if run.Owned {
		p.spare = run.Records
	}
}

func (p *pipe) Buffer(n int) []byte {
	if b := p.spare; cap(b) >= n {
		p.spare = nil
		return b
	}
	return make([]byte, n)
}

func (p *pipe) write() {
	for !p.sender.Append(p.head, p.body, nil) {
		p.exchange()
	}
	if p.sender.Pending() >= 256<<10 {
		p.exchange()
	}
}

func (p *pipe) exchange() {
	p.now += 50 * us
	from := netip.AddrPortFrom(netip.IPv6Loopback(), 1)
	p.out, _ = p.sender.Poll(p.now, p.out[:0])
	var start time.Time
	if p.timed {
		start = time.Now()
	}
	for _, packet := range p.out {
		for d := range packet.Datagrams() {
			p.receiver.Handle(p.now, from, d)
		}
	}
	if p.timed {
		p.handling += time.Since(start)
	}
	p.back, _ = p.receiver.Poll(p.now, p.back[:0])
	for _, packet := range p.back {
		p.sender.Handle(p.now, from, packet.Data)
	}
}

func eachPipe(do func(name string, cfg SenderConfig, size int)) {
	for _, keys := range [][]keyfile.Key{nil, {{1}}} {
		for _, frameSize := range []int{1472, MaxFrameSize} {
			for _, size := range []int{64, 1024, 1 << 20} {
				cfg := SenderConfig{Config: Config{Reliable: true, Keys: keys}, FrameSize: frameSize}
				do(fmt.Sprintf("keys=%d/frame=%d/sample=%d", len(keys), frameSize, size), cfg, size)
			}
		}
	}
}

// BenchmarkAppendAndHandle reports what a sample costs each end of a reliable stream.
func BenchmarkAppendAndHandle(b *testing.B) {
	eachPipe(func(name string, cfg SenderConfig, size int) {
		b.Run(name, func(b *testing.B) {
			p := newPipe(cfg, size)
			p.timed = true
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				p.write()
			}
			b.ReportMetric(float64(b.Elapsed()-p.handling)/float64(b.N), "append-ns/op")
			b.ReportMetric(float64(p.handling)/float64(b.N), "handle-ns/op")
		})
	})
}

// BenchmarkLoneSample is a sample that is written, sent and delivered by itself.
func BenchmarkLoneSample(b *testing.B) {
	p := newPipe(SenderConfig{Config: Config{Reliable: true}, FrameSize: MaxFrameSize}, 64)
	b.ReportAllocs()
	for b.Loop() {
		p.write()
		p.sender.Flush()
		p.exchange()
	}
}

func TestSteadyStreamDoesNotAllocate(t *testing.T) {
	check := func(name string, cfg SenderConfig, size int) {
		p := newPipe(cfg, size)
		if allocs := testing.AllocsPerRun(4, func() {
			for range (2 << 20) / size {
				p.write()
			}
			p.sender.Flush()
			p.exchange()
		}); allocs > 0 {
			t.Errorf("%s: %v allocations for 2 MiB", name, allocs)
		}
	}
	eachPipe(func(name string, cfg SenderConfig, size int) {
		if size != 1024 && (cfg.FrameSize == 1472) == (size == 64) {
			check(name, cfg, size)
		}
	})
	check("best effort", SenderConfig{FrameSize: 1472}, 1024)
	check("history", SenderConfig{Config: Config{Reliable: true}, FrameSize: 1472, HistoryDepth: 3}, 1024)
}
