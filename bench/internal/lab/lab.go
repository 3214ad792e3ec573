// Package lab runs the benchmark's drivers in private network namespaces and watches what they
// consume. It works on Linux only.
package lab

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/opscast/opscast/bench/internal/suite"
)

const benchPackage = "github.com/opscast/opscast/bench/"

// Lab knows where the programs are and how to run them.
type Lab struct {
	Peers    string        // directory of the peers' drivers and their XML files; may be empty
	Driver   string        // a ready Opscast driver; if empty, one is built
	Scratch  string        // directory for what is built
	Env      []string      // further settings for the Opscast driver
	Duration time.Duration // of the measured part of a run
	Log      io.Writer     // receives the drivers' standard error

	built map[string]bool
}

// Prepare builds the entrant's program if it is one of ours, and reports whether the program exists.
func (l *Lab) Prepare(ctx context.Context, e suite.Entrant) (bool, error) {
	path := l.path(e.Program)
	var args []string
	switch {
	case e.Program == suite.Ours && l.Driver != "":
		_, err := os.Stat(path)
		return err == nil, err
	case e.Program == suite.Ours:
		args = []string{"build", "-o", path, "-buildvcs=false", benchPackage + "driver"}
	case e.Program == suite.Bare:
		args = []string{"build", "-o", path, "-buildvcs=false", benchPackage + "bare"}
	case e.Program == suite.Codec:
		args = []string{"test", "-c", "-o", path, "-buildvcs=false", benchPackage + "codec"}
	default:
		_, err := os.Stat(path)
		return l.Peers != "" && err == nil, nil
	}
	if l.built[e.Program] {
		return true, nil
	}
	if _, err := output(exec.CommandContext(ctx, "go", args...)); err != nil {
		return false, err
	}
	if l.built == nil {
		l.built = map[string]bool{}
	}
	l.built[e.Program] = true
	return true, nil
}

func (l *Lab) path(program string) string {
	switch {
	case program == suite.Ours && l.Driver != "":
		return l.Driver
	case program == suite.Ours, program == suite.Bare, program == suite.Codec:
		return filepath.Join(l.Scratch, program)
	default:
		return filepath.Join(l.Peers, program)
	}
}

// Setup returns a digest of the prepared entrants' programs and settings.
func (l *Lab) Setup(entrants []suite.Entrant) (string, error) {
	h := sha256.New()
	for _, e := range entrants {
		program, err := os.ReadFile(l.path(e.Program))
		if err != nil {
			return "", err
		}
		fmt.Fprintln(h, e.Name, e.Env, sha256.Sum256(program))
	}
	return fmt.Sprintf("%.8x", h.Sum(nil)), nil
}

// Measure runs a prepared entrant once. A driver's failure is part of the result; an error means
// that the lab itself failed, or that ctx ended.
func (l *Lab) Measure(ctx context.Context, row suite.Row, e suite.Entrant) (suite.Run, error) {
	var run suite.Run
	var err error
	if row.Kind == suite.Coding {
		run, err = l.timeCodec(ctx, e)
	} else {
		run, err = l.exchange(ctx, row, e)
	}
	if failure := (driverError{}); ctx.Err() == nil && errors.As(err, &failure) {
		return suite.Run{Error: failure.Error()}, nil
	}
	return run, err
}

// driverError is the failure of a program under test.
type driverError struct{ error }

func (l *Lab) timeCodec(ctx context.Context, e suite.Entrant) (suite.Run, error) {
	out, err := output(exec.CommandContext(ctx, l.path(e.Program),
		"-test.run=^$", "-test.bench="+e.Benchmark, "-test.benchtime="+l.Duration.String()))
	if err != nil {
		return suite.Run{}, driverError{err}
	}
	for line := range strings.Lines(out) {
		var name string
		var count, nanos float64
		if _, err := fmt.Sscanf(line, "%s %g %g ns/op", &name, &count, &nanos); err == nil && nanos > 0 {
			return suite.Run{Rate: 1e9 / nanos}, nil
		}
	}
	return suite.Run{}, driverError{fmt.Errorf("bench/codec has no benchmark %s", e.Benchmark)}
}

// output runs cmd to its end. What it printed is part of any error.
func output(cmd *exec.Cmd) (string, error) {
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, out)
	}
	return string(out), nil
}
