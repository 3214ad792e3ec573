package lab

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/bench/internal/suite"
)

// measureScript runs a shell script as a peer's driver over a veth pair.
func measureScript(t *testing.T, script string) suite.Run {
	t.Helper()
	if _, err := exec.LookPath("ip"); err != nil {
		t.Skip("needs iproute2")
	}
	row := suite.Row{Size: 64, Network: suite.Network{Veth: true}}
	var probe network
	err := probe.build(row.Network)
	probe.close()
	if err != nil {
		t.Skipf("needs the right to make network namespaces: %v", err)
	}
	l := &Lab{Peers: t.TempDir(), Duration: time.Second, Log: io.Discard}
	if err := os.WriteFile(filepath.Join(l.Peers, "peer"), []byte("#!/bin/sh\n"+script), 0o700); err != nil {
		t.Fatal(err)
	}
	run, err := l.Measure(t.Context(), row, suite.Entrant{Name: "peer", Program: "peer", Env: []string{"RATE=7"}})
	if err != nil {
		t.Fatal(err)
	}
	return run
}

func TestDriverGetsItsHostAndOnlyItsSettings(t *testing.T) {
	t.Setenv("STRAY", "1")
	run := measureScript(t, `[ $1 = pub ] && exec sleep 60
		[ "$IFADDR $STRAY" = "10.77.0.2 " ] && grep -q veth1 /proc/net/dev || exit 1
		echo a banner; echo "{\"delivered_per_s\":$RATE$2,\"lost_pct\":0.5}"`)
	if run.Rate != 764 || run.LostPct != 0.5 || len(run.Usage) != 2 {
		t.Errorf("got %+v", run)
	}
}

func TestSenderThatDiesFailsTheRun(t *testing.T) {
	run := measureScript(t, `[ $1 = sub ] && exec sleep 60; echo out of luck >&2; exit 3`)
	if !strings.Contains(run.Error, "peer pub ended early (exit status 3): out of luck") {
		t.Errorf("got %+v", run)
	}
}

func TestUsageCoversOnlyTheMeasuredTime(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	p := process{peakKiB: 2048, cpu: []cpuReading{{at(0), 0}, {at(2), 4 * time.Second}, {at(4), 5 * time.Second}}}
	if got, want := p.usage(at(1)), (suite.Usage{Cores: 0.5, PeakMiB: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
