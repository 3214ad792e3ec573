package swarm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

const (
	loopback   = "127.0.0.1"
	originPort = "7013"
)

// Command returns the command and its subcommands.
func Command() *cobra.Command {
	root := &cobra.Command{Use: "opsswarm", Short: "Spread files and live streams to many nodes, which fetch from one another"}
	root.AddCommand(demoCommand(), trackerCommand(), serveCommand(), sourceCommand(), keyCommand(), cacheCommand(), getCommand())
	return root
}

// network holds the flags that say where a command listens and finds the tracker.
type network struct {
	cli.Domain
	listen, tracker string
}

func (n *network) addPeerFlags(cmd *cobra.Command, port string) {
	n.AddFlags(cmd)
	cmd.Flags().StringVar(&n.listen, "listen", "", "the `address` on which to serve blocks (default: the domain's localInterface, port "+port+")")
	cmd.Flags().StringVar(&n.tracker, "tracker", "", "the tracker's `address`, to ask it by udp and not by multicast")
}

// splitAddress reads "host:port", "host", ":port" or "port".
func splitAddress(text string) (host, port string) {
	if host, port, err := net.SplitHostPort(text); err == nil {
		return host, port
	} else if strings.Trim(text, "0123456789") == "" {
		return "", text
	}
	return text, ""
}

// complete gives an address the parts that it lacks.
func complete(text, defaultHost, defaultPort string) string {
	host, port := splitAddress(text)
	return net.JoinHostPort(cmp.Or(host, defaultHost), cmp.Or(port, defaultPort))
}

// domain returns the file's domain, or the built-in one if no file was named and
// there is none. A host in --listen replaces its localInterface.
func (n *network) domain(cmd *cobra.Command) (*config.Domain, error) {
	d := tracker.DefaultDomain()
	file, err := config.Load(n.Config)
	if err == nil {
		d, err = file.Domain(n.ID)
	} else if errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("config") && n.ID == "" {
		err = nil
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(d.Topics, func(t *config.Topic) bool { return t.Name == tracker.ReplyTopic }) {
		return nil, fmt.Errorf("%s lacks the tracker's topics: copy %s, %s and %s from Opscast's own ops_config.xml",
			n.Config, tracker.RequestTopic, tracker.ReplyTopic, tracker.UDPRequestTopic)
	}
	if slices.ContainsFunc(d.Topics, keyed) {
		return nil, fmt.Errorf("%s gives the tracker's topics a keyFile, but opsswarm cannot encrypt: it needs a domain without one, on a network that you trust", n.Config)
	}
	if host, _ := splitAddress(n.listen); host != "" {
		d.LocalInterface = host
		for _, t := range d.Topics {
			t.LocalInterface = host
		}
	}
	return d, nil
}

// keyed reports whether t is one of the tracker's topics, and has a key.
func keyed(t *config.Topic) bool {
	return t.KeyFile != "" && slices.Contains([]string{tracker.RequestTopic, tracker.ReplyTopic, tracker.UDPRequestTopic}, t.Name)
}

// udpAddress completes an address of the tracker from its udp topic.
func udpAddress(d *config.Domain, text string) (string, error) {
	topic, err := d.Topic(tracker.UDPRequestTopic)
	if err != nil {
		return "", err
	}
	return complete(text, topic.Address, fmt.Sprint(topic.Port)), nil
}

func join(cmd *cobra.Command, d *config.Domain) (*ops.Participant, error) {
	return ops.JoinDomain(d, &ops.Options{ID: cmd.CommandPath(), Logger: cli.Logger(cmd)})
}

// run calls body with a listening host and a way to the tracker.
func (n *network) run(cmd *cobra.Command, role swarmmsg.GreetingRole, port string, body func(*exchange.Host, tracker.Contact) error) error {
	d, err := n.domain(cmd)
	if err != nil {
		return err
	}
	var contact tracker.Contact
	if n.tracker != "" {
		if contact.Address, err = udpAddress(d, n.tracker); err != nil {
			return err
		}
	}
	local, err := localAddress(d.LocalInterface)
	if err != nil {
		return err
	}
	host, err := exchange.Listen(complete(n.listen, local, port), role, cli.Logger(cmd))
	if err != nil {
		return err
	}
	defer host.Close()
	if remote, err := resolve(contact.Address); err == nil && !remote.Addr().IsLoopback() && host.Addr().Addr().IsLoopback() {
		return errors.New("the tracker is not on loopback, so its other peers could not reach this one: add --listen 0.0.0.0, or an address of this machine")
	}
	if contact.Participant, err = join(cmd, d); err != nil {
		return err
	}
	defer contact.Participant.Close()
	return body(host, contact)
}

// localAddress returns the host to listen on for a domain's localInterface.
func localAddress(localInterface string) (string, error) {
	base, mask, isSubnet := strings.Cut(localInterface, "/")
	if !isSubnet {
		return localInterface, nil
	}
	subnet := &net.IPNet{IP: net.ParseIP(base), Mask: net.IPMask(net.ParseIP(mask).To4())}
	if _, parsed, err := net.ParseCIDR(localInterface); err == nil {
		subnet = parsed
	}
	addrs, err := net.InterfaceAddrs()
	for _, addr := range addrs {
		if own, ok := addr.(*net.IPNet); ok && subnet.Contains(own.IP) {
			return own.IP.String(), nil
		}
	}
	return "", cmp.Or(err, fmt.Errorf("this machine has no address in the localInterface %s", localInterface))
}

// parseAll parses the values of a flag.
func parseAll[T any](flag string, texts []string, parse func(string) (T, error)) (values []T, err error) {
	for _, text := range texts {
		value, err := parse(strings.TrimSpace(text))
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", flag, err)
		}
		values = append(values, value)
	}
	return values, nil
}
