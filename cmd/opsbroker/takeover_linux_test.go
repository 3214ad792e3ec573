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

// Each broker is in turn killed, and suspended for longer than its lease.
func TestAClusterKeepsThroughTakeovers(t *testing.T) {
	if !*full {
		t.Skip("it takes two minutes, and needs -full")
	}
	t.Parallel()
	farConfig, far := newDomain(t, "")
	nearConfig, near := newDomain(t, "<delivery>reliable</delivery>")
	peers := []string{newAddress(t), newAddress(t), newAddress(t)}
	addresses := []string{newAddress(t), newAddress(t), newAddress(t)}
	var args [][]string
	var brokers []*process
	for i, peer := range peers {
		args = append(args, []string{"--listen", addresses[i], "--data", t.TempDir(), "--cluster", peer, "--peers", strings.Join(peers, ","), "--config", farConfig, "--keep", "T"})
		brokers = append(brokers, serve(t, args[i]...))
	}
	for _, b := range brokers {
		eventually(t, "a keeper", func() bool { return strings.Contains(b.said(), "keeping") })
	}
	sub, err := ops.NewSubscriber[foo](near, "T", nil)
	check(t, err)
	link := serve(t, "--listen", newAddress(t), "--data", t.TempDir(), "--config", nearConfig, "--fetch", "T", "--link", strings.Join(addresses, ","))
	pub, err := ops.NewPublisher[foo](far, "T", nil)
	check(t, err)

	const samples = 100_000
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var group errgroup.Group
	group.Go(func() error { return tick(ctx, pub, "", samples) })
	for i := range brokers {
		time.Sleep(3 * time.Second)
		brokers[i].kill()
		time.Sleep(10 * time.Second)
		brokers[i] = serve(t, args[i]...)
	}
	for _, b := range brokers {
		time.Sleep(3 * time.Second)
		check(t, b.Process.Signal(syscall.SIGSTOP))
		time.Sleep(15 * time.Second)
		check(t, b.Process.Signal(syscall.SIGCONT))
	}
	check(t, group.Wait())
	var missing int64
	for next := int64(0); next < samples; {
		s, err := sub.Next(ctx)
		if check(t, err); s.Data.Count < next {
			t.Fatalf("got %d again, before %d", s.Data.Count, next)
		} else if s.Data.Count > next {
			// A keeper's queue goes with it, and during an election that holds some seconds.
			if t.Logf("%d ms are missing from %d", s.Data.Count-next, next); s.Data.Count-next > 8000 {
				t.Error("no standby was listening, or its queue went unused")
			}
		}
		missing, next = missing+s.Data.Count-next, s.Data.Count+1
	}
	check(t, link.Process.Signal(syscall.SIGTERM))
	check(t, link.Wait())
	if reported := link.counted("could be kept"); reported != missing {
		t.Errorf("%d samples are missing, and %d reported", missing, reported)
	}
}
