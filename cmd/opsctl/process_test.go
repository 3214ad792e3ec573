package main

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const kitIDL = "--idl=../../internal/kit/idl"

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// configFlag writes a configuration, and returns the flag that names it.
func configFlag(tb testing.TB, settings string, topics ...string) string {
	path := filepath.Join(tb.TempDir(), "ops_config.xml")
	must(tb, os.WriteFile(path, configuration(settings, topics...), 0o600))
	return "--config=" + path
}

// opsctl returns the command, which does not outlive the test.
func opsctl(tb testing.TB, args ...string) *exec.Cmd {
	return exec.CommandContext(tb.Context(), "opsctl", args...)
}

// start returns once cmd has said that it is ready. Wait waits for it to end.
func start(tb testing.TB, cmd *exec.Cmd) (wait func() (stderr string, err error)) {
	pipe, err := cmd.StderrPipe()
	must(tb, err)
	must(tb, cmd.Start())
	var said bytes.Buffer
	lines := bufio.NewReader(pipe)
	for !strings.Contains(said.String(), "ready:") {
		line, err := lines.ReadString('\n')
		if said.WriteString(line); err != nil {
			tb.Fatalf("%v ended before it was ready: %s", cmd.Args, &said)
		}
	}
	return func() (string, error) {
		_, _ = said.ReadFrom(lines) // the exit status tells more
		return said.String(), cmd.Wait()
	}
}
