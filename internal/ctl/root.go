// Package ctl is the opsctl command.
package ctl

import (
	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/ctl/compat"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/ctl/doctor"
	"github.com/opscast/opscast/internal/ctl/monitor"
	"github.com/opscast/opscast/internal/ctl/recording"
)

// Command returns the root command.
func Command() *cobra.Command {
	root := &cobra.Command{
		Use:   "opsctl",
		Short: "See, record and debug the traffic of a domain",
		Long: `See, record and debug the traffic of a domain, from Opscast or from stock OPS.

The domain comes from ops_config.xml, or from --config. The types come from
--idl, and are read when the command starts: nothing is generated or compiled.`,
		Example: `  opsctl topics                               # what is there, and who uses it?
  opsctl echo FooTopic1 --idl examples/idl    # what are the values?
  opsctl doctor                               # why does my subscriber get nothing?`,
	}
	env := new(ctlenv.Env)
	env.AddFlags(root)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
		}
		root.AddCommand(commands...)
	}
	group("Watch", append(monitor.Commands(env), topicsCommand(env), peersCommand(env), echoCommand(env))...)
	group("Send", pubCommand(env), callCommand(env))
	group("Record", recording.Commands(env)...)
	group("Set up and debug", checkCommand(env), doctor.Command(env), compat.Command(), keygenCommand())
	return root
}
