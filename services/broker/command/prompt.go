package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
)

// prompt runs a command for each line of standard input. A person may go on after
// an error; a script stops at its first.
func (s *session) prompt(cmd *cobra.Command, _ []string) error {
	s.prompted = true
	ctx, cancel := context.WithCancel(cmd.Context())
	defer cancel()
	terminal := cli.IsTerminal(cmd.InOrStdin())
	lines, ended := make(chan string), make(chan error, 1)
	go func() { // a read cannot be interrupted
		ended <- eachLine(cmd.InOrStdin(), func(line []byte) error {
			select {
			case lines <- string(line):
			case <-ctx.Done():
			}
			return ctx.Err()
		})
	}()
	if terminal {
		ctlenv.Notef(cmd, "connected; help lists the commands, and quit leaves")
	}
	for n := 1; ; n++ {
		if terminal {
			fmt.Fprint(cmd.ErrOrStderr(), "opsbroker> ")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-ended:
			return err
		case line := <-lines:
			switch err := s.execute(cmd, line); {
			case errors.Is(err, errQuit):
				return nil
			case err != nil && terminal:
				fmt.Fprintln(cmd.ErrOrStderr(), cli.Safe(err.Error()))
			case err != nil:
				return fmt.Errorf("line %d: %w", n, err)
			}
		}
	}
}

var errQuit = errors.New("quit")

// execute runs one line on new commands, so that no flag outlives it.
func (s *session) execute(parent *cobra.Command, line string) error {
	args, err := splitLine(line)
	if err != nil || len(args) == 0 {
		return err
	}
	own := *s
	root := &cobra.Command{Use: "opsbroker>", SilenceErrors: true, SilenceUsage: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true}}
	root.PersistentFlags().StringVar(&own.name, "name", s.name, "the `subscriber` whose position is used")
	root.AddCommand(own.verbs()...)
	root.AddCommand(&cobra.Command{
		Use: "quit", Aliases: []string{"exit"}, Short: "Leave the prompt",
		RunE: func(*cobra.Command, []string) error { return errQuit },
	})
	root.SetArgs(args)
	root.SetOut(parent.OutOrStdout())
	root.SetErr(parent.ErrOrStderr())
	return root.ExecuteContext(parent.Context())
}

// splitLine cuts a line into words, of which one in quotes may hold spaces. All that
// follows the topic of send is the message, as it was typed.
func splitLine(line string) (words []string, err error) {
	for {
		if line = strings.TrimLeftFunc(line, unicode.IsSpace); line == "" || len(words) == 0 && line[0] == '#' {
			return words, nil
		}
		if len(words) == 2 && words[0] == "send" {
			return []string{"send", "--", words[1], line}, nil
		}
		var word string
		if quote := line[:1]; quote == `"` || quote == "'" {
			var closed bool
			if word, line, closed = strings.Cut(line[1:], quote); !closed {
				return nil, fmt.Errorf("the quote %s is not closed", quote)
			}
		} else if end := strings.IndexFunc(line, unicode.IsSpace); end >= 0 {
			word, line = line[:end], line[end:]
		} else {
			word, line = line, ""
		}
		words = append(words, word)
	}
}
