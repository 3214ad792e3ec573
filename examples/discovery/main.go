// Discovery watches another participant join, subscribe and leave.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/opscast/opscast/examples/weather"
	"github.com/opscast/opscast/ops"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	station, err := ops.Join("examples/ops_config.xml", "Examples", &ops.Options{ID: "station"})
	if err != nil {
		return err
	}
	defer station.Close()
	pub, err := ops.NewPublisher[*weather.Reading](station, "Readings", nil)
	if err != nil {
		return err
	}

	// This would usually be another program.
	display, err := ops.Join("examples/ops_config.xml", "Examples", &ops.Options{ID: "display"})
	if err != nil {
		return err
	}
	defer display.Close()
	fmt.Println((<-station.Events()).Kind)

	if _, err := ops.NewSubscriber[*weather.Reading](display, "Readings", nil); err != nil {
		return err
	}
	if err := pub.WaitForSubscribers(ctx, 1); err != nil {
		return err
	}
	for _, peer := range station.Peers() {
		for _, e := range peer.Subscribes {
			fmt.Printf("%s (%s) subscribes to %s\n", peer.ID, peer.Language, e.Topic)
		}
	}

	if err := display.Close(); err != nil {
		return err
	}
	fmt.Println((<-station.Events()).Kind)
	return nil
}
