package node

import (
	"crypto/tls"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

// These tests only work out options, and open no socket.

func TestUnsafeSettingsAreRefused(t *testing.T) {
	three, secure := []string{":1", ":2", ":3"}, &tls.Config{Certificates: make([]tls.Certificate, 1)}
	for _, test := range []struct {
		Config
		want string
	}{
		{Config{Listen: "0.0.0.0:1", TLS: secure}, "needs --credentials"},
		{Config{Listen: "[::]:1", Plain: true}, "needs --credentials"},
		{Config{Listen: "host.example:1", User: "u", Password: "p"}, "needs --tls-cert"},
		{Config{Listen: ":1", Cluster: "192.0.2.1:1", Peers: three}, "needs --credentials"},
		{Config{Listen: ":1", Cluster: ":1", Peers: []string{":1", ":2", "192.0.2.1:1"}}, "needs --credentials"},
		{Config{Listen: ":1", Cluster: ":1", Peers: []string{":1", ":2", ":2"}}, "must list every broker"},
		{Config{Listen: ":1", Cluster: ":4", Peers: three}, "must list every broker"},
		{Config{Listen: ":1", Peers: three}, "needs both"},
		{Config{Listen: ":70000"}, "not HOST:PORT"},
	} {
		if _, err := test.options(); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v, want %q", test.Config, err, test.want)
		}
	}
}

func TestOnlyBrokersWithTheSameListFormACluster(t *testing.T) {
	name := func(peers ...string) string {
		o, err := (&Config{Listen: ":1", Cluster: ":2", Peers: peers}).options()
		if err != nil || !o.SyncAlways || o.Host != "127.0.0.1" || len(o.Routes) != 3 {
			t.Fatalf("got %+v, %v", o, err)
		}
		return o.Cluster.Name
	}
	if ring := name(":1", ":2", ":3"); ring != name(":3", " 127.0.0.1:2", ":1") || ring == name(":2", ":3", ":4") {
		t.Error("the cluster's name does not follow its set of peers")
	}
}

func TestAStoreStartsOnlyAsWhatItWas(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(dir+"/jetstream/account/streams/topic", 0o700); err != nil {
		t.Fatal(err)
	}
	for cluster, want := range map[string]string{"": "belongs to a cluster", "other": "--cluster-name first"} {
		if _, err := claim(dir, &server.Options{Cluster: server.ClusterOpts{Name: cluster}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("cluster %q: got %v, want %q", cluster, err, want)
		}
	}
	o := &server.Options{Cluster: server.ClusterOpts{Name: "first"}}
	lock, err := claim(dir, o)
	if err != nil || o.ServerName != "opsbroker-a" {
		t.Fatalf("got %q, %v", o.ServerName, err)
	}
	defer lock.Close()
	if _, err := claim(dir, o); err == nil {
		t.Error("two brokers got one folder")
	}
}
