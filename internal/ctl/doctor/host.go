package doctor

import (
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/transport"
)

const (
	ethernetMTU = 1500
	// A receive buffer below comfortableBuffer loses samples in a burst.
	comfortableBuffer = 2 << 20
	wishedBuffer      = 8 << 20
)

type link = transport.Choice

// checkTopics leaves only the topics that can be opened and that leave their program.
func (d *doctor) checkTopics() {
	d.topics = slices.DeleteFunc(d.topics, func(t *config.Topic) bool {
		if err := d.domain.CheckTopic(t); err != nil {
			d.add(fault, "config", "complete the topic in the configuration", "%v", err)
			return true
		}
		if d.schema != nil {
			if err := ctlenv.CheckType(d.schema, t); err != nil {
				d.add(fault, "type", "correct the dataType, or give all of the IDL with --idl", "%v", err)
			}
		}
		if t.KeyFile != "" {
			if _, err := keyfile.Load(t.KeyFile); err != nil {
				d.add(fault, "key", "copy the file from a host that has it, or make the first with opsctl keygen", "topic %s: %v", t.Name, err)
				return true
			}
		}
		return t.Transport == config.InProcess
	})
}

// checkLinks finds each topic's interface, and leaves only the topics that have one.
func (d *doctor) checkLinks() {
	type question struct {
		local string
		group netip.Addr
	}
	answers := make(map[question]*link)
	d.topics = slices.DeleteFunc(d.topics, func(t *config.Topic) bool {
		q := question{local: t.LocalInterface}
		if t.Transport == config.Multicast {
			q.group, _ = netip.ParseAddr(t.Address) // the configuration has been checked
		}
		l, asked := answers[q]
		if !asked {
			l = d.checkLink(q.local, q.group)
			answers[q] = l
		}
		if l == nil {
			return true
		}
		if d.links[t] = *l; q.group.IsValid() && t.TimeToLive == 0 && !isLoopback(*l) {
			d.add(warning, "interface", "set <timeToLive> to 1 or more", "the timeToLive of %s is 0, so its samples stay on this host", t.Name)
		}
		return false
	})
}

func isLoopback(l link) bool { return l.Addr.Addr().IsLoopback() }

func (d *doctor) checkLink(local string, group netip.Addr) *link {
	const choose = "set <localInterface> to the address or subnet of the link that the peers are on"
	l, err := transport.ChooseInterface(local, group)
	switch automatic := local == "" || local == "0.0.0.0"; {
	case err != nil:
		d.add(fault, "interface", choose, "%v", err)
		return nil
	case l.Flags&net.FlagUp == 0:
		d.add(fault, "interface", "bring it up, or "+choose, "%s %s is down", l.Name, l.Addr)
		return nil
	case isLoopback(l) && automatic:
		d.add(warning, "interface", "connect this host, and "+choose, "%s is used, since %s", l.Interface, l.Reason)
	case isLoopback(l):
		d.add(note, "interface", "", "%s: all traffic stays on this host; to reach others, change <localInterface>", l.Interface)
	case l.Flags&net.FlagRunning == 0:
		d.add(fault, "interface", "check the cable and the switch", "%s has no carrier", l.Name)
	case group.IsValid() && l.Flags&net.FlagMulticast == 0:
		d.add(fault, "interface", "turn it on (ip link set "+l.Name+" multicast on), or use udp or tcp", "%s has multicast off", l.Name)
	case automatic && len(otherLinks(l)) > 0:
		d.add(warning, "interface", choose, "%s is used, since %s; peers on %s hear nothing", l.Interface, l.Reason, strings.Join(otherLinks(l), ", "))
	default:
		d.add(ok, "interface", "", "%s, since %s", l.Interface, l.Reason)
	}
	d.checkMTU(l)
	d.checkOffload(l)
	return &l
}

