// Package recording is opsctl's record, replay, info and export.
// docs/recording.md describes the commands and their files.
package recording

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
)

// Commands returns the package's commands.
func Commands(env *ctlenv.Env) []*cobra.Command {
	return []*cobra.Command{recordCommand(env), replayCommand(env), infoCommand(env), exportCommand(env)}
}

// fileThenTopics checks and completes the arguments FILE [TOPIC...].
func fileThenTopics(env *ctlenv.Env, cmd *cobra.Command) *cobra.Command {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("name the file: %s", cmd.UseLine())
		}
		return nil
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) == 0 {
			return []cobra.Completion{"mcap"}, cobra.ShellCompDirectiveFilterFileExt
		}
		return env.CompleteTopics(cmd, args, prefix)
	}
	return cmd
}

// create makes a new file. A private one is for its owner's eyes alone.
func create(path string, force, private bool) (*os.File, error) {
	flags, mode := os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(0o666)
	if private {
		mode = 0o600
	}
	if force {
		flags ^= os.O_EXCL | os.O_TRUNC
	}
	f, err := os.OpenFile(path, flags, mode)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists; choose another name, or overwrite it with --force", path)
	}
	if err == nil && private && isRegular(f) {
		if err := f.Chmod(mode); err != nil { // one that existed keeps its mode otherwise
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, err
}

// folderOf returns the folder of a regular file, and otherwise "".
func folderOf(path string) string {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	return filepath.Dir(path)
}

func isRegular(f *os.File) bool {
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular()
}
