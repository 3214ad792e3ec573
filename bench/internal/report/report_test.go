package report

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opscast/opscast/bench/internal/suite"
)

func sampleResults() *suite.Results {
	usage := []suite.Usage{{Cores: 1, PeakMiB: 12}, {Cores: 0.5, PeakMiB: 20}}
	return &suite.Results{Machine: "a test machine", Rows: map[string]suite.Record{"classic-64": {Seconds: 2, Runs: map[string][]suite.Run{
		"opscast": {{Rate: 5e6, Usage: usage}, {Rate: 5.9999e6, Usage: usage}, {Rate: 7e6, LostPct: 2, Usage: usage}},
		"ops":     {{Rate: 2e5, Usage: usage}},
		"lcm":     {{Rate: 3e5, LostPct: 6, Usage: usage}},
		"udp":     {{Error: "crash"}},
	}}}}
}

func wantLines(t *testing.T, text string, lines ...string) {
	t.Helper()
	squeezed := strings.Join(strings.Fields(text), " ")
	for _, line := range lines {
		if !strings.Contains(squeezed, line) {
			t.Errorf("no %q in\n%s", line, text)
		}
	}
}

func TestTables(t *testing.T) {
	results, rows := sampleResults(), suite.Rows()
	wantLines(t, Row(rows[0], results.Rows["classic-64"]),
		"| opscast | 3 | 6.00 M | 5.00 M to 7.00 M | 0 (2) | 1.00 + 0.50 | 250 ns | 12 + 20 | - |",
		"| 7.50 µs | 12 + 20 | 29.99× |",
		"| 6 (6), too lossy |",
		"| udp | 1 (1 failed) | - |")
	wantLines(t, Targets(rows, results),
		"| classic-64 | 30× ops | 6.00 M | 6.00 M | 29.99× ops | missed |",
		"| classic-64 | 20× udp | - | 6.00 M | - | not measured |",
		"| rtt-64 | 1× ops at p99 | - | - | - | not measured |")
}

func TestFigure(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 502: "502", 6220: "6.22 k", 99_960: "100 k", 999_600: "1.00 M", 30.7e6: "30.7 M"} {
		if got := Figure(suite.Rate, v); got != want {
			t.Errorf("%v: got %q, want %q", v, got, want)
		}
	}
}

// rewrite returns what WritePage makes of a page in dir.
func rewrite(t *testing.T, dir, page string) (string, error) {
	t.Helper()
	path := filepath.Join(dir, "performance.md")
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	failure := WritePage(path, suite.Rows(), sampleResults())
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(got), failure
}

func TestWritePageChangesOnlyItsSection(t *testing.T) {
	dir := t.TempDir()
	got, err := rewrite(t, dir, "above\n"+beginMark+"stale"+endMark+"\nbelow\n")
	if err != nil || !strings.HasPrefix(got, "above\n"+beginMark) || !strings.HasSuffix(got, endMark+"\nbelow\n") || strings.Contains(got, "stale") {
		t.Fatalf("got %v and\n%s", err, got)
	}
	wantLines(t, got, "a test machine", "(performance-best-effort.svg)", "`classic-64`")
	if again, err := rewrite(t, dir, got); again != got || err != nil {
		t.Errorf("writing again gave %v and\n%s", err, again)
	}

	svg, err := os.ReadFile(filepath.Join(dir, "performance-best-effort.svg"))
	if err != nil {
		t.Fatal(err)
	}
	var drawing struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"g>rect"`
	}
	// The scale ends at the fastest run, 7 M, and the first bar is 6 M.
	if err := xml.Unmarshal(svg, &drawing); err != nil || len(drawing.Bars) != 4 || int(drawing.Bars[0].Width) != barWidth*6/7 {
		t.Errorf("got %+v, %v", drawing, err)
	}
}

func TestWritePageKeepsHandwrittenText(t *testing.T) {
	if got, err := rewrite(t, t.TempDir(), "# Mine\n"); err != nil || !strings.HasPrefix(got, "# Mine\n\n"+beginMark) {
		t.Errorf("got %v and\n%s", err, got)
	}
	for _, page := range []string{beginMark + "mine", endMark + "mine" + beginMark, beginMark + "mine" + beginMark + endMark} {
		if got, err := rewrite(t, t.TempDir(), page); err == nil || got != page {
			t.Errorf("%q became %q, %v", page, got, err)
		}
	}
}
