// Evolution shows the two ways in which a type can grow while older programs go
// on working: a subclass, and a field under //@version.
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

	// AnyReading stands for Reading and its subclasses. A subscriber of
	// *Reading would get the same samples, each as a plain Reading.
	sub, err := ops.NewSubscriber[weather.AnyReading](p, "Readings", nil)
	if err != nil {
		return err
	}
	pub, err := ops.NewPublisher[weather.AnyReading](p, "Readings", nil)
	if err != nil {
		return err
	}

	now := weather.Reading{Celsius: 14, Humidity: 80}
	old := now.Clone() // for readers whose IDL has no humidity yet
	if err := codec.SetVersion(old, "weather.Reading", 0); err != nil {
		return err
	}

	for _, r := range []weather.AnyReading{&now, old, &weather.WindReading{Reading: now, Knots: 12}} {
		if err := pub.Write(ctx, r); err != nil {
			return err
		}
		s, err := sub.Next(ctx)
		if err != nil {
			return err
		}
		describe(s.Data)
	}
	return nil
}

func describe(r weather.AnyReading) {
	fmt.Printf("%v °C", r.AsReading().Celsius)
	if version, _ := codec.Version(r, "weather.Reading"); version >= 1 {
		fmt.Printf(", %d%% humidity", r.AsReading().Humidity)
	}
	if wind, ok := r.(*weather.WindReading); ok {
		fmt.Printf(", %v knots", wind.Knots)
	}
	fmt.Println()
}
