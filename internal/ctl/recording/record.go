package recording

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops/config"
)

// recordQueueBytes is what each topic may queue while the disk stalls.
const recordQueueBytes = config.MaxSampleSize + 1<<20

type recordOptions struct {
	watch                              ctlenv.WatchOptions
	count                              uint64
	duration                           time.Duration
	force, json, noCompress, clearText bool
}

func recordCommand(env *ctlenv.Env) *cobra.Command {
	opts := recordOptions{watch: ctlenv.WatchOptions{QueueBytes: recordQueueBytes}}
	cmd := &cobra.Command{
		Use:   "record FILE [TOPIC...]",
		Short: "Record samples to an MCAP file",
		Long: `Record keeps the exact bytes of the named topics, or of all, until it is
interrupted. With --idl the file carries its types too, so that it can be exported
anywhere. A recorder that is killed, or fills the disk, leaves a readable file.
One that has lost samples finishes its file, and then fails.`,
		Example: `  opsctl record run.mcap --idl idl
  opsctl record run.mcap 'Camera*' Pose --duration 10m
  opsctl record run.mcap --idl idl --json     # for MCAP viewers to plot`,
		RunE: func(cmd *cobra.Command, args []string) error { return record(cmd, env, args[0], args[1:], &opts) },
	}
	flags := cmd.Flags()
	flags.Uint64VarP(&opts.count, "count", "n", 0, "stop after `N` samples")
	flags.DurationVar(&opts.duration, "duration", 0, "stop after this long, such as 90s")
	flags.BoolVar(&opts.force, "force", false, "overwrite the file if it exists")
	flags.BoolVar(&opts.json, "json", false, "also write each topic as JSON, which MCAP viewers can plot")
	flags.BoolVar(&opts.noCompress, "no-compress", false, "do not compress")
	flags.BoolVar(&opts.clearText, "clear-text", false, "also record topics that have a keyFile; the file is not encrypted")
	opts.watch.AddFlags(cmd)
	return fileThenTopics(env, cmd)
}

func record(cmd *cobra.Command, env *ctlenv.Env, path string, patterns []string, opts *recordOptions) error {
	schema, err := env.LoadSchema(patterns...)
	switch {
	case err != nil:
		return err
	case schema == nil && opts.json:
		return errNoIDL
	case opts.duration < 0:
		return errors.New("--duration cannot be negative")
	}
	watch, err := env.Watch(cmd, patterns, opts.watch)
	if err != nil {
		return err
	}
	defer watch.Close()
	if _, err := watch.Domain.Topic(path); err == nil {
		return fmt.Errorf("%s is a topic; name the file first, as in: %s run.mcap %[1]s", path, cmd.CommandPath())
	}
	if !opts.clearText {
		if err := leaveOutEncrypted(cmd, watch, patterns); err != nil {
			return err
		}
	}
	file, err := create(path, opts.force, slices.ContainsFunc(watch.Topics, encrypted))
	if err != nil {
		return err
	}
	defer file.Close()
	out, err := newWriter(file, watch.Domain.ID, schema, opts.json)
	if err != nil {
		return err
	}
	out.TempDir = folderOf(path)
	noteMissingTypes(cmd, watch, schema)

	ctx, stop := untilHangup(cmd.Context())
	defer stop()
	if opts.duration > 0 {
		defer time.AfterFunc(opts.duration, stop).Stop()
	}
	r := newRecorder(cmd, watch, file, out, opts)
	cli.Ready(cmd.ErrOrStderr(), fmt.Sprintf("recording %s to %s", watch, path))
	err = r.run(ctx, cli.NewProgress(cmd.ErrOrStderr(), 0))
	r.reportLoss()
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("stopped after %.1f s: %w; what was written before can be read", time.Since(r.started).Seconds(), err)
	}
	ctlenv.Notef(cmd, "recorded %s", r)
	if r.lost > 0 {
		return fmt.Errorf("%s is sound, but lacks %s", path, cli.Count(r.lost, "sample"))
	}
	return nil
}

// untilHangup lets a recorder finish its file when its terminal closes, unless nohup
// has said to go on.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// noteMissingTypes says now what would otherwise show only at an export, perhaps years later.
func noteMissingTypes(cmd *cobra.Command, watch *ctlenv.Watch, schema *idl.Schema) {
	const consequence = "the recording can be replayed, but needs the IDL beside it to be exported"
	for _, t := range watch.Topics {
		switch {
		case t.Encoding == config.EncodingMsgpack:
		case schema == nil:
			ctlenv.Notef(cmd, "without --idl %s", consequence)
			return
		default:
			if err := ctlenv.CheckType(schema, t.Topic); err != nil {
				ctlenv.Notef(cmd, "%v; %s", err, consequence)
			}
		}
	}
}

func encrypted(t *ctlenv.Watched) bool { return t.KeyFile != "" }

// leaveOutEncrypted passes over such topics with a note, unless they were asked
// for by name.
func leaveOutEncrypted(cmd *cobra.Command, watch *ctlenv.Watch, patterns []string) error {
	const why = "topic %s: it is encrypted, and a recording is not; --clear-text records it all the same"
	for _, t := range watch.Topics {
		if !encrypted(t) {
			continue
		}
		if slices.Contains(patterns, t.Name) {
			return fmt.Errorf(why, t.Name)
		}
		ctlenv.Notef(cmd, "skipped "+why, t.Name)
		t.Sub.Close()
	}
	if watch.Topics = slices.DeleteFunc(watch.Topics, encrypted); len(watch.Topics) == 0 {
		return errors.New("there is no topic left to record")
	}
	for i, t := range watch.Topics {
		t.Index = i
	}
	return nil
}

func topicError(topic string, err error) error {
	return fmt.Errorf("topic %s: %w", cli.Safe(topic), err)
}
