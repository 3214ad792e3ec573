package ctl

import (
	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/keyfile"
)

func keygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen FILE",
		Short: "Make a key for encrypted topics",
		Long: `Write a new random key to a file that only you may read. An existing file is
never replaced. Give - in place of the file to print the key.`,
		Example: `  opsctl keygen plant.key
  opsctl keygen - >> plant.key    # also accept a new key, to change over to later`,
		Args: cli.Args(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, path := keyfile.Generate(), args[0]
			if path == "-" {
				_, err := cmd.OutOrStdout().Write(keyfile.Marshal(key))
				return err
			}
			if err := keyfile.Create(path, key); err != nil {
				return err
			}
			ctlenv.Notef(cmd, "wrote %v to %s; name that file in a topic's <keyFile>, and copy it to each host that uses the topic", key, path)
			return nil
		},
	}
}
