package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/opscast/opscast/bench/internal/lab"
	"github.com/opscast/opscast/bench/internal/report"
	"github.com/opscast/opscast/bench/internal/suite"
)

func run(ctx context.Context, o options) error {
	rows, err := choose(suite.Rows(), o.only, o.with)
	if err != nil {
		return err
	}
	if o.list {
		list(rows)
		return nil
	}
	s := &session{options: o, results: &suite.Results{}}
	if o.save != "" {
		if s.results, err = suite.Load(o.save); err != nil {
			return err
		}
	}
	if o.runs > 0 {
		err = s.measure(ctx, rows)
	} else if len(s.results.Rows) == 0 {
		err = fmt.Errorf("%s holds no results", o.save)
	}
	if err != nil {
		return err
	}
	for _, row := range rows {
		if text := report.Row(row, s.results.Rows[row.Name]); text != "" {
			fmt.Println(text)
		}
	}
	fmt.Print(report.Targets(rows, s.results))
	if o.write != "" {
		err = report.WritePage(o.write, suite.Rows(), s.results)
	}
	if err == nil && s.failed > 0 {
		err = fmt.Errorf("%d of the runs failed", s.failed)
	}
	return err
}

// choose returns the rows that match only, each with just the entrants named, if any are.
func choose(all []suite.Row, only *regexp.Regexp, names []string) (rows []suite.Row, err error) {
	found := map[string]bool{}
	for _, row := range all {
		if !only.MatchString(row.Name) {
			continue
		}
		row.Entrants = slices.DeleteFunc(slices.Clone(row.Entrants), func(e suite.Entrant) bool {
			found[e.Name] = true
			return len(names) > 0 && !slices.Contains(names, e.Name)
		})
		if len(row.Entrants) > 0 {
			rows = append(rows, row)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("no row matches %q; see --list", only)
	}
	for _, name := range names {
		if !found[name] {
			return nil, fmt.Errorf("none of the chosen rows has a driver %q; see --list", name)
		}
	}
	return rows, nil
}

func list(rows []suite.Row) {
	for _, row := range rows {
		fmt.Printf("%s: %s\n", row.Name, row.Title)
		for _, e := range row.Entrants {
			fmt.Println("   ", strings.Join(append([]string{e.Name}, e.Env...), " "))
		}
	}
}

// session is one invocation's measuring.
type session struct {
	options
	lab     *lab.Lab
	results *suite.Results
	failed  int
}

func (s *session) measure(ctx context.Context, rows []suite.Row) error {
	if err := lab.Enter(); err != nil {
		return err
	}
	machine, err := lab.Machine()
	if err != nil {
		return err
	}
	if s.results.Machine != "" && s.results.Machine != machine {
		return fmt.Errorf("%s was measured on %s, but this is %s; save to another file", s.save, s.results.Machine, machine)
	}
	s.results.Machine = machine
	scratch, err := os.MkdirTemp("", "opscast-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	s.lab = &lab.Lab{
		Peers: s.peers, Driver: s.driver, Scratch: scratch, Env: s.env, Log: io.Discard,
		Duration: time.Duration(s.seconds * float64(time.Second)),
	}
	if s.verbose {
		s.lab.Log = os.Stderr
	}
	if err := s.prepare(ctx, rows); err != nil {
		return err
	}
	for _, row := range rows {
		if err := s.measureRow(ctx, row); err != nil {
			return fmt.Errorf("%s: %w", row.Name, err)
		}
	}
	return nil
}

// prepare builds our programs before anything is timed, and takes absent peers out of the rows.
func (s *session) prepare(ctx context.Context, rows []suite.Row) error {
	var absent []string
	for i, row := range rows {
		rows[i].Entrants = nil
		for _, e := range row.Entrants {
			switch found, err := s.lab.Prepare(ctx, e); {
			case err != nil:
				return err
			case found:
				rows[i].Entrants = append(rows[i].Entrants, e)
			case len(s.with) > 0:
				return fmt.Errorf("no driver %q in the directory of --peers", e.Program)
			case !slices.Contains(absent, e.Program):
				absent = append(absent, e.Program)
			}
		}
	}
	if len(absent) > 0 {
		fmt.Fprintf(os.Stderr, "not in the directory of --peers, so left out: %s\n", strings.Join(absent, ", "))
	}
	return nil
}

// measureRow lets the entrants take turns, so that a slow spell of the machine hits them alike.
func (s *session) measureRow(ctx context.Context, row suite.Row) error {
	setup, err := s.lab.Setup(row.Entrants)
	if err != nil {
		return err
	}
	record := suite.Record{Setup: setup, Seconds: s.seconds, Runs: map[string][]suite.Run{}}
	for round := range s.runs {
		for _, e := range row.Entrants {
			r, err := s.lab.Measure(ctx, row, e)
			if err != nil {
				return err
			}
			record.Runs[e.Name] = append(record.Runs[e.Name], r)
			if r.Error != "" {
				s.failed++
			}
			fmt.Fprintf(os.Stderr, "%s %d/%d %s: %s\n", row.Name, round+1, s.runs, e.Name, progress(row, r))
		}
	}
	if s.results.Merge(row.Name, record) {
		fmt.Fprintf(os.Stderr, "%s: replaced the saved runs, which had other drivers or settings\n", row.Name)
	}
	if s.save == "" {
		return nil
	}
	return s.results.Save(s.save)
}

func progress(row suite.Row, r suite.Run) string {
	switch {
	case r.Error != "":
		return "failed: " + r.Error
	case row.Kind == suite.RoundTrip:
		return report.Figure(suite.P50, r.P50) + ", p99 " + report.Figure(suite.P99, r.P99)
	case r.LostPct > 0:
		return fmt.Sprintf("%s/s, %g%% lost", report.Figure(suite.Rate, r.Rate), r.LostPct)
	default:
		return report.Figure(suite.Rate, r.Rate) + "/s"
	}
}
