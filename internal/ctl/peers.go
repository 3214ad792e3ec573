package ctl

import (
	"fmt"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
)

type peerJSON struct {
	Name       string         `json:"name"`
	ID         string         `json:"id"`
	Language   string         `json:"language"`
	Address    netip.AddrPort `json:"address"`
	Publishes  []endpointJSON `json:"publishes"`
	Subscribes []endpointJSON `json:"subscribes"`
}

type endpointJSON struct {
	Topic    string `json:"topic"`
	DataType string `json:"dataType"`
	Route    string `json:"route"`
	Passive  bool   `json:"passive,omitzero"`
}

func peersCommand(env *ctlenv.Env) *cobra.Command {
	var s survey
	cmd := &cobra.Command{
		Use:   "peers",
		Short: "List the programs in the domain, and their topics",
		Example: `  opsctl peers
  opsctl peers --json | jq -r '.[].name'`,
		Args:              cli.Args(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d, err := env.LoadDomain()
			if err != nil {
				return err
			}
			if d.MetadataPort == 0 {
				return fmt.Errorf("the metaDataMcPort of domain %s is 0, so its peers do not announce themselves", d.ID)
			}
			peers, err := s.peers(cmd, d)
			switch {
			case err != nil:
				return err
			case s.json:
				return cli.PrintJSON(cmd, peersJSON(peers))
			case len(peers) == 0:
				ctlenv.Notef(cmd, "no peer of domain %s was heard in %v; if there should be one, try opsctl doctor", d.ID, s.listen)
			}
			return printPeers(cmd, peers)
		},
	}
	s.addFlags(cmd)
	return cmd
}

func peersJSON(peers []ops.Peer) []peerJSON {
	endpoints := func(announced []ops.Endpoint) []endpointJSON {
		list := make([]endpointJSON, len(announced))
		for i, e := range announced {
			list[i] = endpointJSON{e.Topic, e.DataType, ctlenv.EndpointRoute(e), e.Passive}
		}
		return list
	}
	list := make([]peerJSON, len(peers))
	for i, p := range peers {
		list[i] = peerJSON{p.Name, p.ID, p.Language, p.Addr, endpoints(p.Publishes), endpoints(p.Subscribes)}
	}
	return list
}

func printPeers(cmd *cobra.Command, peers []ops.Peer) error {
	for _, p := range peers {
		rows := [][]string{{fmt.Sprintf("%s, %s, at %s", ctlenv.PeerName(&p), p.Language, p.Addr.Addr())}}
		add := func(role string, endpoints []ops.Endpoint) {
			for _, e := range endpoints {
				role := role
				if e.Passive {
					role = "watches"
				}
				rows = append(rows, []string{"  " + role, e.Topic, e.DataType, ctlenv.EndpointRoute(e)})
			}
		}
		add("publishes", p.Publishes)
		add("subscribes", p.Subscribes)
		if err := cli.PrintTable(cmd.OutOrStdout(), rows); err != nil {
			return err
		}
	}
	return nil
}
