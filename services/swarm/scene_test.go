package swarm

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/exchange"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

var mebibytes = flag.Int("mib", 8, "the size of the file that is spread")

const asCommand = "OPSSWARM_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		cli.Main(Command())
		return
	}
	os.Exit(m.Run())
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A scene is a folder with the repository's configuration file, on ports of its own.
type scene struct {
	t   testing.TB
	dir string
}

func newScene(t testing.TB) *scene {
	if runtime.GOOS == "windows" {
		t.Skip("stops processes with signals")
	}
	s := &scene{t, t.TempDir()}
	text, err := os.ReadFile("../../ops_config.xml")
	must(t, err)
	text = bytes.Replace(text, []byte("<topics>"), []byte("<metaDataMcPort>0</metaDataMcPort><topics>"), 1)
	text = regexp.MustCompile(`<port>701\d`).ReplaceAllFunc(text, func([]byte) []byte { return fmt.Append(nil, "<port>", opstest.Port(t)) })
	s.write("ops_config.xml", text)
	return s
}

func (s *scene) path(name string) string { return filepath.Join(s.dir, name) }

func (s *scene) write(name string, data []byte) { must(s.t, os.WriteFile(s.path(name), data, 0o600)) }

func (s *scene) has(name string, want []byte) {
	s.t.Helper()
	if got, err := os.ReadFile(s.path(name)); err != nil || !bytes.Equal(got, want) {
		s.t.Errorf("%s: %d bytes that are not the %d sent (%v)", name, len(got), len(want), err)
	}
}

// eventually waits for something that another process does.
func (s *scene) eventually(what string, happened func() bool) {
	s.t.Helper()
	for limit := time.Now().Add(2 * opstest.Patience); !happened(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(limit) {
			s.t.Fatal("waited in vain for", what)
		}
	}
}

func (s *scene) join() *ops.Participant {
	p, err := ops.Join(s.path("ops_config.xml"), "", nil)
	must(s.t, err)
	s.t.Cleanup(func() { p.Close() })
	return p
}

func random(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// A process is a running opsswarm.
type process struct {
	*scene
	cmd            *exec.Cmd
	stdin          *os.File
	stdout, stderr output
	wait           func() error
}

func (s *scene) start(args ...string) *process {
	self, err := os.Executable()
	must(s.t, err)
	ctx, cancel := context.WithTimeout(s.t.Context(), 4*opstest.Patience)
	p := &process{scene: s, cmd: exec.CommandContext(ctx, self, args...)}
	p.cmd.Env = append(os.Environ(), asCommand+"=1", "TMPDIR="+s.dir, "GORACE=atexit_sleep_ms=0")
	stdin, feed, err := os.Pipe()
	must(s.t, err)
	defer stdin.Close()
	p.cmd.Dir, p.cmd.Stdin, p.stdin, p.cmd.Stdout, p.cmd.Stderr = s.dir, stdin, feed, &p.stdout, &p.stderr
	must(s.t, p.cmd.Start())
	p.wait = sync.OnceValue(p.cmd.Wait)
	s.t.Cleanup(func() {
		cancel()
		feed.Close()
		if _ = p.wait(); strings.Contains(p.stderr.String(), "DATA RACE") {
			s.t.Fail()
		}
		if s.t.Failed() {
			s.t.Logf("%v:\n%s", args, &p.stderr)
		}
	})
	return p
}

// says waits for a pattern on standard error, and returns its last group.
func (p *process) says(pattern string) string {
	p.t.Helper()
	var match []string
	compiled := regexp.MustCompile(pattern)
	p.eventually(pattern, func() bool {
		match = compiled.FindStringSubmatch(p.stderr.String())
		return match != nil
	})
	return match[len(match)-1]
}

func (s *scene) ready(args ...string) *process {
	p := s.start(args...)
	p.says("ready")
	return p
}

func (p *process) addr() string { return p.says(`ready: \w+ on ([\d.:]+)`) }

// id returns the first channel that the process has printed.
func (p *process) id() string {
	p.eventually("an ID", func() bool { return strings.Contains(p.stdout.String(), "\n") })
	return strings.Fields(p.stdout.String())[0]
}

func (p *process) stop() error { return errors.Join(p.cmd.Process.Signal(os.Interrupt), p.wait()) }

func (p *process) kill() {
	must(p.t, p.cmd.Process.Kill())
	_ = p.wait()
}

// sent stops an origin or cache, and returns the bytes that it has sent.
func (p *process) sent() float64 {
	must(p.t, p.stop())
	n, err := strconv.ParseFloat(p.says(`sent (\d+) bytes`), 64)
	must(p.t, err)
	return n
}

func (p *process) fails(pattern string) {
	p.t.Helper()
	if err := p.wait(); err == nil || !regexp.MustCompile(pattern).MatchString(p.stderr.String()) {
		p.t.Errorf("%v: want a failure with %q, got %v", p.cmd.Args[1:], pattern, err)
	}
}

// A puppet is a host in the test's process that offers as much of a file as it is
// told to, and may corrupt it.
type puppet struct {
	*exchange.Host
	tree     *content.Tree
	data     []byte
	channel  *exchange.Channel
	offered  atomic.Int64
	corrupts bool
}

func (s *scene) puppet(data []byte, role swarmmsg.GreetingRole, percent int64) *puppet {
	ctx, log := s.t.Context(), slog.New(slog.DiscardHandler)
	tree, err := content.HashFile(ctx, bytes.NewReader(data))
	must(s.t, err)
	host, err := exchange.Listen(opstest.Address(0), role, log)
	must(s.t, err)
	p := &puppet{Host: host, tree: tree, data: data, corrupts: role == swarmmsg.GreetingRoleNode}
	p.channel = host.Offer(tree.ID, p)
	p.offer(percent)
	member, err := tracker.NewMember(tracker.Contact{Participant: s.join()}, host, func() tracker.Holdings { return tracker.Holdings{tree.ID: p.Held()} }, log)
	must(s.t, err)
	s.eventually("the tracker", func() bool { return member.Report(ctx) == nil })
	var running sync.WaitGroup
	s.t.Cleanup(running.Wait)
	running.Go(func() { member.Run(ctx) })
	running.Go(func() {
		host.Serve(ctx, exchange.Service{Open: func(content.ID) (*exchange.Channel, func(), error) { return p.channel, func() {}, nil }})
	})
	return p
}

func (p *puppet) offer(percent int64) {
	p.offered.Store(p.End() * percent / 100)
	p.channel.Changed()
}

func (p *puppet) Held() interval.Set { return interval.Range(0, p.offered.Load()) }

func (p *puppet) End() int64 { return content.FileBlocks(p.tree.Size) }

func (p *puppet) Get(index int64, b *swarmmsg.Block) error {
	data := p.data[index*content.FileBlockSize:]
	b.Index, b.Proof, b.Data = index, p.tree.Proof(index), append(b.Data[:0], data[:min(len(data), content.FileBlockSize)]...)
	if p.corrupts {
		b.Data[0] ^= 1
	}
	return nil
}
