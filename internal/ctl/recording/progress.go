package recording

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/opscast/opscast/internal/cli"
)

const (
	barWidth  = 24
	barPeriod = 100 * time.Millisecond
)

// A progress is one line of standard error that is redrawn, if that is a terminal.
type progress struct {
	out   io.Writer // nil if it is not shown
	width int
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

func newProgress(cmd *cobra.Command) *progress {
	if !isTerminal(cmd.ErrOrStderr()) {
		return &progress{}
	}
	return &progress{out: cmd.ErrOrStderr()}
}

func (p *progress) show(line string) {
	if p.out != nil {
		p.width = max(p.width, len([]rune(line)))
		fmt.Fprintf(p.out, "\r%-*s\r", p.width, line)
	}
}

func (p *progress) clear() {
	if p.width > 0 {
		p.show("")
	}
}

// A meter follows a pass through a recording.
type meter struct {
	*progress
	ctx        context.Context
	start, end uint64
	samples    int64
	drawn      time.Time
}

func newMeter(cmd *cobra.Command, start, end uint64) *meter {
	return &meter{progress: newProgress(cmd), ctx: cmd.Context(), start: start, end: end}
}

// count counts a sample of the given time, and fails if the command is to stop.
func (m *meter) count(t uint64) error {
	m.samples++
	m.reach(time.Duration(t - m.start))
	return m.ctx.Err()
}

// reach draws the bar at a time from the start. It may be called often.
func (m *meter) reach(done time.Duration) {
	if m.out == nil || time.Since(m.drawn) < barPeriod {
		return
	}
	m.drawn = time.Now()
	total := time.Duration(m.end - m.start)
	filled := int(barWidth * min(1, max(0, float64(done)/float64(max(total, 1)))))
	m.show(fmt.Sprintf("%s%s %.1f of %.1f s, %s", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled),
		done.Seconds(), total.Seconds(), cli.Count(m.samples, "sample")))
}
