package ctlenv

import (
	"context"
	"fmt"
	"time"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

// SettleTime is long enough to hear from every peer: stock OPS announces itself
// once a second.
const SettleTime = 1200 * time.Millisecond

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// PeerName tells a peer from the others. It is text from the network.
func PeerName(p *ops.Peer) string {
	if p.ID == "" || p.ID == "DEFAULT_PARTICIPANT" {
		return p.Name
	}
	return p.ID + " on " + p.Name
}

// Route says how a topic travels, such as "multicast 239.1.2.3:7000".
func Route(t *config.Topic) string {
	if t.Dynamic() || t.Transport == config.InProcess {
		return string(t.Transport)
	}
	return fmt.Sprintf("%s %s:%d", t.Transport, t.Address, t.Port)
}

// Format returns the encoding of a topic's samples.
func Format(t *config.Topic) codec.Format {
	if t.Encoding == config.EncodingMsgpack {
		return codec.MessagePack
	}
	return codec.OPS
}

// EndpointRoute is Route for what a peer announces. It is text from the network.
func EndpointRoute(e ops.Endpoint) string {
	if e.Port == 0 {
		return e.Transport
	}
	return fmt.Sprintf("%s %s:%d", e.Transport, e.Address, e.Port)
}

// Users leaves out the endpoints that only watch, and those of the protocol's own topics.
func Users(endpoints []ops.Endpoint) (users []ops.Endpoint) {
	for _, e := range endpoints {
		if !e.Passive && !IsProtocolTopic(e.Topic) {
			users = append(users, e)
		}
	}
	return users
}
