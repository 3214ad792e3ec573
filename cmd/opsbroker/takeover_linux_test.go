package main

import (
	"context"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/ops"
)

// Each broker is in turn killed, and suspended for longer than its lease. It takes
// two minutes, and measures the longest gap in what the cluster keeps.
func BenchmarkTakeovers(b *testing.B) {
	farConfig, far := newDomain(b, "")
	nearConfig, near := newDomain(b, "<delivery>reliable</delivery>")
	peers := []string{newAddress(b), newAddress(b), newAddress(b)}
	addresses := []string{newAddress(b), newAddress(b), newAddress(b)}
	var args [][]string
	var brokers []*process
	for i, peer := range peers {
		args = append(args, []string{"--listen", addresses[i], "--data", b.TempDir(), "--cluster", peer, "--peers", strings.Join(peers, ","), "--config", farConfig, "--keep", "T"})
		brokers = append(brokers, serve(b, args[i]...))
	}
	for _, broker := range brokers {
		eventually(b, "a keeper", func() bool { return strings.Contains(broker.said(), "keeping") })
	}
	sub, err := ops.NewSubscriber[foo](near, "T", nil)
	check(b, err)
	link := serve(b, "--listen", newAddress(b), "--data", b.TempDir(), "--config", nearConfig, "--fetch", "T", "--link", strings.Join(addresses, ","))
	pub, err := ops.NewPublisher[foo](far, "T", nil)
	check(b, err)

	const samples = 100_000
	ctx, cancel := context.WithTimeout(b.Context(), 3*time.Minute)
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { return tick(ctx, pub, "", samples) })
	for i := range brokers {
		time.Sleep(3 * time.Second)
		brokers[i].kill()
		time.Sleep(10 * time.Second)
		brokers[i] = serve(b, args[i]...)
	}
	for _, broker := range brokers {
		time.Sleep(3 * time.Second)
		check(b, broker.Process.Signal(syscall.SIGSTOP))
		time.Sleep(15 * time.Second)
		check(b, broker.Process.Signal(syscall.SIGCONT))
	}
	check(b, group.Wait())
	var missing, longest int64
	for next := int64(0); next < samples; {
		s, err := sub.Next(ctx)
		if check(b, err); s.Data.Count < next {
			b.Fatalf("got %d again, before %d", s.Data.Count, next)
		} else if s.Data.Count > next {
			// A keeper's queue goes with it, and during an election that holds some seconds.
			if b.Logf("%d ms are missing from %d", s.Data.Count-next, next); s.Data.Count-next > 8000 {
				b.Error("no standby was listening, or its queue went unused")
			}
		}
		longest = max(longest, s.Data.Count-next)
		missing, next = missing+s.Data.Count-next, s.Data.Count+1
	}
	b.ReportMetric(float64(longest), "gap-ms")
	check(b, link.Process.Signal(syscall.SIGTERM))
	check(b, link.Wait())
	if reported := link.counted("could be kept"); reported != missing {
		b.Errorf("%d samples are missing, and %d reported", missing, reported)
	}
}
