package recording

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/internal/mcap"
)

const maxDamageLines = 20

// A reader is an open recording.
type reader struct {
	*mcap.Reader
	file    *os.File
	info    os.FileInfo
	origins map[uint16]*origin // by channel
	domain  string
	losses  []loss
}

func open(path string) (_ *reader, err error) {
	r := &reader{origins: map[uint16]*origin{}}
	if r.file, err = os.Open(path); err != nil {
		return nil, err
	}
	if err := r.load(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), r.file.Close())
	}
	return r, nil
}

func (r *reader) load() (err error) {
	if r.info, err = r.file.Stat(); err != nil {
		return err
	}
	if !r.info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	if r.Reader, err = mcap.Open(r.file, r.info.Size()); err != nil {
		return err
	}
	for id, c := range r.Channels {
		if o, err := originOf(c); err != nil {
			return err
		} else if o != nil {
			r.origins[id] = o
		}
	}
	if len(r.origins) == 0 && len(r.Channels) > 0 {
		return errors.New("this MCAP file was not recorded by opsctl")
	}
	for _, m := range r.Metadata {
		switch m.Name {
		case aboutRecord:
			r.domain = m.Values[keyDomain]
		case lostRecord:
			for topic, text := range m.Values {
				l := loss{topic: topic, end: math.MaxUint64}
				_, _ = fmt.Sscan(text, &l.n, &l.start, &l.end) // what is damaged counts as 0, or as any time
				r.losses = append(r.losses, l)
			}
		}
	}
	return nil
}

func (r *reader) Close() error { return r.file.Close() }

// topics returns the recorded topics, sorted.
func (r *reader) topics() []string {
	set := map[string]bool{}
	for _, o := range r.origins {
		set[o.topic] = true
	}
	return slices.Sorted(maps.Keys(set))
}

// packedIDL returns nil if the recording has none.
func (r *reader) packedIDL() []byte {
	for _, id := range slices.Sorted(maps.Keys(r.Schemas)) {
		if s := r.Schemas[id]; s.Encoding == idlEncoding {
			return s.Data
		}
	}
	return nil
}

// schema returns the types of --idl, or else those of the recording, or else nil.
func (r *reader) schema(env *ctlenv.Env) (*idl.Schema, error) {
	packed := r.packedIDL()
	if len(env.IDL) > 0 || packed == nil {
		return env.LoadSchema()
	}
	schema, err := unpackIDL(packed)
	if err != nil {
		return nil, fmt.Errorf("the IDL in %s cannot be read, so give --idl: %s", r.file.Name(), cli.Safe(err.Error()))
	}
	return schema, nil
}

// unfinished reports whether a piece of damage is only the end of a file whose
// recorder was stopped in mid-write.
func (r *reader) unfinished(d mcap.Damage) bool {
	return !r.Indexed && d.Offset+d.Length == r.info.Size() && errors.Is(d.Err, mcap.ErrCutShort)
}

// reportDamage says what could not be read so far. It is an error, unless the
// file is only unfinished.
func (r *reader) reportDamage(cmd *cobra.Command) error {
	if !r.Indexed {
		ctlenv.Notef(cmd, "%s has no index: its recorder is running or was killed, or its end is damaged", r.file.Name())
	}
	damaged := 0
	start, _ := r.Span()
	for i, d := range r.Damage {
		if !r.unfinished(d) {
			damaged++
		}
		if i >= maxDamageLines {
			continue
		}
		when := ""
		if d.End > 0 {
			when = fmt.Sprintf(", with samples from %.3f s to %.3f s,", time.Duration(d.Start-start).Seconds(), time.Duration(d.End-start).Seconds())
		}
		ctlenv.Notef(cmd, "bytes %d to %d%s were passed over: %v", d.Offset, d.Offset+d.Length, when, d.Err)
	}
	if damaged > 0 {
		return fmt.Errorf("%s is damaged in %s; the rest was used", r.file.Name(), cli.Count(damaged, "place"))
	}
	return nil
}
