package doctor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

const (
	tripTries = 20
	tripWait  = 100 * time.Millisecond
	// maxTrips bounds the time taken by a domain with a group for every topic.
	maxTrips = 16
)

var errNoEcho = errors.New("a test sample did not come back")

// checkRoundTrips sends a sample to itself for each way in which topics travel.
func (d *doctor) checkRoundTrips() {
	tried := make(map[string]bool)
	for _, t := range d.topics {
		way := string(t.Transport)
		if t.Transport == config.Multicast {
			way += " " + t.Address
		}
		if way += " on " + d.links[t].Name; tried[way] || len(tried) == maxTrips {
			continue
		}
		tried[way] = true
		switch took, err := d.roundTrip(t); {
		case errors.Is(err, errNoEcho):
			d.add(fault, "round trip", "let it through this host's firewall", "%s: %v", way, err)
		case err != nil:
			d.add(fault, "round trip", "check this host's firewall and routes", "%s: %v", way, err)
		default:
			d.add(ok, "round trip", "", "%s, within this host: %v", way, took.Round(time.Microsecond))
		}
	}
}

// roundTrip uses a domain and a port of its own, since stock receivers do not
// take kindly to strangers, and a timeToLive that keeps it on this host.
func (d *doctor) roundTrip(like *config.Topic) (time.Duration, error) {
	local := d.links[like].Addr.Addr()
	port, err := freePort(like.Transport, local)
	if err != nil {
		return 0, err
	}
	domain := config.NewDomain("doctor", d.domain.Address)
	domain.MetadataPort, domain.TimeToLive, domain.LocalInterface = 0, 0, local.String()
	t := domain.AddTopic("doctor-"+rand.Text(), "doctor.Probe", port)
	if t.Transport, t.Address = like.Transport, local.String(); like.Transport == config.Multicast {
		t.Address = like.Address
	}
	p, err := d.join(domain)
	if err != nil {
		return 0, err
	}
	defer func() { _ = p.Close() }() // the outcome is known by then
	pub, err := ops.NewPublisher[*codec.Raw](p, t.Name, nil)
	if err != nil {
		return 0, errors.Unwrap(err)
	}
	sub, err := ops.NewSubscriber[*codec.Raw](p, t.Name, nil)
	if err != nil {
		return 0, errors.Unwrap(err)
	}
	return bounce(d.cmd.Context(), pub, sub)
}

func bounce(ctx context.Context, pub *ops.Publisher[*codec.Raw], sub *ops.Subscriber[*codec.Raw]) (time.Duration, error) {
	probe := &codec.Raw{Header: codec.Header{TypeString: "doctor.Probe "}, Data: codec.AppendString(nil, "")}
	for range tripTries {
		start := time.Now()
		if err := pub.Write(ctx, probe); err != nil {
			return 0, fmt.Errorf("a test sample could not be sent: %w", err)
		}
		wait, cancel := context.WithTimeout(ctx, tripWait)
		_, err := sub.Next(wait)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			return time.Since(start), err
		}
	}
	return 0, errNoEcho
}

func freePort(kind config.Transport, local netip.Addr) (int, error) {
	unbound := netip.AddrPortFrom(local, 0)
	if kind == config.TCP {
		l, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(unbound))
		if err != nil {
			return 0, err
		}
		return int(netip.MustParseAddrPort(l.Addr().String()).Port()), l.Close()
	}
	conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(unbound))
	if err != nil {
		return 0, err
	}
	return int(netip.MustParseAddrPort(conn.LocalAddr().String()).Port()), conn.Close()
}
