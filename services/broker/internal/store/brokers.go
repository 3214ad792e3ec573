package store

import (
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
)

// A Broker is one server, as a client finds it.
type Broker struct {
	Address string
	// Up says that it accepted a connection. Only then is the rest known.
	Up                     bool
	Name, Cluster, Version string
}

// Brokers tries each broker that was given or learnt.
func (c *Conn) Brokers() []Broker {
	urls := c.nc.Servers()
	slices.Sort(urls)
	brokers := make([]Broker, len(urls))
	var group sync.WaitGroup
	for i, url := range urls {
		group.Go(func() {
			b := &brokers[i]
			b.Address, _ = Hosts(url) // the library has parsed it
			if nc, err := nats.Connect(url, c.options...); err == nil {
				b.Up, b.Name, b.Cluster, b.Version = true, nc.ConnectedServerName(), nc.ConnectedClusterName(), nc.ConnectedServerVersion()
				nc.Close()
			}
		})
	}
	group.Wait()
	return brokers
}
