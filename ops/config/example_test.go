package config_test

import (
	"fmt"
	"log"

	"github.com/opscast/opscast/ops/config"
)

func ExampleLoad() {
	file, err := config.Load("../../ops_config.xml")
	if err != nil {
		log.Fatal(err)
	}
	domain, err := file.Domain("FooDomain")
	if err != nil {
		log.Fatal(err)
	}
	topic, err := domain.Topic("FooTopic1")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(topic.Transport, topic.Address, topic.Port)
	// Output: multicast 234.5.6.8 7000
}

func ExampleNewDomain() {
	domain := config.NewDomain("Lab", "239.1.2.3")
	domain.LocalInterface = "127.0.0.1"
	domain.AddTopic("Speed", "lab.Speed", 7000)
	domain.AddTopic("Commands", "lab.Command", 7001).Delivery = config.Reliable
	fmt.Println(domain.Check())
	// Output: <nil>
}
