// Package webhook posts a broker's events to HTTP servers.
package webhook

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

const (
	timeout = 10 * time.Second
	// maxFailures is how often a server may answer one event with 500 or the like.
	maxFailures = 8
)

// Config is the settings of a Hook.
type Config struct {
	Name string `toml:"name"`
	URL  string `toml:"url"`
	// Events holds any of connect, disconnect and publish.
	Events []string `toml:"events"`
	// Topics are the filters for publish. The default is #.
	Topics  []string          `toml:"topics"`
	Headers map[string]string `toml:"headers"`
}

// A Hook posts events to one URL, one at a time and in order.
type Hook struct {
	config  Config
	filters []string
	client  http.Client
	broker.Task
}

// New checks a configuration.
func New(config Config) (*Hook, error) {
	if u, err := url.Parse(config.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("url must start with http:// or https://")
	}
	for name, value := range config.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, fmt.Errorf("header %q is not valid HTTP", name)
		}
	}
	filters, err := config.filters()
	return &Hook{config: config, filters: filters, client: http.Client{
		Timeout: timeout, Transport: http.DefaultTransport.(*http.Transport).Clone(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, err
}

func (c Config) filters() (filters []string, err error) {
	if len(c.Events) == 0 || len(c.Topics) > 0 && !slices.Contains(c.Events, "publish") {
		return nil, errors.New("it needs events, with publish among them if it has topics")
	}
	for _, event := range c.Events {
		switch {
		case event == "connect":
			filters = append(filters, engine.ConnectedTopic)
		case event == "disconnect":
			filters = append(filters, engine.DisconnectedTopic)
		case event != "publish":
			return nil, fmt.Errorf("event %q: use connect, disconnect or publish", event)
		case len(c.Topics) == 0:
			filters = append(filters, "#")
		}
	}
	for _, filter := range c.Topics {
		if err := topic.CheckFilter(filter); err != nil {
			return nil, fmt.Errorf("topic %q: %w", filter, err)
		}
	}
	return append(filters, c.Topics...), nil
}

// Queue describes the hook's inbox.
func (h *Hook) Queue() engine.InboxOptions {
	return engine.InboxOptions{Filters: h.filters, Store: true}
}

// Run posts events until ctx ends.
func (h *Hook) Run(ctx context.Context, task broker.Task) {
	h.Task = task
	h.Down.Store(false)
	defer h.client.CloseIdleConnections()
	_ = h.Inbox.Drain(ctx, 1, func(batch []*engine.Message) (int, error) { // it only ends with ctx
		if !h.deliver(ctx, batch[0]) {
			return 0, nil
		}
		return 1, nil
	})
}

// deliver tries until an event is taken or given up. It reports false if ctx ended first.
func (h *Hook) deliver(ctx context.Context, m *engine.Message) bool {
	var backoff broker.Backoff
	for body, failures := encode(m), 0; ; {
		status, err := h.post(ctx, body)
		away := err != nil || slices.Contains([]int{408, 429, 502, 503, 504}, status)
		if h.Down.Store(away); status/100 == 2 {
			h.Handled.Add(1)
			return true
		}
		if err == nil {
			err = fmt.Errorf("the server answered %d", status)
		}
		if !away {
			if failures++; status < 500 || failures == maxFailures {
				h.GiveUp(m, err)
				return true
			}
		}
		if ctx.Err() == nil {
			h.Warn("a post failed, and will be tried again", "error", err)
		}
		if !backoff.Wait(ctx) {
			return false
		}
	}
}

func (h *Hook) post(ctx context.Context, body []byte) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.config.URL, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range h.config.Headers {
		request.Header.Set(name, value)
	}
	response, err := h.client.Do(request)
	if err != nil {
		return 0, errors.Unwrap(err) // without the URL, which may hold a secret
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10) // so that the connection can be used again
	return response.StatusCode, nil
}

func encode(m *engine.Message) []byte {
	switch m.Topic {
	case engine.ConnectedTopic:
		return append([]byte(`{"action":"client_connected",`), m.Payload[1:]...)
	case engine.DisconnectedTopic:
		return append([]byte(`{"action":"client_disconnected",`), m.Payload[1:]...)
	}
	payload, encoding := string(m.Payload), "plain"
	if !utf8.Valid(m.Payload) {
		payload, encoding = base64.StdEncoding.EncodeToString(m.Payload), "base64"
	}
	body, _ := json.Marshal(struct { // of plain fields, so it cannot fail
		Action   string `json:"action"`
		ClientID string `json:"client_id"`
		User     string `json:"username"`
		Topic    string `json:"topic"`
		QoS      byte   `json:"qos"`
		Retain   bool   `json:"retain"`
		Payload  string `json:"payload"`
		Encoding string `json:"encoding"`
		Time     int64  `json:"ts"`
	}{"message_publish", m.From.ID, m.From.User, m.Topic, m.QoS, m.Retain, payload, encoding, m.Time.UnixMilli()})
	return body
}
