package broker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/opscast/opscast/services/broker"
)

func Example() {
	ctx := context.Background()
	c, err := broker.Dial("127.0.0.1:4280", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	if err := c.Send(ctx, "news", []byte("hello")); err != nil {
		log.Fatal(err)
	}
	sub, err := c.Subscribe(ctx, "news", "printer", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer sub.Close()
	m, err := sub.Next(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", m.Data)
	if err := sub.Commit(ctx, m); err != nil {
		log.Fatal(err)
	}
}
