// Drive orders a speed, makes sure that the order arrived, and asks the vehicle
// how far it has come.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"github.com/opscast/opscast/examples/rig/types/rig"
	"github.com/opscast/opscast/ops"
)

func main() {
	config := flag.String("config", "ops_config.xml", "the configuration `file`")
	name := flag.String("name", "car", "the vehicle's name")
	speed := flag.Float64("speed", 0, "in m/s")
	flag.Parse()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := run(ctx, *config, *name, *speed); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, config, name string, speed float64) error {
	bus, err := ops.Join(config, "Rig", &ops.Options{ID: "drive"})
	if err != nil {
		return err
	}
	defer bus.Close()

	commands, err := ops.NewPublisher[*rig.Command](bus, "Commands", &ops.PublisherOptions{Key: name, Expect: []string{name}})
	if err != nil {
		return err
	}
	if err := commands.Write(ctx, &rig.Command{Speed: speed}); err != nil {
		return err
	}
	if _, err := commands.Confirm(ctx); err != nil {
		return err
	}
	fmt.Printf("%s has the order: %g m/s\n", name, speed)

	trips, err := ops.NewClient[*rig.TripRequest, *rig.TripReply](bus, "TripRequests", "TripReplies", nil)
	if err != nil {
		return err
	}
	trip, err := trips.Call(ctx, &rig.TripRequest{Vehicle: name})
	if err != nil {
		return err
	}
	fmt.Printf("%s has come %.0f m\n", trip.Vehicle, trip.Metres)
	return nil
}
