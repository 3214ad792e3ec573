package transport

import (
	"context"
	"fmt"
	"math"
	"net"
	"net/netip"
	"time"
)

const lookupTimeout = 5 * time.Second

// Resolve turns an IPv4 address or a host name, and a port, into an address.
func Resolve(host string, port int) (netip.AddrPort, error) {
	if port < 0 || port > math.MaxUint16 {
		return netip.AddrPort{}, fmt.Errorf("port %d is not between 0 and 65535", port)
	}
	addrs, err := lookup(host)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(addrs[0], uint16(port)), nil
}

// lookup returns the IPv4 addresses of host, of which there is at least one.
func lookup(host string) ([]netip.Addr, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
	if err != nil {
		return nil, fmt.Errorf("%q is neither an IPv4 address nor the name of one: %w", host, err)
	}
	for i, a := range addrs {
		addrs[i] = a.Unmap()
	}
	return addrs, nil
}
