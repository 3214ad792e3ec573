// Package config reads a broker's configuration file, which is TOML.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/opscast/opscast/services/mqtt/internal/access"
	"github.com/opscast/opscast/services/mqtt/internal/bridge"
	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/gateway"
	"github.com/opscast/opscast/services/mqtt/internal/rules"
	"github.com/opscast/opscast/services/mqtt/internal/text"
	"github.com/opscast/opscast/services/mqtt/internal/webhook"
)

// Config is a whole file. Each part is checked by the package that uses it.
type Config struct {
	Data      string           `toml:"data"`
	Listeners []Listener       `toml:"listener"`
	Limits    engine.Limits    `toml:"limits"`
	Users     []access.User    `toml:"user"`
	ACL       []access.Rule    `toml:"acl"`
	API       API              `toml:"api"`
	Gateway   gateway.Config   `toml:"gateway"`
	Bridges   []bridge.Config  `toml:"bridge"`
	Databases []rules.Database `toml:"database"`
	Rules     []rules.Config   `toml:"rule"`
	Webhooks  []webhook.Config `toml:"webhook"`
}

// A Listener is an address on which clients connect.
type Listener struct {
	// Address is HOST:PORT, or :PORT or PORT for loopback.
	Address   string   `toml:"address"`
	WebSocket bool     `toml:"websocket"`
	Origins   []string `toml:"origins"`
	Cert      string   `toml:"cert"`
	Key       string   `toml:"key"`
	ClientCA  string   `toml:"client_ca"`
	// Anonymous lets clients in with no credentials.
	Anonymous bool `toml:"anonymous"`
	// Cleartext allows passwords beyond loopback with no TLS.
	Cleartext bool `toml:"cleartext"`
}

// API is the settings of the REST API, which is off with no Address.
type API struct {
	Address string        `toml:"address"`
	Hosts   []string      `toml:"hosts"`
	Users   []access.User `toml:"user"`
	Cert    string        `toml:"cert"`
	Key     string        `toml:"key"`
}

// Default returns the configuration of a broker with no file.
func Default() *Config {
	return &Config{Data: "opsmqtt-data", Listeners: []Listener{{Address: "127.0.0.1:1883"}}, Limits: engine.DefaultLimits()}
}

// Load reads a file. Relative paths in it are taken from its folder.
func Load(path string) (*Config, error) {
	source, err := text.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(source)) == 0 {
		// As a failed save leaves it. Taking that for the defaults would drop every user and access rule.
		return nil, fmt.Errorf("%s: the file is empty", path)
	}
	c := Default()
	c.Listeners = nil
	if err := toml.NewDecoder(bytes.NewReader(source)).DisallowUnknownFields().Decode(c); err != nil {
		return nil, explain(path, source, err)
	}
	if len(c.Listeners) == 0 {
		c.Listeners = Default().Listeners
	}
	if err := checkLimits(c.Limits); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	c.resolve(filepath.Dir(path))
	return c, nil
}

func explain(path string, source []byte, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		var errs []error
		for _, e := range unknown.Errors {
			line, column := e.Position()
			errs = append(errs, fmt.Errorf("%s:%d:%d: there is no setting %s", path, line, column, strings.Join(e.Key(), ".")))
		}
		return errors.Join(errs...)
	}
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := e.Position()
		// The decoder names just the first byte of a curly quote or a no-break space.
		if lines := bytes.Split(source, []byte("\n")); line <= len(lines) && column <= len(lines[line-1]) {
			if r, size := utf8.DecodeRune(lines[line-1][column-1:]); size > 1 {
				err = fmt.Errorf("%#U can only stand within plain quotes", r)
			}
		}
		return fmt.Errorf("%s:%d:%d: %w", path, line, column, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}

func checkLimits(limits engine.Limits) error {
	for field, value := range reflect.ValueOf(limits).Fields() {
		least, most := int64(1), int64(math.MaxInt64)
		switch field.Name {
		case "KeepAliveSeconds":
			least, most = 0, math.MaxUint16
		case "Inflight":
			most = math.MaxUint16
		case "PacketBytes":
			least, most = 128, broker.MaxPacket
		case "Connections":
			most = 10_000_000
		}
		if n := value.Int(); n < least {
			return fmt.Errorf("limits.%s is %d, and must be at least %d", field.Tag.Get("toml"), n, least)
		} else if n > most {
			return fmt.Errorf("limits.%s is %d, and must be at most %d", field.Tag.Get("toml"), n, most)
		}
	}
	return nil
}

func (c *Config) resolve(dir string) {
	from := func(paths ...*string) {
		for _, path := range paths {
			if *path != "" && !filepath.IsAbs(*path) {
				*path = filepath.Join(dir, *path)
			}
		}
	}
	if c.Gateway.Config == "" {
		c.Gateway.Config = "ops_config.xml"
	}
	from(&c.Data, &c.Gateway.Config, &c.API.Cert, &c.API.Key)
	for i := range c.Gateway.IDL {
		from(&c.Gateway.IDL[i])
	}
	for i := range c.Listeners {
		from(&c.Listeners[i].Cert, &c.Listeners[i].Key, &c.Listeners[i].ClientCA)
	}
	for i := range c.Bridges {
		from(&c.Bridges[i].CA, &c.Bridges[i].Cert, &c.Bridges[i].Key)
	}
	for i := range c.Databases {
		from(&c.Databases[i].SQLite)
	}
}
