// Policies shows a subscriber that chooses its samples and notices silence, and a
// Latest that keeps the newest of each key.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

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

	latest, err := ops.NewLatest[*weather.Reading](p, "Readings", nil)
	if err != nil {
		return err
	}
	frost, err := ops.NewSubscriber[*weather.Reading](p, "Readings", &ops.SubscriberOptions{
		Keys:     []string{"summit"},
		Deadline: 200 * time.Millisecond,
	})
	if err != nil {
		return err
	}
	frost.SetFilter(func(r *weather.Reading) bool { return r.Celsius < 0 })

	pub, err := ops.NewPublisher[*weather.Reading](p, "Readings", nil)
	if err != nil {
		return err
	}
	readings := []*weather.Reading{at("harbour", -1), at("summit", 2), at("harbour", 4), at("summit", -7)}
	if _, err := pub.WriteBatch(ctx, readings); err != nil {
		return err
	}
	fmt.Println("refused:", pub.Write(ctx, at("harbour", 451))) // the IDL gives a range

	s, err := frost.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("frost at the %s: %v °C\n", s.Data.Key, s.Data.Celsius)
	fmt.Println((<-frost.Events()).Kind)

	for _, key := range latest.Keys() {
		if s, ok := latest.Get(key); ok {
			fmt.Printf("latest at the %s: %v °C\n", key, s.Data.Celsius)
		}
	}
	return nil
}

func at(station string, celsius float64) *weather.Reading {
	r := &weather.Reading{Celsius: celsius}
	r.Key = station
	return r
}
