package crawl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/opscast/opscast/services/dht/internal/krpc"
)

// resolve finds the bootstrap nodes. A name that is gone is only logged, if others remain.
func resolve(ctx context.Context, names []string, log *slog.Logger) ([]krpc.Addr, error) {
	var addrs []krpc.Addr
	for _, name := range names {
		host, portText, _ := net.SplitHostPort(strings.TrimSpace(name)) // a fault leaves no port
		port, err := strconv.ParseUint(portText, 10, 16)
		if err != nil || port == 0 || host == "" {
			return nil, fmt.Errorf("bootstrap node %q is not host:port", name)
		}
		ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip4", host)
		if err != nil {
			log.Warn("bootstrap node has no IPv4 address", "node", name, "error", err)
		}
		for _, ip := range ips {
			addr := krpc.AddrFrom(netip.AddrPortFrom(ip, uint16(port)))
			if realmOf(addr) == nowhere {
				return nil, fmt.Errorf("bootstrap node %q: no DHT node can be at %s", name, addr.IP())
			}
			addrs = append(addrs, addr)
		}
	}
	if len(addrs) == 0 {
		return nil, errors.New("there is no bootstrap node to start from")
	}
	slices.Sort(addrs)
	return slices.Compact(addrs), nil
}
