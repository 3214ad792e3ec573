// Package site serves the JSON API and the pages of opsdht.
package site

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/opscast/opscast/internal/web"
	"github.com/opscast/opscast/services/dht/internal/server"
)

//go:embed static
var static embed.FS

// Options are the settings of a site.
type Options struct {
	// SubmitRate is how many links one client may submit a minute. With 0, none.
	SubmitRate int
	// Demo has every page say that its data is made up.
	Demo   bool
	Logger *slog.Logger
}

type site struct {
	*server.Server
	opts    Options
	limiter *limiter
}

// New returns the site of a server.
func New(srv *server.Server, opts Options) http.Handler {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	s, mux := &site{srv, opts, newLimiter(opts.SubmitRate)}, http.NewServeMux()
	mux.Handle("GET /api/status", endpoint(s, s.status))
	mux.Handle("GET /api/magnets", endpoint(s, s.list))
	mux.Handle("POST /api/magnets", endpoint(s, s.submit))
	mux.Handle("GET /api/magnets/{hash}", endpoint(s, s.detail))
	mux.Handle("GET /api/places/{level}", endpoint(s, s.places))
	mux.Handle("GET /api/", endpoint(s, func(http.ResponseWriter, *http.Request) (struct{}, error) {
		return struct{}{}, refuse(http.StatusNotFound, "the API has magnets, magnets/HASH, places/LEVEL and status")
	}))
	mux.HandleFunc("GET /static/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=600")
		http.FileServerFS(static).ServeHTTP(w, r)
	})
	for _, page := range []string{"/{$}", "/latest", "/search", "/world", "/pipeline", "/submit", "/magnet/{hash}"} {
		mux.HandleFunc("GET "+page, func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, static, "static/index.html") })
	}
	return mux
}

// A refusal is an error that is meant for the client.
type refusal struct {
	status  int
	Message string `json:"error"`
	// Hash names the magnet that a repeated submission is.
	Hash string `json:"hash,omitempty"`
}

func (r *refusal) Error() string { return r.Message }

func refuse(status int, format string, args ...any) error {
	return &refusal{status: status, Message: fmt.Sprintf(format, args...)}
}

// endpoint answers with what a function returns, as JSON.
func endpoint[T any](s *site, answer func(http.ResponseWriter, *http.Request) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := answer(w, r)
		if err == nil {
			web.JSON(w, value)
			return
		}
		refused, ok := errors.AsType[*refusal](err)
		if !ok {
			if r.Context().Err() == nil {
				s.opts.Logger.Error("cannot answer", "request", r.Pattern, "error", err)
			}
			refused = &refusal{status: http.StatusServiceUnavailable, Message: "the database did not answer"}
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(refused.status)
		_ = json.NewEncoder(w).Encode(refused) // a client that has gone needs no answer
	}
}
