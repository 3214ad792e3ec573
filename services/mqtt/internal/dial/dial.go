// Package dial opens network connections to MQTT brokers.
package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/opscast/opscast/services/mqtt/internal/text"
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
	address := s.URL
	if !strings.Contains(address, "://") {
		address = "mqtt://" + address
	}
	u, err := url.Parse(address)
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
		if config.RootCAs, _, err = LoadCA(s.CA); err != nil {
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

// LoadCA reads a PEM file of the certificates to trust, and returns them as a pool and as a list.
func LoadCA(path string) (pool *x509.CertPool, list []*x509.Certificate, err error) {
	rest, err := text.ReadFile(path)
	if err != nil {
		return nil, nil, err
	}
	pool = x509.NewCertPool()
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil { // a key may share the file
			pool.AddCert(cert)
			list = append(list, cert)
		}
	}
	if len(list) == 0 {
		return nil, nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, list, nil
}

// LoadCertificate reads a certificate and its key from PEM files.
func LoadCertificate(cert, key string) ([]tls.Certificate, error) {
	if cert == "" || key == "" {
		return nil, errors.New("TLS needs both cert and key")
	}
	certPEM, certErr := text.ReadFile(cert)
	keyPEM, keyErr := text.ReadFile(key)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", cert, key, err)
	}
	return []tls.Certificate{pair}, nil
}
