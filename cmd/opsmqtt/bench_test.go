package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var ahead = flag.String("ahead", "4096", "how many messages a benchmark's publisher may be ahead of its subscribers")

// eachBroker runs a benchmark against ours, and against the other with the same limits, with and without Nagle's algorithm.
func eachBroker(b *testing.B, measure func(*testing.B, *site)) {
	b.Run("opsmqtt", func(b *testing.B) { measure(b, serve(b, "")) })
	for name, noDelay := range map[string]bool{otherBroker: false, otherBroker + "-nodelay": true} {
		b.Run(name, func(b *testing.B) {
			s := newSite(b)
			must(b, os.WriteFile(s.file, fmt.Appendf(nil, "listener %s 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay %v\n"+
				"max_inflight_messages 256\nmax_queued_messages 250000\nsys_interval 0\nconnection_messages false\n", s.port, noDelay), 0o600))
			s.process = program(b, otherBroker, "-c", s.file).await("running")
			measure(b, s)
		})
	}
}

// BenchmarkDelivery takes its own time: run it with -benchtime 1x.
func BenchmarkDelivery(b *testing.B) {
	for _, subscribers := range []string{"1", "100"} {
		for _, qos := range []string{"0", "1"} {
			b.Run("to"+subscribers+"/qos"+qos, func(b *testing.B) {
				eachBroker(b, func(b *testing.B, s *site) {
					var rate float64
					_, err := fmt.Sscan(s.run("bench", "--subscribers", subscribers, "--qos", qos, "--ahead", *ahead, "--duration", "2s").succeeds(), &rate)
					must(b, err)
					b.ReportMetric(rate, "messages/s")
				})
			})
		}
	}
}

func BenchmarkTenThousandIdleConnections(b *testing.B) {
	eachBroker(b, func(b *testing.B, s *site) {
		s.run("bench", "--idle", "10000", "--duration", "1s").succeeds()
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
		if err != nil {
			b.Skip("this system does not tell a process's memory")
		}
		var peak float64
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(line, &peak)
		must(b, err)
		b.ReportMetric(peak*1024/1e6, "peak-MB")
	})
}
