package cli

import (
	"strings"
	"testing"
	"time"
)

func TestProgress(t *testing.T) {
	var out strings.Builder
	for want, p := range map[string]*Progress{
		"":                                  NewProgress(&out, 0),
		"éééééééé\n\\a\n":                   NewProgress(&out, time.Hour),
		"\rééééé\r" + "\r\\a   \r\r     \r": {out: &out, period: time.Hour, columns: 6},
	} {
		out.Reset()
		p.Show("éééééééé")
		p.Show("\a")
		if p.Clear(); out.String() != want || p.Due() {
			t.Errorf("got %q, want %q; due: %v", out.String(), want, p.Due())
		}
	}
}
