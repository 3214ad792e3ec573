package recording

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
)

// A moment is a flag that names a time in a recording.
type moment struct {
	text   string
	offset time.Duration // from the start
	clock  time.Time     // in its place, unless zero
}

func (m *moment) String() string { return m.text }
func (m *moment) Type() string   { return "time" }

func (m *moment) Set(text string) (err error) {
	*m = moment{text: text}
	if m.clock, err = time.Parse(time.RFC3339Nano, text); err == nil {
		return nil
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	if m.offset, err = time.ParseDuration(text); err != nil || m.offset < 0 {
		return errors.New("give a time from the start, such as 1m30s, or one such as 2006-01-02T15:04:05Z")
	}
	return nil
}

func (m *moment) resolve(start, otherwise uint64) uint64 {
	switch {
	case m.text == "":
		return otherwise
	case m.clock.IsZero():
		return start + uint64(m.offset)
	}
	return uint64(max(0, m.clock.Sub(time.Unix(0, 0))))
}

// A window holds the flags --from and --to.
type window struct{ from, to moment }

func (w *window) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(&w.from, "from", "begin here: a time from the start, such as 1m30s, or one in RFC 3339")
	cmd.Flags().Var(&w.to, "to", "end here, in the same form")
}

// A selection is some topics of a recording, between two times.
type selection struct {
	r          *reader
	topics     []string
	origins    map[uint16]*origin
	start, end uint64
	losses     []loss // those that may lie within it
}

// choose selects the topics that fit any of the patterns, or all if there are none.
func (r *reader) choose(patterns []string, w *window) (*selection, error) {
	first, last := r.Span()
	s := &selection{r: r, origins: map[uint16]*origin{}, start: max(first, w.from.resolve(first, first)), end: min(last, w.to.resolve(first, last))}
	all := r.topics()
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("%s holds no samples that can be read", r.file.Name())
	case s.start > s.end:
		return nil, fmt.Errorf("nothing lies between --from and --to; the recording starts at %s and lasts %v", appendTime(nil, first), time.Duration(last-first))
	case len(patterns) == 0:
		s.topics = all
	}
	for _, pattern := range patterns {
		fits, before := ctlenv.Matcher(pattern), len(s.topics)
		for _, topic := range all {
			if fits(topic) {
				s.topics = append(s.topics, topic)
			}
		}
		if len(s.topics) == before {
			return nil, fmt.Errorf("no topic in %s fits %q; it has %s", r.file.Name(), pattern, list(all))
		}
	}
	slices.Sort(s.topics)
	s.topics = slices.Compact(s.topics)
	for id, o := range r.origins {
		if s.has(o.topic) {
			s.origins[id] = o
		}
	}
	// A loss may lie beyond the first or last sample, and be all that a topic had.
	from, to := w.from.resolve(first, 0), w.to.resolve(first, math.MaxUint64)
	for _, l := range r.losses {
		if (len(patterns) == 0 || s.has(l.topic)) && l.end >= from && l.start <= to {
			s.losses = append(s.losses, l)
		}
	}
	return s, nil
}

// report tells what is missing from the selection, once it has been read.
func (s *selection) report(cmd *cobra.Command) error {
	var n uint64
	topics := map[string]bool{}
	for _, l := range s.losses {
		n, topics[l.topic] = n+l.n, true
	}
	if n > 0 {
		ctlenv.Notef(cmd, "the recorder had lost %s in or near this part, of %s", cli.Count(n, "sample"), list(slices.Sorted(maps.Keys(topics))))
	}
	return s.r.reportDamage(cmd)
}

func (s *selection) has(topic string) bool {
	_, found := slices.BinarySearch(s.topics, topic)
	return found
}

func (s *selection) any(test func(*origin) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.origins)), test)
}

func (s *selection) length() time.Duration { return time.Duration(s.end - s.start) }

// samples yields the selected samples in the order of their arrival.
func (s *selection) samples() iter.Seq[*sample] {
	return func(yield func(*sample) bool) {
		var next sample
		for m := range s.r.Messages(s.start, s.end, slices.Collect(maps.Keys(s.origins))...) {
			if o := s.origins[m.Channel]; o != nil {
				if next = (sample{o, m.Time, m.Sequence, m.Data}); !yield(&next) {
					return
				}
			}
		}
	}
}

func appendTime(b []byte, t uint64) []byte {
	return time.Unix(0, int64(t)).UTC().AppendFormat(b, "2006-01-02T15:04:05.000000000Z")
}

// list joins the first few of some names from a file.
func list(names []string) string {
	const most = 10
	text := cli.Safe(strings.Join(names[:min(most, len(names))], ", "))
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	return text
}
