package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/dynamic"
	"github.com/opscast/opscast/services/mqtt/internal/bridge"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/text"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

const batchSize = 256

// A converter turns one topic's samples into messages and back. It is not safe for concurrent use.
type converter struct {
	*channel
	decoder        *dynamic.Decoder
	native, packer *dynamic.Encoder
	raw            codec.Raw
}

func (c *channel) newConverter() *converter {
	plan := c.g.plan
	return &converter{
		channel: c, decoder: dynamic.NewDecoder(plan.schema),
		native: dynamic.NewEncoder(codec.EncoderOptions{Format: ctlenv.Format(c.ops), OptNonVirt: plan.domain.OptNonVirt}),
		packer: dynamic.NewEncoder(codec.EncoderOptions{Format: codec.MessagePack}),
	}
}

func (c *channel) toBroker(ctx context.Context) {
	conv, samples := c.newConverter(), make([]ops.Sample[*codec.Raw], batchSize)
	for {
		n, err := c.sub.NextBatch(ctx, samples)
		if err != nil {
			return
		}
		var messages []*engine.Message
		for _, s := range samples[:n] {
			if s.Publisher == c.g.name { // subscribers got the message that it was made from
				continue
			}
			if m, err := conv.message(s); err != nil {
				c.GiveUp(m, err)
			} else {
				messages = append(messages, m)
			}
		}
		if c.Broker.Relay(messages...) != nil {
			return
		}
		c.Handled.Add(uint64(len(messages)))
	}
}

func (c *converter) message(s ops.Sample[*codec.Raw]) (*engine.Message, error) {
	m := &engine.Message{Topic: c.root, QoS: c.QoS, Retain: c.Retain, From: engine.Client{ID: c.inboxName()}, Path: []string{c.inboxName()}}
	if strings.HasPrefix(s.Publisher, namePrefix) {
		// Another gateway made it from a message, which a bridge could carry back there.
		m.Path = []string{bridge.Class, c.inboxName()}
	}
	value, err := c.decoder.Decode(s.Data)
	if err != nil {
		return m, err
	}
	if key := value.Key(); key != "" {
		m.Topic += "/" + topic.Level(key)
	}
	contentType := "application/json"
	if c.packed() {
		err = c.packer.Encode(&c.raw, value)
		m.Payload, contentType = bytes.Clone(c.raw.Data), "application/msgpack"
	} else {
		m.Payload = value.AppendJSON(nil)
	}
	m.Props = packet.Properties{{ID: packet.ContentType, Text: contentType}}
	return m, err
}

func (c *channel) toOPS(ctx context.Context) {
	conv := c.newConverter()
	_ = c.Inbox.Drain(ctx, batchSize, func(batch []*engine.Message) (int, error) { // it only ends with ctx
		for i, m := range batch {
			if clearsRetained(m) {
				continue
			}
			raw, err := conv.sample(m)
			if err == nil {
				err = c.pub.Write(ctx, raw)
			}
			switch {
			case err == nil && c.unheard():
				c.GiveUp(m, errUnheard)
			case err == nil:
				c.Handled.Add(1)
			case ctx.Err() != nil:
				return i, err
			default:
				c.GiveUp(m, err)
			}
		}
		return len(batch), nil
	})
}

// sample returns the sample for a message. It lasts until the converter's next call.
func (c *converter) sample(m *engine.Message) (*codec.Raw, error) {
	rest, ours := strings.CutPrefix(m.Topic, c.root)
	if !ours || c.pub == nil {
		return nil, errors.New("a reload has closed its topic")
	}
	level := strings.TrimPrefix(rest, "/")
	key, err := url.PathUnescape(level)
	// One spelling for each key, or access rules could be got round.
	if err != nil || topic.Level(key) != level || level == "" && m.Topic != c.root {
		return nil, errors.New("the key must be one level, in which just %, /, +, # and $ are escaped, as %25, %2F, %2B, %23 and %24")
	}
	object := text.Decode(m.Payload)
	if c.packed() && len(object) > 0 && object[0] >= 0x80 { // as a map starts, and JSON cannot
		if object, err = dynamic.AppendPackedJSON(nil, object); err != nil {
			return nil, err
		}
	}
	value, err := c.decoder.ParseJSON(cmp.Or(c.ops.DataType, "OPSObject"), object)
	if err != nil {
		return nil, err
	}
	if value.Key() != "" && value.Key() != key {
		return nil, fmt.Errorf("$key is %q, but the topic's last level makes the key %q", value.Key(), key)
	}
	if err := c.native.Encode(&c.raw, value); err != nil {
		return nil, err
	}
	if c.raw.Key = key; len(c.raw.Data) > c.ops.SampleMaxSize {
		return nil, fmt.Errorf("the sample has %d bytes, and sampleMaxSize is %d", len(c.raw.Data), c.ops.SampleMaxSize)
	}
	return &c.raw, nil
}
