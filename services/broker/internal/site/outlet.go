package site

import (
	"context"
	"errors"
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
	round     int // the last that needed it
}

// An outlet publishes stored samples on a topic, under their publishers' names.
type outlet struct {
	participant *ops.Participant
	topic       *config.Topic
	// announce tells the topic's keeper where they are about to come from.
	announce func(context.Context, []voice) error
	// audience, if set, is how many subscribers to wait for.
	audience int

	publishers  map[string]*publisher
	current     *publisher
	round       int // counts the calls of prepare
	unconfirmed map[*publisher]bool
	raws        [maxBatch]codec.Raw
	batch       []*codec.Raw
}

func newOutlet(p *ops.Participant, t *config.Topic, announce func(context.Context, []voice) error) *outlet {
	return &outlet{participant: p, topic: t, announce: announce, publishers: map[string]*publisher{}, unconfirmed: map[*publisher]bool{}}
}

// prepare opens the publishers of as many of the samples as it can, and returns that
// number once subscribers have had time to find them. Only those may be written.
func (o *outlet) prepare(ctx context.Context, samples []entry.Sample) (n int, err error) {
	o.round++
	var last *entry.Origin
	var opened []*publisher
	for needed := 0; n < len(samples); n++ {
		if samples[n].Origin == last {
			continue
		}
		last = samples[n].Origin
		if err = o.check(last); err != nil {
			break
		}
		pub := o.publishers[last.Publisher]
		if pub == nil {
			if needed == maxPublishers {
				break
			}
			if pub, err = o.open(last.Publisher); err != nil {
				break
			}
			opened = append(opened, pub)
		}
		if pub.round != o.round {
			pub.round, needed = o.round, needed+1
		}
	}
	if n == 0 {
		return 0, err
	}
	return n, o.await(ctx, opened)
}

func (o *outlet) check(origin *entry.Origin) error {
	switch t := o.topic; {
	case origin.Format != ctlenv.Format(t):
		return fmt.Errorf("its samples are in the %s encoding, but %s has %s here", origin.Format, t.Name, t.Encoding)
	case t.DataType != "" && !origin.Is(t.DataType):
		return fmt.Errorf("its samples are of type %.200q, but %s carries %s here", origin.TypeString, t.Name, t.DataType)
	}
	return nil
}

func (o *outlet) open(name string) (*publisher, error) {
	if len(o.publishers) == maxPublishers {
		o.retire()
	}
	opened, err := ops.NewPublisher[*codec.Raw](o.participant, o.topic.Name, &ops.PublisherOptions{Name: name})
	if err != nil {
		return nil, err
	}
	o.publishers[name] = &publisher{Publisher: opened}
	return o.publishers[name], nil
}

// await gives subscribers the time to find new publishers.
func (o *outlet) await(ctx context.Context, opened []*publisher) error {
	if o.audience > 0 {
		for _, pub := range opened {
			if err := pub.WaitForSubscribers(ctx, o.audience); err != nil {
				return err
			}
		}
	} else if t := o.topic; len(opened) > 0 && (t.Transport == config.TCP || t.Dynamic() || o.confirms() || t.KeyFile != "") {
		return ctlenv.Sleep(ctx, ctlenv.SettleTime)
	}
	return nil
}

func (o *outlet) confirms() bool { return o.topic.UseAck || o.topic.Delivery == config.Reliable }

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
func (o *outlet) use(ctx context.Context, origin *entry.Origin) error {
	pub := o.publishers[origin.Publisher]
	if pub != o.current { // each batches on its own, so one could overtake another
		if err := o.flush(ctx); err != nil {
			return err
		}
	}
	if o.confirms() {
		o.unconfirmed[pub] = true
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

// retire closes the publisher that has been silent longest.
func (o *outlet) retire() {
	var oldest *publisher
	var name string
	for n, pub := range o.publishers {
		if oldest == nil || pub.round < oldest.round {
			oldest, name = pub, n
		}
	}
	delete(o.publishers, name)
	delete(o.unconfirmed, oldest)
	if o.current == oldest {
		o.current = nil
	}
	_ = oldest.Close() // it logs what may be lost
}

// flush returns once all that was written has been sent.
func (o *outlet) flush(ctx context.Context) error {
	if o.current == nil {
		return nil
	}
	return o.current.Flush(ctx)
}

// confirm is flush that also reports whether, within d, the subscribers that confirm
// have all that was written. One that was dropped knows what it lacks.
func (o *outlet) confirm(ctx context.Context, d time.Duration) (bool, error) {
	if err := o.flush(ctx); err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	for pub := range o.unconfirmed {
		if _, err := pub.Confirm(ctx); ctx.Err() != nil && errors.Is(err, ctx.Err()) {
			return false, nil
		}
		delete(o.unconfirmed, pub)
	}
	return true, nil
}

func (o *outlet) close(log *slog.Logger) {
	for _, pub := range o.publishers {
		if err := pub.Close(); err != nil {
			log.Warn("the last samples may not have arrived", "topic", o.topic.Name, "cause", err)
		}
	}
}
