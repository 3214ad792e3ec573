package ctl

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

// A survey is how topics and peers find out who is there.
type survey struct {
	listen time.Duration
	json   bool
}

func (s *survey) addFlags(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&s.listen, "listen", ctlenv.SettleTime, "how long to listen for peers")
	cmd.Flags().BoolVar(&s.json, "json", false, "print JSON")
}

func (s *survey) peers(cmd *cobra.Command, d *config.Domain) ([]ops.Peer, error) {
	p, err := ctlenv.JoinDomain(cmd, d)
	if err != nil {
		return nil, err
	}
	err = ctlenv.Sleep(cmd.Context(), s.listen)
	peers := p.Peers()
	return peers, errors.Join(err, p.Close())
}

// A topicRow is a topic and who uses it.
type topicRow struct {
	Name        string   `json:"name"`
	DataType    string   `json:"dataType"`
	Route       string   `json:"route"`
	Options     []string `json:"options"`
	Configured  bool     `json:"configured"`
	Publishers  []string `json:"publishers"` // null if nobody was asked
	Subscribers []string `json:"subscribers"`
}

func topicsCommand(env *ctlenv.Env) *cobra.Command {
	var s survey
	cmd := &cobra.Command{
		Use:   "topics [PATTERN...]",
		Short: "List the topics, and who publishes and subscribes",
		Long: `List the domain's topics, and count the publishers and subscribers that peers
announce. Topics that a peer has and the configuration lacks are listed too.`,
		Example: `  opsctl topics
  opsctl topics 'Foo*' --json
  opsctl topics --listen 0     # only read the file`,
		ValidArgsFunction: env.CompleteTopics,
		RunE: func(cmd *cobra.Command, patterns []string) error {
			d, err := env.LoadDomain()
			if err != nil {
				return err
			}
			var peers []ops.Peer
			asked := s.listen > 0 && d.MetadataPort != 0
			if asked {
				if peers, err = s.peers(cmd, d); err != nil {
					return err
				}
			} else if s.listen > 0 {
				ctlenv.Notef(cmd, "the metaDataMcPort of domain %s is 0, so nobody says which topics they use", d.ID)
			}
			rows := fitting(topicRows(d, peers, asked), patterns)
			if _, err := ctlenv.Choose(d, patterns); len(rows) == 0 && err != nil {
				return err
			}
			if s.json {
				return cli.PrintJSON(cmd, rows)
			}
			return cli.PrintTable(cmd.OutOrStdout(), topicTable(rows))
		},
	}
	s.addFlags(cmd)
	return cmd
}

func fitting(rows []*topicRow, patterns []string) []*topicRow {
	var matchers []func(string) bool
	for _, pattern := range patterns {
		matchers = append(matchers, ctlenv.Matcher(pattern))
	}
	return slices.DeleteFunc(rows, func(r *topicRow) bool {
		return len(matchers) > 0 && !slices.ContainsFunc(matchers, func(fits func(string) bool) bool { return fits(r.Name) })
	})
}

func topicRows(d *config.Domain, peers []ops.Peer, asked bool) []*topicRow {
	rows, byName := []*topicRow{}, map[string]*topicRow{}
	add := func(r *topicRow) *topicRow {
		if asked {
			r.Publishers, r.Subscribers = []string{}, []string{}
		}
		rows, byName[r.Name] = append(rows, r), r
		return r
	}
	for _, t := range d.Topics {
		add(&topicRow{Name: t.Name, DataType: t.DataType, Route: ctlenv.Route(t), Options: topicOptions(t), Configured: true})
	}
	row := func(e ops.Endpoint) *topicRow {
		if r := byName[e.Topic]; r != nil {
			return r
		}
		return add(&topicRow{Name: e.Topic, DataType: e.DataType, Route: ctlenv.EndpointRoute(e), Options: []string{}})
	}
	for _, peer := range peers {
		for _, e := range ctlenv.Users(peer.Publishes) {
			r := row(e)
			r.Publishers = append(r.Publishers, ctlenv.PeerName(&peer))
		}
		for _, e := range ctlenv.Users(peer.Subscribes) {
			r := row(e)
			r.Subscribers = append(r.Subscribers, ctlenv.PeerName(&peer))
		}
	}
	return rows
}

// topicOptions lists what sets a topic apart from a plain one.
func topicOptions(t *config.Topic) []string {
	options := []string{}
	add := func(applies bool, option string) {
		if applies {
			options = append(options, option)
		}
	}
	add(t.Encoding != config.EncodingOPS, string(t.Encoding))
	add(t.Delivery != config.Classic, string(t.Delivery))
	add(t.KeyFile != "", "encrypted")
	add(t.HistoryDepth > 0, "history")
	add(t.UseAck, "ack")
	return options
}

func topicTable(rows []*topicRow) [][]string {
	count := func(names []string) string {
		if names == nil {
			return "?"
		}
		return strconv.Itoa(len(names))
	}
	table := [][]string{{"TOPIC", "TYPE", "PUB", "SUB", "ROUTE"}}
	for _, r := range rows {
		route := strings.Join(append([]string{r.Route}, r.Options...), ", ")
		if !r.Configured {
			route += " (not in the configuration)"
		}
		table = append(table, []string{r.Name, cmp.Or(r.DataType, "any"), count(r.Publishers), count(r.Subscribers), route})
	}
	return table
}
