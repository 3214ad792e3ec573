package command

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/broker/internal/site"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// domainFlags name a domain and its site.
type domainFlags struct {
	env             ctlenv.Env
	site            string
	secrecy         site.Secrecy
	linkCredentials string
}

func (f *domainFlags) addFlags(cmd *cobra.Command) {
	f.env.Domain.AddFlags(cmd)
	cmd.Flags().StringVar(&f.site, "site", "", "the site's `name`; its topics are kept as SITE/TOPIC (default the domain's ID)")
	cmd.Flags().StringArrayVar(&f.secrecy.KeyFiles, "key", nil, "a `file` of more keys for reading encrypted samples; may be repeated")
	cmd.Flags().BoolVar(&f.secrecy.ClearText, "clear-text", false, "publish samples even if only one of their two topics is encrypted")
	cmd.Flags().StringVar(&f.linkCredentials, "link-credentials", "", "the other sites' credentials `file` (default that of --credentials)")
}

// link reads the value of a --link.
func (f *domainFlags) link(s *session, d *config.Domain, text string) (link site.Link, err error) {
	link = site.Link{Site: d.ID, Servers: text}
	if name, servers, named := strings.Cut(text, "="); named && !strings.Contains(name, ":") {
		link.Site, link.Servers = name, servers
	}
	if _, err := store.Hosts(link.Servers); err != nil {
		return link, fmt.Errorf("--link: %w", err)
	}
	link.Options, err = s.options(cmp.Or(f.linkCredentials, s.credentials))
	return link, err
}

// siteFlags say what to keep of a domain, and what to fetch into it.
type siteFlags struct {
	domainFlags
	config             site.Config
	keep, fetch, links []string
}

func (f *siteFlags) addFlags(cmd *cobra.Command) {
	f.domainFlags.addFlags(cmd)
	addSettings(cmd, &f.config.Settings)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.links, "link", nil, "publish here what another site keeps, given as `[SITE=]ADDRESSES`; may be repeated")
	flags.StringSliceVar(&f.fetch, "fetch", nil, "the `topics` that links bring here (default those that are kept)")
	flags.Var((*moment)(&f.config.Since), "link-since", "have a new link start at this time, or this long ago (default: its own start, or the oldest sample of a topic with history)")
}

// resolve returns the site that the flags describe, or nil if they name no topics.
func (f *siteFlags) resolve(cmd *cobra.Command, s *session) (_ *site.Config, err error) {
	if flag := firstGiven(cmd, "fetch", "link-since", "link-credentials", "key", "clear-text"); flag != "" && len(f.links) == 0 {
		return nil, fmt.Errorf("--%s needs --link", flag)
	}
	if flag := firstGiven(cmd, "max-age", "max-size"); flag != "" && len(f.keep) == 0 {
		return nil, fmt.Errorf("--%s needs topics to keep; create sets the limits of others", flag)
	}
	if len(f.keep)+len(f.fetch) == 0 {
		if flag := firstGiven(cmd, "link", "config", "domain", "site", "replicas"); flag != "" {
			return nil, fmt.Errorf("--%s needs topics to keep or --fetch", flag)
		}
		return nil, nil
	}
	c := &f.config
	if c.Domain, err = f.env.LoadDomain(); err != nil {
		return nil, err
	}
	c.Name, c.Secrecy, c.Logger = cmp.Or(f.site, c.Domain.ID), f.secrecy, cli.Logger(cmd)
	if c.Keep, err = choose(cmd, c.Domain, f.keep); err != nil {
		return nil, err
	}
	if c.Fetch, err = choose(cmd, c.Domain, f.fetch); err != nil {
		return nil, err
	}
	if len(f.fetch) == 0 && len(f.links) > 0 {
		c.Fetch = c.Keep
	}
	for _, text := range f.links {
		link, err := f.link(s, c.Domain, text)
		if err != nil {
			return nil, err
		}
		c.Links = append(c.Links, link)
	}
	return c, c.Check()
}

// firstGiven returns the first of the flags that is on the command line, or "".
func firstGiven(cmd *cobra.Command, flags ...string) string {
	if i := slices.IndexFunc(flags, cmd.Flags().Changed); i >= 0 {
		return flags[i]
	}
	return ""
}

