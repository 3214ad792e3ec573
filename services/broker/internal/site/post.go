package site

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/config"
)

// The queue holds the samples that come during an election, an outage or a takeover.
const (
	queueBytes   = 128 << 20
	queueSamples = 2_000_000
)

// Relays announce their voices on both channels of a kept topic. The holder of its
// lease answers on the first.
func holderChannel(kept string) string  { return "holder " + kept }
func standbyChannel(kept string) string { return "standby " + kept }

// A post is one topic of the site, which this program serves or stands by for.
type post struct {
	*site
	topic   *config.Topic
	kept    string // its name in the store
	started func()
	resign  context.CancelCauseFunc
	echoes  echoes

	sub   *ops.Subscriber[*codec.Raw]
	began time.Time // when sub was made
}

func (p *post) run(ctx context.Context) error {
	stop, err := p.conn.Listen(standbyChannel(p.kept), p.hear)
	if err != nil {
		return err
	}
	defer stop()
	defer p.deafen()
	return p.whileLeased(ctx)
}

func (p *post) hear(data []byte) {
	var voices []voice
	if json.Unmarshal(data, &voices) == nil {
		p.echoes.add(voices)
	}
}

// announce is that of a link's outlet.
func (p *post) announce(_ context.Context, voices []voice) error {
	p.echoes.add(voices)
	data, err := json.Marshal(voices)
	if err != nil {
		return err
	}
	return p.conn.Mention(standbyChannel(p.kept), data)
}

// listen starts to queue the topic's samples, if they are to be kept.
func (p *post) listen() (err error) {
	if p.sub == nil && slices.Contains(p.Keep, p.topic) {
		p.sub, err = ops.NewSubscriber[*codec.Raw](p.participant, p.topic.Name, &ops.SubscriberOptions{
			Name: "opsbroker", QueueSamples: queueSamples, QueueBytes: max(queueBytes, 2*p.topic.SampleMaxSize),
		})
		p.began = time.Now()
	}
	return err
}

func (p *post) deafen() {
	if p.sub != nil {
		_ = p.sub.Close() // a subscriber has nothing to deliver
		p.sub = nil
	}
}

// serve keeps and fetches the topic, until ctx ends.
func (p *post) serve(ctx context.Context) error {
	defer p.deafen()
	stop, err := p.conn.Listen(holderChannel(p.kept), p.hear)
	if err != nil {
		return err
	}
	defer stop()
	if err := p.listen(); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	if p.sub != nil {
		k := &keeper{post: p}
		// A broker stays up meanwhile: others may need it for their majority, or to free its store.
		if err := p.persist(ctx, "waiting to keep "+p.topic.Name, func() error { return k.open(ctx) }); err != nil {
			return err
		}
		group.Go(func() error { return k.run(ctx) })
	}
	if slices.Contains(p.Fetch, p.topic) {
		sources := &sync.Map{}
		for _, r := range p.remotes {
			out := newOutlet(p.participant, p.topic, p.announce)
			defer out.close(p.Logger)
			f := &fetcher{post: p, remote: r, out: out, sources: sources, window: 1}
			group.Go(func() error { f.run(ctx); return nil })
		}
	}
	p.started()
	return group.Wait()
}
