package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/paho"

	"github.com/opscast/opscast/internal/opstest"
)

// certificate writes a self-signed certificate for loopback, and its key.
func certificate(t *testing.T, name string) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	write := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), name+".pem")
		must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	return write("CERTIFICATE", cert), write("PRIVATE KEY", secret)
}

func login(name string) *paho.Connect {
	return &paho.Connect{CleanStart: true, Username: name, UsernameFlag: true, Password: []byte(password), PasswordFlag: true}
}

func TestPasswordsCertificatesAndRules(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t, "broker")
	deviceCert, deviceKey := certificate(t, "pump")
	strangerCert, strangerKey := certificate(t, "pump")
	s := serve(t, `
		[[listener]]
		address = '0'
		cert = %[1]q
		key = %[2]q
		client_ca = %[3]q
		[[listener]]
		address = '0'
		websocket = true
		cert = %[1]q
		key = %[2]q
		[[acl]]
		allow = ['own/${username}']
		[[acl]]
		user = 'ann'
		action = 'subscribe'
		allow = ['own/#']%[4]s`, cert, key, deviceCert, user("user", "ann"))
	secure := func(scheme string, args ...string) *process {
		return program(t, "opsmqtt", append([]string{"pub", "-s", s.url(scheme), "--ca", cert}, args...)...)
	}
	ann := connect(t, s.address, login("ann"), "own/#")
	s.run("pub", "own/ann", "no").fails("not authorized")
	s.run("pub", "-u", "bob", "--protocol", "3.1.1", "own/bob", "no").fails("bad user name or password")
	s.run("pub", "-u", "ann", "own/pump", "no").fails("publishing to own/pump is denied")
	s.run("sub", "-u", "ann", "#").fails("refused the subscription")
	secure("mqtts", "-u", "ann", "own/ann", "no").fails("")
	secure("mqtts", "--cert", strangerCert, "--key", strangerKey, "own/pump", "no").fails("")
	secure("mqtts", "--cert", deviceCert, "--key", deviceKey, "-u", "ann", "own/ann", "no").fails("denied")
	secure("mqtts", "--cert", deviceCert, "--key", deviceKey, "own/pump", "by certificate").succeeds()
	ann.expect("own/pump", "by certificate")
	secure("wss", "-u", "ann", "own/ann", "by password").succeeds()
	ann.expect("own/ann", "by password")
}

func TestPagesOfOtherSitesAreKeptOut(t *testing.T) {
	t.Parallel()
	s := serve(t, "[[listener]]\naddress = '0'\nwebsocket = true\norigins = ['panel.example']")
	for _, c := range []struct {
		host, origin string
		want         bool
	}{{"", "panel.example", true}, {"", "other.example", false}, {"rebound.example", "rebound.example", false}} {
		socket, _, err := websocket.Dial(t.Context(), s.url("ws"), &websocket.DialOptions{Host: c.host, HTTPHeader: http.Header{"Origin": {"http://" + c.origin}}})
		if (err == nil) != c.want {
			t.Errorf("%+v: %v", c, err)
		} else if err == nil {
			_ = socket.CloseNow()
		}
	}
}

func TestFaultyFilesNameTheirCause(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "mqtt.toml")
	for text, want := range map[string]string{
		"[[listener]]\naddress = '0.0.0.0:1883'":                          "beyond loopback it needs a [[user]]",
		"[[listener]]\naddr = '1883'":                                     "mqtt.toml:2:1: there is no setting listener.addr",
		"[api]\naddress = '8081'":                                         "it needs an [[api.user]]",
		"[api]\naddress = '0.0.0.0:8081'" + user("api.user", "a"):         "unencrypted",
		"[[listener]]\naddress = '0.0.0.0:1883'" + user("user", "a"):      "unencrypted",
		"data = “d”":                                                      "mqtt.toml:1:8: U+201C",
		"\n":                                                              "the file is empty",
		"[limits]\ninflight = 0":                                          "limits.inflight is 0",
		"[[user]]\nname = 'a'\npassword_hash = 'secret'":                  "opsmqtt passwd",
		"[[rule]]\nname = 'r'\nsql = 'SELECT x'":                          `rule "r": sql: at byte 8`,
		"[[bridge]]\nname = 'b'\nurl = 'h'\nca = 'f'\nin = [{topic='#'}]": "is not encrypted",
		"[[bridge]]\nname = 'b'\nurl = 'h'\nprotocol = '3.1.1'\nin = [{topic='#'}]\nout = [{topic='a'}]": "would come back",
	} {
		must(t, os.WriteFile(file, []byte(text), 0o600))
		program(t, "opsmqtt", "check", file).fails(want)
	}
	must(t, os.WriteFile(file, []byte("\ufeff[[listener]]\r\naddress = '0.0.0.0:1883'\r\nanonymous = true\r\n"), 0o600))
	contains(t, program(t, "opsmqtt", "check", file).succeeds(), "ok: 1 listener")
}

func TestReloadKeepsClientsAndABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	ann, bob := user("user", "ann"), user("user", "bob")
	s := serve(t, "%s", ann+bob)
	stays, goes := connect(t, s.address, login("ann"), "out"), s.run("sub", "-u", "bob", "x").await("ready")
	rule := ann + "[[rule]]\nname = 'r'\nsql = 'SELECT payload AS %s FROM \"in\"'\nrepublish = 'out'\n"
	works := func(column string) {
		t.Helper()
		stays.publish("in", "1")
		stays.expect("out", `{"`+column+`":1}`)
	}
	extra := opstest.Address(opstest.Port(t))
	s.configure(rule+"[[listener]]\naddress = %q", "a", extra)
	program(t, "opsmqtt", "reload", "--conf", s.file).succeeds()
	goes.fails("withdrawn")
	works("a")

	s.configure(rule, "?")
	program(t, "opsmqtt", "reload", "--conf", s.file).fails("nothing was changed")
	s.configure(rule+"[[listener]]\naddress = %q", "b", strings.TrimPrefix(s.api, "http://"))
	contains(t, s.call("POST", "/reload", ""), "400", "listen tcp")
	connect(t, extra, login("ann"))
	works("a")

	s.configure(rule, "c")
	if s.cmd.Process.Signal(syscall.SIGHUP) == nil {
		s.await("reloaded")
		works("c")
	}
}

func TestAWithdrawnAuthorityLosesItsClients(t *testing.T) {
	t.Parallel()
	cert, key := certificate(t, "broker")
	deviceCert, deviceKey := certificate(t, "pump")
	const listener = "[[listener]]\naddress = '0'\ncert = %q\nkey = %q\nclient_ca = %q"
	s := serve(t, listener, cert, key, deviceCert)
	device := program(t, "opsmqtt", "sub", "-s", s.url("mqtts"), "--ca", cert, "--cert", deviceCert, "--key", deviceKey, "t").await("ready")
	contains(t, s.call("POST", "/reload", ""), "200")
	connect(t, s.address, nil).publish("t", "still here")
	device.await("still here")
	s.configure(listener, cert, key, cert)
	contains(t, s.call("POST", "/reload", ""), "200")
	device.fails("withdrawn")
}
