package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/opscast/opscast/services/broker/internal/access"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// handshakeSeconds allows for a distant or busy peer.
const handshakeSeconds = 10

func (c *Config) options() (*server.Options, error) {
	host, port, err := c.listener("--listen", c.Listen)
	switch {
	case err != nil:
		return nil, err
	case c.MaxStore != 0 && c.MaxStore < minStore:
		return nil, errors.New("--max-store must be at least 1 MiB")
	case c.TLS != nil && len(c.TLS.Certificates) == 0:
		return nil, errors.New("a broker with TLS needs --tls-cert and --tls-key")
	}
	o := &server.Options{
		Host: host, Port: cmp.Or(port, server.RANDOM_PORT), NoSigs: true,
		JetStream: true, StoreDir: c.Data, SyncAlways: true, DisableJetStreamBanner: true,
		Username: c.User, Password: c.Password, AuthTimeout: handshakeSeconds,
		TLSConfig: c.TLS.Clone(), TLSTimeout: handshakeSeconds,
	}
	if c.Cluster == "" && len(c.Peers) == 0 && c.ClusterName == "" {
		return o, nil
	}
	return o, c.join(o)
}

func split(flag, addr string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(strings.TrimSpace(addr))
	number, badPort := strconv.ParseUint(digits, 10, 16)
	if err != nil || badPort != nil {
		return "", 0, fmt.Errorf("%s: %q is not HOST:PORT", flag, addr)
	}
	return cmp.Or(strings.ToLower(host), "127.0.0.1"), int(number), nil
}

// listener parses an address, and refuses to expose it unprotected.
func (c *Config) listener(flag, addr string) (host string, port int, err error) {
	switch host, port, err = split(flag, addr); {
	case err != nil || access.IsLoopback(host):
	case c.User == "" || c.Password == "":
		err = fmt.Errorf("%s %s reaches beyond loopback, which needs --credentials", flag, addr)
	case c.TLS == nil && !c.Plain:
		err = fmt.Errorf("%s %s reaches beyond loopback, which needs --tls-cert and --tls-key, or --plain on a network that you trust", flag, addr)
	}
	return host, port, err
}

// join adds the cluster. The server takes its first majority from the length of
// its own list, so brokers with partial lists can elect two leaders. Naming the
// cluster after the list keeps those with different lists from ever meeting.
func (c *Config) join(o *server.Options) error {
	if c.Cluster == "" || len(c.Peers) == 0 {
		return errors.New("a cluster needs both --cluster, this broker's address for its peers, and --peers, that of every broker")
	}
	host, port, err := c.listener("--cluster", c.Cluster)
	if err != nil {
		return err
	}
	var peers []string
	for _, peer := range c.Peers {
		host, port, err := c.listener("--peers", peer)
		if err != nil {
			return err
		}
		peers = append(peers, net.JoinHostPort(host, strconv.Itoa(port)))
	}
	slices.Sort(peers)
	self := net.JoinHostPort(host, strconv.Itoa(port))
	if peers = slices.Compact(peers); len(peers) < store.Replicas || !slices.Contains(peers, self) {
		return fmt.Errorf("--peers must list every broker of the cluster, at least %d, with this one as %s", store.Replicas, self)
	}
	for _, peer := range peers {
		route := &url.URL{Scheme: "nats", Host: peer}
		if c.User != "" {
			route.User = url.UserPassword(c.User, c.Password)
		}
		o.Routes = append(o.Routes, route)
	}
	o.ServerName = "opsbroker-" + strings.NewReplacer(".", "-", ":", "-", "[", "", "]", "").Replace(self)
	o.Cluster = server.ClusterOpts{
		Name: cmp.Or(c.ClusterName, "opsbroker-"+store.Token(strings.Join(peers, ","))[:8]), Host: host, Port: port,
		Username: c.User, Password: c.Password, AuthTimeout: handshakeSeconds,
		TLSConfig: c.TLS.Clone(), TLSTimeout: handshakeSeconds, PingInterval: 5 * time.Second,
	}
	return nil
}
