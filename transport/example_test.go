package transport_test

import (
	"fmt"
	"log"

	"github.com/opscast/opscast/transport"
)

// One packet carries a run of datagrams of equal size.
func Example() {
	hub := transport.NewHub()
	pub, sub := hub.Open("news", false), hub.Open("news", true)
	if err := pub.Send([]transport.Packet{{Data: []byte("onetwosix"), Size: 3}}); err != nil {
		log.Fatal(err)
	}
	packets, err := sub.Receive(true)
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range packets {
		for datagram := range p.Datagrams() {
			fmt.Printf("%s\n", datagram)
		}
	}
	// Output:
	// one
	// two
	// six
}