// choose leaves out, unless they are named exactly, the topics that cannot be
// relayed and those whose one port belongs to their real subscriber.
func choose(cmd *cobra.Command, d *config.Domain, patterns []string) ([]*config.Topic, error) {
	if len(patterns) == 0 {
		return nil, nil
	}
	topics, err := ctlenv.Choose(d, patterns)
	topics = slices.DeleteFunc(topics, func(t *config.Topic) bool {
		skip := !slices.Contains(patterns, t.Name) && (t.Transport == config.InProcess || t.Transport == config.UDP && !t.Dynamic())
		if skip {
			ctlenv.Notef(cmd, "skipped %s: a topic on %s must be named exactly", t.Name, ctlenv.Route(t))
		}
		return skip
	})
	if err == nil && len(topics) == 0 {
		err = fmt.Errorf("no topic is left of %s", strings.Join(patterns, ", "))
	}
	return topics, err
}

func describeSite(c *site.Config) string {
	text := fmt.Sprintf("keeping %s of site %s", cli.Count(len(c.Keep), "topic"), cli.Safe(c.Name))
	if len(c.Links) > 0 {
		text += fmt.Sprintf(", fetching %d over %s", len(c.Fetch), cli.Count(len(c.Links), "link"))
	}
	return text
}

func (s *session) keep() *cobra.Command {
	var flags siteFlags
	cmd := &cobra.Command{
		Use:     "keep [TOPIC...]",
		Short:   "Keep and link a domain's topics with a broker or NATS system that is running",
		Example: "  opsbroker keep --server nats://127.0.0.1:4222 --config ops_config.xml 'Pose*'",
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.keep = args
			here, err := flags.resolve(cmd, s)
			if err != nil || here == nil {
				return cmp.Or(err, errors.New("name the topics to keep, or '*' for all"))
			}
			conn, err := s.dial(len(here.Links) > 0)
			if err != nil {
				return err
			}
			defer conn.Close()
			here.ID = "opsbroker-" + rand.Text()[:10]
			return site.Run(cmd.Context(), conn, *here, func() { cli.Ready(cmd.ErrOrStderr(), describeSite(here)) })
		},
	}
	flags.addFlags(cmd)
	return cmd
}

func (s *session) replay() *cobra.Command {
	var flags domainFlags
	var r site.Replay
	var from string
	cmd := &cobra.Command{
		Use:     "replay TOPIC",
		Short:   "Publish the kept samples of an OPS topic again",
		Example: "  opsbroker replay Pose --since 10m\n  opsbroker replay Pose --from 1200:3 --speed 0",
		Args:    cli.Args(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if !(r.Speed >= 0) || math.IsInf(r.Speed, 0) {
				return errors.New("--speed must be a number, from 0 up")
			}
			if r.Domain, err = flags.env.LoadDomain(); err != nil {
				return err
			}
			r.Site, r.Secrecy, r.Logger = cmp.Or(flags.site, r.Domain.ID), flags.secrecy, cli.Logger(cmd)
			if r.Topic, err = r.Domain.Topic(strings.TrimPrefix(args[0], site.TopicName(r.Site, ""))); err != nil {
				return err
			}
			if from != "" {
				r.Link = &site.Link{}
				if *r.Link, err = flags.link(s, r.Domain, from); err != nil {
					return err
				}
			}
			conn, err := s.dial(r.Link != nil)
			if err != nil {
				return err
			}
			defer conn.Close()
			if err = r.Run(cmd.Context(), conn); err == nil || r.Count > 0 {
				ctlenv.Notef(cmd, "replayed %s; the next position is %v", cli.Count(r.Count, "sample"), r.Next)
			}
			return err
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().StringVar(&from, "link", "", "publish what another site keeps, given as `[SITE=]ADDRESSES`; --server is still this site's broker")
	addStart(cmd, &r.From, &r.Since)
	cmd.Flags().Float64Var(&r.Speed, "speed", 1, "how many times faster than they arrived; 0 means as fast as possible")
	cmd.Flags().IntVar(&r.Subscribers, "wait", 0, "first wait for `N` subscribers, of which a keeper is one")
	return cmd
}
