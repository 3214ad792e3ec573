package command

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/opscast/opscast/services/broker"
)

// size is a flag such as 500MB or 2GiB.
type size int64

func (*size) Type() string     { return "size" }
func (s *size) String() string { return strconv.FormatInt(int64(*s), 10) }

func (s *size) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64/8 || strings.Contains(text, ",") { // the library would read 1,5GB as 15GB
		return errors.New("it is not a size such as 500MB or 1.5GiB")
	}
	*s = size(n)
	return nil
}

// age is a flag such as 90m or 7d.
type age time.Duration

func (*age) Type() string     { return "age" }
func (a *age) String() string { return time.Duration(*a).String() }

func (a *age) Set(text string) error {
	scale := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok && !strings.ContainsAny(days, "hms") {
		text, scale = days+"h", 24
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > math.MaxInt64/scale {
		return errors.New("it is not a length of time such as 90s, 12h or 7d")
	}
	*a = age(d * scale)
	return nil
}

// moment is a flag that is a time, or an age that counts back from now.
type moment time.Time

func (*moment) Type() string   { return "time" }
func (*moment) String() string { return "" }

func (m *moment) Set(text string) error {
	var ago age
	if ago.Set(text) == nil {
		*m = moment(time.Now().Add(-time.Duration(ago)))
		return nil
	}
	for _, layout := range []string{time.RFC3339Nano, "2006-01-02T15:04:05", time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*m = moment(t)
			return nil
		}
	}
	return errors.New("it is not an age such as 10m, or a time such as 2027-01-31T12:00:00Z")
}

func addSettings(cmd *cobra.Command, s *broker.Settings) {
	cmd.Flags().Var((*age)(&s.MaxAge), "max-age", "drop what is older than this, such as 12h or 7d")
	cmd.Flags().Var((*size)(&s.MaxSize), "max-size", "drop the oldest once a topic is larger than this, such as 10GB")
	cmd.Flags().IntVar(&s.Replicas, "replicas", 0, "how many brokers hold a topic (default 3 in a cluster)")
}

func addStart(cmd *cobra.Command, from *broker.Position, since *time.Time) {
	cmd.Flags().TextVar(from, "from", broker.Position{}, "start at this `position`; 0 is the oldest")
	cmd.Flags().Var((*moment)(since), "since", "start at this time, or this long ago")
	cmd.MarkFlagsMutuallyExclusive("from", "since")
}
