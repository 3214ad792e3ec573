package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
)

type pub struct {
	sender
	env          *ctlenv.Env
	wait, repeat uint
	timeout      time.Duration
	rate         float64
	template     bool

	due           time.Time // of the next sample
	sent, refused int
}

func pubCommand(env *ctlenv.Env) *cobra.Command {
	p := &pub{env: env}
	cmd := &cobra.Command{
		Use:   "pub TOPIC [JSON]",
		Short: "Publish samples given as JSON",
		Long: `Publish the JSON objects on standard input, or in the argument. Each is a data
object, or a line from echo --json. Fields that are left out get their initial
values. An object that does not fit the type is named and not sent; the others
are, and the command then fails.`,
		Example: `  opsctl pub FooTopic1 --idl examples/idl --template      # show the fields
  opsctl pub FooTopic1 --idl examples/idl '{"text": "hello"}'
  opsctl pub FooTopic1 --idl examples/idl '{"text": "tick"}' --repeat 0 --rate 10
  opsctl pub Pose --idl idl --wait 1 < poses.jsonl`,
		Args:              cli.Args(1, 2),
		ValidArgsFunction: env.CompleteTopics,
		RunE:              p.run,
	}
	p.addFlags(cmd)
	flags := cmd.Flags()
	flags.UintVar(&p.wait, "wait", 0, "first wait for `N` subscribers")
	flags.DurationVar(&p.timeout, "timeout", 0, "fail if --wait takes longer than this")
	flags.Float64Var(&p.rate, "rate", 0, "send this many samples a second (`Hz`), instead of as fast as is safe")
	flags.UintVar(&p.repeat, "repeat", 1, "send each object `N` times; 0 means until stopped, by default once a second")
	flags.StringVar(&p.opts.Key, "key", "", "send this `key` in place of each object's $key")
	flags.BoolVar(&p.template, "template", false, "print an object with every field, and send nothing")
	return cmd
}

func (p *pub) run(cmd *cobra.Command, args []string) error {
	const slowest = 1e-6
	if p.rate == 0 && p.repeat == 0 {
		p.rate = 1
	}
	if valid := p.rate == 0 || p.rate >= slowest; !valid {
		return fmt.Errorf("--rate %v: it must be at least %f", p.rate, slowest)
	}
	if err := p.load(p.env, args[0]); err != nil {
		return err
	}
	if p.template {
		return p.printTemplate(cmd)
	}
	input, err := openInput(cmd, args[1:])
	if err != nil {
		return err
	}
	participant, err := p.open(cmd)
	if err != nil {
		return err
	}
	if err = p.gather(cmd); err == nil {
		err = p.sendAll(cmd, input)
	}
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	if err = errors.Join(err, participant.Close()); err != nil {
		return err
	}
	if p.refused > 0 {
		return fmt.Errorf("sent %s, and refused %d", cli.Count(p.sent, "sample"), p.refused)
	}
	ctlenv.Notef(cmd, "sent %s on %s", cli.Count(p.sent, "sample"), p.topic.Name)
	return nil
}

// gather gives subscribers time to appear.
func (p *pub) gather(cmd *cobra.Command) error {
	if p.wait == 0 && !ctlenv.Settles(p.topic) {
		return nil
	}
	cli.Ready(cmd.ErrOrStderr(), "waiting for subscribers of "+p.topic.Name)
	if p.wait > 0 {
		return p.await(cmd.Context(), int(p.wait), p.timeout)
	}
	err := ctlenv.Sleep(cmd.Context(), ctlenv.SettleTime)
	if err == nil && ctlenv.Connected(p.topic) && p.pub.Stats().Subscribers == 0 {
		ctlenv.Notef(cmd, "%s has no subscriber, so its samples go nowhere; --wait 1 waits for one", p.topic.Name)
	}
	return err
}

func (p *pub) sendAll(cmd *cobra.Command, input io.Reader) error {
	ctx := cmd.Context()
	records := newRecordReader(input, recordLimit(p.topic))
	for records.Scan() && ctx.Err() == nil {
		refusal := records.stray()
		if refusal == nil {
			refusal = p.encode(records.Bytes())
		}
		if refusal == nil {
			if refusal = p.send(ctx); !errors.Is(refusal, ops.ErrTooLarge) && refusal != nil {
				return fmt.Errorf("%s: %w", records.where(), refusal)
			}
		}
		if refusal != nil {
			p.refused++
			records.refused()
			ctlenv.Notef(cmd, "%s: %v", records.where(), refusal)
		}
	}
	if err := cmp.Or(ctx.Err(), records.Err()); err != nil {
		return fmt.Errorf("%w (sent %s)", err, cli.Count(p.sent, "sample"))
	}
	return nil
}

func (p *pub) encode(record []byte) error {
	v, err := p.parse(record)
	if err != nil {
		return err
	}
	return p.enc.Encode(&p.raw, v)
}

func (p *pub) send(ctx context.Context) error {
	for i := uint(0); p.repeat == 0 || i < p.repeat; i++ {
		if err := p.pace(ctx); err != nil {
			return err
		}
		if err := p.pub.Write(ctx, &p.raw); err == nil {
			p.sent++
		} else if p.repeat > 0 || !errors.Is(err, ops.ErrSendFailed) { // an endless run outlasts a link that is down
			return err
		}
	}
	return nil
}

// pace holds to --rate. It makes up for a late timer, but not for input that paused.
func (p *pub) pace(ctx context.Context) error {
	const slack = 20 * time.Millisecond
	if p.rate == 0 {
		return ctx.Err()
	}
	wait := time.Until(p.due)
	if wait < -slack {
		p.due = time.Now()
	}
	if p.due = p.due.Add(time.Duration(float64(time.Second) / p.rate)); wait <= 0 {
		return ctx.Err()
	}
	return ctlenv.Sleep(ctx, wait)
}
