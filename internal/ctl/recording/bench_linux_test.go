package recording

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
)

// BenchmarkRecord feeds a recorder, in a process of its own, at a steady rate.
// One operation is one second of that, so give it -benchtime 10x or so. Half of
// each payload is noise: the compressor must work, and the disk too.
func BenchmarkRecord(b *testing.B) {
	for _, load := range []struct {
		delivery   string
		size, rate int
	}{{"classic", 64, 1_000_000}, {"stream", 64, 1_000_000}, {"classic", 2 << 20, 60}, {"stream", 2 << 20, 60}} {
		b.Run(fmt.Sprintf("%s/%dB/%dHz", load.delivery, load.size, load.rate), func(b *testing.B) {
			bench := ctltest.New(b, Commands, ctltest.Topic{
				Name: "Load", Type: "kit.Blob", XML: fmt.Sprintf("<delivery>%s</delivery><sampleMaxSize>%d</sampleMaxSize>", load.delivery, max(59000, load.size+1024)),
			})
			path := bench.Path("load.mcap")
			cmd, stderr := spawn(b, bench, nil, "record", path)
			pub := newPublisher(b, bench.Join("source"), "Load", ops.PublisherOptions{})
			time.Sleep(1500 * time.Millisecond) // until discovery is sure that no slow stock peer listens
			source, sent, started := newSource(load.size), 0, time.Now()
			for b.Loop() {
				for end := sent + load.rate; sent < end; {
					time.Sleep(time.Until(started.Add(time.Duration(sent) * time.Second / time.Duration(load.rate))))
					n, err := pub.WriteBatch(b.Context(), source.next(max(1, load.rate/1000)))
					ctltest.Must(b, err)
					sent += n
				}
			}
			ctltest.Must(b, pub.Flush(b.Context()))
			seconds := time.Since(started).Seconds()
			time.Sleep(100 * time.Millisecond)
			peak := peakMemory(b, cmd.Process.Pid)
			ctltest.Must(b, cmd.Process.Signal(syscall.SIGTERM))
			failure := cmd.Wait() // as it is after a loss, which is a figure here
			r, err := open(path)
			ctltest.Must(b, err)
			defer r.Close()
			recorded := 0
			for range r.Messages(0, math.MaxUint64) {
				recorded++
			}
			if recorded < sent || failure != nil {
				b.Log(stderr)
			}
			b.ReportMetric(float64(recorded)/seconds, "samples/s")
			b.ReportMetric(float64(sent-recorded), "lost")
			b.ReportMetric(peak, "peak-MiB")
			b.ReportMetric((cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()/seconds, "cores")
			b.ReportMetric(float64(r.info.Size())/seconds/1e6, "file-MB/s")
		})
	}
}

// peakMemory is in MiB. The figure from wait4 would count the parent's memory too.
func peakMemory(b *testing.B, pid int) (peak float64) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	ctltest.Must(b, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(line, &peak)
	ctltest.Must(b, err)
	return peak / 1024
}

// A source cuts payloads from a pool that is far larger than a chunk.
type source struct {
	pool     []byte
	size, at int
	batch    []codec.Object
}

func newSource(size int) *source {
	s := &source{pool: make([]byte, 16<<20), size: size}
	for i := range s.pool {
		if i%64 < 32 {
			s.pool[i] = byte(rand.Uint32())
		}
	}
	return s
}

func (s *source) next(n int) []codec.Object {
	for len(s.batch) < n {
		s.batch = append(s.batch, new(kit.Blob))
	}
	for _, data := range s.batch {
		s.at = (s.at + s.size) % len(s.pool)
		data.(*kit.Blob).Body = s.pool[s.at : s.at+s.size]
	}
	return s.batch
}
