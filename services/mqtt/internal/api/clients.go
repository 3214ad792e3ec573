package api

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

type client struct {
	ID          string    `json:"client_id"`
	User        string    `json:"username"`
	State       string    `json:"conn_state"`
	Address     string    `json:"address,omitempty"`
	Protocol    string    `json:"proto_name"`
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

// list returns a page of the items that a request selects, by client id.
// It takes the engine for one session at a time, so that clients do not wait.
func list[T any](s *server, r *http.Request, by fields[T], items func(engine.SessionInfo) []T) ([]T, error) {
	skip, limit, err := page(r)
	if err != nil {
		return nil, err
	}
	unwanted, err := by.unwanted(r)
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
		more := slices.DeleteFunc(items(info), unwanted)
		skipped := min(skip, len(more))
		if found, skip = append(found, more[skipped:]...), skip-skipped; len(found) >= limit {
			return found[:limit], nil
		}
	}
	return found, nil
}

func (s *server) clients(r *http.Request) ([]client, error) {
	by := fields[client]{
		"clientid":    func(c client) string { return c.ID },
		"username":    func(c client) string { return c.User },
		"conn_state":  func(c client) string { return c.State },
		"clean_start": func(c client) string { return fmt.Sprint(c.CleanStart) },
		"proto_name":  func(c client) string { return c.Protocol },
		"proto_ver":   func(c client) string { return fmt.Sprint(c.Version) },
	}
	return list(s, r, by, func(info engine.SessionInfo) []client {
		c := client{ID: info.ID, User: info.User, State: "disconnected", Protocol: "MQTT", Expiry: info.Expiry,
			Queued: info.Queued, Inflight: info.Inflight, Dropped: info.Dropped}
		if conn := info.Connection; conn != nil {
			c.State, c.Address, c.Version, c.KeepAlive = "connected", conn.Address, byte(conn.Version), conn.KeepAlive
			c.CleanStart, c.ConnectedAt = conn.CleanStart, conn.Since
		}
		return []client{c}
	})
}

func (s *server) subscriptions(r *http.Request) ([]subscription, error) {
	by := fields[subscription]{
		"clientid": func(sub subscription) string { return sub.ClientID },
		"topic":    func(sub subscription) string { return sub.Topic },
		"qos":      func(sub subscription) string { return fmt.Sprint(sub.QoS) },
		"share": func(sub subscription) string {
			group, _, _ := topic.ParseSubscription(sub.Topic)
			return group
		},
	}
	return list(s, r, by, func(info engine.SessionInfo) (all []subscription) {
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
