package ctl

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
)

func checkCommand(env *ctlenv.Env) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check the configuration, and its types against the IDL",
		Long: `Check the configuration file and its key files. With --idl, also check the IDL,
and that it has each topic's dataType. Nothing is sent, and no name is looked up.`,
		Example: `  opsctl check --idl examples/idl --idl services/swarm/idl
  opsctl check --json | jq '.[].topics[] | {name, port}'`,
		Args:              cli.Args(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return check(cmd, env, asJSON) },
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print every setting, after defaults and inheritance")
	return cmd
}

func check(cmd *cobra.Command, env *ctlenv.Env, asJSON bool) error {
	file, fileErr := env.LoadFile()
	schema, schemaErr := env.LoadSchema()
	if err := errors.Join(fileErr, schemaErr); err != nil {
		return err
	}
	domains := file.Domains
	if env.ID != "" {
		d, err := file.Domain(env.ID)
		if err != nil {
			return err
		}
		domains = []*config.Domain{d}
	}
	for _, w := range file.Warnings {
		ctlenv.Notef(cmd, "warning: %s", w)
	}
	if schema != nil {
		for _, w := range schema.Warnings {
			ctlenv.Notef(cmd, "warning: %s", w)
		}
	}
	var faults []error
	var rows [][]string
	for _, d := range domains {
		found := checkTopics(d, schema)
		verdict := "ok"
		if faults = append(faults, found...); len(found) > 0 {
			verdict = cli.Count(len(found), "fault")
		} else if schema == nil {
			verdict = "ok; --idl checks the types too"
		}
		rows = append(rows, []string{d.ID, cli.Count(len(d.Topics), "topic"), verdict})
	}
	if asJSON {
		return errors.Join(append(faults, cli.PrintJSON(cmd, domains))...)
	}
	return errors.Join(append(faults, cli.PrintTable(cmd.OutOrStdout(), rows))...)
}

func checkTopics(d *config.Domain, schema *idl.Schema) (faults []error) {
	keyFiles := map[string]bool{"": true}
	for _, t := range d.Topics {
		if !keyFiles[t.KeyFile] {
			keyFiles[t.KeyFile] = true
			if _, err := keyfile.Load(t.KeyFile); err != nil {
				faults = append(faults, fmt.Errorf("domain %s, topic %s: %w", d.ID, t.Name, err))
			}
		}
		if schema == nil {
			continue
		}
		if err := ctlenv.CheckType(schema, t); err != nil {
			faults = append(faults, fmt.Errorf("domain %s, %w", d.ID, err))
		}
	}
	return faults
}
