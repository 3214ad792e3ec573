package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/width"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/units"
	"github.com/opscast/opscast/ops"
)

type order string

const (
	byName      order = "name"
	byRate      order = "rate"
	byBandwidth order = "bandwidth"
	byLost      order = "lost"
)

func orders() []order { return []order{byName, byRate, byBandwidth, byLost} }

// apply reorders topics that are in the order of their names.
func (o order) apply(topics []*topicState) {
	slices.SortStableFunc(topics, func(a, b *topicState) int {
		switch o {
		case byRate:
			return cmp.Compare(b.Rate, a.Rate)
		case byBandwidth:
			return cmp.Compare(b.Bandwidth, a.Bandwidth)
		case byLost:
			return cmp.Compare(b.Lost, a.Lost)
		}
		return 0
	})
}

// A style is the parameter of a terminal's "select graphic rendition".
type style string

const (
	plain   style = "0"
	bold    style = "1"
	faint   style = "2"
	reverse style = "7"
	red     style = "31"
	yellow  style = "33"
)

type line struct {
	text  string
	style style
}

const (
	headLines    = 2
	figures      = " %8s %10s %6s %8s %7s %4s  %s"
	figuresWidth = 49 // of all but the last of those
	minNameWidth = 17
	maxNameWidth = 48
)

// A layout turns a snapshot into lines.
type layout struct {
	order          order
	hidePublishers bool
	width          int // 0 if there is no limit
}

func (l layout) lines(s *snapshot) []line {
	l.order.apply(s.Topics)
	nameWidth := minNameWidth
	var rate, bandwidth float64
	for _, t := range s.Topics {
		rate, bandwidth, nameWidth = rate+t.Rate, bandwidth+t.Bandwidth, max(nameWidth, cells(t.Name))
		for _, p := range t.Publishers {
			nameWidth = max(nameWidth, cells(p.label()))
		}
	}
	if l.width > 0 {
		nameWidth = max(minNameWidth, min(nameWidth, maxNameWidth, l.width-figuresWidth))
	}
	title := fmt.Sprintf("%s: %s, %s, %s samples/s, %s/s", s.Domain, cli.Count(len(s.Topics), "topic"),
		cli.Count(len(s.Peers), "participant"), units.Number(rate), units.Bytes(bandwidth))
	lines := []line{
		{title + describeDrops(";", s.Drops), bold},
		{fit("TOPIC / PUBLISHER", nameWidth) + fmt.Sprintf(figures, "RATE/S", "BANDWIDTH", "LOSS", "LOST", "AGE", "SUBS", "TYPE"), reverse},
	}
	for _, t := range s.Topics {
		subscribers := "?"
		if s.Metadata {
			subscribers = fmt.Sprint(t.Subscribers)
		}
		lines = append(lines, t.line(fit(t.Name, nameWidth), subscribers, t.Type, bold))
		if t.Skipped != "" {
			lines = append(lines, line{"  not watched: " + t.Skipped, faint})
		} else if drops := describeDrops(" ", t.Drops); drops != "" {
			lines = append(lines, line{drops, yellow})
		}
		for i := 0; i < len(t.Publishers) && !l.hidePublishers; i++ {
			p := &t.Publishers[i]
			lines = append(lines, p.line(fit(p.label(), nameWidth), "", "from "+p.Source, plain))
		}
	}
	return lines
}

func (p *publisherState) label() string { return "  " + cmp.Or(p.Name, "(no name)") }

func (t *traffic) line(name, subscribers, last string, active style) line {
	if t.Age == nil {
		return line{name + fmt.Sprintf(figures, "-", "-", "-", "-", "-", subscribers, last), faint}
	}
	if t.Loss > 0 {
		active = red
	} else if t.Rate == 0 {
		active = faint
	}
	lost := fmt.Sprint(t.Lost)
	if t.Lost >= 1e6 {
		lost = units.Number(float64(t.Lost))
	}
	return line{name + fmt.Sprintf(figures, units.Number(t.Rate), units.Bytes(t.Bandwidth)+"/s",
		fmt.Sprintf("%.1f%%", 100*t.Loss), lost, describeAge(*t.Age), subscribers, last), active}
}

func describeAge(seconds float64) string {
	switch {
	case seconds < 1:
		return fmt.Sprintf("%.0f ms", 1000*seconds)
	case seconds < 100:
		return fmt.Sprintf("%.1f s", seconds)
	case seconds < 100*time.Minute.Seconds():
		return fmt.Sprintf("%.0f min", seconds/60)
	}
	return fmt.Sprintf("%.0f h", seconds/3600)
}

// describeDrops names the drops that tell of a fault, and that LOST does not explain.
func describeDrops(prefix string, drops map[ops.Reason]uint64) string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(drops)) {
		if reason != ops.DropMissing && reason != ops.DropOtherTopic && reason != ops.DropRepeat && drops[reason] > 0 {
			parts = append(parts, fmt.Sprint(drops[reason], " ", reason))
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return prefix + " dropped here: " + strings.Join(parts, ", ")
}

// cells returns how many columns of a terminal a text takes.
func cells(text string) (n int) {
	for _, r := range text {
		if n++; width.LookupRune(r).Kind() == width.EastAsianWide || width.LookupRune(r).Kind() == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}

// fit pads or cuts a text to take n columns.
func fit(text string, n int) string {
	if used := cells(text); used <= n {
		return text + strings.Repeat(" ", n-used)
	}
	used := 0
	for i, r := range text {
		next := used + cells(string(r))
		if next >= n {
			return text[:i] + "…" + strings.Repeat(" ", max(0, n-used-1))
		}
		used = next
	}
	return text
}
