package compat

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops/codec"
)

type report struct {
	Changed   []change `json:"changed"`
	Added     []string `json:"added"`
	Removed   []string `json:"removed"`
	Unchanged []string `json:"unchanged"`
}

// A change is a type whose samples differ, or that holds one that does.
type change struct {
	Type    string   `json:"type"`
	Results []result `json:"results"`
}

type result struct {
	Encoding  string   `json:"encoding"`
	Direction string   `json:"direction"`
	Verdict   verdict  `json:"verdict"`
	Reasons   []reason `json:"reasons"`
}

// Command returns the compat command.
func Command() *cobra.Command {
	var asJSON bool
	var encoding string
	cmd := &cobra.Command{
		Use:   "compat OLD_IDL NEW_IDL",
		Short: "Say whether two versions of the IDL can talk",
		Long: `Say, for each type, direction and encoding, whether a program built from one
version of the IDL reads the samples of one built from the other.

  yes     every sample is read
  partly  some are refused, or the sender must take care
  no      all are refused; stock OPS may misread them instead

The command fails if there is a "no".`,
		Example: `  opsctl compat release/idl idl
  opsctl compat release/idl idl --encoding msgpack --json`,
		Args: cli.Args(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			formats := slices.DeleteFunc([]codec.Format{codec.OPS, codec.MessagePack}, func(f codec.Format) bool {
				return encoding != "" && encoding != f.String()
			})
			if len(formats) == 0 {
				return fmt.Errorf("--encoding %q: it must be ops or msgpack", encoding)
			}
			before, beforeErr := idl.Load(args[0])
			after, afterErr := idl.Load(args[1])
			if err := errors.Join(beforeErr, afterErr); err != nil {
				return err
			}
			r := compare(before, after, formats)
			if asJSON {
				return errors.Join(cli.PrintJSON(cmd, r), r.err())
			}
			return errors.Join(r.print(cmd.OutOrStdout()), r.err())
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&encoding, "encoding", "", "judge only this `encoding`: ops or msgpack")
	_ = cmd.RegisterFlagCompletionFunc("encoding", cobra.FixedCompletions([]string{"ops", "msgpack"}, cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func compare(before, after *idl.Schema, formats []codec.Format) *report {
	r := &report{Changed: []change{}, Added: []string{}, Removed: []string{}, Unchanged: []string{}}
	var links []*link
	for _, f := range formats {
		links = append(links, &link{sender: before, reader: after, format: f}, &link{sender: after, reader: before, format: f})
	}
	for _, name := range typeNames(before) {
		if !has(after, name) {
			r.Removed = append(r.Removed, name)
			continue
		}
		c := change{Type: name}
		for i, l := range links {
			v, reasons := l.judge(name)
			c.Results = append(c.Results, result{l.format.String(), [...]string{"old to new", "new to old"}[i%2], v, reasons})
		}
		if slices.ContainsFunc(c.Results, func(r result) bool { return len(r.Reasons) > 0 }) {
			r.Changed = append(r.Changed, c)
		} else {
			r.Unchanged = append(r.Unchanged, name)
		}
	}
	for _, name := range typeNames(after) {
		if !has(before, name) {
			r.Added = append(r.Added, name)
		}
	}
	return r
}

func (r *report) err() error {
	broken := 0
	for _, c := range r.Changed {
		if slices.ContainsFunc(c.Results, func(r result) bool { return r.Verdict == no }) {
			broken++
		}
	}
	if broken == 0 {
		return nil
	}
	return fmt.Errorf("%s cannot always be read; to evolve a type, add a subclass, add fields under //@version, or use msgpack",
		cli.Count(broken, "type"))
}

func (r *report) print(out io.Writer) error {
	var rows [][]string
	for _, c := range r.Changed {
		rows = append(rows, []string{c.Type})
		for _, result := range c.Results {
			rows = append(rows, result.rows()...)
		}
	}
	if len(r.Added) > 0 {
		rows = append(rows, []string{"only in the new IDL: " + strings.Join(r.Added, ", ")})
	}
	if len(r.Removed) > 0 {
		rows = append(rows, []string{"only in the old IDL: " + strings.Join(r.Removed, ", ")})
	}
	summary := fmt.Sprintf("%s changed; %d can be read both ways as before", cli.Count(len(r.Changed), "type"), len(r.Unchanged))
	return cli.PrintTable(out, append(rows, []string{summary}))
}

func (r *result) rows() [][]string {
	rows := [][]string{{"  " + r.Encoding, r.Direction, fmt.Sprintf("%-6s", r.Verdict), ""}}
	for i, reason := range r.Reasons {
		if i > 0 {
			rows = append(rows, make([]string, len(rows[0])))
		}
		rows[i][len(rows[i])-1] = reason.Text
	}
	return rows
}
