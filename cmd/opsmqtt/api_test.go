package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestTheAPI(t *testing.T) {
	t.Parallel()
	s := serve(t, "[[rule]]\nname = 'filed'\nsql = 'SELECT qos FROM \"x\"'\nrepublish = 'y'")
	response, err := http.Get(s.api + "/api/v4/clients")
	must(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusUnauthorized {
		t.Fatal("with no password:", response.Status)
	}
	c := connect(t, s.address, persistent("a/b"), "t", "u/#")
	contains(t, s.call("GET", "/clients/a%2Fb", ""), `200 {"code":0,"data":[{"client_id":"a/b"`, `"conn_state":"connected"`)
	contains(t, s.call("GET", "/subscriptions?limit=1&page=2", ""), `"data":[{"clientid":"a/b","topic":"u/#","qos":1}]`)
	contains(t, s.call("POST", "/mqtt/publish", `{"topic": "t/#"}`), "400", "only a filter")
	contains(t, s.call("POST", "/mqtt/publish_batch", `[{"topic": "t", "payload": "aGk=", "encoding": "base64"}]`), `200 {"code":0}`)
	c.expect("t", "hi")

	const rule = `{"name": "hot", "sql": "SELECT payload.x AS x, topic FROM 'in/#' WHERE x > 10", "republish": "u/${topic}"}`
	contains(t, s.call("POST", "/rules", rule), "200")
	contains(t, s.call("POST", "/rules", rule), "409")
	contains(t, s.call("DELETE", "/rules/filed", ""), "409")
	contains(t, s.call("PUT", "/rules/hot", `{"sql": "SELECT", "republish": "t"}`), "400", "sql: at byte 7")
	s.kill()
	s.start()
	connect(t, s.address, nil).publish("in/1", `{"x": 10}`, "not JSON", `{"x": 11}`)
	c = connect(t, s.address, persistent("a/b"))
	c.expect("u/in/1", `{"x":11,"topic":"in/1"}`)
	s.awaitAPI("/rules/hot", `"source":"api","up":true,"queued":0,"handled":1`)
	contains(t, s.call("GET", "/prometheus", ""), "opsmqtt_connections 2", `opsmqtt_task_handled_total{name="rule/hot"} 1`)
	contains(t, s.call("DELETE", "/rules/hot", "")+s.call("GET", "/rules/hot", ""), `200 {"code":0}404`)
	contains(t, s.call("DELETE", "/clients/a%2Fb", "")+s.call("GET", "/clients/a%2Fb", ""), `200 {"code":0}404`)
}

func TestTheAPITakesNanoMQsParameters(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	c := connect(t, s.address, persistent("a"), "t")
	connect(t, s.address, persistent("b"), "u", "$share/g/v")
	contains(t, s.call("GET", "/clients?clientid=b&conn_state=connected&proto_ver=5", ""), `"data":[{"client_id":"b"`)
	contains(t, s.call("GET", "/clients?conn_state=disconnected", ""), `"data":[]`)
	contains(t, s.call("GET", "/subscriptions?share=g", ""), `"data":[{"clientid":"b","topic":"$share/g/v","qos":1}]`)
	contains(t, s.call("GET", "/subscriptions?topic=u&qos=1&limit=1", ""), `"data":[{"clientid":"b","topic":"u","qos":1}]`)
	contains(t, s.call("GET", "/clients?user=a", ""), "400", "there is no parameter")
	contains(t, s.call("GET", "/topic-tree", ""), `404 {"code":404`)
	contains(t, s.call("POST", "/reload", `{"data": {"allow_anonymous": false}}`), "400", "takes no settings")
	contains(t, s.call("POST", "/reload", "")+s.call("POST", "/reload", "{}"), `200 {"code":0}200`)
	contains(t, s.call("POST", "/bridges", `{"name": "b", "ca": "ca.pem"}`), "400", "whole path")

	contains(t, s.call("POST", "/mqtt/publish", `{"topic": "t", "properties": {"content_type": "\u0000"}}`), "400", "holds a zero")
	contains(t, s.call("POST", "/mqtt/publish", `{"topic": "t", "topics": "u,v", "payload": "hi", "properties":
		{"content_type": "text/plain", "message_expiry_interval": 600, "user_properties": {"n": 7, "by": "me"}}}`), "200")
	if p := c.next().Properties; p.ContentType != "text/plain" || p.MessageExpiry == nil || p.User.Get("n") != "7" || p.User.Get("by") != "me" {
		t.Fatal(p)
	}
}

func TestTheAPISpeaksTLSAndRenewsItsCertificate(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	renew := func() *http.Client {
		cert, key := certificate(t, "api")
		config := fmt.Sprintf("[[listener]]\naddress = '0'\n[api]\naddress = '0'\ncert = %q\nkey = %q", cert, key)
		must(t, os.WriteFile(s.file, []byte(config+user("api.user", "admin")), 0o600))
		trusted, err := os.ReadFile(cert)
		must(t, err)
		pool := x509.NewCertPool()
		pool.AppendCertsFromPEM(trusted)
		return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}}}
	}
	s.client = renew()
	s.process = program(t, "opsmqtt", "serve", "--conf", s.file).await("ready")
	s.api = s.url("https")
	renewed := renew()
	contains(t, s.call("POST", "/reload", ""), "200")
	s.client = renewed
	contains(t, s.call("GET", "/nodes", ""), "200")
}

func TestAStaleRuleStopsNoStartAndLosesNoMessage(t *testing.T) {
	t.Parallel()
	const database = "[[database]]\nname = 'db'\nsqlite = 'rows.db'"
	s := serve(t, database)
	contains(t, s.call("POST", "/rules", `{"name": "r", "sql": "SELECT qos FROM 't'", "database": "db", "table": "t"}`), "200")
	contains(t, s.call("POST", "/rules", `{"name": "twin", "sql": "SELECT qos FROM 'u'", "republish": "v"}`), "200")
	s.kill()
	s.configure("[[rule]]\nname = 'twin'\nsql = 'SELECT qos FROM \"x\"'\nrepublish = 'y'")
	s.start()
	connect(t, s.address, nil).publish("t", "waits")
	s.awaitAPI("/rules", `"error":"no [[database]] is named \"db\"","up":false,"queued":1`)
	contains(t, s.call("GET", "/rules", ""), "runs in its place")
	contains(t, s.call("DELETE", "/rules/twin", "")+s.call("DELETE", "/rules/twin", ""), `200 {"code":0}409`)
	s.configure(database)
	contains(t, s.call("POST", "/reload", ""), "200")
	s.awaitAPI("/rules/r", `"up":true,"queued":0,"handled":1`)
}

func TestARequestsBodyIsReadAsMeantOrRefused(t *testing.T) {
	t.Parallel()
	s := serve(t, "")
	for body, want := range map[string]string{
		"\ufeff" + `[{"topic": "t"}]`:                 "200",
		"[{\"topic\": \"t\", \"payload\": \"\xe5\"}]": "not UTF-8",
		`[{"topic": "t", "retain": true}]`:            "needs a payload",
		`[{"topic": "t", "topic": "u"}]`:              "is there twice",
		`[{"topic": "t", "qos": "1"}]`:                "qos cannot be a JSON string",
		"[" + strings.Repeat("{},", 1000) + "{}]":     "over 1000 members",
	} {
		contains(t, s.call("POST", "/mqtt/publish_batch", body), want)
	}
}
