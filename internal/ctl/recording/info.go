package recording

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/units"
)

type summary struct {
	Domain  string          `json:"domain"`
	Bytes   int64           `json:"bytes"`
	Start   string          `json:"start,omitempty"`
	Seconds float64         `json:"seconds"`
	Samples uint64          `json:"samples"`
	Lost    uint64          `json:"lost"`
	IDL     bool            `json:"idl"`
	Indexed bool            `json:"indexed"`
	Topics  []*topicSummary `json:"topics"`
}

type topicSummary struct {
	Name       string   `json:"name"`
	Types      []string `json:"types"`
	Encoding   string   `json:"encoding"`
	Publishers []string `json:"publishers"`
	Samples    uint64   `json:"samples"`
	Lost       uint64   `json:"lost"`
}

func infoCommand(env *ctlenv.Env) *cobra.Command {
	var asJSON, verify bool
	cmd := fileThenTopics(env, &cobra.Command{
		Use:     "info FILE",
		Short:   "Say what a recording holds",
		Example: "  opsctl info run.mcap\n  opsctl info run.mcap --verify --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := open(args[0])
			if err != nil {
				return err
			}
			defer r.Close()
			if verify {
				if err := r.recount(cmd); err != nil {
					return err
				}
			}
			if s := r.summary(); asJSON {
				err = cli.PrintJSON(cmd, s)
			} else {
				err = s.print(cmd.OutOrStdout())
			}
			if err != nil {
				return err
			}
			return r.reportDamage(cmd)
		},
	})
	cmd.Args = cli.Args(1, 1)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&verify, "verify", false, "read and check every sample, rather than trust the index")
	return cmd
}

// recount replaces the counts of the index with those of what can be read.
func (r *reader) recount(cmd *cobra.Command) error {
	clear(r.Counts)
	start, end := r.Span()
	meter := newMeter(cmd, start, end)
	defer meter.Clear()
	for m := range r.Messages(0, math.MaxUint64) {
		r.Counts[m.Channel]++
		if err := meter.count(m.Time); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) summary() *summary {
	start, end := r.Span()
	s := &summary{
		Domain: r.domain, Bytes: r.info.Size(), Seconds: time.Duration(end - start).Seconds(),
		IDL: r.packedIDL() != nil, Indexed: r.Indexed, Topics: []*topicSummary{},
	}
	if end > 0 {
		s.Start = string(appendTime(nil, start))
	}
	topics := map[string]*topicSummary{}
	topic := func(name string) *topicSummary {
		if topics[name] == nil {
			topics[name] = &topicSummary{Name: name, Types: []string{}, Publishers: []string{}}
		}
		return topics[name]
	}
	for _, l := range r.losses {
		topic(l.topic).Lost += l.n
	}
	for id, o := range r.origins {
		t, publisher := topic(o.topic), o.publisher
		if publisher == "" {
			publisher = o.source
		}
		t.Samples, t.Encoding = t.Samples+r.Counts[id], o.format.String()
		t.Types, t.Publishers = append(t.Types, o.class()), append(t.Publishers, publisher)
	}
	for _, name := range slices.Sorted(maps.Keys(topics)) {
		t := topics[name]
		slices.Sort(t.Types)
		slices.Sort(t.Publishers)
		t.Types, t.Publishers = slices.Compact(t.Types), slices.Compact(t.Publishers)
		s.Topics, s.Samples, s.Lost = append(s.Topics, t), s.Samples+t.Samples, s.Lost+t.Lost
	}
	return s
}

func (s *summary) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	types := "not included"
	if s.IDL {
		types = "included"
	}
	fmt.Fprintf(w, "Domain\t%s\nSize\t%s\nIDL\t%s\nSamples\t%d, and %d lost while recording\n",
		cli.Safe(s.Domain), units.Bytes(float64(s.Bytes)), types, s.Samples, s.Lost)
	if len(s.Topics) > 0 {
		fmt.Fprintf(w, "Start\t%s\nLength\t%.3f s\n\nTOPIC\tTYPE\tENCODING\tSAMPLES\tPER SECOND\tLOST\tPUBLISHERS\n", s.Start, s.Seconds)
	}
	for _, t := range s.Topics {
		rate := "-"
		if s.Seconds > 0 {
			rate = units.Number(float64(t.Samples) / s.Seconds)
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%d\t%s\t%d\t%s\n", cli.Safe(t.Name), list(t.Types), t.Encoding, t.Samples, rate, t.Lost, list(t.Publishers))
	}
	return w.Flush()
}
