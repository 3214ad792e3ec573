package main

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"flag"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/opscast/opscast/internal/opstest"
)

var full = flag.Bool("full", false, "kill every broker of the cluster, part the sites for 10 s, and send a 2 GB file")

func TestMain(m *testing.M) {
	// The race detector would make each of the many commands sleep a second as it ends.
	_ = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	testscript.Main(m, map[string]func(){"opsbroker": main})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * opstest.Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func newAddress(t testing.TB) string { return opstest.Address(opstest.Port(t)) }

// A process is a running opsbroker.
type process struct {
	*exec.Cmd
	mu  sync.Mutex
	log bytes.Buffer
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(data)
}

func (p *process) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

// serve starts a broker, and waits until it is ready.
func serve(t testing.TB, args ...string) *process {
	t.Helper()
	return launch(t, append([]string{"serve"}, args...)...)
}

func launch(t testing.TB, args ...string) *process {
	t.Helper()
	return launchWith(t, func(cmd *exec.Cmd) { check(t, cmd.Start()) }, args...)
}

func launchWith(t testing.TB, start func(*exec.Cmd), args ...string) *process {
	t.Helper()
	p := &process{Cmd: exec.Command("opsbroker", args...)}
	p.Stderr = p
	start(p.Cmd)
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			t.Logf("%v:\n%s", args, p.said())
		}
	})
	eventually(t, "a broker", func() bool { return strings.Contains(p.said(), "ready") })
	return p
}

// run runs a client that must succeed, and returns its output.
func run(t testing.TB, server string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "opsbroker", append([]string{"--server", server}, args...)...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", args, err, out, &stderr)
	}
	return string(out)
}

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			for _, name := range []string{"A", "B", "P1", "P2", "P3"} {
				env.Setenv(name, newAddress(t))
			}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"listening": func(_ *testscript.TestScript, _ bool, args []string) {
				eventually(t, "a broker", func() bool {
					conn, err := net.Dial("tcp", args[0])
					return err == nil && conn.Close() == nil
				})
			},
			"certify": func(ts *testscript.TestScript, _ bool, args []string) { certify(t, ts.MkAbs(args[0])) },
		},
	})
}

// certify writes path.pem, a certificate for loopback that signs itself, and path.key.
func certify(t testing.TB, path string) {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.ParseIP(opstest.Loopback)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	check(t, err)
	check(t, os.WriteFile(path+".pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	check(t, os.WriteFile(path+".key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}
