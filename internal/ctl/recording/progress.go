package recording

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
)

const (
	barWidth  = 24
	barPeriod = 100 * time.Millisecond
)

// A meter follows a pass through a recording.
type meter struct {
	*cli.Progress
	ctx        context.Context
	start, end uint64
	samples    int64
}

func newMeter(cmd *cobra.Command, start, end uint64) *meter {
	return &meter{Progress: cli.NewProgress(cmd.ErrOrStderr(), 0), ctx: cmd.Context(), start: start, end: end}
}

// count counts a sample of the given time, and fails if the command is to stop.
func (m *meter) count(t uint64) error {
	m.samples++
	m.reach(time.Duration(t - m.start))
	return m.ctx.Err()
}

// reach draws the bar at a time from the start. It may be called often.
func (m *meter) reach(done time.Duration) {
	if !m.Due() {
		return
	}
	total := time.Duration(m.end - m.start)
	filled := int(barWidth * min(1, max(0, float64(done)/float64(max(total, 1)))))
	m.Show(fmt.Sprintf("%s%s %.1f of %.1f s, %s", strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled),
		done.Seconds(), total.Seconds(), cli.Count(m.samples, "sample")))
}
