// Package cli is what Opscast's commands have in common: signals, errors, logging
// and the flags that name a domain.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/version"
	"github.com/opscast/opscast/ops"
)

const sameSignal = 500 * time.Millisecond

// Main runs a command until it ends or the process is told to stop, and exits
// non-zero if it fails. A later signal ends the process at once.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// One request can arrive twice: timeout(1) signals a process and then its group.
	context.AfterFunc(ctx, func() { time.AfterFunc(sameSignal, stop) })
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Version = version.String()
	root.PersistentFlags().BoolP("verbose", "v", false, "also log what is routine")
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
	})
	err := root.ExecuteContext(ctx)
	if err != nil && (ctx.Err() == nil || !onlyStopped(err)) {
		fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name(), safeLines(err.Error()))
		os.Exit(1)
	}
}

// onlyStopped reports whether an error says no more than that a context ended.
// What is joined to that, such as a failure to close a file, must still be told.
func onlyStopped(err error) bool {
	switch wrapper := err.(type) { //nolint:errorlint // it walks the tree itself
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(wrapper.Unwrap(), func(err error) bool { return !onlyStopped(err) })
	case interface{ Unwrap() error }:
		if inner := wrapper.Unwrap(); inner != nil {
			return onlyStopped(inner)
		}
	}
	return errors.Is(err, context.Canceled)
}

// Logger returns the logger of a running command.
func Logger(cmd *cobra.Command) *slog.Logger {
	level := slog.LevelWarn
	if verbose, _ := cmd.Flags().GetBool("verbose"); verbose {
		level = slog.LevelInfo
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
}

// Ready prints the line that scripts wait for, once a command is listening.
func Ready(stderr io.Writer, what string) { fmt.Fprintln(stderr, "ready:", Safe(what)) }

// Domain holds the flags --config and --domain.
type Domain struct{ Config, ID string }

// AddFlags gives them to a command and its subcommands.
func (d *Domain) AddFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&d.Config, "config", "ops_config.xml", "the configuration `file`")
	flags.StringVar(&d.ID, "domain", "", "the domain's `ID`, if the file has several")
}

// Join joins the domain that the flags name, under the command's name.
func (d *Domain) Join(cmd *cobra.Command) (*ops.Participant, error) {
	return ops.Join(d.Config, d.ID, &ops.Options{ID: cmd.CommandPath(), Logger: Logger(cmd)})
}
