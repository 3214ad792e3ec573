package api

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/opscast/opscast/services/mqtt/engine"
	"github.com/opscast/opscast/services/mqtt/topic"
)

type client struct {
	ID          string    `json:"client_id"`
	User        string    `json:"username"`
	State       string    `json:"conn_state"`
	Address     string    `json:"address,omitempty"`
	Version     byte      `json:"proto_ver,omitempty"`
	KeepAlive   uint16    `json:"keepalive"`
	CleanStart  bool      `json:"clean_start"`
	ConnectedAt time.Time `json:"connected_at,omitzero"`
	Expiry      uint32    `json:"session_expiry"`
	Queued      int       `json:"queued"`
	Inflight    int       `json:"inflight"`
	Dropped     uint64    `json:"dropped"`
}

type subscription struct {
	ClientID string `json:"clientid"`
	Topic    string `json:"topic"`
	QoS      byte   `json:"qos"`
}

// list returns a page of the items of the sessions that a request selects, by client id.
// It takes the engine for one session at a time, so that clients do not wait.
func list[T any](s *server, r *http.Request, items func(engine.SessionInfo) []T) ([]T, error) {
	skip, limit, err := page(r)
	if err != nil {
		return nil, err
	}
	only, user := r.PathValue("id"), r.PathValue("user")
	ids, found := []string{only}, []T{}
	if only == "" {
		s.broker.Do(func(e *engine.Engine) { ids = e.ClientIDs() })
		slices.Sort(ids)
	}
	for _, id := range ids {
		var info engine.SessionInfo
		var ok bool
		if s.broker.Do(func(e *engine.Engine) { info, ok = e.Session(id) }); !ok && only != "" {
			return nil, notFound("client", id)
		} else if !ok || user != "" && info.User != user {
			continue
		}
		more := items(info)
		skipped := min(skip, len(more))
		if found, skip = append(found, more[skipped:]...), skip-skipped; len(found) >= limit {
			return found[:limit], nil
		}
	}
	return found, nil
}

func (s *server) clients(r *http.Request) ([]client, error) {
	return list(s, r, func(info engine.SessionInfo) []client {
		c := client{ID: info.ID, User: info.User, State: "disconnected", Expiry: info.Expiry,
			Queued: info.Queued, Inflight: info.Inflight, Dropped: info.Dropped}
		if conn := info.Connection; conn != nil {
			c.State, c.Address, c.Version, c.KeepAlive = "connected", conn.Address, byte(conn.Version), conn.KeepAlive
			c.CleanStart, c.ConnectedAt = conn.CleanStart, conn.Since
		}
		return []client{c}
	})
}

func (s *server) subscriptions(r *http.Request) ([]subscription, error) {
	return list(s, r, func(info engine.SessionInfo) (all []subscription) {
		for _, f := range info.Subscriptions {
			all = append(all, subscription{info.ID, f.Text, f.Options.QoS()})
		}
		return all
	})
}

func (s *server) removeClient(r *http.Request) (_ *struct{}, err error) {
	s.broker.Do(func(e *engine.Engine) {
		if id := r.PathValue("id"); !e.Remove(id) {
			err = notFound("client", id)
		}
	})
	return nil, err
}

type publication struct {
	Topic    string `json:"topic"`
	Topics   string `json:"topics"` // with commas between them
	ClientID string `json:"clientid"`
	Payload  string `json:"payload"`
	Encoding string `json:"encoding"`
	QoS      byte   `json:"qos"`
	Retain   bool   `json:"retain"`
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
	payload := []byte(p.Payload)
	switch {
	case p.QoS > 2 || (p.Topic == "") == (p.Topics == ""):
		return nil, errors.New("a message needs either topic or topics, and a qos of 0, 1 or 2")
	case p.Encoding == "base64":
		if payload, err = base64.StdEncoding.DecodeString(p.Payload); err != nil {
			return nil, fmt.Errorf("payload: %w", err)
		}
	case p.Encoding != "" && p.Encoding != "plain":
		return nil, errors.New("encoding must be plain or base64")
	}
	names := []string{p.Topic}
	if p.Topics != "" {
		names = strings.SplitN(p.Topics, ",", maxPublications+1)
	}
	for _, name := range names {
		if err := topic.CheckName(name); err != nil {
			return nil, fmt.Errorf("topic %q: %w", name, err)
		}
		messages = append(messages, &engine.Message{Topic: name, Payload: payload, QoS: p.QoS, Retain: p.Retain, From: engine.Client{ID: p.ClientID}})
	}
	return messages, nil
}
