// Dashboard prints a line a second for each vehicle, however late it starts.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/opscast/opscast/examples/rig/types/rig"
	"github.com/opscast/opscast/ops"
)

func main() {
	config := flag.String("config", "ops_config.xml", "the configuration `file`")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *config); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, config string) error {
	bus, err := ops.Join(config, "Rig", &ops.Options{ID: "dashboard"})
	if err != nil {
		return err
	}
	defer bus.Close()

	// A display must never hold a vehicle back.
	watch := &ops.SubscriberOptions{Passive: true}
	states, err := ops.NewLatest[*rig.State](bus, "State", watch)
	if err != nil {
		return err
	}
	wheels, err := ops.NewLatest[*rig.Wheel](bus, "Wheels", watch)
	if err != nil {
		return err
	}
	frames, err := ops.NewLatest[*rig.Frame](bus, "Camera", watch)
	if err != nil {
		return err
	}

	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return nil
		}
		for _, name := range states.Keys() {
			state, _ := states.Get(name)
			line := fmt.Sprintf("%q: ordered %g m/s", name, state.Data.Speed)
			if wheel, ok := wheels.Get(name + ".fl"); ok && time.Since(wheel.Received) < time.Second {
				line += fmt.Sprintf(", doing %g m/s", wheel.Data.Speed)
			} else {
				line += ", no telemetry"
			}
			if frame, ok := frames.Get(name); ok {
				line += fmt.Sprintf(", frame %d", frame.Data.Number)
			}
			fmt.Println(line)
		}
	}
}
