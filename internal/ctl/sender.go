package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/opscast/opscast/idl"
	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/dynamic"
)

// A sender turns JSON into the samples of one topic, for pub and call.
type sender struct {
	opts ops.PublisherOptions

	domain *config.Domain
	topic  *config.Topic
	schema *idl.Schema
	dec    *dynamic.Decoder
	enc    *dynamic.Encoder
	raw    codec.Raw
	pub    *ctlenv.Publisher
}

func (s *sender) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.opts.Name, "name", "", "the publisher's `name`, which subscribers see")
	cmd.Flags().BoolVar(&s.opts.NoStamps, "no-stamps", false, "send exactly the bytes that stock OPS would")
}

// load reads the domain and the IDL. It does not touch the network.
func (s *sender) load(env *ctlenv.Env, topic string) (err error) {
	if s.domain, err = env.LoadDomain(); err != nil {
		return err
	}
	ctlenv.AddProtocolTopics(s.domain, topic)
	if s.topic, err = s.domain.Topic(topic); err != nil {
		return err
	}
	if s.schema, err = env.LoadSchema(topic); err != nil {
		return err
	}
	if s.schema == nil {
		return fmt.Errorf("topic %s: give the IDL of %s with --idl", topic, s.class())
	}
	s.dec = dynamic.NewDecoder(s.schema)
	s.enc = dynamic.NewEncoder(codec.EncoderOptions{
		Format: ctlenv.Format(s.topic), Key: s.opts.Key, NoStamps: s.opts.NoStamps,
		OptNonVirt: s.domain.OptNonVirt && topic != ctlenv.MetadataTopic,
	})
	return ctlenv.CheckType(s.schema, s.topic)
}

func (s *sender) class() string { return cmp.Or(s.topic.DataType, "OPSObject") }

// parse reads a data object, or a line that echo printed.
func (s *sender) parse(record []byte) (dynamic.Value, error) {
	data, err := dataOf(record, s.schema.Class(s.class()))
	if err != nil {
		return dynamic.Value{}, err
	}
	return s.dec.ParseJSON(s.class(), data)
}

// printTemplate prints a new object of the topic's class, to edit and send.
func (s *sender) printTemplate(cmd *cobra.Command) error {
	v, err := s.parse([]byte("{}"))
	if err == nil {
		_, err = cmd.OutOrStdout().Write(append(v.AppendJSON(nil), '\n'))
	}
	return err
}

// open joins the domain and makes the publisher. The caller closes the participant.
func (s *sender) open(cmd *cobra.Command) (*ops.Participant, error) {
	p, err := ctlenv.JoinDomain(cmd, s.domain)
	if err != nil {
		return nil, err
	}
	if s.pub, err = ctlenv.NewPublisher(p, s.topic, &s.opts); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// await waits for n subscribers. A timeout of 0 means for ever.
func (s *sender) await(ctx context.Context, n int, timeout time.Duration) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	err := s.pub.WaitForSubscribers(ctx, n)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("timeout: %s has %d of %d subscribers after %v; nothing was sent", s.topic.Name, s.pub.Stats().Subscribers, n, timeout)
	}
	return err
}
