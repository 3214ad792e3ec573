// Package netns gives tests private networks, made of Linux network namespaces.
// Nothing that it does touches the host's own network, and all of it ends with
// the test. A test is skipped where that needs a privilege or a program that is
// missing.
//
//	netns.Run(t, func(here *netns.Namespace) {
//		there := netns.New(t)
//		netns.Veth(here, "eth0", "10.9.0.1/24", there, "eth0", "10.9.0.2/24")
//		there.Loss(5)
//		there.Do(func() { /* sockets opened here are in there */ })
//	})
package netns

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// insideEnv holds the name of the test that a process was started to run.
const insideEnv = "OPSCAST_NETNS_TEST"

// A Namespace is a network of its own, at first with only loopback, which is up.
type Namespace struct {
	t    testing.TB
	file *os.File
}

// Run runs the test t again, in a new process that is wholly
// within a new namespace, and there calls body. Whatever t does before Run is
// done in both processes.
func Run(t *testing.T, body func(here *Namespace)) {
	t.Helper()
	if os.Getenv(insideEnv) == t.Name() {
		body(adopt(t, openCurrent))
		return
	}
	var out bytes.Buffer
	cmd := Self(t)
	cmd.Stdout, cmd.Stderr = &out, &out
	New(t).Start(cmd)
	err := cmd.Wait()
	switch result := func(word string) bool { return strings.Contains(out.String(), "--- "+word+": "+t.Name()+" (") }; {
	case err == nil && result("SKIP"):
		t.Skipf("in its namespace:\n%s", &out)
	case err == nil && result("PASS"):
		t.Logf("in its namespace:\n%s", &out)
	default:
		t.Fatalf("in its namespace: %v\n%s", err, &out)
	}
}

// Self returns a command for Start that runs the test t alone, with env added
// to its environment. In that process Run calls its body at once, which can
// tell its part from env.
func Self(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	binary, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.Command(binary, "-test.run="+pattern, "-test.v")
	for _, name := range []string{"test.short", "test.gocoverdir"} {
		cmd.Args = append(cmd.Args, "-"+name+"="+flag.Lookup(name).Value.String())
	}
	if deadline, ok := t.Deadline(); ok { // time out first, to show where it hangs
		cmd.Args = append(cmd.Args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	cmd.Env = append(append(os.Environ(), insideEnv+"="+t.Name()), env...)
	return cmd
}

// New makes a namespace that lasts as long as the test.
func New(t testing.TB) *Namespace {
	t.Helper()
	ns := adopt(t, openNew)
	ns.IP("link set lo up")
	return ns
}

func adopt(t testing.TB, open func() (*os.File, error)) *Namespace {
	t.Helper()
	file, err := open()
	if err != nil {
		t.Skipf("network namespaces need Linux and root: %v", err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return &Namespace{t, file}
}

// Do calls f within the namespace. Sockets that f opens stay there, but other
// goroutines, also those that f starts, do not enter it. So give f's sockets an
// exact local address, and run what dials or follows interfaces in the
// background with Run or Start.
func (ns *Namespace) Do(f func()) {
	ns.t.Helper()
	if err := within(ns.file, f); err != nil {
		ns.t.Fatal(err)
	}
}

// Start starts cmd within the namespace. It is killed if it outlives the test.
func (ns *Namespace) Start(cmd *exec.Cmd) {
	ns.t.Helper()
	ns.Do(func() {
		if err := cmd.Start(); err != nil {
			ns.t.Fatal(err)
		}
	})
	ns.t.Cleanup(func() {
		_ = cmd.Process.Kill()    // both fail if the test
		_, _ = cmd.Process.Wait() // has waited for it
	})
}

// Exec runs a program within the namespace, and returns its output. The test
// fails if the program does, and is skipped if it is not installed.
func (ns *Namespace) Exec(program string, args ...string) string {
	ns.t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		ns.t.Skipf("needs the program %s", program)
	}
	var out []byte
	var err error
	ns.Do(func() { out, err = exec.Command(program, args...).CombinedOutput() })
	if err != nil {
		ns.t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}
