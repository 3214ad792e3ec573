// Package bridge joins a broker to another, in both directions.
package bridge

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/opscast/opscast/services/mqtt/internal/dial"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

// Class is a name that a message's Path may hold to keep it from every bridge.
const Class = "bridge"

// Config is the settings of a Bridge.
type Config struct {
	Name string `toml:"name" json:"name"`
	dial.Server
	// Protocol is "5", the default, or "3.1.1".
	Protocol string `toml:"protocol" json:"protocol,omitempty"`
	ClientID string `toml:"client_id" json:"client_id,omitempty"`
	User     string `toml:"user" json:"user,omitempty"`
	Password string `toml:"password" json:"password,omitempty"`
	Out      Routes `toml:"out" json:"out,omitempty"`
	In       Routes `toml:"in" json:"in,omitempty"`
}

// A Route passes the topics that fit a filter. It takes Strip off their start, and puts Prefix there.
type Route struct {
	Topic  string `toml:"topic" json:"topic"`
	Strip  string `toml:"strip" json:"strip,omitempty"`
	Prefix string `toml:"prefix" json:"prefix,omitempty"`
}

// Routes are tried in order.
type Routes []Route

func (r Route) rename(name string) string { return r.Prefix + strings.TrimPrefix(name, r.Strip) }

func (rs Routes) rename(name string) (string, bool) {
	for _, r := range rs {
		if topic.Covers(r.Topic, name) {
			return r.rename(name), true
		}
	}
	return "", false
}

func (rs Routes) filters() (filters []string) {
	for _, r := range rs {
		filters = append(filters, r.Topic)
	}
	return filters
}

func (r Route) check() error {
	if err := topic.CheckFilter(r.Topic); err != nil {
		return err
	}
	if !strings.HasPrefix(r.Topic, r.Strip) || strings.ContainsAny(r.Strip+r.Prefix, "+#") {
		return errors.New("strip must be the start of topic, and neither it nor prefix may hold + or #")
	}
	return topic.CheckFilter(r.rename(r.Topic))
}

const (
	legacy    = "3.1.1"
	maxRoutes = 1000
)

func (c Config) check() error {
	if c.Protocol != "" && c.Protocol != "5" && c.Protocol != "5.0" && c.Protocol != legacy {
		return fmt.Errorf("protocol is %q; use \"5\" or \"3.1.1\"", c.Protocol)
	}
	if n := len(c.In) + len(c.Out); n == 0 || n > maxRoutes {
		return fmt.Errorf("it needs from 1 to %d topics, under in and out", maxRoutes)
	}
	for _, r := range slices.Concat(c.Out, c.In) {
		if err := r.check(); err != nil {
			return fmt.Errorf("topic %q: %w", r.Topic, err)
		}
	}
	for _, out := range c.Out {
		for _, in := range c.In {
			if c.Protocol == legacy && topic.Overlap(out.rename(out.Topic), in.Topic) {
				return fmt.Errorf("what goes out as %s would come back by %s; keep them apart, or use protocol 5", out.rename(out.Topic), in.Topic)
			}
		}
	}
	return c.Check()
}
