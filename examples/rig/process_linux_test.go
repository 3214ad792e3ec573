package rig_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/netns"
)

const patience = time.Minute

// A process is one program of the rig, through all its restarts.
type process struct {
	t        *testing.T
	name     string
	host     *netns.Namespace
	dir      string
	env      []string
	args     []string
	cmd      *exec.Cmd
	restarts int
	vitals   []vitals
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (p *process) file(stream string) string { return filepath.Join(p.dir, p.name+"."+stream) }

func (p *process) start() {
	open := func(stream string) *os.File {
		file, err := os.OpenFile(p.file(stream), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
		must(p.t, err)
		return file
	}
	stdout, stderr := open("out"), open("err")
	defer stdout.Close()
	defer stderr.Close()
	p.cmd = exec.Command(p.args[0], p.args[1:]...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = p.dir, stdout, stderr
	// This has any Go program list its goroutines now and then, and its heap after each collection.
	p.cmd.Env = slices.Concat(os.Environ(), p.env, []string{"GODEBUG=schedtrace=5000,scheddetail=1,gctrace=1"})
	p.host.Start(p.cmd)
}

func (p *process) signal(s syscall.Signal) { must(p.t, p.cmd.Process.Signal(s)) }

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	if _ = p.cmd.Wait(); p.cmd.ProcessState.Exited() {
		p.t.Errorf("%s had ended by itself:\n%s", p.name, p.log())
	}
	p.restarts++
}

func (p *process) end() {
	p.signal(syscall.SIGTERM)
	// A recorder that was cut off finishes its file, and then fails, to tell of its loss.
	if err := p.cmd.Wait(); err != nil && !strings.Contains(p.log(), "is sound, but lacks") {
		p.t.Errorf("%s: %v\n%s", p.name, err, p.log())
	}
}

func (p *process) read(stream string) string {
	text, err := os.ReadFile(p.file(stream))
	must(p.t, err)
	return string(text)
}

var traceLine = regexp.MustCompile(`(?m)^(SCHED |  [PMG]\d+: |gc \d|GC forced).*\n`)

// log returns the end of what it wrote to standard error.
func (p *process) log() string {
	text := traceLine.ReplaceAllString(p.read("err"), "")
	return text[max(len(text)-3000, 0):]
}

// await waits until a stream holds text, past an offset.
func (p *process) await(stream, text string, offset int) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !strings.Contains(p.read(stream)[offset:], text); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("%s never said %q\n%s", p.name, text, p.log())
		}
	}
}

// matches returns the first group of each line of its output that fits a pattern.
func (p *process) matches(pattern string) (groups []string) {
	for _, m := range regexp.MustCompile("(?m)^"+pattern+"$").FindAllStringSubmatch(p.read("out"), -1) {
		groups = append(groups, m[1])
	}
	return groups
}

// logged sums the numbers that a pattern finds in its log.
func (p *process) logged(pattern *regexp.Regexp) (sum int) {
	for _, m := range pattern.FindAllStringSubmatch(p.read("err"), -1) {
		n, err := strconv.Atoi(m[1])
		must(p.t, err)
		sum += n
	}
	return sum
}

type vitals struct{ kilobytes, descriptors int }

var anonymous = regexp.MustCompile(`RssAnon:\s*(\d+)`)

func (p *process) measure() {
	proc := fmt.Sprint("/proc/", p.cmd.Process.Pid)
	status, err := os.ReadFile(proc + "/status")
	must(p.t, err)
	m := anonymous.FindSubmatch(status)
	if m == nil {
		p.t.Fatalf("%s has ended:\n%s", p.name, p.log())
	}
	files, err := os.ReadDir(proc + "/fd")
	must(p.t, err)
	kilobytes, err := strconv.Atoi(string(m[1]))
	must(p.t, err)
	p.vitals = append(p.vitals, vitals{kilobytes, len(files)})
}

var (
	liveGoroutine = regexp.MustCompile(`G\d+: status=[1-4]\(`)
	liveHeap      = regexp.MustCompile(`->(\d+) MB`)
)

// checkFlat compares the medians of the second and the last quarter of its life.
func (p *process) checkFlat() {
	var memory, heap, descriptors, goroutines []int
	for _, v := range p.vitals {
		memory, descriptors = append(memory, v.kilobytes>>10), append(descriptors, v.descriptors)
	}
	live := 0
	for _, trace := range strings.Split(p.read("err"), "SCHED ")[1:] {
		if m := liveHeap.FindStringSubmatch(trace); m != nil {
			live, _ = strconv.Atoi(m[1]) // it is digits
		}
		heap = append(heap, live)
		goroutines = append(goroutines, len(liveGoroutine.FindAllString(trace, -1)))
	}
	for what, series := range map[string][]int{"resident MiB": memory, "live heap MiB": heap, "descriptors": descriptors, "goroutines": goroutines} {
		quarter := len(series) / 4
		median := func(part []int) int { return slices.Sorted(slices.Values(part))[len(part)/2] }
		early, late := median(series[quarter:2*quarter]), median(series[3*quarter:])
		p.t.Logf("%s: %s went from %d to %d, and peaked at %d", p.name, what, early, late, slices.Max(series))
		if late > early+early/5+4 {
			p.t.Errorf("%s: %s grew from %d to %d", p.name, what, early, late)
		}
	}
}
