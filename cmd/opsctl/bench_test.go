package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
)

// BenchmarkEchoJSON measures the whole path from a publisher, over loopback, to
// the lines that come out of echo's pipe. The topic is reliable and echo is
// active, so the rate is the highest at which it prints every sample.
func BenchmarkEchoJSON(b *testing.B) {
	for _, encoding := range []string{"ops", "msgpack"} {
		b.Run(encoding, func(b *testing.B) {
			config := configFlag(b, "localInterface=127.0.0.1 metaDataMcPort=0 domainAddress="+randomGroup(),
				fmt.Sprintf("name=T dataType=kit.Scalars delivery=reliable encoding=%s port=%d", encoding, opstest.Port(b)))
			cmd := opsctl(b, "echo", "T", config, kitIDL, "--json", "--active", "--timeout=5m", fmt.Sprint("--count=", b.N))
			cmd.Stdout = io.Discard
			wait := start(b, cmd)
			p, err := ops.Join(strings.TrimPrefix(config, "--config="), "", nil)
			must(b, err)
			defer func() { _ = p.Close() }() // echo may leave before it confirms the last
			pub, err := ops.NewPublisher[*kit.Scalars](p, "T", nil)
			must(b, err)
			must(b, pub.WaitForSubscribers(b.Context(), 1))

			sample := &kit.Scalars{Flag: true, Octet: 7, Small: -300, Medium: 123456, Single: 0.1, Text: "a typical sample"}
			b.ResetTimer()
			for i := range b.N {
				sample.Large, sample.Precise = int64(i), float64(i)/7
				if err := pub.Write(b.Context(), sample); err != nil {
					b.Fatal(err)
				}
			}
			if said, err := wait(); err != nil || strings.Contains(said, "missed") {
				b.Fatal(err, said)
			}
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "samples/s")
		})
	}
}
