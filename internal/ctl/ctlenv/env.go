// Package ctlenv is what the commands of opsctl share: the flags that name a
// domain and its IDL, the choice of topics, and a way to watch them that
// disturbs nobody.
package ctlenv

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

// Env holds the flags --config, --domain and --idl.
type Env struct {
	cli.Domain
	IDL []string
}

// AddFlags gives them to the root command.
func (e *Env) AddFlags(root *cobra.Command) {
	e.Domain.AddFlags(root)
	root.PersistentFlags().StringArrayVar(&e.IDL, "idl", nil, "a `folder` or file of IDL, which gives the types; may be repeated")
	// These fail only for a flag that does not exist.
	_ = root.MarkPersistentFlagFilename("config", "xml")
	_ = root.RegisterFlagCompletionFunc("domain", e.completeDomains)
}

// LoadFile reads the configuration file.
func (e *Env) LoadFile() (*config.File, error) {
	file, err := config.Load(e.Config)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name the configuration with --config", err)
	}
	return file, err
}

// LoadDomain reads the domain that the flags name. The caller may change it.
func (e *Env) LoadDomain() (*config.Domain, error) {
	file, err := e.LoadFile()
	if err != nil {
		return nil, err
	}
	d, err := file.Domain(e.ID)
	if err != nil && e.ID == "" {
		return nil, fmt.Errorf("%w (use --domain)", err)
	}
	return d, err
}

// LoadSchema reads the IDL, and the protocol's own if one of the named topics
// needs that. With neither it returns nil, and no error.
func (e *Env) LoadSchema(topics ...string) (*idl.Schema, error) {
	if len(e.IDL) == 0 {
		return schemaFor(nil, topics...)
	}
	schema, err := idl.Load(e.IDL...)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--idl: %w", err)
	} else if err != nil {
		return nil, err
	}
	return schemaFor(schema, topics...)
}

// JoinDomain joins a domain under the command's name.
func JoinDomain(cmd *cobra.Command, d *config.Domain) (*ops.Participant, error) {
	return ops.JoinDomain(d, &ops.Options{ID: cmd.CommandPath(), Logger: cli.Logger(cmd), ArrivalTimes: true})
}

// Notef prints one line on standard error, made safe for a terminal.
func Notef(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln(cli.Safe(fmt.Sprintf(format, args...)))
}

// CompleteTopics is a ValidArgsFunction that offers the domain's topics.
func (e *Env) CompleteTopics(*cobra.Command, []string, string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	if d, err := e.LoadDomain(); err == nil {
		for _, t := range d.Topics {
			names = append(names, cobra.CompletionWithDesc(t.Name, t.DataType))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (e *Env) completeDomains(*cobra.Command, []string, string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
	if file, err := e.LoadFile(); err == nil {
		for _, d := range file.Domains {
			ids = append(ids, d.ID)
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
