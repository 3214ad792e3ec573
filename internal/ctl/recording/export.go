package recording

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/dynamic"
)

type exportOptions struct {
	window
	output, format string
	fields         []string
	force, json    bool
}

func exportCommand(env *ctlenv.Env) *cobra.Command {
	var opts exportOptions
	cmd := &cobra.Command{
		Use:   "export FILE [TOPIC...]",
		Short: "Turn a recording into JSON lines, CSV or another recording",
		Long: `Export writes the named topics, or all, with the types that the recording carries
or those of --idl; MessagePack needs neither. CSV holds one topic. Exporting to
MCAP cuts a piece out of a recording, or makes a sound file of a damaged one.`,
		Example: `  opsctl export run.mcap > run.jsonl
  opsctl export run.mcap Pose -o pose.csv --field position --field speed
  opsctl export run.mcap --from 1m --to 2m -o minute.mcap --json`,
		RunE: func(cmd *cobra.Command, args []string) error { return export(cmd, env, args[0], args[1:], &opts) },
	}
	opts.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&opts.output, "output", "o", "", "write to this `file`, not to standard output")
	flags.StringVar(&opts.format, "format", "", "jsonl, csv or mcap; by default as the output's name ends, or else jsonl")
	flags.StringSliceVar(&opts.fields, "field", nil, "for CSV: only this `path`, such as pose.x or ranges[0]; may be repeated")
	flags.BoolVar(&opts.json, "json", false, "for MCAP: also write each topic as JSON, which MCAP viewers can plot")
	flags.BoolVar(&opts.force, "force", false, "overwrite the output if it exists")
	return fileThenTopics(env, cmd)
}

// An exporter writes a selection in one format.
type exporter struct {
	cmd       *cobra.Command
	opts      *exportOptions
	chosen    *selection
	schema    *idl.Schema
	terminal  bool // the output is one
	undecoded tally
}

func export(cmd *cobra.Command, env *ctlenv.Env, path string, patterns []string, opts *exportOptions) error {
	if opts.output == "-" {
		opts.output = ""
	}
	r, err := open(path)
	if err != nil {
		return err
	}
	defer r.Close()
	e := &exporter{cmd: cmd, opts: opts, terminal: opts.output == "" && cli.IsTerminal(cmd.OutOrStdout())}
	if e.chosen, err = r.choose(patterns, &opts.window); err != nil {
		return errors.Join(err, r.reportDamage(cmd))
	}
	if e.schema, err = r.schema(env); err != nil {
		return err
	}
	write, err := e.plan()
	if err != nil {
		return err
	}
	if err := e.writeOutput(write); err != nil {
		if cmd.Context().Err() != nil {
			return errors.New("interrupted: the export is incomplete")
		}
		return err
	}
	if e.undecoded.n > 0 {
		err = fmt.Errorf("left out %s that could not be decoded; the first: %s", cli.Count(e.undecoded.n, "sample"), cli.Safe(e.undecoded.first.Error()))
	}
	return errors.Join(err, e.chosen.report(cmd))
}

func needsIDL(o *origin) bool { return o.format != codec.MessagePack }

// plan makes every check that it can before the output is touched.
func (e *exporter) plan() (write func(io.Writer) error, err error) {
	format := e.opts.format
	if ending := strings.ToLower(filepath.Ext(e.opts.output)); ending == ".csv" || ending == ".mcap" {
		format = cmp.Or(format, ending[1:])
	}
	switch format = cmp.Or(format, "jsonl"); {
	case format != "jsonl" && format != "csv" && format != "mcap":
		return nil, fmt.Errorf("there is no format %q; choose jsonl, csv or mcap", format)
	case format != "csv" && len(e.opts.fields) > 0:
		return nil, errors.New("--field is for CSV")
	case format == "csv" && e.opts.json:
		return nil, errors.New("--json is for MCAP")
	case e.schema == nil && (e.opts.json || format != "mcap" && e.chosen.any(needsIDL)):
		return nil, fmt.Errorf("%s does not carry its types: give --idl", e.chosen.r.file.Name())
	case format == "mcap" && e.terminal:
		return nil, errors.New("MCAP is not text: name a file with --output")
	case format == "mcap":
		return e.writeMCAP, nil
	case format == "csv":
		return e.planCSV()
	}
	return e.writeLines, nil
}

func (e *exporter) writeOutput(write func(io.Writer) error) (err error) {
	out := e.cmd.OutOrStdout()
	if e.opts.output != "" {
		if info, err := os.Stat(e.opts.output); err == nil && os.SameFile(info, e.chosen.r.info) {
			return errors.New("the output is the recording itself")
		}
		private := e.chosen.any(func(o *origin) bool { return o.encrypted })
		var file *os.File
		if file, err = create(e.opts.output, e.opts.force, private); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		out = file
	}
	buffered := bufio.NewWriterSize(out, 256<<10)
	return cmp.Or(write(buffered), buffered.Flush())
}

// each makes one pass through the selection.
func (e *exporter) each(do func(*sample) error) error {
	meter := newMeter(e.cmd, e.chosen.start, e.chosen.end)
	if e.terminal {
		meter.Progress = &cli.Progress{}
	}
	defer meter.Clear()
	for s := range e.chosen.samples() {
		if err := cmp.Or(do(s), meter.count(s.time)); err != nil {
			return err
		}
	}
	return nil
}

// eachValue is each for the samples that can be decoded.
func (e *exporter) eachValue(do func(*sample, dynamic.Value) error) error {
	decoder := dynamic.NewDecoder(e.schema)
	e.undecoded = tally{}
	return e.each(func(s *sample) error {
		raw := s.raw()
		value, err := decoder.Inspect(&raw)
		if err != nil {
			e.undecoded.add(topicError(s.topic, err))
			return nil
		}
		return do(s, value)
	})
}

func (e *exporter) writeLines(out io.Writer) error {
	var b []byte
	return e.eachValue(func(s *sample, value dynamic.Value) error {
		b = appendTime(append(b[:0], `{"time":"`...), s.time)
		b = strconv.AppendInt(append(b, `","publicationID":`...), s.id(), 10)
		b = dynamic.AppendString(append(b, `,"publisherName":`...), s.publisher)
		b = dynamic.AppendString(append(b, `,"topicName":`...), s.topic)
		b = append(value.AppendJSON(append(b, `,"data":`...)), "}\n"...)
		_, err := out.Write(b)
		return err
	})
}

func (e *exporter) writeMCAP(out io.Writer) error {
	r := e.chosen.r
	w, err := newWriter(out, r.domain, e.schema, e.opts.json)
	if err != nil {
		return err
	}
	w.TempDir = folderOf(e.opts.output)
	if err := cmp.Or(w.addLost(e.chosen.losses), e.each(w.add)); err != nil {
		return err
	}
	w.reportUndecoded(e.cmd)
	return w.Close()
}
