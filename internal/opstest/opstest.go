// Package opstest gives tests a domain of their own on 127.0.0.1. Tests that run
// at the same time, in one process or in several, never share a port or a group.
//
//	d := opstest.Domain(t)
//	d.AddTopic("Prices", "shop.Price", opstest.Port(t))
//	p := opstest.Join(t, d, nil)
package opstest

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

// Loopback is the interface of every Domain.
const Loopback = "127.0.0.1"

// Patience is how long a test waits for something that should happen at once.
const Patience = 30 * time.Second

// Ports come from below the range that systems hand out by themselves. Each is
// claimed by listening on its twin, portCount higher, for as long as the test lasts.
const (
	firstPort = 12000
	portCount = 10000
)

// Port returns a port that is free for udp and tcp, and is the test's own.
func Port(t testing.TB) int {
	t.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		claim, err := net.Listen("tcp4", Address(port+portCount))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if free(port) {
			return port
		}
	}
	t.Fatal("no free port")
	return 0
}

func free(port int) bool {
	tcp, err := net.Listen("tcp4", Address(port))
	if err != nil {
		return false
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp4", Address(port))
	return err == nil && udp.Close() == nil
}

// Address returns a port of Loopback as host:port.
func Address(port int) string { return fmt.Sprintf("%s:%d", Loopback, port) }

// Domain returns a domain with no topics, and a group and metadata port of its own.
func Domain(t testing.TB) *config.Domain {
	t.Helper()
	port := Port(t)
	d := config.NewDomain("Test", fmt.Sprintf("239.77.%d.%d", port>>8, port&0xff))
	d.LocalInterface, d.MetadataPort = Loopback, port
	return d
}

// Join joins d until the test ends. Unless opts has a logger, warnings go to the
// test's log. A test that cares about the error of Close calls it itself.
func Join(t testing.TB, d *config.Domain, opts *ops.Options) *ops.Participant {
	t.Helper()
	var o ops.Options
	if opts != nil {
		o = *opts
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	p, err := ops.JoinDomain(d, &o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

// Context returns a context that ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}
