// Package demo is the opsdemo command.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
)

const (
	// patience is how long pub waits for a first subscriber before it starts anyway.
	patience = 100 * time.Millisecond
	minRate  = 0.001
)

type settings struct {
	domain cli.Domain
	topic  string
	count  int64
	rate   float64
}

// Command returns opsdemo and its subcommands.
func Command() *cobra.Command {
	var s settings
	root := &cobra.Command{
		Use:   "opsdemo",
		Short: "Show samples flowing from a publisher to a subscriber",
		Long: "With no subcommand, opsdemo runs a publisher and a subscriber together on loopback.\n" +
			"That needs no file, and ends by itself.",
		Example: "  opsdemo\n  opsdemo sub --topic FooReliable &\n  opsdemo pub --topic FooReliable --count 1000 --rate 0",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return together(cmd) },
	}
	for _, sub := range []*cobra.Command{
		{Use: "pub", Short: "Publish samples", RunE: s.alone(s.publish)},
		{Use: "sub", Short: "Print a line for each sample", RunE: s.alone(s.subscribe)},
	} {
		sub.Args = cobra.NoArgs
		s.domain.AddFlags(sub)
		sub.Flags().StringVar(&s.topic, "topic", "FooTopic1", "the `topic`")
		sub.Flags().Int64Var(&s.count, "count", 0, "stop after `N` samples; 0 for never")
		sub.Flags().Float64Var(&s.rate, "rate", 10, "samples that pub sends a second; 0 for as many as it can")
		root.AddCommand(sub)
	}
	return root
}

// alone runs one role in the domain that the flags name.
func (s *settings) alone(role func(*cobra.Command, *ops.Participant) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if inRange := s.rate == 0 || s.rate >= minRate; s.count < 0 || !inRange {
			return fmt.Errorf("--count cannot be negative, and --rate must be 0 or at least %v", minRate)
		}
		p, err := s.domain.Join(cmd)
		if err != nil {
			return err
		}
		err = role(cmd, p)
		if closeErr := p.Close(); closeErr != nil {
			return closeErr
		}
		return err
	}
}

func (s *settings) publish(cmd *cobra.Command, p *ops.Participant) error {
	return s.write(cmd.Context(), p)
}

func (s *settings) subscribe(cmd *cobra.Command, p *ops.Participant) error {
	sub, err := ops.NewSubscriber[*foopackage.FooData](p, s.topic, nil)
	if err != nil {
		return err
	}
	cli.Ready(cmd.ErrOrStderr(), "subscribed to "+s.topic)
	return s.print(cmd.Context(), sub, cmd.OutOrStdout())
}

func together(cmd *cobra.Command) error {
	s := settings{topic: "FooTopic1", count: 10, rate: 10}
	domain := config.NewDomain("OpsDemo", "234.5.6.10")
	domain.LocalInterface = "127.0.0.1"
	domain.AddTopic(s.topic, "foopackage.FooData", 7010)
	p, err := ops.JoinDomain(domain, &ops.Options{Logger: cli.Logger(cmd)})
	if err != nil {
		return err
	}
	sub, err := ops.NewSubscriber[*foopackage.FooData](p, s.topic, &ops.SubscriberOptions{Keys: []string{ownKey()}})
	if err != nil {
		return errors.Join(err, p.Close())
	}
	cli.Ready(cmd.ErrOrStderr(), "FooTopic1, by multicast on 127.0.0.1")
	ctx, cancel := context.WithTimeout(cmd.Context(), 10*time.Second)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.write(ctx, p) })
	group.Go(func() error { return s.print(ctx, sub, cmd.OutOrStdout()) })
	if err = group.Wait(); errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("the samples did not arrive: does a firewall block multicast on loopback?")
	}
	return errors.Join(err, p.Close())
}

// ownKey tells this process's samples from those of other demos.
func ownKey() string { return fmt.Sprint("demo-", os.Getpid()) }

func (s *settings) write(ctx context.Context, p *ops.Participant) error {
	pub, err := ops.NewPublisher[*foopackage.FooData](p, s.topic, &ops.PublisherOptions{Name: "opsdemo", Key: ownKey()})
	if err != nil {
		return err
	}
	// Some transports send only to subscribers that they know. Having none is no error.
	brief, cancel := context.WithTimeout(ctx, patience)
	_ = pub.WaitForSubscribers(brief, 1)
	cancel()

	start := time.Now()
	for n := int64(0); n < s.count || s.count == 0; n++ {
		if s.rate > 0 {
			select {
			case <-time.After(time.Until(start.Add(time.Duration(float64(n) / s.rate * float64(time.Second))))):
			case <-ctx.Done():
			}
		}
		if err := pub.Write(ctx, &foopackage.FooData{Text: "hello", Count: n + 1, Value: math.Sin(float64(n) / 10)}); err != nil {
			return err
		}
	}
	return nil
}

func (s *settings) print(ctx context.Context, sub *ops.Subscriber[*foopackage.FooData], out io.Writer) error {
	for n := int64(0); n < s.count || s.count == 0; n++ {
		sample, err := sub.Next(ctx)
		if err != nil {
			return err
		}
		d, lost := sample.Data, ""
		if sample.Lost > 0 {
			lost = fmt.Sprintf(" (%d lost)", sample.Lost)
		}
		if _, err := fmt.Fprintf(out, "%s from %s: text=%q count=%d value=%.3f%s\n", s.topic, sample.Source, d.Text, d.Count, d.Value, lost); err != nil {
			return err
		}
	}
	return nil
}
