// Acks uses the acknowledgements of OPS to learn who has a sample.
package main

import (
	"context"
	"errors"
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

	pub, err := ops.NewPublisher[*weather.Reading](p, "Acked", nil)
	if err != nil {
		return err
	}
	if err := send(ctx, pub, 18); err != nil {
		return err
	}

	// A subscriber that comes late is sent the last sample.
	sub, err := ops.NewSubscriber[*weather.Reading](p, "Acked", &ops.SubscriberOptions{Name: "logger"})
	if err != nil {
		return err
	}
	s, err := sub.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("the logger joined, and got %v °C\n", s.Data.Celsius)
	return send(ctx, pub, 19)
}

func send(ctx context.Context, pub *ops.Publisher[*weather.Reading], celsius float64) error {
	if err := pub.Write(ctx, &weather.Reading{Celsius: celsius}); err != nil {
		return err
	}
	n, err := pub.Confirm(ctx)
	if errors.Is(err, ops.ErrUnconfirmed) {
		fmt.Printf("%v °C: %v\n", celsius, err)
		return nil
	}
	fmt.Printf("%v °C was confirmed by %d\n", celsius, n)
	return err
}
