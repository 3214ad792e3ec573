package rig_test

import (
	"fmt"
	"math/rand/v2"
	"syscall"

	"github.com/opscast/opscast/internal/netns"
)

// A fault does some harm, and returns what undoes it.
type fault struct {
	name string
	// quiet says that no command is given meanwhile, because it hits a program that
	// is held to getting every one.
	quiet bool
	begin func() (mend func())
}

func (s *site) faults(dice *rand.Rand) (list []fault) {
	for i, host := range s.lan()[:3] {
		name := []string{"car", "van", "desk"}[i]
		list = append(list,
			fault{name: "loss at " + name, begin: func() func() {
				host.Loss([]float64{5, 10, 30}[dice.IntN(3)])
				return func() { host.Loss(usualLoss) }
			}},
			fault{name: "partition of " + name, begin: func() func() { return s.partition(i) }},
			fault{name: "link down at " + name, begin: func() func() { return linkDown(host, "eth0") }},
		)
	}
	list = append(list, fault{name: "link down to the depot", begin: func() func() { return linkDown(s.depot, "wan") }})
	for _, p := range s.all {
		if p == s.far || p == s.client {
			continue
		}
		list = append(list, fault{name: "SIGSTOP of " + p.name, quiet: p.host == s.gate, begin: func() func() {
			p.signal(syscall.SIGSTOP)
			return func() { p.signal(syscall.SIGCONT) }
		}})
	}
	for _, p := range []*process{s.vehicles["van"], s.vehicles["van"], s.latecomer, s.link, s.link} {
		list = append(list, fault{name: "SIGKILL of " + p.name, begin: func() func() {
			p.kill()
			return p.start
		}})
	}
	return list
}

func linkDown(host *netns.Namespace, name string) (mend func()) {
	host.IP("link set " + name + " down")
	return func() { host.IP("link set " + name + " up") }
}

// partition cuts one host off, with no sign of it but silence.
func (s *site) partition(alone int) (mend func()) {
	for i, host := range s.lan() {
		from := lanAddress(alone)
		if i == alone {
			from = "!= " + from
		}
		host.Nft(fmt.Sprintf("add table ip cut; add chain ip cut in { type filter hook prerouting priority -500; }; add rule ip cut in iifname eth0 ip saddr %s drop", from))
	}
	return func() {
		for _, host := range s.lan() {
			host.Nft("delete table ip cut")
		}
	}
}
