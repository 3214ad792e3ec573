package main

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// BenchmarkSend times lines of 100 bytes until all are on disk, with the same broker.
func BenchmarkSend(b *testing.B) {
	for name, prepare := range map[string]func(b *testing.B, address, line string) func(){"opsbroker": sendLines, "plain-nats": sendPlain} {
		b.Run(name, func(b *testing.B) {
			address := newAddress(b)
			serve(b, "--listen", address, "--data", b.TempDir())
			send := prepare(b, address, strings.Repeat("x", 100))
			b.ResetTimer()
			send()
			b.StopTimer()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "lines/s")
		})
	}
}

// sendLines includes starting the command, and its pipe.
func sendLines(b *testing.B, address, line string) func() {
	run(b, address, "create", "t")
	cmd := exec.Command("opsbroker", "--server", address, "send", "t")
	cmd.Stdin = strings.NewReader(strings.Repeat(line+"\n", b.N))
	return func() { check(b, cmd.Run()) }
}

// sendPlain is the plain client at its fastest, with many messages under way.
func sendPlain(b *testing.B, address, line string) func() {
	nc, err := nats.Connect(address)
	check(b, err)
	b.Cleanup(nc.Close)
	js, err := jetstream.New(nc, jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { b.Error(err) }))
	check(b, err)
	_, err = js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "plain"})
	check(b, err)
	return func() {
		for sent, data := 0, []byte(line); sent < b.N; {
			if _, err := js.PublishAsync("plain", data); !errors.Is(err, jetstream.ErrTooManyStalledMsgs) {
				check(b, err)
				sent++
			}
		}
		<-js.PublishAsyncComplete()
	}
}