func otherLinks(chosen link) (names []string) {
	all, _ := transport.Interfaces() // one has just been chosen from them
	for _, i := range all {
		if i.Index != chosen.Index && i.Flags&(net.FlagRunning|net.FlagLoopback) == net.FlagRunning {
			names = append(names, i.String())
		}
	}
	return names
}

func (d *doctor) checkMTU(l link) {
	switch {
	case isLoopback(l):
	case l.MTU < ethernetMTU:
		d.add(warning, "mtu", fmt.Sprintf("give every host the same MTU: ip link set %s mtu %d, if the link allows it", l.Name, ethernetMTU),
			"%s has an MTU of %d, so the frames of a peer with the usual %d are cut up or lost", l.Name, l.MTU, ethernetMTU)
	case l.MTU > ethernetMTU:
		d.add(note, "mtu", "", "%s has an MTU of %d; a switch or a peer with less loses the larger frames", l.Name, l.MTU)
	default:
		d.add(ok, "mtu", "", "%s has an MTU of %d", l.Name, l.MTU)
	}
}

func (d *doctor) checkOffload(l link) {
	switch on, known := segmentsUDP(l.Name); {
	case transport.OffloadSegments() == 1:
		d.add(note, "offload", "", "this system sends datagrams one by one, which limits bursts; Linux 4.18 and later batches them")
	case known && !on:
		d.add(warning, "offload", "ethtool -K "+l.Name+" tx-udp-segmentation on, if the device has it",
			"%s has UDP segmentation offload off, which lowers the highest rate several times", l.Name)
	case known:
		d.add(ok, "offload", "", "%s takes datagrams in batches", l.Name)
	}
}

func (d *doctor) checkBuffers() {
	network := transport.NewNetwork(transport.NetworkOptions{})
	defer network.Close()
	limits := map[int]int{} // asking takes a socket
	granted := func(want int) int {
		if _, asked := limits[want]; !asked {
			if limits[want] = network.ReceiveBufferLimit(want); runtime.GOOS == "linux" {
				limits[want] /= 2 // it reports twice the size, for its bookkeeping
			}
		}
		return limits[want]
	}
	before := len(d.findings)
	for _, t := range d.topics {
		if t.Transport != config.TCP {
			d.checkBuffer(t, granted)
		}
	}
	if got := granted(wishedBuffer); got < comfortableBuffer {
		d.add(warning, "buffers", raiseBuffers(wishedBuffer), "a socket gets a receive buffer of only %d bytes, which a burst can overrun", got)
	} else if len(d.findings) == before {
		d.add(ok, "buffers", "", "a socket gets a receive buffer of %d bytes", got)
	}
}

func (d *doctor) checkBuffer(t *config.Topic, granted func(want int) int) {
	stated, classic := t.InSocketBufferSize, t.Delivery == config.Classic
	switch {
	case stated > 0 && granted(stated) < stated:
		d.add(warning, "buffers", raiseBuffers(stated),
			"%s asks for a receive buffer of %d bytes, and the system grants %d", t.Name, stated, granted(stated))
	case classic && stated > 0 && stated < t.SampleMaxSize:
		d.add(warning, "buffers", "raise its <inSocketBufferSize>, or leave that out",
			"the receive buffer of %s, %d bytes, cannot hold a sample of its sampleMaxSize, %d", t.Name, stated, t.SampleMaxSize)
	case classic && granted(t.SampleMaxSize) < t.SampleMaxSize:
		d.add(warning, "buffers", raiseBuffers(2*t.SampleMaxSize),
			"a receive buffer of %d bytes cannot hold a sample of the sampleMaxSize of %s, %d", granted(t.SampleMaxSize), t.Name, t.SampleMaxSize)
	}
}

func raiseBuffers(size int) string {
	if runtime.GOOS == "linux" {
		return fmt.Sprintf("sysctl -w net.core.rmem_max=%d", size)
	}
	return fmt.Sprintf("sysctl -w kern.ipc.maxsockbuf=%d", 2*size)
}
