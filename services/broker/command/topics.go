package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/units"
	"github.com/opscast/opscast/services/broker"
)

// statusTime is how long status waits for a store that may have no leader.
const statusTime = 5 * time.Second

func (s *session) create() *cobra.Command {
	var settings broker.Settings
	var update bool
	cmd := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Make a topic, which every broker then knows",
		Long:  "A topic keeps everything, unless --max-age or --max-size lets its oldest messages go.",
		Args:  cli.Args(1, 1),
		RunE: s.connected(func(cmd *cobra.Command, args []string) error {
			err := s.client.Create(cmd.Context(), args[0], &settings)
			switch {
			case err == nil:
				ctlenv.Notef(cmd, "created %s", args[0])
			case !errors.Is(err, broker.ErrExists):
			case update:
				return s.client.Update(cmd.Context(), args[0], settings)
			case settings == broker.Settings{}:
				ctlenv.Notef(cmd, "%s exists already", args[0])
				return nil
			default:
				return fmt.Errorf("%w; --update changes its limits", err)
			}
			return err
		}),
	}
	addSettings(cmd, &settings)
	cmd.Flags().BoolVar(&update, "update", false, "if the topic exists, replace its limits with those given")
	return cmd
}

func (s *session) delete() *cobra.Command {
	return &cobra.Command{
		Use:   "delete TOPIC",
		Short: "Remove a topic, with its messages and positions",
		Args:  cli.Args(1, 1),
		RunE:  s.connected(func(cmd *cobra.Command, args []string) error { return s.client.Delete(cmd.Context(), args[0]) }),
	}
}

func (s *session) topics() *cobra.Command {
	return &cobra.Command{
		Use:   "topics",
		Short: "List the topics",
		Args:  cli.Args(0, 0),
		RunE: s.connected(func(cmd *cobra.Command, _ []string) error {
			topics, err := s.client.Topics(cmd.Context())
			if err != nil {
				return err
			}
			if len(topics) == 0 {
				ctlenv.Notef(cmd, "no topics")
				return nil
			}
			rows := [][]string{{"TOPIC", "HOLDS", "SIZE", "OLDEST", "END", "KEEPS", "REPLICAS"}}
			for _, t := range topics {
				rows = append(rows, []string{
					t.Name, string(t.Kind), units.Bytes(float64(t.Bytes)), fmt.Sprint(max(1, t.First)), fmt.Sprint(t.Last + 1), retention(t.Settings), strconv.Itoa(t.Replicas),
				})
			}
			return cli.PrintTable(cmd.OutOrStdout(), rows)
		}),
	}
}

func retention(s broker.Settings) string {
	var limits []string
	if s.MaxAge > 0 {
		limits = append(limits, s.MaxAge.String())
	}
	if s.MaxSize > 0 {
		limits = append(limits, units.Bytes(float64(s.MaxSize)))
	}
	return cmp.Or(strings.Join(limits, ", "), "all")
}

func (s *session) status() *cobra.Command {
	return &cobra.Command{
		Use:   "status [TOPIC]",
		Short: "Show the brokers and their store, or a topic's subscribers",
		Args:  cli.Args(0, 1),
		RunE: s.connected(func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return s.showBrokers(cmd)
			}
			subscribers, err := s.client.Subscribers(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			rows := [][]string{{"SUBSCRIBER", "POSITION"}}
			for _, sub := range subscribers {
				rows = append(rows, []string{sub.Name, sub.Position.String()})
			}
			return cli.PrintTable(cmd.OutOrStdout(), rows)
		}),
	}
}

func (s *session) showBrokers(cmd *cobra.Command) error {
	rows := [][]string{{"BROKER", "STATE", "NAME", "CLUSTER", "NATS"}}
	for _, b := range s.client.Brokers() {
		state := "down"
		if b.Up {
			state = "up"
		}
		rows = append(rows, []string{b.Address, state, b.Name, cmp.Or(b.Cluster, "-"), b.Version})
	}
	more, err := s.describeStore(cmd.Context())
	return cmp.Or(cli.PrintTable(cmd.OutOrStdout(), append(rows, more...)), err)
}

func (s *session) describeStore(ctx context.Context) (rows [][]string, err error) {
	brief, cancel := context.WithTimeout(ctx, statusTime)
	defer cancel()
	used, limit, err := s.client.Usage(brief)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", broker.ErrUnavailable, err)
	}
	topics, err := s.client.Topics(ctx)
	if err != nil {
		return nil, err
	}
	usage := fmt.Sprintf("%s, %s", cli.Count(len(topics), "topic"), units.Bytes(float64(used)))
	if limit > 0 {
		usage += " of " + units.Bytes(float64(limit))
	}
	rows = [][]string{{usage}}
	for _, t := range topics {
		if t.Leader == "" {
			continue
		}
		if len(rows) == 1 {
			rows = append(rows, []string{"TOPIC", "LEADER", "BEHIND"})
		}
		rows = append(rows, []string{t.Name, t.Leader, cmp.Or(strings.Join(t.Behind, " "), "-")})
	}
	return rows, nil
}
