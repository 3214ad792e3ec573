package mqtt

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/services/mqtt/internal/client"
)

func benchCommand() *cobra.Command {
	var r remote
	var idle int
	load := client.Load{Connect: r.connect}
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure any broker: the messages that it delivers a second, with none lost", Args: cli.Args(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if idle > 0 {
				return hold(cmd, &r, idle, load.Duration)
			}
			if load.QoS = r.qos; load.Size < 8 || load.Subscribers < 1 || load.Ahead < 1 {
				return errors.New("--size must be at least 8, and --subscribers and --ahead at least 1")
			}
			result, err := load.Run(cmd.Context())
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%.0f messages/s: %d published and %d delivered in %.2f s\n",
				result.Rate(), result.Published, result.Delivered, result.Elapsed.Seconds())
			return err
		},
	}
	r.addFlags(cmd, 0)
	flags := cmd.Flags()
	flags.IntVar(&load.Subscribers, "subscribers", 1, "how many clients get each message")
	flags.IntVar(&load.Size, "size", 100, "the `bytes` of each payload")
	flags.IntVar(&load.Ahead, "ahead", 512, "how many messages the publisher may be ahead of the slowest subscriber")
	flags.DurationVar(&load.Duration, "duration", 5*time.Second, "how long to run")
	flags.IntVar(&idle, "idle", 0, "instead hold `N` idle connections, each with a subscription")
	return cmd
}

func hold(cmd *cobra.Command, r *remote, n int, duration time.Duration) error {
	var clients []*client.Client
	defer func() {
		for _, c := range clients {
			_ = c.Close() // nothing is left to send
		}
	}()
	for i := range n {
		c, err := r.connect(cmd.Context())
		if err == nil {
			clients, err = append(clients, c), c.Subscribe(fmt.Sprint("bench/idle/", i), r.qos)
		}
		if err != nil {
			return fmt.Errorf("connection %d: %w", i+1, err)
		}
	}
	cli.Ready(cmd.ErrOrStderr(), cli.Count(n, "connection"))
	select {
	case <-time.After(duration):
	case <-cmd.Context().Done():
		return nil
	}
	for i, c := range clients {
		if err := c.Sync(); err != nil {
			return fmt.Errorf("connection %d: %w", i+1, err)
		}
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), cli.Count(n, "connection"), "held for", duration)
	return err
}
