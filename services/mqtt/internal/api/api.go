// Package api is a broker's REST API and its Prometheus metrics.
package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/mqtt/internal/bridge"
	"github.com/opscast/opscast/services/mqtt/internal/broker"
	"github.com/opscast/opscast/services/mqtt/internal/rules"
)

// MaxBody is the size of the largest request.
const MaxBody = 16 << 20

const (
	root        = "/api/v4"
	maxPageSize = 10_000
	// maxLarge is how many requests of over smallBody bytes are handled at once. Others wait, unread.
	maxLarge, smallBody = 4, 16 << 10
)

// Additions are the parts of a configuration that the API can make.
type Additions struct {
	Rules   []rules.Config
	Bridges []bridge.Config
}

// Status is what runs beside the broker.
type Status struct {
	File, Added Additions
	Faults      map[string]error       // of those Added that cannot run, by inbox name
	Tasks       map[string]broker.Task // by inbox name
	OPS         ops.Stats
}

// A Host is the program around the broker.
type Host interface {
	Verify(ctx context.Context, user string, password []byte) error
	Status() Status
	Reload() error
	// Edit applies and stores what change makes of the additions. After an error nothing has changed.
	Edit(inbox string, change func(file Additions, added *Additions) error) error
}

type server struct {
	*http.ServeMux
	broker *broker.Broker
	host   Host
}

// Handler serves the API to the users that host knows.
func Handler(b *broker.Broker, host Host) http.Handler {
	s := &server{http.NewServeMux(), b, host}
	route(s, "GET", "/nodes", s.nodes)
	route(s, "GET", "/clients", s.clients)
	route(s, "GET", "/clients/{id}", s.clients)
	route(s, "GET", "/clients/username/{user}", s.clients)
	route(s, "DELETE", "/clients/{id}", s.removeClient)
	route(s, "GET", "/subscriptions", s.subscriptions)
	route(s, "GET", "/subscriptions/{id}", s.subscriptions)
	route(s, "POST", "/mqtt/publish", s.publishOne)
	route(s, "POST", "/mqtt/publish_batch", s.publishBatch)
	route(s, "POST", "/reload", s.reload)
	ruleCollection().serve(s)
	bridgeCollection().serve(s)
	metrics := s.metrics()
	s.Handle("GET "+root+"/prometheus", metrics)
	s.Handle("GET /metrics", metrics)
	s.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, notFound(r.Method+" for the path", r.URL.Path))
	})
	large := semaphore.NewWeighted(maxLarge)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, ok := r.BasicAuth(); !ok || host.Verify(r.Context(), user, []byte(password)) != nil {
			w.Header().Set("WWW-Authenticate", `Basic realm="opsmqtt"`)
			refuse(w, failure{http.StatusUnauthorized, "bad user name or password"})
			return
		}
		if r.ContentLength > smallBody || r.ContentLength < 0 {
			if large.Acquire(r.Context(), 1) != nil {
				return
			}
			defer large.Release(1)
		}
		s.ServeHTTP(w, r)
	})
}

// reload refuses a body, in which NanoMQ takes new settings, rather than seem to apply it.
func (s *server) reload(r *http.Request) (*struct{}, error) {
	if _, err := decode[struct{}](r); err != nil && !errors.Is(err, errEmpty) {
		return nil, errors.New("a reload takes no settings; it reads the configuration file again")
	}
	return nil, s.host.Reload()
}

// A failure is an error with its HTTP status. Any other error is the request's fault.
type failure struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (f failure) Error() string { return f.Message }

func notFound(kind, name string) error {
	return failure{http.StatusNotFound, fmt.Sprintf("there is no %s %q", kind, name)}
}

func refuse(w http.ResponseWriter, err error) {
	f := failure{http.StatusBadRequest, err.Error()}
	errors.As(err, &f)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(f.Code)
	web.JSON(w, f)
}

func route[T any](s *server, method, path string, handle func(*http.Request) (T, error)) {
	serve := func(w http.ResponseWriter, r *http.Request) {
		data, err := handle(r)
		if err != nil {
			refuse(w, err)
			return
		}
		web.JSON(w, struct {
			Code int `json:"code"`
			Data T   `json:"data,omitzero"`
		}{0, data})
	}
	s.HandleFunc(method+" "+root+path, serve)
	s.HandleFunc(method+" "+root+path+"/{$}", serve)
}

// page returns how many items the parameters page and limit skip, and how many they take.
func page(r *http.Request) (skip, limit int, err error) {
	number := func(name string, fallback, most int) int {
		if !r.URL.Query().Has(name) {
			return fallback
		}
		n, _ := strconv.Atoi(r.URL.Query().Get(name))
		if n < 1 || n > most {
			err = fmt.Errorf("%s must be from 1 to %d", name, most)
		}
		return n
	}
	limit = number("limit", maxPageSize, maxPageSize)
	skip = (number("page", 1, 100_000) - 1) * limit
	return skip, limit, err
}

// fields give the text of an item that each query parameter is compared with.
type fields[T any] map[string]func(T) string

// unwanted returns a function that reports whether a request's parameters leave an item out.
func (by fields[T]) unwanted(r *http.Request) (func(T) bool, error) {
	query := r.URL.Query()
	query.Del("page")
	query.Del("limit")
	for name := range query {
		if by[name] == nil {
			return nil, fmt.Errorf("there is no parameter %q; use page, limit, %s", name, strings.Join(slices.Sorted(maps.Keys(by)), ", "))
		}
	}
	return func(item T) bool {
		for name, values := range query {
			if !slices.Contains(values, by[name](item)) {
				return true
			}
		}
		return false
	}, nil
}
