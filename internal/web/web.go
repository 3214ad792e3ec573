// Package web is what Opscast's HTTP servers have in common: they listen on
// loopback unless told otherwise, are closed to other sites' pages, bound what a
// client may cost them, and stop cleanly.
package web

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/netutil"
)

const (
	maxConnections  = 1024
	maxHeaderBytes  = 32 << 10
	defaultMaxBody  = 1 << 20
	headerTimeout   = 10 * time.Second
	requestTimeout  = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	shutdownTimeout = 3 * time.Second
)

// Options are the settings of a [Server]. Nil means the defaults.
type Options struct {
	// Hosts are names by which the server may be reached, besides any IP address,
	// "localhost" and the name that it listens on.
	Hosts []string
	// MaxBody bounds a request's body, in bytes. The default is 1 MiB.
	MaxBody int64
	// Certificate, if set, makes the server speak TLS. It is asked at each connection.
	Certificate func() *tls.Certificate
	// Logger gets the errors of connections. The default is slog.Default().
	Logger *slog.Logger
}

// A Server is a listening socket.
type Server struct {
	listener net.Listener
	opts     Options
}

// Resolve reads addr, which is "host:port", or ":port" or "port" for loopback.
// It takes an address such as "0.0.0.0:port" to be reachable from elsewhere.
func Resolve(addr string) (*net.TCPAddr, error) {
	if !strings.Contains(addr, ":") {
		addr = ":" + addr
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil || port == "" {
		return nil, fmt.Errorf("the address %q must be HOST:PORT", addr)
	}
	return net.ResolveTCPAddr("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
}

// Listen opens addr, as [Resolve] reads it.
func Listen(addr string, opts *Options) (*Server, error) {
	resolved, err := Resolve(addr)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(addr) // a bare port has none
	s := &Server{opts: *cmp.Or(opts, &Options{})}
	s.opts.Hosts = append([]string{"localhost", cmp.Or(host, "localhost")}, s.opts.Hosts...)
	if s.listener, err = net.ListenTCP("tcp", resolved); err != nil {
		return nil, err
	}
	return s, nil
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() netip.AddrPort { return s.listener.Addr().(*net.TCPAddr).AddrPort() }

// URL returns where a browser on this machine finds the server, with no final slash.
func (s *Server) URL() string {
	scheme := "http://"
	if s.opts.Certificate != nil {
		scheme = "https://"
	}
	if addr := s.Addr(); addr.Addr().IsUnspecified() {
		return fmt.Sprint(scheme, "localhost:", addr.Port())
	}
	return scheme + s.listener.Addr().String()
}

// Close frees the socket of a server that is not to serve after all.
func (s *Server) Close() error { return s.listener.Close() }

// Serve answers requests until ctx ends, and then returns nil once those under
// way have finished, or have had three seconds to. Their contexts end with ctx.
//
// A request has 30 s to arrive and be answered. A handler that streams moves its
// own deadlines, with [http.ResponseController].
func (s *Server) Serve(ctx context.Context, handler http.Handler) error {
	server := &http.Server{
		Handler:           s.guard(http.MaxBytesHandler(handler, cmp.Or(s.opts.MaxBody, defaultMaxBody))),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(cmp.Or(s.opts.Logger, slog.Default()).Handler(), slog.LevelWarn),
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       idleTimeout,
	}
	listener := netutil.LimitListener(s.listener, maxConnections)
	if s.opts.Certificate != nil {
		listener = tls.NewListener(listener, &tls.Config{
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.opts.Certificate(), nil },
		})
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, server.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // the listener is closed already, and only it can fail
	}
	if err := <-failed; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// JSON answers with a value.
func JSON[T any](w http.ResponseWriter, value T) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // a client that has gone needs no answer
}
