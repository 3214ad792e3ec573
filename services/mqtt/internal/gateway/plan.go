// Package gateway shows OPS topics as MQTT topics, and turns messages on those opened for it into samples.
package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

// Config is the settings of a Gateway. With no Topics there is none.
type Config struct {
	Config string   `toml:"config"`
	Domain string   `toml:"domain"`
	IDL    []string `toml:"idl"`
	// Prefix is the first levels of the MQTT topics. The default is "ops".
	Prefix string  `toml:"prefix"`
	Topics []Topic `toml:"topic"`
}

// A Topic chooses OPS topics, by a name in which * and ? are wildcards.
type Topic struct {
	Name string `toml:"name"`
	// ToMQTT is true unless it is set.
	ToMQTT   *bool `toml:"to_mqtt"`
	FromMQTT bool  `toml:"from_mqtt"`
	// Format is json, the default, or msgpack.
	Format string `toml:"format"`
	QoS    byte   `toml:"qos"`
	Retain bool   `toml:"retain"`
}

func (t Topic) toMQTT() bool { return t.ToMQTT == nil || *t.ToMQTT }
func (t Topic) packed() bool { return t.Format == "msgpack" }

// A Plan is a configuration with its files read and its topics chosen.
type Plan struct {
	skipped []error // of the topics that a pattern fits, but that are left out
	prefix  string
	domain  *config.Domain
	schema  *idl.Schema
	topics  []chosen
}

type chosen struct {
	Topic
	ops *config.Topic
}

// Load reads the domain and the IDL. It returns nil if no topics are asked for.
func Load(c Config) (*Plan, error) {
	if len(c.Topics) == 0 {
		return nil, nil
	}
	p := &Plan{prefix: cmp.Or(c.Prefix, "ops")}
	if err := topic.CheckName(p.prefix); err != nil || p.prefix[len(p.prefix)-1] == '/' {
		return nil, fmt.Errorf("prefix %q: it must be a topic with no wildcards, and no / at its end", p.prefix)
	}
	if len(c.IDL) == 0 {
		return nil, errors.New("it needs the topics' IDL: set idl, or give --idl")
	}
	file, err := config.Load(cmp.Or(c.Config, "ops_config.xml"))
	if err != nil {
		return nil, err
	}
	if p.domain, err = file.Domain(c.Domain); err != nil {
		return nil, err
	}
	if p.schema, err = idl.Load(c.IDL...); err != nil {
		return nil, err
	}
	return p, p.choose(c.Topics)
}

// Equal reports whether two plans, either of which may be nil, would do the same.
func (p *Plan) Equal(other *Plan) bool { return reflect.DeepEqual(p, other) }

func (p *Plan) choose(wishes []Topic) error {
	for _, wish := range wishes {
		if _, err := ctlenv.Choose(p.domain, []string{wish.Name}); err != nil {
			return err
		}
		if wish.QoS > 2 || wish.Format != "" && wish.Format != "json" && !wish.packed() {
			return fmt.Errorf("topic %s: qos must be 0, 1 or 2, and format json or msgpack", wish.Name)
		}
	}
	for _, t := range p.domain.Topics {
		i := slices.IndexFunc(wishes, func(w Topic) bool { return w.Name == t.Name })
		exact := i >= 0
		if !exact {
			i = slices.IndexFunc(wishes, func(w Topic) bool { return ctlenv.Match(w.Name, t.Name) })
		}
		if i < 0 || !wishes[i].toMQTT() && !wishes[i].FromMQTT {
			continue
		}
		if err := p.usable(t, exact); err == nil {
			p.topics = append(p.topics, chosen{wishes[i], t})
		} else if exact {
			return err
		} else {
			p.skipped = append(p.skipped, err)
		}
	}
	if len(p.topics) == 0 {
		return errors.Join(errors.New("none of the topics can be opened"), errors.Join(p.skipped...))
	}
	return nil
}

func (p *Plan) usable(t *config.Topic, exact bool) error {
	switch err := p.domain.CheckTopic(t); {
	case err != nil:
		return err
	case t.KeyFile != "" && !exact:
		return fmt.Errorf("topic %s is encrypted, so only its exact name opens it", t.Name)
	case t.Transport == config.UDP && !t.Dynamic() && !exact:
		return fmt.Errorf("topic %s has a udp port that only one program can bind, so only its exact name opens it", t.Name)
	}
	return ctlenv.CheckType(p.schema, t)
}
