package report

import (
	"cmp"
	"fmt"
	"html"
	"strings"

	"github.com/opscast/opscast/bench/internal/suite"
)

// A chart is a grid of panels, one for each row. Lengths are in pixels.
const (
	panelsAcross = 2
	panelWidth   = 440
	nameWidth    = 126
	barWidth     = 190 // the longest; the rest of the panel is for the figure
	barHeight    = 14
	lineHeight   = 21
	titleHeight  = 44
	margin       = 16
)

const chartStyle = `<style>
text{font:12px system-ui,sans-serif;fill:#1f2328}
.title{font-size:13px;font-weight:600}.note{font-size:11px;fill:#59636e}.name{text-anchor:end}
rect.ours{fill:#0b66c3}rect.peer{fill:#a4adb8}rect.limit{fill:#fff;stroke:#59636e;stroke-dasharray:3 2}
text.ours{font-weight:600}.lossy{opacity:.35}path{stroke:#1f2328;fill:none}
</style>
`

// chart draws those of the rows that have results, or returns "" if none has.
func chart(rows []suite.Row, results *suite.Results) string {
	var body strings.Builder
	panels, top, bottom := 0, margin, 0
	for _, row := range rows {
		summaries := row.Summarize(results.Rows[row.Name])
		if len(summaries) == 0 {
			continue
		}
		if panels > 0 && panels%panelsAcross == 0 {
			top = bottom + margin
		}
		fmt.Fprintf(&body, "<g transform=\"translate(%d %d)\">\n", margin+panels%panelsAcross*panelWidth, top)
		panel(&body, row, summaries)
		body.WriteString("</g>\n")
		bottom = max(bottom, top+titleHeight+len(summaries)*lineHeight)
		panels++
	}
	if panels == 0 {
		return ""
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d">
%[3]s<rect width="100%%" height="100%%" fill="#fff"/>
%[4]s</svg>
`, 2*margin+min(panels, panelsAcross)*panelWidth, bottom+margin, chartStyle, body.String())
}

// panel draws each median as a bar from zero, and each range as a line across the bar's end.
func panel(b *strings.Builder, row suite.Row, summaries []suite.Summary) {
	m, longest := row.Metric(), 1e-9
	for _, s := range summaries {
		longest = max(longest, s.Figures[m].Max)
	}
	length := func(v float64) float64 { return v / longest * barWidth }
	unit := [...]string{
		suite.Throughput: "Samples a second; longer is better",
		suite.RoundTrip:  "Median round trip; shorter is better",
		suite.Coding:     "Messages a second; longer is better",
	}[row.Kind]
	fmt.Fprintf(b, "<text class=\"title\" y=\"13\">%s</text><text class=\"note\" y=\"30\">%s</text>\n", html.EscapeString(row.Title), unit)
	for i, s := range summaries {
		f, y := s.Figures[m], titleHeight+i*lineHeight
		class, label := barClass(s), Figure(m, f.Median)
		fmt.Fprintf(b, `<text class="name %s" x="%d" y="%d">%s</text>`, class, nameWidth-8, y+11, html.EscapeString(s.Name))
		switch {
		case !s.Measured():
			label = "failed"
		case s.Lossy:
			class += " lossy"
			label += fmt.Sprintf(" (%.3g%% lost)", cmp.Or(s.LostPct.Median, s.LostPct.Max))
		}
		fmt.Fprintf(b, `<rect class="%s" x="%d" y="%d" width="%.1f" height="%d"/>`, class, nameWidth, y, length(f.Median), barHeight)
		fmt.Fprintf(b, `<path d="M%.1f %dH%.1f"/>`, nameWidth+length(f.Min), y+barHeight/2, nameWidth+length(f.Max))
		fmt.Fprintf(b, "<text class=\"%s\" x=\"%.1f\" y=\"%d\">%s</text>\n", barClass(s), nameWidth+length(f.Max)+6, y+11, label)
	}
}

func barClass(s suite.Summary) string {
	switch {
	case s.IsOurs():
		return "ours"
	case s.Program == suite.Bare:
		return "limit"
	default:
		return "peer"
	}
}
