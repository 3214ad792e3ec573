package transport

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// An Interface is a network interface with one of its IPv4 addresses.
type Interface struct {
	Name  string
	Index int
	Addr  netip.Prefix
	MTU   int
	Flags net.Flags
}

// String gives the name and the address, and says if the link is down.
func (i Interface) String() string {
	if !i.up() {
		return fmt.Sprintf("%s %s (down)", i.Name, i.Addr)
	}
	return fmt.Sprintf("%s %s", i.Name, i.Addr)
}

func (i Interface) up() bool       { return i.Flags&net.FlagUp != 0 }
func (i Interface) loopback() bool { return i.Addr.Addr().IsLoopback() }

func (i Interface) maxDatagram() int {
	if i.MTU <= 0 { // Windows gives loopback no MTU
		return maxUDP
	}
	return min(i.MTU-udpOverhead, maxUDP)
}

// real reports whether i is a working link to other hosts, and not a tunnel or
// a bridge to this host's own guests, which only their names give away.
func (i Interface) real() bool {
	const wanted = net.FlagUp | net.FlagRunning | net.FlagMulticast
	if i.Flags&(wanted|net.FlagLoopback|net.FlagPointToPoint) != wanted {
		return false
	}
	virtual := []string{
		"docker", "br-", "podman", "cni", "flannel", "virbr", "lxcbr", "lxdbr", "incusbr", "vboxnet",
		"vmnet", "bridge1", "tun", "utun", "tap", "zt", "vEthernet", "VirtualBox", "VMware",
	}
	return !slices.ContainsFunc(virtual, func(prefix string) bool { return strings.HasPrefix(i.Name, prefix) })
}

// Interfaces lists this host's IPv4 addresses, the candidates for
// Options.LocalInterface.
func Interfaces() ([]Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list interfaces: %w", err)
	}
	var all []Interface
	for _, link := range links {
		addrs, err := link.Addrs()
		if err != nil {
			return nil, fmt.Errorf("list the addresses of %s: %w", link.Name, err)
		}
		for _, a := range addrs {
			if p, err := netip.ParsePrefix(a.String()); err == nil && p.Addr().Is4() {
				all = append(all, Interface{link.Name, link.Index, p, link.MTU, link.Flags})
			}
		}
	}
	return all, nil
}

// A Choice is the interface that a Conn uses.
type Choice struct {
	Interface
	// Reason says why, in words for the user.
	Reason string
}

// ChooseInterface returns the interface that a Conn with this
// Options.LocalInterface would use for group now. The zero group stands for
// unicast.
func ChooseInterface(localInterface string, group netip.Addr) (Choice, error) {
	_, choice, err := selectInterface(localInterface, group)
	return choice, err
}

func selectInterface(localInterface string, group netip.Addr) (selector, Choice, error) {
	all, err := Interfaces()
	if err != nil {
		return selector{}, Choice{}, err
	}
	s, err := newSelector(localInterface, group)
	if err != nil {
		return s, Choice{}, fmt.Errorf("localInterface %w; %s", err, candidates(all))
	}
	choice, err := s.choose(all)
	return s, choice, err
}

// A selector is a LocalInterface, parsed and looked up.
type selector struct {
	text    string
	subnets []netip.Prefix // in order of preference; none leaves it to the routing table
	group   netip.Addr
}

func automatic(localInterface string) bool {
	return localInterface == "" || localInterface == "0.0.0.0"
}

func newSelector(text string, group netip.Addr) (selector, error) {
	s := selector{text: text, group: group}
	if automatic(text) {
		if !group.IsValid() {
			// Unicast sockets go by the name that the host has where its groups are.
			s.group = netip.AddrFrom4([4]byte{239, 255, 255, 255})
		}
		return s, nil
	}
	if host, mask, ok := strings.Cut(text, "/"); ok {
		subnet, err := parseSubnet(host, mask)
		if err != nil {
			return s, fmt.Errorf("%q is not a subnet such as 10.1.0.0/16 or 10.1.0.0/255.255.0.0", text)
		}
		s.subnets = []netip.Prefix{netip.PrefixFrom(subnet.Addr(), 32), subnet}
		return s, nil
	}
	addrs, err := lookup(text)
	if err != nil {
		return s, err
	}
	for _, a := range addrs {
		s.subnets = append(s.subnets, netip.PrefixFrom(a, 32))
	}
	return s, nil
}

func parseSubnet(host, mask string) (netip.Prefix, error) {
	if m, err := netip.ParseAddr(mask); err == nil {
		if ones, bits := net.IPMask(m.AsSlice()).Size(); bits == 32 {
			mask = fmt.Sprint(ones)
		}
	}
	p, err := netip.ParsePrefix(host + "/" + mask)
	if err == nil && !p.Addr().Is4() {
		err = errors.ErrUnsupported
	}
	return p, err
}

func (s selector) choose(all []Interface) (Choice, error) {
	if len(s.subnets) == 0 {
		return s.chooseByRoute(all)
	}
	var matches []Interface
	for _, subnet := range s.subnets {
		for _, i := range all {
			if subnet.Contains(i.Addr.Addr()) {
				matches = append(matches, i)
			} else if i.loopback() && subnet.IsSingleIP() && i.Addr.Contains(subnet.Addr()) && subnet.Addr() != i.Addr.Masked().Addr() {
				// Loopback answers to its whole subnet, and host names often resolve to 127.0.1.1.
				i.Addr = netip.PrefixFrom(subnet.Addr(), i.Addr.Bits())
				matches = append(matches, i)
			}
		}
	}
	if len(matches) == 0 {
		return Choice{}, fmt.Errorf("no interface matches %q; %s", s.text, candidates(all))
	}
	best := slices.IndexFunc(matches, func(i Interface) bool { return i.up() && !i.loopback() })
	return Choice{matches[max(best, 0)], "it matches " + s.text}, nil
}

func (s selector) chooseByRoute(all []Interface) (Choice, error) {
	index, source := route(s.group)
	const routed = "the system routes multicast through it"
	for _, rule := range []struct {
		fits   func(Interface) bool
		reason string
	}{
		{func(i Interface) bool { return i.Addr.Addr() == source && (index == 0 || i.Index == index) }, routed},
		{func(i Interface) bool { return i.Index == index }, routed},
		{Interface.real, "multicast has no route, and it is the first real link that is up"},
		{Interface.loopback, "multicast has no route, and no real link is up"},
	} {
		if at := slices.IndexFunc(all, rule.fits); at >= 0 {
			return Choice{all[at], rule.reason}, nil
		}
	}
	return Choice{}, fmt.Errorf("no interface is usable, not even loopback; %s", candidates(all))
}

func candidates(all []Interface) string {
	if len(all) == 0 {
		return "this host has no IPv4 address"
	}
	names := make([]string, len(all))
	for n, i := range all {
		names[n] = i.String()
	}
	return "this host has " + strings.Join(names, ", ")
}
