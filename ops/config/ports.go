package config

// socketPort is a port of one protocol: a TCP listener never hears the datagrams sent to the same number.
type socketPort struct {
	tcp    bool
	number int
}

// fixedPort returns the port that t is configured to use, if it has one.
func (t *Topic) fixedPort() (socketPort, bool) {
	return socketPort{t.Transport == TCP, t.Port}, t.Port != 0 && t.Transport != InProcess && !t.Dynamic()
}

// checkPorts makes the checks that span domains.
func (c *checker) checkPorts(domains []*Domain) {
	c.keepExtensionsApart(domains)
	c.warnOfTwins(domains)
}

// keepExtensionsApart refuses an extended topic on a port where stock OPS may listen. Stock receivers misread or die
// on datagrams that they do not know, and some hear every group on their port, so another address does not help.
func (c *checker) keepExtensionsApart(domains []*Domain) {
	type user struct {
		what   string
		domain *Domain
		topic  *Topic
	}
	stock := map[socketPort]user{}
	for _, d := range domains {
		stock[socketPort{number: d.MetadataPort}] = user{"the metadata of ", d, nil}
		stock[socketPort{number: d.DebugPort}] = user{"the debug topic of ", d, nil}
		for _, t := range d.Topics {
			if port, ok := t.fixedPort(); ok && !t.Extended() {
				stock[port] = user{"", d, t}
			}
		}
	}
	for _, d := range domains {
		for _, t := range d.Topics {
			port, ok := t.fixedPort()
			if other, taken := stock[port]; ok && taken && t.Extended() {
				c.errorf(c.locate(d, t)("port"), "%d is also the port of %s%s; a topic with msgpack, stream, reliable or a "+
					"keyFile needs a port that stock OPS does not listen on", t.Port, other.what, scopeOf(other.domain, other.topic))
			}
		}
	}
}

// warnOfTwins finds topics of different domains that cannot be told apart, as no message names its domain.
func (c *checker) warnOfTwins(domains []*Domain) {
	type identity struct {
		port          socketPort
		address, name string
	}
	seen := map[identity]*Domain{}
	for _, d := range domains {
		for _, t := range d.Topics {
			port, ok := t.fixedPort()
			id := identity{port, t.Address, t.Name}
			if other := seen[id]; ok && other != nil && other != d {
				c.warnf(c.locate(d, t)("port"), "%s has a topic of this name on the same address and port, so the two get "+
					"each other's samples", scopeOf(other, nil))
			} else if ok {
				seen[id] = d
			}
		}
	}
}
