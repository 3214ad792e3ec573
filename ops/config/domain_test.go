package config_test

import (
	"testing"

	"github.com/opscast/opscast/ops/config"
)

func TestADomainInCodeGetsTheSameChecks(t *testing.T) {
	for want, change := range map[string]func(*config.Domain, *config.Topic){
		`domain "D": <metaDataMcPort>`:    func(d *config.Domain, _ *config.Topic) { d.MetadataPort = -1 },
		`topic "T": <port>: 72536`:        func(_ *config.Domain, x *config.Topic) { x.Port = 72536 },
		`topic "T": <transport>: "TCP"`:   func(_ *config.Domain, x *config.Topic) { x.Transport = "TCP" },
		`topic "T": <delivery>: ""`:       func(_ *config.Domain, x *config.Topic) { x.Delivery = "" },
		`topic "T": <keyFile>: classic`:   func(_ *config.Domain, x *config.Topic) { x.KeyFile = "k" },
		`topic "T": <name>: already`:      func(d *config.Domain, _ *config.Topic) { d.AddTopic("T", "p.A", 1) },
		`topic "U": <port>: 7000 is also`: func(d *config.Domain, _ *config.Topic) { d.AddTopic("U", "p.A", 7000).Delivery = config.Stream },
		// A topic that was added before its domain got a key must not go out in clear text.
		`topic "T": <keyFile>: missing`: func(d *config.Domain, _ *config.Topic) { d.KeyFile = "k" },
	} {
		d := config.NewDomain("D", "239.1.2.3")
		change(d, d.AddTopic("T", "p.A", 7000))
		fails(t, d.Check(), want)
	}
}

func TestTopicRefusesWhatCheckWould(t *testing.T) {
	d := config.NewDomain("D", "239.1.2.3")
	d.AddTopic("T", "p.A", 7000).KeyFile = "k"
	_, err := d.Topic("T")
	fails(t, err, "cannot be encrypted")
	fails(t, d.CheckTopic(d.Topics[0]), "cannot be encrypted")
}

func TestAddTopicImpliesDelivery(t *testing.T) {
	d := config.NewDomain("D", "239.1.2.3")
	d.KeyFile = "k"
	if got := d.AddTopic("T", "p.A", 7000); got.Delivery != config.Stream || got.KeyFile != "k" || d.Check() != nil {
		t.Errorf("got %+v, %v", got, d.Check())
	}
}

func TestFormsOfLocalInterface(t *testing.T) {
	for text, want := range map[string]bool{
		"0.0.0.0": true, "127.0.0.1": true, "169.254.0.1": true, "10.1.0.0/16": true, "10.1.0.0/255.255.0.0": true,
		"localhost": true, "rig-2.lab.example": true, "3d-rig": true,
		"239.1.2.3": false, "255.255.255.255": false, "10.1.0": false, "10.1.0.256": false, "127.O.O.1": false, "::1": false,
		"10.1.0.0/33": false, "10.1.0.0/255.0.255.0": false, "10.1.0.1:80": false, "two words": false,
	} {
		d := config.NewDomain("D", "239.1.2.3")
		d.LocalInterface = text
		if err := d.Check(); (err == nil) != want {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestDynamic(t *testing.T) {
	for _, c := range []struct {
		topic config.Topic
		want  bool
	}{
		{config.Topic{Transport: config.UDP, Address: "239.1.2.3"}, true},
		{config.Topic{Transport: config.UDP, Address: "rig", Port: 1}, false},
		{config.Topic{Transport: config.TCP, Address: "239.1.2.3"}, true},
		{config.Topic{Transport: config.TCP, Address: "10.0.0.1", Port: 1}, false},
		{config.Topic{Transport: config.Multicast, Address: "239.1.2.3"}, false},
	} {
		if c.topic.Dynamic() != c.want {
			t.Errorf("%+v: want %v", c.topic, c.want)
		}
	}
}
