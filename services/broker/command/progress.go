package command

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/units"
	"github.com/opscast/opscast/services/broker"
)

// progress shows how far a file has come. Call end when the transfer stops.
func progress(cmd *cobra.Command, name string) (report broker.Progress, end func()) {
	line := cli.NewProgress(cmd.ErrOrStderr(), time.Second)
	return func(done, size int64) {
		if line.Due() {
			line.Show(fmt.Sprintf("%d%%, %s of %s: %s", 100*done/max(1, size), units.Bytes(float64(done)), units.Bytes(float64(size)), name))
		}
	}, line.Clear
}
