package command

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/services/broker/internal/disk"
	"github.com/opscast/opscast/services/broker/internal/store"
)

func (s *session) backup() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Write every topic and position to a new file",
		Args:  cli.Args(1, 1),
		RunE: s.connected(func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s exists already", path)
			}
			var topics int
			job := store.Token(filepath.Base(path))
			disk.Tidy(filepath.Dir(path), job)
			err := disk.Write(filepath.Dir(path), job, 0o600, func(w io.Writer) (err error) {
				topics, err = s.client.Backup(cmd.Context(), w)
				return err
			}, func() (string, error) { return filepath.Base(path), nil })
			if err != nil {
				return fmt.Errorf("%s was not written: %s", path, err.Error()) // a failure, even if by an interrupt
			}
			ctlenv.Notef(cmd, "wrote %s to %s", cli.Count(topics, "topic"), path)
			return nil
		}),
	}
}

func (s *session) restore() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Add the topics and positions of a backup",
		Args:  cli.Args(1, 1),
		RunE: s.connected(func(cmd *cobra.Command, args []string) error {
			f, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer f.Close()
			info, err := f.Stat()
			if err != nil {
				return err
			}
			topics, err := s.client.Restore(cmd.Context(), f, info.Size())
			if err != nil {
				return fmt.Errorf("%s was not restored: %s", args[0], err.Error()) // a failure, even if by an interrupt
			}
			ctlenv.Notef(cmd, "restored %s", cli.Count(topics, "topic"))
			return nil
		}),
	}
}
