package suite

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
)

type runs = map[string][]Run

func rate(perSecond, lostPct float64) []Run { return []Run{{Rate: perSecond, LostPct: lostPct}} }
func trip(p50, p99 float64) []Run           { return []Run{{P50: p50, P99: p99}} }

func rowNamed(t *testing.T, name string) Row {
	t.Helper()
	i := slices.IndexFunc(Rows(), func(r Row) bool { return r.Name == name })
	if i < 0 {
		t.Fatalf("no row %q", name)
	}
	return Rows()[i]
}

func everyPeerAt(t *testing.T, perSecond float64, except runs) runs {
	for _, name := range rowNamed(t, "large-1m").Targets[1].Of {
		if except[name] == nil {
			except[name] = rate(perSecond, 0)
		}
	}
	return except
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		story, row string
		target     int
		runs       runs
		want       Outcome
		needed     float64
	}{
		{"exactly the multiple", "classic-64", 0, runs{Ours: rate(300, 0.99), "ops": rate(10, 0)}, Met, 300},
		{"just short", "classic-64", 0, runs{Ours: rate(299, 0), "ops": rate(10, 0), Bare: rate(1000, 0)}, Missed, 300},
		{"fast but lossy", "classic-64", 0, runs{Ours: rate(900, 1), "ops": rate(10, 0)}, TooLossy, 300},
		{"a lossy peer still sets the bar", "classic-64", 0, runs{Ours: rate(299, 0), "ops": rate(10, 50)}, Missed, 300},
		{"the limit lowers the bar", "classic-64", 0, runs{Ours: rate(180, 0), "ops": rate(10, 0), Bare: rate(200, 0)}, MetAtLimit, 180},
		{"short of the limit too", "classic-64", 0, runs{Ours: rate(179, 0), "ops": rate(10, 0), Bare: rate(200, 0)}, Missed, 180},
		{"a lossy limit lowers nothing", "classic-64", 0, runs{Ours: rate(180, 0), "ops": rate(10, 0), Bare: rate(200, 1)}, Missed, 300},
		{"not every target is capped", "classic-64", 1, runs{Ours: rate(180, 0), "udp": rate(10, 0), Bare: rate(200, 0)}, Missed, 200},
		{"injected loss is not the limit's", "veth-1k-loss", 0, runs{Ours: rate(36, 0), "aeron": rate(10, 0), Bare: rate(40, 1.2)}, MetAtLimit, 36},
		{"reliable may lose nothing", "veth-1k-loss", 0, runs{Ours: rate(99, 0.01), "aeron": rate(10, 0)}, TooLossy, 50},
		{"no peer", "classic-64", 0, runs{Ours: rate(300, 0), Bare: rate(200, 0)}, Unmeasured, 0},
		{"a silent peer", "classic-64", 0, runs{Ours: rate(300, 0), "ops": rate(0, 100)}, Unmeasured, 0},
		{"only the peer", "classic-64", 0, runs{"ops": rate(10, 0)}, Unmeasured, 300},
		{"one crash", "classic-64", 0, runs{Ours: {{Rate: 900}, {Error: "panic"}, {Rate: 900}}, "ops": rate(10, 0)}, Crashed, 300},
		{"the better of two", "veth-1k", 1, runs{Ours: rate(30, 0), "aeron": rate(10, 0), "cyclone": rate(20, 0)}, Missed, 40},
		{"one of two is missing", "veth-1k", 1, runs{Ours: rate(30, 0), "aeron": rate(10, 0)}, Unmeasured, 20},
		{"half our own rate", "veth-1k", 2, runs{Ours: rate(30, 0), "opscast-encrypted": rate(15, 0)}, Met, 15},
		{"a lossy peer is not ahead", "large-1m", 1, everyPeerAt(t, 10, runs{Ours: rate(11, 0), "ops": rate(20, 18)}), Met, 10},
		{"a tie is not ahead", "large-1m", 1, everyPeerAt(t, 10, runs{Ours: rate(10, 0)}), Missed, 10},
		{"half the round trip", "rtt-64", 0, runs{Ours: trip(25, 200), "ops": trip(50, 100)}, Met, 25},
		{"a worse tail", "rtt-64", 1, runs{Ours: trip(25, 101), "ops": trip(50, 100)}, Missed, 100},
		{"no round trip of ours", "rtt-64", 0, runs{"ops": trip(50, 100)}, Unmeasured, 25},
	} {
		row := rowNamed(t, c.row)
		if v := row.Targets[c.target].Judge(row.Summarize(Record{Runs: c.runs})); v.Outcome != c.want || v.Needed != c.needed {
			t.Errorf("%s: got %+v, want %q with %v needed", c.story, v, c.want, c.needed)
		}
	}
}

func TestSummaryLeavesOutFailedRuns(t *testing.T) {
	got := rowNamed(t, "classic-64").Summarize(Record{Runs: runs{"ops": {
		{Rate: 40, LostPct: 3, Usage: []Usage{{1, 9}}}, {Error: "crash"}, {Rate: 10, Usage: []Usage{{0.5, 7}}},
	}}})
	want := []Summary{{
		Entrant: entrant("ops"), Runs: 3, Failed: 1, Figures: [3]Spread{Rate: {10, 25, 40}},
		LostPct: Spread{0, 1.5, 3}, Usage: []Usage{{0.75, 9}}, Lossy: true,
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestTargetsNameEntrantsOfTheirRow(t *testing.T) {
	seen := map[string]bool{}
	once := func(name string) {
		if seen[name] {
			t.Errorf("%s occurs twice", name)
		}
		seen[name] = true
	}
	for _, row := range Rows() {
		once(row.Name)
		for _, e := range row.Entrants {
			once(row.Name + "/" + e.Name)
		}
		for _, target := range row.Targets {
			for _, name := range append([]string{target.Who}, target.Of...) {
				if !seen[row.Name+"/"+name] {
					t.Errorf("%s has a target for %s, who does not run", row.Name, name)
				}
			}
		}
	}
}

func TestSlicesMergeOnlyWithTheSameSetup(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.json")
	for i, c := range []struct {
		row, setup string
		seconds    float64
		replaced   bool
		runsOfA    int
	}{{"a", "x", 1, false, 1}, {"a", "x", 1, false, 2}, {"b", "y", 1, false, 2}, {"a", "y", 1, true, 1}, {"a", "y", 2, true, 1}} {
		results, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		results.Machine = "here"
		replaced := results.Merge(c.row, Record{c.setup, c.seconds, runs{Ours: rate(1, 0)}})
		if n := len(results.Rows["a"].Runs[Ours]); replaced != c.replaced || n != c.runsOfA {
			t.Errorf("slice %d: replaced %v, leaving %d runs; want %+v", i, replaced, n, c)
		}
		if err := results.Save(path); err != nil {
			t.Fatal(err)
		}
	}
}

func TestLoadRefusesOtherFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "other.json")
	for _, content := range []string{"# notes", `{"name":"mine"}`} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := Load(path); err == nil {
			t.Errorf("%q was accepted, and would be overwritten", content)
		}
	}
}
