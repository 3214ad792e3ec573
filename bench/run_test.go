package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/opscast/opscast/bench/internal/suite"
)

func TestChoose(t *testing.T) {
	for _, c := range []struct{ only, with, want string }{
		{"^tcp", "", "tcp-64 opscast ops "},
		{"^(rtt|spin)", "aeron", "spin-64 aeron "},
		{"^veth-1k$", "bare opscast", "veth-1k opscast bare "},
		{"^tcp", "aeron", `none of the chosen rows has a driver "aeron"; see --list`},
		{"carrier-pigeon", "", `no row matches "carrier-pigeon"; see --list`},
	} {
		rows, err := choose(suite.Rows(), regexp.MustCompile(c.only), strings.Fields(c.with))
		var got strings.Builder
		if err != nil {
			fmt.Fprint(&got, err)
		}
		for _, row := range rows {
			fmt.Fprint(&got, row.Name, " ")
			for _, e := range row.Entrants {
				fmt.Fprint(&got, e.Name, " ")
			}
		}
		if got.String() != c.want {
			t.Errorf("--only %q --with %q: got %q, want %q", c.only, c.with, got.String(), c.want)
		}
	}
}
