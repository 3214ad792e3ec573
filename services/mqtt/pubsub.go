package mqtt

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/mqtt/internal/client"
	"github.com/opscast/opscast/services/mqtt/internal/packet"
	"github.com/opscast/opscast/services/mqtt/internal/topic"
)

func pubCommand() *cobra.Command {
	var r remote
	var retain, lines bool
	cmd := &cobra.Command{
		Use: "pub TOPIC [MESSAGE]", Short: "Publish a message, or standard input", Args: cli.Args(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := topic.CheckName(args[0]); err != nil {
				return fmt.Errorf("topic %q: %w", args[0], err)
			}
			var in io.Reader = strings.NewReader(args[len(args)-1])
			if len(args) == 1 {
				in = interruptible(cmd.Context(), cmd.InOrStdin())
			}
			return r.use(cmd.Context(), func(c *client.Client) error {
				return publish(c, packet.Packet{Topic: args[0], QoS: r.qos, Retain: retain}, in, lines)
			})
		},
	}
	r.addFlags(cmd, 1)
	r.addSessionFlags(cmd)
	cmd.Flags().BoolVarP(&retain, "retain", "r", false, "have the broker keep it for later subscribers")
	cmd.Flags().BoolVarP(&lines, "lines", "l", false, "send each line as a message")
	return cmd
}

// interruptible returns a reader of in that fails once ctx has ended, even while in blocks.
func interruptible(ctx context.Context, in io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}

func publish(c *client.Client, p packet.Packet, in io.Reader, lines bool) (err error) {
	if lines {
		scanner := bufio.NewScanner(in)
		scanner.Buffer(nil, packet.MaxSize)
		for err == nil && scanner.Scan() {
			p.Payload = scanner.Bytes()
			err = errors.Join(c.Publish(p), c.Flush())
		}
		err = errors.Join(err, scanner.Err())
	} else if p.Payload, err = io.ReadAll(io.LimitReader(in, packet.MaxSize)); err == nil {
		err = c.Publish(p)
	}
	if err != nil {
		return err
	}
	return c.Sync()
}

type subscriber struct {
	remote
	count   int
	timeout time.Duration
	raw     bool
}

func subCommand() *cobra.Command {
	var s subscriber
	cmd := &cobra.Command{Use: "sub FILTER...", Short: "Print messages, each as a line with its topic", Args: cli.Args(1, -1), RunE: s.run}
	s.addFlags(cmd, 1)
	s.addSessionFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&s.persistent, "persistent", false, "have the broker keep the session, and messages for it, between runs")
	flags.IntVarP(&s.count, "count", "n", 0, "end after `N` messages")
	flags.DurationVar(&s.timeout, "timeout", 0, "end after this long, which is a failure if --count is not reached")
	flags.BoolVar(&s.raw, "raw", false, "print just the bytes of each payload")
	return cmd
}

func (s *subscriber) run(cmd *cobra.Command, filters []string) error {
	for _, filter := range filters {
		if _, _, err := topic.ParseSubscription(filter); err != nil {
			return fmt.Errorf("filter %q: %w", filter, err)
		}
	}
	ctx, ready, n := cmd.Context(), false, 0
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	err := s.use(ctx, func(c *client.Client) error {
		for _, filter := range filters {
			if err := c.Subscribe(filter, s.qos); err != nil {
				return err
			}
		}
		cli.Ready(cmd.ErrOrStderr(), "subscribed to "+cli.Safe(strings.Join(filters, " ")))
		for ready = true; n < s.count || s.count <= 0; n++ {
			if err := s.printNext(c, cmd.OutOrStdout()); err != nil {
				return err
			}
		}
		return c.Sync() // so that the last acknowledgements are not lost to a reset
	})
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	case ready && s.count <= 0:
		return nil
	}
	return fmt.Errorf("%s within %v", cli.Count(n, "message"), s.timeout)
}

func (s *subscriber) printNext(c *client.Client, out io.Writer) error {
	p, err := c.Next()
	if err == nil && s.raw {
		_, err = out.Write(p.Payload)
	} else if err == nil {
		_, err = fmt.Fprintln(out, cli.Safe(p.Topic), cli.Safe(string(p.Payload)))
	}
	return err
}
