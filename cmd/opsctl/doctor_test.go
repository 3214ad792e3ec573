package main

import (
	"regexp"
	"testing"

	"github.com/opscast/opscast/internal/netns"
)

// Faults of the host need a network of their own. testdata/doctor.txtar has those of peers.
func TestDoctorNamesFaultsOfTheHost(t *testing.T) {
	for name, c := range map[string]struct {
		plant func(*netns.Namespace)
		want  string
		fails bool
	}{
		"nothing":   {func(*netns.Namespace) {}, `(?s)ok +mtu .*ok +round trip +multicast 239.1.1.1 on eth0.*found no fault`, false},
		"address":   {func(ns *netns.Namespace) { ns.IP("addr flush eth0") }, `FAIL +interface +no interface matches "10.9.0.0/24".*\n +cure: set <localInterface>`, true},
		"down":      {func(ns *netns.Namespace) { ns.IP("link set eth0 down") }, `FAIL +interface +eth0 10.9.0.1/24 is down`, true},
		"multicast": {func(ns *netns.Namespace) { ns.IP("link set eth0 multicast off") }, `FAIL +interface +eth0 has multicast off`, true},
		"mtu":       {func(ns *netns.Namespace) { ns.IP("link set eth0 mtu 600") }, `warn +mtu +eth0 has an MTU of 600.*\n +cure: .*mtu 1500`, false},
		"offload":   {func(ns *netns.Namespace) { ns.Offload("eth0", false) }, `warn +offload +eth0 .*\n +cure: ethtool -K eth0`, false},
		"firewall":  {func(ns *netns.Namespace) { ns.Loss(100) }, `FAIL +round trip +multicast 239.1.1.1 on eth0.*\n +cure: .*firewall`, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			netns.Run(t, func(here *netns.Namespace) {
				netns.Veth(here, "eth0", "10.9.0.1/24", netns.New(t), "eth0", "10.9.0.2/24")
				c.plant(here)
				config := configFlag(t, "domainAddress=239.1.1.1 localInterface=10.9.0.0/24", "name=T dataType=kit.Shape port=7000")
				said, err := opsctl(t, "doctor", config, "--listen=100ms").CombinedOutput()
				if !regexp.MustCompile(c.want).Match(said) || c.fails != (err != nil) {
					t.Errorf("%v:\n%s", err, said)
				}
			})
		})
	}
}
