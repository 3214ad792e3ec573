// Package report turns benchmark results into Markdown tables and SVG charts.
package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/opscast/opscast/bench/internal/suite"
)

const none = "-"

// Figure formats a rate or a time to three significant digits.
func Figure(m suite.Metric, v float64) string {
	if m != suite.Rate {
		return digits(v) + " µs"
	}
	switch {
	case v >= 999_500:
		return digits(v/1e6) + " M"
	case v >= 999.5:
		return digits(v/1e3) + " k"
	default:
		return digits(v)
	}
}

func digits(v float64) string {
	switch {
	case v >= 99.95 || v == 0:
		return fmt.Sprintf("%.0f", v)
	case v >= 9.995:
		return fmt.Sprintf("%.1f", v)
	default:
		return fmt.Sprintf("%.2f", v)
	}
}

// ratio rounds down, so that a near miss never reads as the target.
func ratio(v float64) string {
	if v == 0 || math.IsInf(v, 0) || math.IsNaN(v) {
		return none
	}
	return fmt.Sprintf("%.2f×", math.Floor(v*100+1e-9)/100)
}

// table returns Markdown that also reads well in a terminal.
func table(header []string, lines [][]string) string {
	rule := make([]string, len(header))
	for i := range rule {
		rule[i] = "---"
	}
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 1, ' ', 0)
	for _, cells := range append([][]string{header, rule}, lines...) {
		fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| "))
	}
	_ = w.Flush() // a strings.Builder does not fail
	return b.String()
}

// Targets returns one table of the rows' targets, and whether each is met.
func Targets(rows []suite.Row, results *suite.Results) string {
	var lines [][]string
	for _, row := range rows {
		summaries := row.Summarize(results.Rows[row.Name])
		for _, t := range row.Targets {
			v := t.Judge(summaries)
			got, needed, against := none, none, none
			if v.Got > 0 {
				got = Figure(t.Metric, v.Got)
			}
			if v.Needed > 0 {
				needed = Figure(t.Metric, v.Needed)
			}
			if v.AtLimit {
				needed += " (90% of bare)"
			}
			if v.Ratio > 0 {
				against = ratio(v.Ratio) + " " + v.Rival
			}
			lines = append(lines, []string{row.Name, describe(t), needed, got, against, string(v.Outcome)})
		}
	}
	if lines == nil {
		return ""
	}
	return table([]string{"Row", "Target", "Needed", "Measured", "Ratio", "Result"}, lines)
}

func describe(t suite.Target) string {
	rivals := t.Of[0]
	switch {
	case len(t.Of) > 2:
		rivals = "every peer"
	case len(t.Of) == 2:
		rivals = strings.Join(t.Of, " and ")
	}
	text := fmt.Sprintf("%g× %s", t.Times, rivals)
	if t.Strictly {
		text = "ahead of " + rivals
	}
	if t.Who != suite.Ours {
		text = t.Who + ": " + text
	}
	return text + [...]string{suite.P50: " at the median", suite.P99: " at p99"}[t.Metric]
}

// column is one column of a row's table.
type column struct {
	title string
	cell  func(suite.Summary) string
}

// Row returns a heading and a table of every entrant in the row, or "" if none ran.
func Row(row suite.Row, record suite.Record) string {
	summaries := row.Summarize(record)
	if len(summaries) == 0 {
		return ""
	}
	header := []string{"Driver", "Runs"}
	lines := make([][]string, len(summaries))
	for i, s := range summaries {
		lines[i] = []string{s.Name, strconv.Itoa(s.Runs)}
		if s.Failed > 0 {
			lines[i][1] += fmt.Sprintf(" (%d failed)", s.Failed)
		}
	}
	for _, c := range columns(row, summaries[0]) {
		header = append(header, c.title)
		for i, s := range summaries {
			cell := none
			if s.Measured() {
				cell = c.cell(s)
			}
			lines[i] = append(lines[i], cell)
		}
	}
	return fmt.Sprintf("#### %s (`%s`, %g s a run)\n\n%s", row.Title, row.Name, record.Seconds, table(header, lines))
}

func columns(row suite.Row, first suite.Summary) []column {
	m := row.Metric()
	median := func(m suite.Metric) func(suite.Summary) string {
		return func(s suite.Summary) string { return Figure(m, s.Figures[m].Median) }
	}
	span := column{"Range", func(s suite.Summary) string {
		return Figure(m, s.Figures[m].Min) + " to " + Figure(m, s.Figures[m].Max)
	}}
	cores := column{"Cores", perProcess("%.2f", func(u suite.Usage) float64 { return u.Cores })}
	memory := column{"Peak MiB", perProcess("%.0f", func(u suite.Usage) float64 { return u.PeakMiB })}
	all := [...][]column{
		suite.Throughput: {{"Samples/s", median(m)}, span, {"Lost % (worst)", loss}, cores, {"CPU/sample", cpuPerSample}, memory},
		suite.RoundTrip:  {{"Median", median(m)}, span, {"p99", median(suite.P99)}, cores, memory},
		suite.Coding:     {{"Messages/s", median(m)}, span},
	}[row.Kind]
	if first.Name != suite.Ours || !first.Measured() || first.Lossy {
		return all
	}
	return append(all, column{"Opscast is", func(s suite.Summary) string {
		if s.Name == suite.Ours {
			return none
		}
		return ratio(m.Advantage(first.Figures[m].Median, s.Figures[m].Median))
	}})
}

func loss(s suite.Summary) string {
	text := fmt.Sprintf("%.3g (%.3g)", s.LostPct.Median, s.LostPct.Max)
	if s.Lossy {
		text += ", too lossy"
	}
	return text
}

func perProcess(format string, figure func(suite.Usage) float64) func(suite.Summary) string {
	return func(s suite.Summary) string {
		var parts []string
		for _, u := range s.Usage {
			parts = append(parts, fmt.Sprintf(format, figure(u)))
		}
		return strings.Join(parts, " + ")
	}
}

func cpuPerSample(s suite.Summary) string {
	rate, cores := s.Figures[suite.Rate].Median, 0.0
	if rate == 0 {
		return none
	}
	for _, u := range s.Usage {
		cores += u.Cores
	}
	if nanos := cores * 1e9 / rate; nanos < 999.5 {
		return digits(nanos) + " ns"
	}
	return digits(cores*1e6/rate) + " µs"
}
