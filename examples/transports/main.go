// Transports runs the same code over every transport. Only the file tells the
// topics apart.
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

	for _, topic := range []string{"Readings", "FixedUDP", "AnyUDP", "FixedTCP", "AnyTCP", "InProcess"} {
		if err := exchange(ctx, p, topic); err != nil {
			return err
		}
	}
	return nil
}

func exchange(ctx context.Context, p *ops.Participant, topic string) error {
	pub, err := ops.NewPublisher[*weather.Reading](p, topic, nil)
	if err != nil {
		return err
	}
	sub, err := ops.NewSubscriber[*weather.Reading](p, topic, nil)
	if err != nil {
		return err
	}

	// Some transports must first connect, or learn where the subscribers are.
	if err := pub.WaitForSubscribers(ctx, 1); err != nil {
		return err
	}
	if err := pub.Write(ctx, &weather.Reading{Celsius: 21.5}); err != nil {
		return err
	}
	s, err := sub.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s: %v °C\n", topic, s.Data.Celsius)
	return nil
}
