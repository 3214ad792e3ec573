package transport

import (
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

func TestLocalInterfaceForms(t *testing.T) {
	link := func(name, addr string, flags net.Flags) Interface {
		return Interface{Name: name, Addr: netip.MustParsePrefix(addr), Flags: flags}
	}
	host := []Interface{
		link("lo", "127.0.0.1/8", net.FlagUp), link("eth0", "10.1.0.5/24", 0),
		link("eth1", "10.1.1.5/24", net.FlagUp), link("eth2", "10.1.2.5/24", net.FlagUp),
	}
	for text, want := range map[string]string{
		"127.0.0.1":            "lo 127.0.0.1/8",
		"127.0.1.1":            "lo 127.0.1.1/8",
		"127.0.0.0/8":          "lo 127.0.0.1/8",
		"localhost":            "lo 127.0.0.1/8",
		"10.1.0.5":             "eth0 10.1.0.5/24 (down)",
		"10.1.0.0/16":          "eth1 10.1.1.5/24",
		"10.1.0.0/255.255.0.0": "eth1 10.1.1.5/24",
		"10.1.2.5/16":          "eth2 10.1.2.5/24",
		"0.0.0.0/0":            "eth1 10.1.1.5/24",
	} {
		s, err := newSelector(text, netip.Addr{})
		check(t, err)
		if got, err := s.choose(host); err != nil || got.String() != want {
			t.Errorf("%s: got %v, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"10.1.0.0/33", "10.1.0.0/255.0.255.0", "10.1.0.0/", "::1/128", "::1"} {
		_, err := ChooseInterface(text, netip.Addr{})
		wantError(t, err, text, "127.0.0.1")
	}
}

func TestResolve(t *testing.T) {
	for _, host := range []string{"127.0.0.1", "localhost"} {
		if got, err := Resolve(host, 80); err != nil || got != at("127.0.0.1:80") {
			t.Errorf("%s: got %v, %v", host, got, err)
		}
	}
	_, err := Resolve("127.0.0.1", 65536)
	wantError(t, err, "65536")
	_, err = Resolve("::1", 1)
	wantError(t, err, "IPv4")
}

func TestPauseLastsAtLeastAsAsked(t *testing.T) {
	test := func(t *testing.T) {
		for _, d := range []time.Duration{-time.Second, 0, 50 * time.Microsecond, 2500 * time.Microsecond} {
			start := time.Now()
			if Pause(d); time.Since(start) < d {
				t.Errorf("Pause(%v) took %v", d, time.Since(start))
			}
		}
	}
	test(t)
	synctest.Test(t, test)
}
