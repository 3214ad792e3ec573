package command

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/units"
	"github.com/opscast/opscast/services/broker"
)

func isTerminal[Stream any](stream Stream) bool {
	f, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// progress shows how far a file has come: on a terminal in a line that is redrawn,
// and elsewhere in a line a second. Call end when the transfer stops.
func progress(cmd *cobra.Command, name string) (report broker.Progress, end func()) {
	out, period, format := cmd.ErrOrStderr(), time.Second, "%s\n"
	terminal := isTerminal(out)
	if terminal {
		period, format = 100*time.Millisecond, "\r%s   "
	}
	last, shown := time.Now(), false
	report = func(done, size int64) {
		if time.Since(last) >= period || shown && done == size {
			last, shown = time.Now(), true
			fmt.Fprintf(out, format, fmt.Sprintf("%s: %d%%, %s of %s", cli.Safe(name), 100*done/max(1, size), units.Bytes(float64(done)), units.Bytes(float64(size))))
		}
	}
	return report, func() {
		if shown && terminal {
			fmt.Fprintln(out)
		}
	}
}
