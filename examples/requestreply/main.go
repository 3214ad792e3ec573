// Requestreply asks a server two questions, of which it refuses one.
package main

import (
	"context"
	"errors"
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

	server, err := ops.NewServer[*weather.Question, *weather.Forecast](p, "Questions", "Forecasts", nil)
	if err != nil {
		return err
	}
	go func() { _ = server.Serve(ctx, forecast) }() // until p closes

	client, err := ops.NewClient[*weather.Question, *weather.Forecast](p, "Questions", "Forecasts", nil)
	if err != nil {
		return err
	}
	brief, cancel := context.WithTimeout(ctx, 10*time.Second) // a request can be lost
	defer cancel()
	for _, station := range []string{"harbour", "moon"} {
		switch reply, err := client.Call(brief, &weather.Question{Station: station}); {
		case errors.Is(err, ops.ErrRejected):
			fmt.Printf("%s: %v\n", station, err)
		case err != nil:
			return err
		default:
			fmt.Printf("%s: %s\n", station, reply.Outlook)
		}
	}
	return nil
}

func forecast(_ context.Context, q ops.Sample[*weather.Question]) (*weather.Forecast, error) {
	if q.Data.Station != "harbour" {
		return nil, errors.New("no such station")
	}
	return &weather.Forecast{Outlook: "fog, clearing by noon"}, nil
}
