package api

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

type publication struct {
	Topic    string     `json:"topic"`
	Topics   string     `json:"topics"` // with commas between them
	ClientID string     `json:"clientid"`
	Payload  *string    `json:"payload"`
	Encoding string     `json:"encoding"`
	QoS      byte       `json:"qos"`
	Retain   bool       `json:"retain"`
	Props    properties `json:"properties"`
}

// maxPublications bounds the messages of one request.
const maxPublications = 1000

func (s *server) publishOne(r *http.Request) (*struct{}, error) {
	p, err := decode[publication](r)
	if err != nil {
		return nil, err
	}
	return nil, s.publish(p)
}

func (s *server) publishBatch(r *http.Request) (*struct{}, error) {
	batch, err := decode[[]publication](r)
	if err != nil {
		return nil, err
	}
	return nil, s.publish(batch...)
}

func (s *server) publish(batch ...publication) error {
	var messages []*engine.Message
	for _, p := range batch {
		more, err := p.messages()
		if messages = append(messages, more...); err != nil {
			return err
		} else if len(messages) > maxPublications {
			return fmt.Errorf("a request publishes at most %d messages", maxPublications)
		}
	}
	return s.broker.Publish(messages...)
}

func (p publication) messages() (messages []*engine.Message, err error) {
	var payload []byte
	if p.Payload != nil {
		payload = []byte(*p.Payload)
	}
	switch {
	case p.QoS > 2 || p.Topic+p.Topics == "":
		return nil, errors.New("a message needs topic or topics, and a qos of 0, 1 or 2")
	case p.Retain && p.Payload == nil:
		return nil, errors.New(`a retained message needs a payload; "" removes the one that is there`)
	case p.Encoding == "base64":
		if payload, err = base64.StdEncoding.DecodeString(string(payload)); err != nil {
			return nil, fmt.Errorf("payload: %w", err)
		}
	case p.Encoding != "" && p.Encoding != "plain":
		return nil, errors.New("encoding must be plain or base64")
	}
	common := engine.Message{Payload: payload, QoS: p.QoS, Retain: p.Retain, From: engine.Client{ID: p.ClientID}}
	if common.Props, err = p.Props.list(); err != nil {
		return nil, fmt.Errorf("properties: %w", err)
	}
	if p.Props.Expiry > 0 {
		common.Expires = time.Now().Add(time.Duration(p.Props.Expiry) * time.Second)
	}
	var names []string
	if p.Topics != "" {
		names = strings.SplitN(p.Topics, ",", maxPublications+1)
	}
	if p.Topic != "" && !slices.Contains(names, p.Topic) {
		names = append(names, p.Topic)
	}
	for _, name := range names {
		if err := topic.CheckName(name); err != nil {
			return nil, fmt.Errorf("topic %q: %w", name, err)
		}
		common.Topic = name
		messages = append(messages, new(common))
	}
	return messages, nil
}

// properties are those of a version 5 message.
type properties struct {
	Format          uint32                     `json:"payload_format_indicator"`
	Expiry          uint32                     `json:"message_expiry_interval"`
	ResponseTopic   string                     `json:"response_topic"`
	CorrelationData string                     `json:"correlation_data"`
	ContentType     string                     `json:"content_type"`
	User            map[string]json.RawMessage `json:"user_properties"`
}

func (p properties) list() (list packet.Properties, err error) {
	switch {
	case p.Format > 1:
		return nil, errors.New("payload_format_indicator must be 0 or 1")
	case p.ResponseTopic != "" && topic.CheckName(p.ResponseTopic) != nil:
		return nil, errors.New("response_topic is no topic name")
	}
	list = slices.DeleteFunc(packet.Properties{
		{ID: packet.PayloadFormat, Number: p.Format}, {ID: packet.ResponseTopic, Text: p.ResponseTopic},
		{ID: packet.CorrelationData, Text: p.CorrelationData}, {ID: packet.ContentType, Text: p.ContentType},
	}, func(p packet.Property) bool { return p.Number == 0 && p.Text == "" })
	for _, name := range slices.Sorted(maps.Keys(p.User)) {
		list = append(list, packet.Property{ID: packet.UserProperty, Name: name, Text: gjson.ParseBytes(p.User[name]).String()})
	}
	if slices.ContainsFunc(list, func(p packet.Property) bool { return !packet.ValidText(p.Name) || !packet.ValidText(p.Text) }) {
		return nil, errors.New("a text has 64 KiB or more, or holds a zero")
	}
	return list, nil
}
