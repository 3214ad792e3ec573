package swarm

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/source"
)

func sourceCommand() *cobra.Command {
	var address string
	cmd := &cobra.Command{
		Use:   "source KEY_FILE",
		Short: "Feed a live channel from standard input",
		Long:  "Feed the channel of the key to an origin, and print its ID. The key is made if its file does not exist.",
		Args:  cli.Args(1, 1),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key, err := printKey(cmd, args[0])
		if err != nil {
			return err
		}
		address = complete(address, loopback, originPort)
		s, err := source.Dial(cmd.Context(), address, key, cli.Logger(cmd))
		if err != nil {
			return err
		}
		cli.Ready(cmd.ErrOrStderr(), "feeding the origin "+address)
		return s.Feed(cmd.Context(), cmd.InOrStdin())
	}
	cmd.Flags().StringVar(&address, "origin", loopback+":"+originPort, "the `address` of opsswarm serve")
	return cmd
}

func keyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "key KEY_FILE",
		Short: "Print the ID of a live channel, and make its key if the file does not exist",
		Args:  cli.Args(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := printKey(cmd, args[0])
			return err
		},
	}
}

func printKey(cmd *cobra.Command, path string) (*content.Key, error) {
	key, err := content.LoadKey(path)
	if err == nil {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), key.ID())
	}
	return key, err
}
