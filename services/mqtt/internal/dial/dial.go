// Package dial opens network connections to MQTT brokers.
package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/coder/websocket"
)

const timeout = 15 * time.Second

// A Server is a broker's address, with the files for TLS.
type Server struct {
	// URL has the scheme mqtt, mqtts, ws or wss. A bare host means mqtt.
	URL  string `toml:"url" json:"url"`
	CA   string `toml:"ca" json:"ca,omitempty"`
	Cert string `toml:"cert" json:"cert,omitempty"`
	Key  string `toml:"key" json:"key,omitempty"`
	ALPN string `toml:"alpn" json:"alpn,omitempty"`
}

// Check checks the URL, and that the files can be used.
func (s Server) Check() error {
	_, _, err := s.resolve()
	return err
}

// resolve returns the URL with its port, and a TLS configuration if it needs one.
func (s Server) resolve() (*url.URL, *tls.Config, error) {
	text := s.URL
	if !strings.Contains(text, "://") {
		text = "mqtt://" + text
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil {
		return nil, nil, errors.New("the URL must be like mqtt://HOST:PORT, with no user in it")
	}
	port, known := map[string]string{"mqtt": "1883", "mqtts": "8883", "ws": "80", "wss": "443"}[u.Scheme]
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
	switch {
	case !known:
		return nil, nil, fmt.Errorf("%s: the scheme must be mqtt, mqtts, ws or wss", s.URL)
	case u.Scheme == "mqtts" || u.Scheme == "wss":
		config, err := s.tlsConfig()
		return u, config, err
	case s.CA+s.Cert+s.Key+s.ALPN != "":
		return nil, nil, fmt.Errorf("%s is not encrypted, but has TLS settings; use mqtts:// or wss://", s.URL)
	}
	return u, nil, nil
}

func (s Server) tlsConfig() (config *tls.Config, err error) {
	config = &tls.Config{NextProtos: strings.Fields(s.ALPN)}
	if s.CA != "" {
		if config.RootCAs, err = LoadCA(s.CA); err != nil {
			return nil, err
		}
	}
	if s.Cert != "" || s.Key != "" {
		config.Certificates, err = LoadCertificate(s.Cert, s.Key)
	}
	return config, err
}

// Dial connects. It reads the TLS files each time, so renewed ones are used.
func (s Server) Dial(ctx context.Context) (net.Conn, error) {
	u, config, err := s.resolve()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch u.Scheme {
	case "mqtt":
		return new(net.Dialer).DialContext(ctx, "tcp", u.Host)
	case "mqtts":
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", u.Host)
	}
	socket, _, err := websocket.Dial(ctx, u.String(), &websocket.DialOptions{
		Subprotocols: []string{"mqtt"}, HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: config}},
	})
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(context.Background(), socket, websocket.MessageBinary), nil
}

// LoadCA reads a PEM file of the certificates to trust.
func LoadCA(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}

// LoadCertificate reads a certificate and its key from PEM files.
func LoadCertificate(cert, key string) ([]tls.Certificate, error) {
	if cert == "" || key == "" {
		return nil, errors.New("TLS needs both cert and key")
	}
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", cert, key, err)
	}
	return []tls.Certificate{pair}, nil
}
