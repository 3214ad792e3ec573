package crawl

import (
	"net/netip"

	"github.com/opscast/opscast/services/dht/internal/krpc"
)

// A realm is a class of addresses. A crawler follows replies only within its own, so
// that strangers cannot aim it at a private network, and a private DHT stays private.
type realm int

const (
	nowhere realm = iota
	loopback
	private
	public
)

// special holds the unicast ranges of RFC 6890 that netip does not tell from public ones.
var special = [...]struct {
	netip.Prefix
	realm
}{
	{netip.MustParsePrefix("0.0.0.0/8"), nowhere},
	{netip.MustParsePrefix("100.64.0.0/10"), private},
	{netip.MustParsePrefix("192.0.0.0/24"), nowhere},
	{netip.MustParsePrefix("192.0.2.0/24"), private},
	{netip.MustParsePrefix("192.88.99.0/24"), nowhere},
	{netip.MustParsePrefix("198.18.0.0/15"), private},
	{netip.MustParsePrefix("198.51.100.0/24"), private},
	{netip.MustParsePrefix("203.0.113.0/24"), private},
	{netip.MustParsePrefix("240.0.0.0/4"), nowhere},
}

func realmOf(addr krpc.Addr) realm {
	ip := addr.IP()
	switch {
	case addr.Port() == 0:
		return nowhere
	case ip.IsLoopback():
		return loopback
	case ip.IsPrivate():
		return private
	case !ip.IsGlobalUnicast():
		return nowhere
	}
	for i := range special {
		if special[i].Contains(ip) {
			return special[i].realm
		}
	}
	return public
}

// widestRealm is the realm of a crawler with these bootstrap nodes.
func widestRealm(bootstrap []krpc.Addr) (widest realm) {
	for _, addr := range bootstrap {
		widest = max(widest, realmOf(addr))
	}
	return widest
}

// counts reports whether a peer may be real. Peers are never contacted.
func (r realm) counts(peer krpc.Addr) bool {
	of := realmOf(peer)
	return of == public || of != nowhere && r != public
}

// host is what a lookup asks only once. In public that is a whole IP address, or one
// reply could turn a lookup on all the ports of a victim.
func (r realm) host(addr krpc.Addr) krpc.Addr {
	if r == public {
		return addr &^ 0xffff
	}
	return addr
}
