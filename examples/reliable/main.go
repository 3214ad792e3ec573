// Reliable shows a topic that loses nothing, and that keeps history for
// subscribers that come late.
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

	pub, err := ops.NewPublisher[*weather.Reading](p, "Reliable", &ops.PublisherOptions{Key: "harbour"})
	if err != nil {
		return err
	}
	if _, err := pub.WriteBatch(ctx, []*weather.Reading{{Celsius: 17}, {Celsius: 18}}); err != nil {
		return err
	}

	// The file's historyDepth is 1, so a newcomer gets the last of each key.
	sub, err := ops.NewSubscriber[*weather.Reading](p, "Reliable", nil)
	if err != nil {
		return err
	}
	s, err := sub.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%v °C, history: %t\n", s.Data.Celsius, s.History)

	for range 10_000 {
		if err := pub.Write(ctx, &weather.Reading{Celsius: 19}); err != nil {
			return err
		}
	}
	n, err := pub.Confirm(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("confirmed by %d subscriber, which has %d samples to read\n", n, sub.Stats().Queued)
	return nil
}
