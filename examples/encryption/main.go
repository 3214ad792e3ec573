// Encryption protects a topic with a shared key. The domain is built in code, as
// the key is made on the spot; in a file, <keyFile> does the same.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/opscast/opscast/examples/weather"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "opscast")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	key := filepath.Join(dir, "readings.key")
	if err := keyfile.Create(key, keyfile.Generate()); err != nil {
		return err
	}

	d := config.NewDomain("Private", "239.255.70.2")
	d.LocalInterface, d.MetadataPort, d.KeyFile = "127.0.0.1", 7120, key
	d.AddTopic("Readings", "weather.Reading", 7121)
	p, err := ops.JoinDomain(d, nil)
	if err != nil {
		return err
	}
	defer p.Close()

	// From here on, the code is that of any other topic.
	sub, err := ops.NewSubscriber[*weather.Reading](p, "Readings", nil)
	if err != nil {
		return err
	}
	pub, err := ops.NewPublisher[*weather.Reading](p, "Readings", nil)
	if err != nil {
		return err
	}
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
	fmt.Printf("for holders of the key: %v °C\n", s.Data.Celsius)
	return nil
}
