package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"golang.org/x/crypto/bcrypt"

	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/internal/opstest"
)

const asCommand = "OPSMQTT_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

var must = ctltest.Must

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(opstest.Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func contains(t testing.TB, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Fatalf("%q is not in:\n%s", want, got)
		}
	}
}

// A process is a program whose output, of both kinds, is kept.
type process struct {
	t   testing.TB
	cmd *exec.Cmd
	mu  sync.Mutex
	out bytes.Buffer
}

// program starts opsmqtt, or an installed program without which the test is skipped.
func program(t testing.TB, name string, args ...string) *process {
	t.Helper()
	path, err := exec.LookPath(name)
	if name == "opsmqtt" {
		path = os.Args[0]
	} else if err != nil {
		if path, err = exec.LookPath("/usr/sbin/" + name); err != nil {
			t.Skip(name, "is not installed")
		}
	}
	p := &process{t: t, cmd: exec.CommandContext(t.Context(), path, args...)}
	p.cmd.Env = append(os.Environ(), asCommand+"=1", "GORACE=atexit_sleep_ms=0", "OPSMQTT_PASSWORD="+password)
	p.cmd.Stdout, p.cmd.Stderr = p, p
	must(t, p.cmd.Start())
	t.Cleanup(func() {
		if _ = p.cmd.Wait(); t.Failed() || strings.Contains(p.output(), "DATA RACE") {
			t.Errorf("%s %q printed:\n%s", name, args, p.output())
		}
	})
	return p
}

func (p *process) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.Write(b)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.out.String()
}

func (p *process) await(text string) *process {
	p.t.Helper()
	eventually(p.t, text, func() bool { return strings.Contains(p.output(), text) })
	return p
}

func (p *process) wait() error {
	defer time.AfterFunc(3*opstest.Patience, func() { _ = p.cmd.Process.Kill() }).Stop()
	return p.cmd.Wait()
}

func (p *process) succeeds() string {
	p.t.Helper()
	must(p.t, p.wait())
	return p.output()
}

func (p *process) fails(with string) {
	p.t.Helper()
	if p.wait() == nil {
		p.t.Fatal("it succeeded")
	}
	contains(p.t, p.output(), with)
}

func (p *process) kill() {
	must(p.t, p.cmd.Process.Kill())
	_ = p.wait()
}

func (p *process) stop() {
	p.t.Helper()
	if p.cmd.Process.Signal(os.Interrupt) != nil {
		p.t.Skip("this system cannot interrupt a process")
	}
	p.succeeds()
}

const password = "open sesame"

// user returns the TOML of a user with that password.
func user(table, name string) string {
	hash, _ := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	return fmt.Sprintf("\n[[%s]]\nname = %q\npassword_hash = %q\n", table, name, hash)
}

// A site is a broker with a folder, a plain listener and the API.
type site struct {
	*process
	dir, file, address, port, api string
	client                        *http.Client
}

func newSite(t testing.TB) *site {
	dir, port := t.TempDir(), opstest.Port(t)
	return &site{process: &process{t: t}, client: http.DefaultClient, dir: dir, file: filepath.Join(dir, "mqtt.toml"), address: opstest.Address(port), port: fmt.Sprint(port)}
}

func serve(t testing.TB, config string, args ...any) *site {
	s := newSite(t)
	s.configure(config, args...)
	s.start()
	return s
}

func (s *site) configure(config string, args ...any) {
	text := fmt.Sprintf("[[listener]]\naddress = %q\n[api]\naddress = ':0'", s.address) + user("api.user", "admin") + fmt.Sprintf(config, args...)
	must(s.t, os.WriteFile(s.file, []byte(text), 0o600))
}

func (s *site) start() {
	s.t.Helper()
	s.process = program(s.t, "opsmqtt", "serve", "--conf", s.file).await("ready")
	s.api = s.url("http")
}

func (s *site) url(scheme string) string {
	return regexp.MustCompile(` (` + scheme + `://\S+)`).FindStringSubmatch(s.output())[1]
}

func (s *site) run(args ...string) *process {
	return program(s.t, "opsmqtt", append([]string{args[0], "--server", s.address}, args[1:]...)...)
}

// call asks the API, and returns the status and the body.
func (s *site) call(method, path, body string) string {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.api+"/api/v4"+path, strings.NewReader(body))
	must(s.t, err)
	request.SetBasicAuth("admin", password)
	response, err := s.client.Do(request)
	must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(s.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func (s *site) awaitAPI(path, text string) {
	s.t.Helper()
	eventually(s.t, text+" at "+path, func() bool { return strings.Contains(s.call("GET", path, ""), text) })
}

// A peer is an MQTT 5 client that shares no code with the broker. It acknowledges a message when next returns it.
type peer struct {
	*paho.Client
	t   testing.TB
	ctx context.Context
	in  chan *paho.Publish
}

func persistent(id string) *paho.Connect {
	return &paho.Connect{ClientID: id, Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(600))}}
}

func connect(t testing.TB, address string, login *paho.Connect, filters ...string) *peer {
	t.Helper()
	p := &peer{t: t, ctx: opstest.Context(t), in: make(chan *paho.Publish, 1000)}
	conn, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	p.Client = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(conn), EnableManualAcknowledgment: true, SendAcksInterval: 2 * time.Millisecond, PacketTimeout: opstest.Patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			p.in <- r.Packet
			return true, nil
		}},
	})
	if login == nil {
		login = &paho.Connect{CleanStart: true}
	}
	_, err = p.Connect(p.ctx, login)
	must(t, err)
	for _, filter := range filters {
		_, err = p.Subscribe(p.ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}})
		must(t, err)
	}
	return p
}

func (p *peer) publish(name string, payloads ...string) {
	p.t.Helper()
	for _, payload := range payloads {
		_, err := p.Publish(p.ctx, &paho.Publish{Topic: name, QoS: 1, Payload: []byte(payload)})
		must(p.t, err)
	}
}

func (p *peer) peek() *paho.Publish {
	p.t.Helper()
	select {
	case m := <-p.in:
		return m
	case <-p.ctx.Done():
		p.t.Fatal("no message came")
		return nil
	}
}

func (p *peer) next() *paho.Publish {
	p.t.Helper()
	m := p.peek()
	_ = p.Ack(m) // if the connection has gone, the next message does not come
	return m
}

func (p *peer) expect(name string, payloads ...string) {
	p.t.Helper()
	for _, want := range payloads {
		if m := p.next(); m.Topic != name || string(m.Payload) != want {
			p.t.Fatalf("got %s %s, not %s %s", m.Topic, m.Payload, name, want)
		}
	}
}

func numbers(n int) (texts []string) {
	for i := range n {
		texts = append(texts, fmt.Sprint(i))
	}
	return texts
}
