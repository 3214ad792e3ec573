package main

import (
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	osuser "os/user"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/opscast/opscast/internal/opstest"
)

const otherBroker = "mosquitto" //nolint:misspell // its name

func absolute(t *testing.T, path string) string {
	path, err := filepath.Abs(path)
	must(t, err)
	return path
}

func me(t testing.TB) string {
	u, err := osuser.Current()
	must(t, err)
	return u.Username
}

func TestABridgeSurvivesAnOutageAndAKill(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"5", "3.1.1"} {
		t.Run(protocol, func(t *testing.T) {
			cert, key := certificate(t, "cloud")
			edgeCert, edgeKey := certificate(t, "edge")
			cloud, secure := newSite(t), opstest.Port(t)
			must(t, os.WriteFile(cloud.file, fmt.Appendf(nil, "user %s\nallow_anonymous true\npersistence true\npersistence_location %s/\nlistener %s 127.0.0.1\n"+
				"listener %d 127.0.0.1\ncertfile %s\nkeyfile %s\ncafile %s\nrequire_certificate true\n", me(t), cloud.dir, cloud.port, secure, cert, key, edgeCert), 0o600))
			cloud.process = program(t, otherBroker, "-c", cloud.file).await("running")
			edge := serve(t, `[[bridge]]
				name = 'cloud'
				url = 'mqtts://127.0.0.1:%d'
				protocol = %q
				ca = %q
				cert = %q
				key = %q
				out = [{topic = 'up/#', strip = 'up/', prefix = 'site/'}]
				in = [{topic = 'orders/#', prefix = 'down/'}]`, secure, protocol, cert, edgeCert, edgeKey)
			edge.awaitAPI("/bridges/cloud", `"up":true`)
			must(t, connect(t, cloud.address, persistent("centre"), "site/#").Disconnect(&paho.Disconnect{}))
			cloud.stop()
			edge.awaitAPI("/bridges/cloud", `"up":false`)
			connect(t, edge.address, persistent("local"), "down/#").publish("up/n", numbers(150)...)
			edge.kill()

			cloud.process = program(t, otherBroker, "-c", cloud.file).await("running")
			centre := connect(t, cloud.address, persistent("centre"))
			centre.publish("orders/1", "while away")
			edge.start()
			centre.expect("site/n", numbers(150)...)
			local := connect(t, edge.address, persistent("local"))
			local.expect("down/orders/1", "while away")

			cloud.stop()
			edge.awaitAPI("/bridges/cloud", `"up":false`)
			local.publish("up/again", "reconnected")
			cloud.process = program(t, otherBroker, "-c", cloud.file).await("running")
			for centre = connect(t, cloud.address, persistent("centre")); centre.next().Topic != "site/again"; {
				t.Log("an earlier message came again, as QoS 1 allows")
			}
		})
	}
}

func TestABridgeInBothDirectionsDoesNotEchoOrStickOnARefusal(t *testing.T) {
	t.Parallel()
	far := serve(t, "%s", user("user", "edge")+"[[acl]]\ndeny = ['closed']\n[[acl]]\nallow = ['#']")
	near := serve(t, "[[bridge]]\nname = 'b'\nurl = %q\nuser = 'edge'\npassword = %q\nout = [{topic = '#'}]\nin = [{topic = '#'}]", far.address, password)
	near.awaitAPI("/bridges/b", `"up":true`)
	here, there := connect(t, near.address, nil, "t"), connect(t, far.address, login("edge"), "t")
	here.publish("closed", "refused")
	for i, from := range []*peer{here, there, here, there} {
		from.publish("t", fmt.Sprint(i))
		here.expect("t", fmt.Sprint(i))
		there.expect("t", fmt.Sprint(i))
	}
	if got := near.call("GET", "/bridges", ""); strings.Contains(got, password) || !strings.Contains(got, `"failed":1`) {
		t.Fatal(got)
	}
}

const (
	storing = `[[rule]]
		name = 'hot'
		sql = 'SELECT payload.x AS x, payload.note, topic FROM "in/#" WHERE x > 10'
		database = 'db'
		table = 'readings'
		[[database]]
		name = 'db'
		%s = %q`
	awkward = `'); DROP TABLE readings; -- å`
)

var readings = []string{`{"x": 10}`, `{"x": 11.5, "note": "` + awkward + `"}`, `{"x": 1e30}`, `{"x": 12}`}

func expectRows(t *testing.T, db *sql.DB) {
	t.Helper()
	var sum float64
	var note, name string
	must(t, db.QueryRow("SELECT sum(x), max(note), max(topic) FROM readings WHERE x < 100").Scan(&sum, &note, &name))
	if sum != 23.5 || note != awkward || name != "in/1" {
		t.Fatal(sum, note, name)
	}
}

func TestARuleWritesToSQLite(t *testing.T) {
	t.Parallel()
	s := serve(t, storing, "sqlite", "rows.db")
	connect(t, s.address, nil).publish("in/1", readings...)
	s.awaitAPI("/rules/hot", `"handled":3`)
	db, err := sql.Open("sqlite", filepath.Join(s.dir, "rows.db"))
	must(t, err)
	defer db.Close()
	expectRows(t, db)
}

