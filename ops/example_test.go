package ops_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/examples/weather"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

func Example() {
	ctx := context.Background()
	p, err := ops.Join("../ops_config.xml", "FooDomain", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	// The key keeps out the samples of other programs on the topic.
	sub, err := ops.NewSubscriber[*foopackage.FooData](p, "FooTopic1", &ops.SubscriberOptions{Keys: []string{"example"}})
	if err != nil {
		log.Fatal(err)
	}
	pub, err := ops.NewPublisher[*foopackage.FooData](p, "FooTopic1", &ops.PublisherOptions{Key: "example"})
	if err != nil {
		log.Fatal(err)
	}

	if err := pub.Write(ctx, &foopackage.FooData{Text: "hi"}); err != nil {
		log.Fatal(err)
	}
	s, err := sub.Next(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(s.Data.Text)
	// Output: hi
}

func ExampleJoinDomain() {
	d := config.NewDomain("Weather", "239.255.70.3")
	d.LocalInterface, d.MetadataPort = "127.0.0.1", 0
	d.AddTopic("Readings", "weather.Reading", 7130)
	p, err := ops.JoinDomain(d, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer p.Close()

	_, err = ops.NewPublisher[*weather.Forecast](p, "Readings", nil)
	fmt.Println(err)
	// Output: topic Readings: its dataType is weather.Reading, not weather.Forecast
}

// joinWeather joins a domain whose topics stay inside the participant.
func joinWeather() *ops.Participant {
	d := config.NewDomain("Weather", "239.255.70.3")
	d.LocalInterface, d.MetadataPort = "127.0.0.1", 0
	d.AddTopic("Readings", "weather.Reading", 0).Transport = config.InProcess
	d.AddTopic("Questions", "weather.Question", 0).Transport = config.InProcess
	d.AddTopic("Forecasts", "weather.Forecast", 0).Transport = config.InProcess
	p, err := ops.JoinDomain(d, nil)
	if err != nil {
		log.Fatal(err)
	}
	return p
}

// reportWeather publishes some readings under the key "harbour".
func reportWeather(p *ops.Participant, celsius ...float64) {
	pub, err := ops.NewPublisher[*weather.Reading](p, "Readings", &ops.PublisherOptions{Name: "station", Key: "harbour"})
	if err != nil {
		log.Fatal(err)
	}
	defer pub.Close()
	for _, c := range celsius {
		if err := pub.Write(context.Background(), &weather.Reading{Celsius: c}); err != nil {
			log.Fatal(err)
		}
	}
}

func ExamplePublisher_WriteBatch() {
	p := joinWeather()
	defer p.Close()
	pub, err := ops.NewPublisher[*weather.Reading](p, "Readings", nil)
	if err != nil {
		log.Fatal(err)
	}

	n, err := pub.WriteBatch(context.Background(), []*weather.Reading{{Celsius: 17}, {Celsius: 18}, {Celsius: 451}})
	fmt.Println(n, err)
	// Output: 2 topic Readings: weather.Reading.celsius: invalid value: 451 is outside the range -90 .. 60
}

func ExampleSubscriber_All() {
	p := joinWeather()
	defer p.Close()
	sub, err := ops.NewSubscriber[*weather.Reading](p, "Readings", nil)
	if err != nil {
		log.Fatal(err)
	}
	reportWeather(p, 2, 0.5, -1)

	for s, err := range sub.All(context.Background()) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(s.Publisher, s.ID, s.Data.Celsius)
		if s.Data.Celsius < 0 {
			break
		}
	}
	// Output:
	// station 0 2
	// station 1 0.5
	// station 2 -1
}

func ExampleSubscriber_NextInto() {
	p := joinWeather()
	defer p.Close()
	sub, err := ops.NewSubscriber[*weather.Reading](p, "Readings", nil)
	if err != nil {
		log.Fatal(err)
	}
	reportWeather(p, 17, 18, 22)

	var s ops.Sample[*weather.Reading] // each read overwrites it
	var sum float64
	for range 3 {
		if err := sub.NextInto(context.Background(), &s); err != nil {
			log.Fatal(err)
		}
		sum += s.Data.Celsius
	}
	fmt.Println(sum / 3)
	// Output: 19
}

func ExampleLatest() {
	p := joinWeather()
	defer p.Close()
	latest, err := ops.NewLatest[*weather.Reading](p, "Readings", nil)
	if err != nil {
		log.Fatal(err)
	}
	reportWeather(p, 17, 18, 22)

	// A display would draw whatever is there at each tick.
	for range time.Tick(10 * time.Millisecond) {
		if s, ok := latest.Get("harbour"); ok && s.Data.Celsius > 20 {
			fmt.Println("warm:", s.Data.Celsius)
			break
		}
	}
	// Output: warm: 22
}

func ExampleClient() {
	ctx := context.Background()
	p := joinWeather()
	defer p.Close()

	server, err := ops.NewServer[*weather.Question, *weather.Forecast](p, "Questions", "Forecasts", nil)
	if err != nil {
		log.Fatal(err)
	}
	forecast := func(_ context.Context, q ops.Sample[*weather.Question]) (*weather.Forecast, error) {
		return &weather.Forecast{Outlook: "fog at the " + q.Data.Station}, nil
	}
	go func() { _ = server.Serve(ctx, forecast) }() // until p closes

	client, err := ops.NewClient[*weather.Question, *weather.Forecast](p, "Questions", "Forecasts", nil)
	if err != nil {
		log.Fatal(err)
	}
	reply, err := client.Call(ctx, &weather.Question{Station: "harbour"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reply.Outlook)
	// Output: fog at the harbour
}
