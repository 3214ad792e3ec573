// Package monitor is opsctl's top and monitor: the same live picture of a domain,
// in a terminal and in a browser. docs/monitor.md describes them.
package monitor

import (
	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
)

// Commands returns the package's commands.
func Commands(env *ctlenv.Env) []*cobra.Command {
	return []*cobra.Command{topCommand(env), monitorCommand(env)}
}

// watch goes on even with no topic to watch: peers, and why each topic was
// skipped, are part of the picture.
func watch(cmd *cobra.Command, env *ctlenv.Env, patterns []string, opts ctlenv.WatchOptions) (*ctlenv.Watch, error) {
	d, err := env.LoadDomain()
	if err != nil {
		return nil, err
	}
	return ctlenv.WatchDomain(cmd, d, patterns, opts)
}