func TestARuleWritesToMariaDBOnceItIsThere(t *testing.T) {
	t.Parallel()
	dir, port := t.TempDir(), opstest.Port(t)
	source := "rules@tcp(" + opstest.Address(port) + ")/"
	s := serve(t, storing, "mysql", source+"plant")
	connect(t, s.address, nil).publish("in/1", readings...)
	s.awaitAPI("/rules/hot", `"up":false,"queued":4`)

	// Without grant tables the server starts on an empty folder.
	program(t, "mariadbd", "--no-defaults", "--user="+me(t), "--datadir="+dir, "--socket=s", "--bind-address=127.0.0.1", fmt.Sprint("--port=", port),
		"--skip-grant-tables", "--innodb-log-file-size=4M", "--innodb-buffer-pool-size=8M", "--character-set-server=utf8mb4").await("ready for connections")
	db, err := sql.Open("mysql", source+"?multiStatements=true")
	must(t, err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	_, err = db.Exec("CREATE DATABASE plant; USE plant; CREATE TABLE readings (x DECIMAL(5,1), note TEXT, topic TEXT)")
	must(t, err)
	s.awaitAPI("/rules/hot", `"up":true,"queued":0,"handled":2,"failed":1`)
	expectRows(t, db)
}

func TestRulesThatFeedEachOtherStop(t *testing.T) {
	t.Parallel()
	const rule = "[[rule]]\nname = %q\nsql = 'SELECT payload + 1 AS n FROM \"t\"'\nrepublish = 't'\n"
	s := serve(t, rule+rule, "a", "b")
	connect(t, s.address, nil).publish("t", "1")
	s.awaitAPI("/nodes", `"queued":0,"queued_bytes":0,"retained":0,"retained_bytes":0,"received":5,`)
}

func TestAWebhookRetriesInOrder(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	bodies := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch n := calls.Add(1); {
		case n <= 2:
			w.WriteHeader([]int{500, 503}[n-1])
		case strings.Contains(string(body), "unwanted"):
			w.WriteHeader(http.StatusBadRequest)
		default:
			bodies <- r.Header.Get("X-Token") + string(body)
		}
	}))
	defer server.Close()
	s := serve(t, "[[webhook]]\nname = 'w'\nurl = %q\nevents = ['connect', 'disconnect', 'publish']\ntopics = ['t']\nheaders = {X-Token = 'abc'}", server.URL)
	c := connect(t, s.address, &paho.Connect{ClientID: "c"})
	c.publish("other", "unseen")
	c.publish("t", "unwanted", "\xff")
	must(t, c.Disconnect(&paho.Disconnect{}))
	eventually(t, "three posts", func() bool { return len(bodies) == 3 })
	contains(t, <-bodies, `abc{"action":"client_connected","client_id":"c"`)
	contains(t, <-bodies, `"action":"message_publish"`, `"payload":"/w==","encoding":"base64"`)
	contains(t, <-bodies, `"action":"client_disconnected"`, `"reason":"normal"`)
}

func TestAVersion3BridgePassesOnNoRetainedMessageTwice(t *testing.T) {
	t.Parallel()
	far := serve(t, "")
	retain := func(name, payload string) {
		_, err := connect(t, far.address, nil).Publish(t.Context(), &paho.Publish{Topic: name, QoS: 1, Retain: true, Payload: []byte(payload)})
		must(t, err)
	}
	retain("a", "old")
	near := serve(t, "")
	here := connect(t, near.address, nil, "#")
	contains(t, near.call("POST", "/bridges", `{"name": "b", "client_id": "b", "protocol": "3.1.1", "url": "`+far.address+`", "in": [{"topic": "#"}]}`), "200")
	here.expect("a", "old")
	retain("a", "new")
	retain("b", "live")
	here.expect("a", "new")
	here.expect("b", "live")
	connect(t, near.address, nil, "a").expect("a", "new")

	far.awaitAPI("/clients/b", `"inflight":0`)
	contains(t, far.call("DELETE", "/clients/b", ""), "200")
	retain("c", "meanwhile")
	here.expect("c", "meanwhile")
	connect(t, near.address, nil, "b").expect("b", "live")
}

func TestBridgesThatFormALoopStop(t *testing.T) {
	t.Parallel()
	for _, direction := range []string{"in", "out"} {
		sites := []*site{serve(t, ""), serve(t, "")}
		for i, s := range sites {
			contains(t, s.call("POST", "/bridges", fmt.Sprintf(`{"name": "b", "url": %q, %q: [{"topic": "t"}]}`, sites[1-i].address, direction)), "200")
			if direction == "in" {
				sites[1-i].awaitAPI("/subscriptions", `"topic":"t"`)
			}
		}
		connect(t, sites[0].address, nil).publish("t", "round")
		eventually(t, "a warning", func() bool { return strings.Contains(sites[0].output()+sites[1].output(), "form a loop") })
		contains(t, sites[0].call("GET", "/nodes", ""), `"received":2,`)
	}
}

func TestAWebhooksEventsOutlastAKill(t *testing.T) {
	t.Parallel()
	const hook = "[[webhook]]\nname = 'w'\nurl = %q\nevents = ['publish']"
	away := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer away.Close()
	bodies := make(chan string, 10)
	back := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies <- string(body)
	}))
	defer back.Close()
	s := serve(t, hook, away.URL)
	connect(t, s.address, nil).publish("t", "kept")
	s.kill()
	s.configure(hook, back.URL)
	s.start()
	eventually(t, "the post", func() bool { return len(bodies) == 1 })
	contains(t, <-bodies, `"payload":"kept"`)
}
