// Vehicle publishes its wheels and its camera, obeys commands, and tells how far
// it has come.
package main

import (
	"context"
	"flag"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/ops"
)

type vehicle struct {
	name string
	bus  *ops.Participant

	mu            sync.Mutex
	speed, metres float64
}

func main() {
	config := flag.String("config", "ops_config.xml", "the configuration `file`")
	name := flag.String("name", "car", "the vehicle's name")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *config, *name); ctx.Err() == nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, config, name string) error {
	bus, err := ops.Join(config, "Rig", &ops.Options{ID: name})
	if err != nil {
		return err
	}
	defer bus.Close()

	v := &vehicle{name: name, bus: bus}
	jobs, ctx := errgroup.WithContext(ctx)
	jobs.Go(func() error { return v.sendWheels(ctx) })
	jobs.Go(func() error { return v.sendFrames(ctx) })
	jobs.Go(func() error { return v.obey(ctx) })
	jobs.Go(func() error { return v.answer(ctx) })
	return jobs.Wait()
}

// roll moves the vehicle on, and returns its speed.
func (v *vehicle) roll(seconds float64) float64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.metres += v.speed * seconds
	return v.speed
}
