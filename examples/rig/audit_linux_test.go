package rig_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/opscast/opscast/examples/rig/types/rig"
	"github.com/opscast/opscast/ops"
)

// auditEnv makes the test binary an auditor, which checks every sample that it
// gets and prints what the test needs to know. Its value is "near" or "far".
const auditEnv = "OPSCAST_RIG_AUDIT"

func TestMain(m *testing.M) {
	if site := os.Getenv(auditEnv); site != "" {
		audit(site == "near")
		return
	}
	os.Exit(m.Run())
}

func wrong(format string, args ...any) { fmt.Printf("WRONG "+format+"\n", args...) }

func audit(near bool) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	bus, err := ops.Join("ops_config.xml", "Rig", nil)
	if err != nil {
		log.Fatal(err)
	}
	var topics sync.WaitGroup
	topics.Go(follow(ctx, bus, "Wheels", wheelChecker()))
	topics.Go(follow(ctx, bus, "Commands", func(s *ops.Sample[*rig.Command]) { fmt.Println("command", s.Data.Key, s.Data.Speed) }))
	topics.Go(follow(ctx, bus, "State", func(s *ops.Sample[*rig.State]) { fmt.Println("state", s.Data.Key, s.Data.Speed) }))
	if near {
		topics.Go(follow(ctx, bus, "Camera", frameChecker()))
	}
	fmt.Println("ready")
	topics.Wait()
}

// follow subscribes, and returns the loop that holds each publisher's ids to
// rising, and every gap in them to having been reported.
func follow[T ops.Data](ctx context.Context, bus *ops.Participant, topic string, check func(*ops.Sample[T])) func() {
	sub, err := ops.NewSubscriber[T](bus, topic, nil)
	if err != nil {
		log.Fatal(err)
	}
	return func() {
		var s ops.Sample[T]
		var got, gaps, reported int64
		next := map[netip.AddrPort]int64{}
		for ; sub.NextInto(ctx, &s) == nil; got++ {
			// An id of 0 is a new publisher, which may have been given an old port.
			if want, known := next[s.Source]; known && s.ID > 0 {
				if s.ID < want {
					wrong("%s from %s: id %d after %d", topic, s.Publisher, s.ID, want-1)
				}
				gaps += max(s.ID-want, 0)
			}
			if reported += s.Lost; gaps > reported {
				wrong("%s from %s: at id %d, %d are missing and %d reported", topic, s.Publisher, s.ID, gaps, reported)
				reported = gaps
			}
			next[s.Source] = s.ID + 1
			check(&s)
		}
		fmt.Printf("total %s: %d samples, %d missing, %d reported lost\n", topic, got, gaps, reported)
	}
}

func wheelChecker() func(*ops.Sample[*rig.Wheel]) {
	last := map[string]rig.Wheel{}
	return func(s *ops.Sample[*rig.Wheel]) {
		w := s.Data
		before, known := last[w.Key]
		if last[w.Key] = *w; !strings.HasPrefix(w.Key, s.Publisher+".") {
			wrong("wheel %q from %q", w.Key, s.Publisher)
		}
		if known && s.Publisher == "car" && w.Tick <= before.Tick { // the van restarts
			wrong("wheel %s: tick %d after %d", w.Key, w.Tick, before.Tick)
		}
		if w.Speed != before.Speed {
			fmt.Println("wheel", s.Publisher, w.Speed)
		}
	}
}

func frameChecker() func(*ops.Sample[*rig.Frame]) {
	const size = 1920 * 1080
	gradient := make([]byte, size+256)
	for i := range gradient {
		gradient[i] = byte(i)
	}
	return func(s *ops.Sample[*rig.Frame]) {
		f := s.Data
		if f.Key != s.Publisher || f.Number != s.ID || !bytes.Equal(f.Pixels, gradient[s.ID%256:][:size]) {
			wrong("frame %d from %s is damaged", s.ID, s.Publisher)
		}
		fmt.Println("frame", f.Key)
	}
}
