package lab

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/opscast/opscast/bench/internal/suite"
)

const (
	stopGrace = 5 * time.Second
	keptError = 2048 // bytes of standard error that explain a failure
)

// process is a running driver or broker.
type process struct {
	cmd     *exec.Cmd
	stop    context.CancelFunc
	exited  chan struct{}
	stderr  head
	cpu     []cpuReading
	peakKiB float64
}

type cpuReading struct {
	at   time.Time
	used time.Duration
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), keptError-len(*h))]...)
	return len(p), nil
}

// start runs a program on the host until it exits, ctx ends or it is stopped.
func (h *host) start(ctx context.Context, stdout, log io.Writer, env []string, args ...string) (*process, error) {
	p := &process{exited: make(chan struct{})}
	ctx, p.stop = context.WithCancel(ctx)
	p.cmd = exec.CommandContext(ctx, args[0], args[1:]...)
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = env, stdout, io.MultiWriter(&p.stderr, log)
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	p.cmd.Cancel = func() error { return p.cmd.Process.Signal(syscall.SIGTERM) }
	p.cmd.WaitDelay = stopGrace
	if err := h.do(p.cmd.Start); err != nil {
		p.stop()
		return nil, driverError{err}
	}
	go func() {
		_ = p.cmd.Wait() // how it ended matters only if that was early; see earlyExit
		close(p.exited)
	}()
	return p, nil
}

// earlyExit returns an error if the process is gone.
func (p *process) earlyExit() error {
	select {
	case <-p.exited:
		return driverError{fmt.Errorf("%s %s ended early (%v): %s",
			filepath.Base(p.cmd.Path), p.cmd.Args[1], p.cmd.ProcessState, bytes.TrimSpace(p.stderr))}
	default:
		return nil
	}
}

// observe notes the CPU time and peak memory so far. The totals at exit would not do: they include
// starting and stopping, and the memory of this program, which the child had until it called exec.
func (p *process) observe() {
	pid := p.cmd.Process.Pid
	var used unix.Timespec
	if clock := int32(^pid<<3 | 2); unix.ClockGettime(clock, &used) == nil { // as clock_getcpuclockid makes it
		p.cpu = append(p.cpu, cpuReading{time.Now(), time.Duration(used.Nano())})
	}
	var kib float64
	if _, err := fmt.Sscan(procField(fmt.Sprintf("/proc/%d/status", pid), "VmHWM"), &kib); err == nil {
		p.peakKiB = kib
	}
}

// usage returns the peak memory, and the load between the readings since a moment.
func (p *process) usage(since time.Time) suite.Usage {
	u := suite.Usage{PeakMiB: p.peakKiB / 1024}
	for _, first := range p.cpu {
		if last := p.cpu[len(p.cpu)-1]; first.at.After(since) && last.at.After(first.at) {
			u.Cores = float64(last.used-first.used) / float64(last.at.Sub(first.at))
			break
		}
	}
	return u
}
