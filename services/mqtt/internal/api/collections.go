package api

import (
	"cmp"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/opscast/opscast/services/mqtt/internal/bridge"
	"github.com/opscast/opscast/services/mqtt/internal/engine"
	"github.com/opscast/opscast/services/mqtt/internal/rules"
)

// A collection is the rules or the bridges.
type collection[T any] struct {
	kind   string
	of     func(*Additions) *[]T
	name   func(*T) *string
	redact func(*T)
	files  func(T) []string
}

func ruleCollection() collection[rules.Config] {
	return collection[rules.Config]{
		kind: "rule", of: func(a *Additions) *[]rules.Config { return &a.Rules },
		name: func(c *rules.Config) *string { return &c.Name }, redact: func(*rules.Config) {},
		files: func(rules.Config) []string { return nil },
	}
}

func bridgeCollection() collection[bridge.Config] {
	return collection[bridge.Config]{
		kind: "bridge", of: func(a *Additions) *[]bridge.Config { return &a.Bridges },
		name: func(c *bridge.Config) *string { return &c.Name }, redact: func(c *bridge.Config) { c.Password = "" },
		files: func(c bridge.Config) []string { return []string{c.CA, c.Cert, c.Key} },
	}
}

type item[T any] struct {
	Config T      `json:"config"`
	Source string `json:"source"`
	Error  string `json:"error,omitempty"`
	progress
}

type progress struct {
	Up      bool   `json:"up"`
	Queued  int    `json:"queued"`
	Handled uint64 `json:"handled"`
	Failed  uint64 `json:"failed"`
	Dropped uint64 `json:"dropped"`
}

func (s *server) progressOf(status Status, name string) (p progress) {
	if task, ok := status.Tasks[name]; ok {
		var inbox engine.SessionInfo
		s.broker.Do(func(e *engine.Engine) { inbox, _ = e.Inbox(name) })
		p = progress{!task.Down.Load(), inbox.Queued, task.Handled.Load(), task.Failed.Load(), inbox.Dropped}
	}
	return p
}

func (c collection[T]) serve(s *server) {
	path := "/" + c.kind + "s"
	route(s, "GET", path, func(*http.Request) ([]item[T], error) { return c.list(s), nil })
	route(s, "GET", path+"/{name}", func(r *http.Request) (item[T], error) {
		for _, it := range c.list(s) {
			if *c.name(&it.Config) == r.PathValue("name") {
				return it, nil
			}
		}
		return item[T]{}, notFound(c.kind, r.PathValue("name"))
	})
	write := func(r *http.Request) (*struct{}, error) { return nil, c.write(s, r) }
	route(s, "POST", path, write)
	route(s, "PUT", path+"/{name}", write)
	route(s, "DELETE", path+"/{name}", write)
}

func (c collection[T]) list(s *server) []item[T] {
	status, items := s.host.Status(), []item[T]{}
	add := func(source string, from *Additions) {
		for _, config := range *c.of(from) {
			c.redact(&config)
			name := c.kind + "/" + *c.name(&config)
			it := item[T]{Config: config, Source: source, progress: s.progressOf(status, name)}
			if fault := status.Faults[name]; fault != nil && from == &status.Added {
				it.Error, it.Up = fault.Error(), false
			}
			items = append(items, it)
		}
	}
	add("file", &status.File)
	add("api", &status.Added)
	return items
}

func (c collection[T]) index(in *Additions, name string) int {
	return slices.IndexFunc(*c.of(in), func(config T) bool { return *c.name(&config) == name })
}

// write makes, replaces or deletes an item.
func (c collection[T]) write(s *server, r *http.Request) (err error) {
	var config T
	if r.Method != http.MethodDelete {
		if config, err = decode[T](r); err != nil {
			return err
		}
	}
	for _, path := range c.files(config) {
		// It is stored, and the broker may next start in another folder.
		if path != "" && !filepath.IsAbs(path) {
			return fmt.Errorf("%q: a file needs its whole path here", path)
		}
	}
	name := cmp.Or(r.PathValue("name"), *c.name(&config))
	*c.name(&config) = name
	return s.host.Edit(c.kind+"/"+name, func(file Additions, added *Additions) error {
		switch all, i := c.of(added), c.index(added, name); {
		case c.index(&file, name) >= 0 && (r.Method != http.MethodDelete || i < 0):
			return failure{http.StatusConflict, fmt.Sprintf("%s %q is in the configuration file; change it there", c.kind, name)}
		case r.Method == http.MethodPost && i >= 0:
			return failure{http.StatusConflict, fmt.Sprintf("%s %q exists; replace it with PUT", c.kind, name)}
		case r.Method == http.MethodDelete && i < 0:
			return notFound(c.kind, name)
		case r.Method == http.MethodDelete:
			*all = slices.Delete(*all, i, i+1)
		case i < 0:
			*all = append(*all, config)
		default:
			(*all)[i] = config
		}
		return nil
	})
}
