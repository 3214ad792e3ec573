package monitor

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/ctl/ctltest"
)

func TestTop(t *testing.T) {
	t.Parallel()
	b := newScene(t)
	table, lines := b.Start("top", "--interval", "50ms"), b.Start("top", "Scalars", "--interval", "50ms", "--json")
	active := regexp.MustCompile(`\nScalars +[1-9].* kit.Scalars\n  <img.*\\x1b\[2J .* from 127.0.0.1:`)
	ctltest.Eventually(t, "a publisher in the table", func() bool { return active.MatchString(table.Stdout.String()) })
	ctltest.Contains(t, table.Stdout.String(), "Test: 4 topics", "not watched: only one program can listen")
	if strings.Contains(table.Stdout.String(), "\x1b") {
		t.Error("an escape got through")
	}
	ctltest.Eventually(t, "the subscriber, and not the other watcher", func() bool {
		all := strings.Split("\n"+lines.Stdout.String(), "\n")
		var s snapshot
		return json.Unmarshal([]byte(all[len(all)-2]), &s) == nil && len(s.Peers) == 3 && s.Topics[0].Subscribers == 1 && s.Topics[0].Rate > 0
	})
	if out := b.Run("top", "--count", "2", "--interval", "10ms").Stdout.String(); strings.Count(out, "BANDWIDTH") != 2 {
		t.Errorf("got\n%s", out)
	}
	b.Fail("--sort", "top", "--sort", "colour")
	b.Fail("--interval", "top", "--interval", "0")
}

func TestScreenFitsAnyTerminal(t *testing.T) {
	state := &snapshot{}
	for i := range 30 {
		state.Topics = append(state.Topics, &topicState{Name: fmt.Sprint(i, strings.Repeat("幅", i)), traffic: traffic{Rate: float64(i), Age: new(0.0)}})
	}
	position := regexp.MustCompile("\x1b\\[\\d+;1H\x1b\\[[0-9;]*m")
	for _, size := range [][2]int{{80, 24}, {200, 60}, {21, 5}, {1, 1}} {
		s := &screen{layout: layout{width: size[0], order: byName}, height: size[1]}
		for _, key := range []string{"k", "s", " ", " ", " ", "p"} {
			s.press(key)
			rows := position.Split(s.frame(state), -1)[1:]
			for _, row := range rows {
				if cells(row) != size[0] || len(rows) != size[1] {
					t.Fatalf("%v: %d rows, one of them %q", size, len(rows), row)
				}
			}
		}
		if state.Topics[0].Rate != 29 || s.press("q") {
			t.Error("s must sort by rate, and q quit")
		}
	}
}
