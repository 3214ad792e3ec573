package ctl

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

type call struct {
	sender
	env      *ctlenv.Env
	printer  printer
	timeout  time.Duration
	template bool
}

func callCommand(env *ctlenv.Env) *cobra.Command {
	c := &call{env: env}
	cmd := &cobra.Command{
		Use:   "call REQUEST_TOPIC REPLY_TOPIC [JSON]",
		Short: "Send a request and print its reply",
		Long: `Send one request, given in the argument or on standard input, and print its
reply. The key and the requestId are filled in. The command fails if no reply
comes, or if the server refuses the request.`,
		Example: `  opsctl call SumRequests SumReplies --idl idl '{"terms": [40, 2]}'
  opsctl call SumRequests SumReplies --idl idl --json < request.json`,
		Args:              cli.Args(2, 3),
		ValidArgsFunction: env.CompleteTopics,
		RunE:              c.run,
	}
	c.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&c.printer.json, "json", false, "print the reply as echo --json does")
	flags.BoolVar(&c.printer.full, "full", false, "do not shorten long arrays and strings")
	flags.DurationVar(&c.timeout, "timeout", 5*time.Second, "how long to wait for a server, and for its reply")
	flags.BoolVar(&c.template, "template", false, "print a request with every field, and send nothing")
	return cmd
}

func (c *call) run(cmd *cobra.Command, args []string) error {
	// Some servers find the key by taking the digits off the request's id.
	c.opts.Key = rand.Text()[:16] + "-"
	id := c.opts.Key + "1"
	if err := c.load(c.env, args[0]); err != nil {
		return err
	}
	replies, err := c.domain.Topic(args[1])
	if err != nil {
		return err
	}
	if err := errors.Join(c.checkBase(c.topic, c.schema.Request), c.checkBase(replies, c.schema.Reply)); err != nil {
		return err
	}
	if c.template {
		return c.printTemplate(cmd)
	}
	input, err := openInput(cmd, args[2:])
	if err != nil {
		return err
	}
	if err := c.readRequest(input, id); err != nil {
		return err
	}
	p, err := c.open(cmd)
	if err != nil {
		return err
	}
	return errors.Join(c.exchange(cmd, p, replies, id), p.Close())
}

func (c *call) checkBase(t *config.Topic, base *idl.Class) error {
	if err := ctlenv.CheckType(c.schema, t); err != nil {
		return err
	}
	if class := c.schema.Class(t.DataType); class == nil || !class.Is(base) {
		return fmt.Errorf("topic %s: its dataType %s does not extend %s", t.Name, t.DataType, base.FullName)
	}
	return nil
}

func (c *call) readRequest(input io.Reader, id string) error {
	records := newRecordReader(input, recordLimit(c.topic))
	if !records.Scan() {
		return records.Err()
	}
	v, err := c.parse(records.Bytes())
	if err == nil {
		v.SetString("requestId", id)
		err = c.enc.Encode(&c.raw, v)
	}
	if err == nil && records.Scan() {
		err = errors.New("call sends one request, but more follows")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", records.where(), err)
	}
	return records.Err()
}

func (c *call) exchange(cmd *cobra.Command, p *ops.Participant, replies *config.Topic, id string) error {
	sub, err := ops.NewSubscriber[*codec.Raw](p, replies.Name, &ops.SubscriberOptions{Name: c.opts.Name, Keys: []string{c.opts.Key}})
	if err != nil {
		return err
	}
	watched := &ctlenv.Watched{Topic: replies, Sub: sub}
	if err := c.printer.prepare(cmd, c.schema, []*ctlenv.Watched{watched}); err != nil {
		return err
	}
	if ctlenv.Connected(c.topic) || c.topic.Delivery == config.Reliable {
		if err := c.await(cmd.Context(), 1, c.timeout); err != nil {
			return err
		}
	}
	if ctlenv.Connected(replies) { // the server must hear of us, or we of it
		if err := ctlenv.Sleep(cmd.Context(), ctlenv.SettleTime); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), c.timeout)
	defer cancel()
	if err = c.pub.Write(ctx, &c.raw); err == nil {
		err = c.printReply(ctx, watched, id)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("timeout: no reply on %s in %v; opsctl topics shows whether a server subscribes to %s", replies.Name, c.timeout, c.topic.Name)
	}
	return err
}

func (c *call) printReply(ctx context.Context, replies *ctlenv.Watched, id string) error {
	for {
		s, err := replies.Sub.Next(ctx)
		if err != nil {
			return err
		}
		reply, err := c.dec.Decode(s.Data)
		if err != nil {
			return fmt.Errorf("the reply cannot be decoded: %w", err)
		}
		if answered, _ := reply.Get("requestId"); answered.String() != id {
			continue
		}
		if err := c.printer.print(replies, []ctlenv.Sample{s}); err != nil {
			return err
		}
		if accepted, _ := reply.Get("requestAccepted"); accepted.Int() == 0 {
			message, _ := reply.Get("message")
			return fmt.Errorf("the server refused the request: %q", message.String())
		}
		return nil
	}
}
