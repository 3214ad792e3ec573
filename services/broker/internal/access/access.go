// Package access reads credentials and certificates, and tells which hosts are
// local.
package access

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// IsLoopback reports whether a host is certain to be this machine's loopback.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// Credentials reads a file with the one line USER:PASSWORD. No path means none.
func Credentials(path string) (user, password string, err error) {
	if path == "" {
		return "", "", nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	user, password, _ = strings.Cut(strings.TrimSpace(text), ":")
	if err != nil || user == "" || password == "" || strings.ContainsAny(user+password, "\r\n") {
		return "", "", fmt.Errorf("%s must hold the one line USER:PASSWORD", path)
	}
	return user, password, nil
}

// TLS makes a configuration of PEM files, each of which may be "". It returns nil
// if all are. The authorities in ca replace the system's.
func TLS(cert, key, ca string) (*tls.Config, error) {
	if cert+key+ca == "" {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if (cert == "") != (key == "") {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("%s and %s: %w", cert, key, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", ca)
		}
	}
	return config, nil
}
