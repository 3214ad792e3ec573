// Hello publishes one sample by multicast, and receives it.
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
	p, err := ops.Join("examples/ops_config.xml", "Examples", nil)
	if err != nil {
		return err
	}
	defer p.Close()

	sub, err := ops.NewSubscriber[*weather.Reading](p, "Readings", nil)
	if err != nil {
		return err
	}
	pub, err := ops.NewPublisher[*weather.Reading](p, "Readings", &ops.PublisherOptions{Key: "harbour"})
	if err != nil {
		return err
	}

	if err := pub.Write(ctx, &weather.Reading{Celsius: 21.5}); err != nil {
		return err
	}
	s, err := sub.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s: %v °C\n", s.Data.Key, s.Data.Celsius)
	return nil
}
