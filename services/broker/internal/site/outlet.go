package site

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/broker/internal/entry"
)

// maxPublishers bounds the names that an outlet speaks under at one time.
const maxPublishers = 256

type publisher struct {
	*ops.Publisher[*codec.Raw]
	announced time.Time
}

// An outlet publishes stored samples on a topic, under their publishers' names.
type outlet struct {
	participant *ops.Participant
	topic       *config.Topic
	// announce tells the topic's keeper where they are about to come from.
	announce func(context.Context, []voice) error
	// audience, if set, is how many subscribers to wait for.
	audience int

	publishers map[string]*publisher
	current    *publisher
	raws       [maxBatch]codec.Raw
	batch      []*codec.Raw
}

func newOutlet(p *ops.Participant, t *config.Topic, announce func(context.Context, []voice) error) *outlet {
	return &outlet{participant: p, topic: t, announce: announce, publishers: map[string]*publisher{}}
}

// write publishes samples in order, and returns how many it took.
func (o *outlet) write(ctx context.Context, samples []entry.Sample) (done int, err error) {
	for n := 0; done < len(samples) && err == nil; done += n {
		n, err = o.writeSome(ctx, samples[done:])
	}
	return done, err
}

// writeSome is write that stops after one batch.
func (o *outlet) writeSome(ctx context.Context, samples []entry.Sample) (int, error) {
	origin := samples[0].Origin
	if err := o.use(ctx, origin); err != nil {
		return 0, err
	}
	// A topic that waits for each sample could outlast an announcement.
	limit := len(o.raws)
	if o.topic.UseAck || o.topic.MaxRate > 0 {
		limit = 1
	}
	o.batch = o.batch[:0]
	for i, s := range samples[:min(len(samples), limit)] {
		if s.Origin != origin {
			break
		}
		o.raws[i] = codec.Raw{Format: s.Format, Header: s.Header, Data: s.Data}
		o.batch = append(o.batch, &o.raws[i])
	}
	return o.current.WriteBatch(ctx, o.batch)
}

// use makes the publisher for an origin the current one.
func (o *outlet) use(ctx context.Context, origin *entry.Origin) (err error) {
	switch t := o.topic; {
	case origin.Format != ctlenv.Format(t):
		return fmt.Errorf("its samples are in the %s encoding, but %s has %s here", origin.Format, t.Name, t.Encoding)
	case t.DataType != "" && !origin.Is(t.DataType):
		return fmt.Errorf("its samples are of type %.200q, but %s carries %s here", origin.TypeString, t.Name, t.DataType)
	}
	pub := o.publishers[origin.Publisher]
	if pub == nil || pub != o.current { // each batches on its own, so one could overtake another
		if err := o.flush(ctx); err != nil {
			return err
		}
	}
	if pub == nil {
		if pub, err = o.open(ctx, origin.Publisher); err != nil {
			return err
		}
	}
	if o.current = pub; time.Since(pub.announced) < announcePeriod {
		return nil
	}
	voices, err := voicesOf(pub.Addr(), origin.Publisher)
	if err == nil {
		err = o.announce(ctx, voices)
	}
	if err == nil {
		pub.announced = time.Now()
	}
	return err
}

func (o *outlet) open(ctx context.Context, name string) (*publisher, error) {
	if len(o.publishers) == maxPublishers {
		if err := o.retire(); err != nil {
			return nil, err
		}
	}
	t := o.topic
	opened, err := ops.NewPublisher[*codec.Raw](o.participant, t.Name, &ops.PublisherOptions{Name: name})
	if err != nil {
		return nil, err
	}
	pub := &publisher{Publisher: opened}
	o.publishers[name] = pub
	if o.audience > 0 {
		return pub, pub.WaitForSubscribers(ctx, o.audience)
	}
	if t.Transport == config.TCP || t.Dynamic() || t.UseAck || t.Delivery == config.Reliable || t.KeyFile != "" {
		return pub, ctlenv.Sleep(ctx, ctlenv.SettleTime) // its subscribers have to find it first
	}
	return pub, nil
}

// retire closes the publisher that has been silent longest.
func (o *outlet) retire() error {
	var oldest *publisher
	var name string
	for n, pub := range o.publishers {
		if oldest == nil || pub.announced.Before(oldest.announced) {
			oldest, name = pub, n
		}
	}
	delete(o.publishers, name)
	if o.current == oldest {
		o.current = nil
	}
	return oldest.Close()
}

// flush returns once all that was written has been sent.
func (o *outlet) flush(ctx context.Context) error {
	if o.current == nil {
		return nil
	}
	return o.current.Flush(ctx)
}

func (o *outlet) close(log *slog.Logger) {
	for _, pub := range o.publishers {
		if err := pub.Close(); err != nil {
			log.Warn("the last samples may not have arrived", "topic", o.topic.Name, "cause", err)
		}
	}
}
