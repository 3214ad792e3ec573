// Relay copies samples from a multicast topic to a tcp one without decoding them.
// The relay itself needs no generated types, and loses no byte.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/opscast/opscast/examples/weather"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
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

	in, err := ops.NewSubscriber[*codec.Raw](p, "Readings", nil)
	if err != nil {
		return err
	}
	out, err := ops.NewPublisher[*codec.Raw](p, "FixedTCP", nil)
	if err != nil {
		return err
	}
	go func() { _ = relay(ctx, in, out) }() // until p closes
	return try(ctx, p)
}

func relay(ctx context.Context, in *ops.Subscriber[*codec.Raw], out *ops.Publisher[*codec.Raw]) error {
	if err := out.WaitForSubscribers(ctx, 1); err != nil {
		return err
	}
	for s, err := range in.All(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("relaying %d bytes of %q\n", len(s.Data.Data), s.Data.TypeString)
		if err := out.Write(ctx, s.Data); err != nil {
			return err
		}
	}
	return nil
}

// try plays the programs on either side.
func try(ctx context.Context, p *ops.Participant) error {
	pub, err := ops.NewPublisher[*weather.WindReading](p, "Readings", nil)
	if err != nil {
		return err
	}
	sub, err := ops.NewSubscriber[*weather.WindReading](p, "FixedTCP", nil)
	if err != nil {
		return err
	}
	if err := pub.Write(ctx, &weather.WindReading{Knots: 12}); err != nil {
		return err
	}
	s, err := sub.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("arrived: %v knots\n", s.Data.Knots)
	return nil
}
