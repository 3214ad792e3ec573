// Package doctor looks for the reasons why samples do not arrive, in this host
// and in what peers announce and send.
package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

// shownAlike is how many findings of one level and check are printed, unless as JSON.
const shownAlike = 20

type level string

const (
	ok      level = "ok"
	note    level = "note" // worth knowing, and perhaps meant
	warning level = "warn" // may cost samples or speed
	fault   level = "FAIL" // samples do not arrive
)

// A finding is one thing that was seen. Its text may come from the network.
type finding struct {
	Level level  `json:"level"`
	Check string `json:"check"`
	Text  string `json:"text"`
	Cure  string `json:"cure,omitzero"`
}

type doctor struct {
	cmd    *cobra.Command
	domain *config.Domain
	schema *idl.Schema // nil without --idl
	listen time.Duration
	// topics are those to examine; all says that the user named none.
	topics []*config.Topic
	all    bool
	// links has the interface of each topic for which there is one.
	links    map[*config.Topic]link
	findings []finding
	found    map[finding]bool
	lacking  int      // topics of peers that are not in the configuration
	idle     []string // topics with a publisher, and no sample
}

// Command returns the doctor command.
func Command(env *ctlenv.Env) *cobra.Command {
	d := &doctor{links: map[*config.Topic]link{}, found: map[finding]bool{}}
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor [TOPIC...]",
		Short: "Find out why samples do not arrive",
		Long: `Examine this host, try a round trip on each kind of topic, and compare the
configuration with what peers announce and send. Each fault comes with its cure,
and makes the command fail.

Run it on the host of the subscriber, while your programs run. It sends nothing
on your topics, and changes nothing.`,
		Example: `  opsctl doctor
  opsctl doctor FooTopic1 --idl examples/idl    # also compare the types that arrive`,
		ValidArgsFunction: env.CompleteTopics,
		RunE: func(cmd *cobra.Command, patterns []string) error {
			d.cmd = cmd
			if err := d.examine(env, patterns); err != nil {
				return err
			}
			if asJSON {
				return errors.Join(cli.PrintJSON(cmd, d.findings), d.verdict())
			}
			return errors.Join(d.print(cmd.OutOrStdout()), d.verdict())
		},
	}
	cmd.Flags().DurationVar(&d.listen, "listen", 2*time.Second, "how long to listen to peers and samples")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (d *doctor) examine(env *ctlenv.Env, patterns []string) (err error) {
	if d.domain, err = env.LoadDomain(); err != nil {
		return err
	}
	if d.schema, err = env.LoadSchema(); err != nil {
		return err
	}
	if d.topics, err = ctlenv.Choose(d.domain, patterns); err != nil {
		return err
	}
	d.all = len(patterns) == 0
	d.checkTopics()
	d.checkLinks()
	d.checkBuffers()
	d.checkRoundTrips()
	d.checkDomain()
	return d.cmd.Context().Err()
}

// add records a finding, once. An ok or a note may have no cure.
func (d *doctor) add(l level, check, cure, format string, args ...any) {
	if f := (finding{l, check, fmt.Sprintf(format, args...), cure}); !d.found[f] {
		d.found[f] = true
		d.findings = append(d.findings, f)
	}
}

// join keeps the library's warnings, which would repeat the findings, for --verbose.
func (d *doctor) join(domain *config.Domain) (*ops.Participant, error) {
	log := cli.Logger(d.cmd)
	if !log.Enabled(d.cmd.Context(), slog.LevelInfo) {
		log = slog.New(slog.DiscardHandler)
	}
	return ops.JoinDomain(domain, &ops.Options{ID: d.cmd.CommandPath(), Logger: log})
}

func (d *doctor) count(l level) (n int) {
	for _, f := range d.findings {
		if f.Level == l {
			n++
		}
	}
	return n
}

func (d *doctor) verdict() error {
	if n := d.count(fault); n > 0 {
		return fmt.Errorf("found %s", cli.Count(n, "fault"))
	}
	ctlenv.Notef(d.cmd, "found no fault, and %s", cli.Count(d.count(warning), "warning"))
	return nil
}

// print puts the worst last, where it stays on the screen.
func (d *doctor) print(out io.Writer) error {
	rank := func(f finding) int { return slices.Index([]level{ok, note, warning, fault}, f.Level) }
	slices.SortStableFunc(d.findings, func(a, b finding) int { return cmp.Compare(rank(a), rank(b)) })
	var rows [][]string
	total, shown := map[finding]int{}, map[finding]int{}
	for _, f := range d.findings {
		total[finding{Level: f.Level, Check: f.Check}]++
	}
	for _, f := range d.findings {
		kind := finding{Level: f.Level, Check: f.Check}
		switch shown[kind]++; {
		case shown[kind] <= shownAlike:
			if rows = append(rows, []string{string(f.Level), f.Check, f.Text}); f.Cure != "" {
				rows = append(rows, []string{"", "", "cure: " + f.Cure})
			}
		case shown[kind] == shownAlike+1:
			rows = append(rows, []string{string(f.Level), f.Check, fmt.Sprintf("and %d more, which --json lists", total[kind]-shownAlike)})
		}
	}
	return cli.PrintTable(out, rows)
}
