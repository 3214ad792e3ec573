// Package ctltest runs commands of opsctl inside a test, on a domain of its own.
package ctltest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
)

// Encrypted is the XML of a topic with a key that [New] makes.
const Encrypted = "<keyFile>key</keyFile>"

// A Topic has a port of its own. XML holds any further elements.
type Topic struct{ Name, Type, XML string }

// A Bench is a configuration file, and the commands to run with it.
type Bench struct {
	Config string

	t        testing.TB
	commands func(*ctlenv.Env) []*cobra.Command
}

// New writes the file.
func New(t testing.TB, commands func(*ctlenv.Env) []*cobra.Command, topics ...Topic) *Bench {
	t.Helper()
	b := &Bench{Config: filepath.Join(t.TempDir(), "ops_config.xml"), t: t, commands: commands}
	d := opstest.Domain(t)
	text := fmt.Sprintf(`<root><ops_config type="DefaultOPSConfigImpl"><domains><element type="Domain"><domainID>%s</domainID>
<domainAddress>%s</domainAddress><localInterface>%s</localInterface><metaDataMcPort>%d</metaDataMcPort><topics>`,
		d.ID, d.Address, d.LocalInterface, d.MetadataPort)
	for _, topic := range topics {
		text += fmt.Sprintf("\n<element type=\"Topic\"><name>%s</name><dataType>%s</dataType><port>%d</port>%s</element>",
			topic.Name, topic.Type, opstest.Port(t), topic.XML)
	}
	Must(t, os.WriteFile(b.Config, []byte(text+"</topics></element></domains></ops_config></root>"), 0o644))
	Must(t, keyfile.Create(b.Path("key"), keyfile.Generate()))
	return b
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Contains fails the test for each of the parts that text lacks.
func Contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// Eventually waits for something that has no event to wait on.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for ctx := opstest.Context(t); !done(); {
		if ctlenv.Sleep(ctx, 10*time.Millisecond) != nil {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// Path returns a name in the bench's folder.
func (b *Bench) Path(name string) string { return filepath.Join(filepath.Dir(b.Config), name) }

// Join joins the domain until the test ends.
func (b *Bench) Join(id string) *ops.Participant {
	b.t.Helper()
	file, err := config.Load(b.Config)
	Must(b.t, err)
	return opstest.Join(b.t, file.Domains[0], &ops.Options{ID: id})
}

// Root returns an opsctl that has only the given commands.
func Root(commands func(*ctlenv.Env) []*cobra.Command) *cobra.Command {
	root, env := &cobra.Command{Use: "opsctl", SilenceErrors: true, SilenceUsage: true}, new(ctlenv.Env)
	env.AddFlags(root)
	root.AddCommand(commands(env)...)
	return root
}

// Output is text that may be read while it is written.
type Output struct {
	mu   sync.Mutex
	text []byte
}

func (o *Output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, b...)
	return len(b), nil
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}

// A Job is a command that has been started.
type Job struct {
	Stdout, Stderr Output
	// Interrupt does what a signal would.
	Interrupt context.CancelFunc

	ended context.Context
	err   error
}

func (b *Bench) launch(args []string) *Job {
	j, root := new(Job), Root(b.commands)
	root.SetArgs(append([]string{"--config", b.Config}, args...))
	root.SetOut(&j.Stdout)
	root.SetErr(&j.Stderr)
	ctx, interrupt := context.WithTimeout(b.t.Context(), 4*opstest.Patience)
	ended, end := context.WithCancel(context.Background())
	j.Interrupt, j.ended = interrupt, ended
	go func() {
		defer end()
		j.err = root.ExecuteContext(ctx)
	}()
	b.t.Cleanup(func() { <-ended.Done() })
	return j
}

// Wait returns the command's error, once it has ended.
func (j *Job) Wait() error {
	<-j.ended.Done()
	return j.err
}

// Start starts a command, and returns once it says that it is ready.
func (b *Bench) Start(args ...string) *Job {
	b.t.Helper()
	j := b.launch(args)
	ready := func() bool { return strings.Contains(j.Stderr.String(), "ready:") }
	if Eventually(b.t, "the ready line", func() bool { return ready() || j.ended.Err() != nil }); !ready() {
		b.t.Fatalf("%q: %v\n%s", args, j.err, &j.Stderr)
	}
	return j
}

// Run runs a command that must succeed.
func (b *Bench) Run(args ...string) *Job {
	b.t.Helper()
	j := b.launch(args)
	if err := j.Wait(); err != nil {
		b.t.Fatalf("%q: %v\n%s", args, err, &j.Stderr)
	}
	return j
}

// Fail runs a command that must fail, with an error that holds the given text.
func (b *Bench) Fail(text string, args ...string) *Job {
	b.t.Helper()
	j := b.launch(args)
	if err := j.Wait(); err == nil || !strings.Contains(err.Error(), text) {
		b.t.Errorf("%q: got error %v, want %q\n%s", args, err, text, &j.Stderr)
	}
	return j
}
