// Debug turns on the debug protocol of OPS, and then plays the tool at the other
// end, which makes a publisher send a sample that the program never wrote.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/opscast/opscast/examples/opsidls"
	"github.com/opscast/opscast/examples/weather"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	// It takes both this key and the file's debugMcPort.
	p, err := ops.Join("examples/ops_config.xml", "Examples", &ops.Options{DebugKey: "station"})
	if err != nil {
		return err
	}
	defer p.Close()

	if _, err := ops.NewPublisher[*weather.Reading](p, "Readings", nil); err != nil {
		return err
	}
	sub, err := ops.NewSubscriber[*weather.Reading](p, "Readings", nil)
	if err != nil {
		return err
	}

	if err := inject(ctx, &weather.Reading{Celsius: -40}); err != nil {
		return err
	}
	s, err := sub.Next(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("injected: %v °C\n", s.Data.Celsius)
	return nil
}

// inject does what a debug tool would: its requests are samples on a topic.
func inject(ctx context.Context, sample codec.Object) error {
	const publisher, sendNow = 2, 5

	file, err := config.Load("examples/ops_config.xml")
	if err != nil {
		return err
	}
	d := file.Domains[0]
	port := d.DebugPort
	d.DebugPort = 0 // to the tool, it is the port of an ordinary topic
	d.AddTopic("ops.DebugTopic", "opsidls.DebugRequestResponseData", port)
	tool, err := ops.JoinDomain(d, nil)
	if err != nil {
		return err
	}
	defer tool.Close()

	pub, err := ops.NewPublisher[*opsidls.DebugRequestResponseData](tool, "ops.DebugTopic", &ops.PublisherOptions{Key: "station"})
	if err != nil {
		return err
	}
	return pub.Write(ctx, &opsidls.DebugRequestResponseData{
		Entity: publisher, Name: "Readings", Command: sendNow, Objs: []codec.Object{sample},
	})
}
