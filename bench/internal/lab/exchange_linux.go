package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/opscast/opscast/bench/internal/suite"
)

const (
	headStart = 200 * time.Millisecond // for a broker or receiver; the peers' drivers do not say when they are ready
	tick      = 100 * time.Millisecond
	patience  = 20 * time.Second // past the measured time; drivers end themselves sooner
)

// exchange runs both ends of an entrant on a fresh network.
func (l *Lab) exchange(ctx context.Context, row suite.Row, e suite.Entrant) (suite.Run, error) {
	var w network
	defer func() { w.close() }()
	if err := w.build(row.Network); err != nil {
		return suite.Run{}, err
	}
	// Aeron maps its logs from files, which belong in memory and stay behind if it is killed.
	shared, err := os.MkdirTemp("/dev/shm", "opscast-bench")
	if err != nil {
		return suite.Run{}, err
	}
	defer os.RemoveAll(shared)

	var running []*process
	defer func() { stopAll(running) }()
	result := &resultWriter{line: make(chan []byte, 1)}
	for i, s := range l.steps(w, row, e, result) {
		if i > 0 {
			time.Sleep(headStart)
		}
		p, err := s.host.start(ctx, s.stdout, l.Log, l.environment(e, s.host, filepath.Join(shared, strconv.Itoa(i))), s.args...)
		if err != nil {
			return suite.Run{}, err
		}
		running = slices.Insert(running, 0, p)
	}
	return l.await(ctx, running, result.line)
}

// step is a process to start.
type step struct {
	host   *host
	stdout io.Writer
	args   []string
}

// steps returns any broker, the receiver and the sender, in that order.
func (l *Lab) steps(w network, row suite.Row, e suite.Entrant, result io.Writer) []step {
	args := func(role string) []string {
		return []string{l.path(e.Program), role, strconv.Itoa(row.Size), fmt.Sprint(l.Duration.Seconds())}
	}
	steps := []step{{w.receiver(), result, args("sub")}, {w.sender(), nil, args("pub")}}
	if row.Kind == suite.RoundTrip {
		steps = []step{{w.receiver(), nil, args("pong")}, {w.sender(), result, args("ping")}}
	}
	if e.Program == "nats" {
		steps = slices.Insert(steps, 0, step{w.receiver(), nil, []string{"nats-server", "-a", "127.0.0.1", "-p", "7730"}})
	}
	return steps
}

// environment inherits nothing, so that no stray variable tunes a driver.
func (l *Lab) environment(e suite.Entrant, h *host, aeronDir string) []string {
	env := append([]string{"IFADDR=" + h.address}, e.Env...)
	switch e.Program {
	case suite.Ours:
		env = append(env, l.Env...)
	case "ops":
		env = append(env, "OPS_CONFIG="+filepath.Join(l.Peers, "ops_config.xml"))
	case "cyclone":
		env = append(env, "IFNAME="+h.device, "CYCLONEDDS_URI=file://"+filepath.Join(l.Peers, "cyclone.xml"))
	case "aeron":
		env = append(env, "AERON_DIR="+aeronDir)
	}
	return env
}

// await watches the processes until one prints the result. The measured time ends at that moment.
func (l *Lab) await(ctx context.Context, running []*process, result <-chan []byte) (suite.Run, error) {
	ticker := time.NewTicker(min(tick, l.Duration/4))
	defer ticker.Stop()
	deadline := time.After(l.Duration + patience)
	for {
		select {
		case line := <-result:
			var run suite.Run
			if err := json.Unmarshal(line, &run); err != nil {
				return run, driverError{fmt.Errorf("result %q: %w", line, err)}
			}
			for _, p := range running {
				run.Usage = append(run.Usage, p.usage(time.Now().Add(-l.Duration)))
			}
			return run, nil
		case <-ticker.C:
			for _, p := range running {
				if err := p.earlyExit(); err != nil && len(result) == 0 {
					return suite.Run{}, err
				}
				p.observe()
			}
		case <-deadline:
			return suite.Run{}, driverError{errors.New("no result in time")}
		case <-ctx.Done():
			return suite.Run{}, ctx.Err()
		}
	}
}

func stopAll(running []*process) {
	for _, p := range running {
		p.stop()
	}
	for _, p := range running {
		<-p.exited
	}
}

// resultWriter passes on the first line of JSON. Some peers' libraries print other lines too.
type resultWriter struct {
	pending []byte
	line    chan []byte
}

func (w *resultWriter) Write(p []byte) (int, error) {
	w.pending = append(w.pending, p...)
	for {
		line, rest, complete := bytes.Cut(w.pending, []byte("\n"))
		if !complete {
			return len(p), nil
		}
		if w.pending = rest; bytes.HasPrefix(line, []byte("{")) && len(w.line) == 0 {
			w.line <- line
		}
	}
}
