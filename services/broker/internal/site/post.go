package site

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"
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

// The channels of a kept topic. Relays announce their voices on the first two, and
// again when they are called on the third. On the last, standbys compare their queues.
func holderChannel(kept string) string  { return "holder " + kept }
func standbyChannel(kept string) string { return "standby " + kept }
func replayChannel(kept string) string  { return "replay " + kept }
func queueChannel(kept string) string   { return "queue " + kept }

// presenceChannel is answered by one program, to show that it hears those channels.
func presenceChannel(kept, id string) string { return "presence " + id + " " + kept }

// A post is one topic of the site, which this program serves or stands by for.
type post struct {
	*site
	topic     *config.Topic
	kept      string // its name in the store
	started   func()
	resign    context.CancelCauseFunc
	echoes    echoes
	renewed   atomic.Pointer[time.Time] // when its lease last was
	beginning atomic.Bool               // its keeper has stored nothing yet

	sub      *ops.Subscriber[*codec.Raw]
	listened time.Time // when sub was made
	withdraw func()    // ends the offer of its queue
}

func (p *post) run(ctx context.Context) error {
	stop, err := p.conn.Listen(standbyChannel(p.kept), p.hear)
	if err != nil {
		return err
	}
	defer stop()
	leave, err := p.conn.Listen(presenceChannel(p.kept, p.ID), func([]byte) bool { return true })
	if err != nil {
		return err
	}
	defer leave()
	defer p.deafen()
	p.conn.Probe(ctx, replayChannel(p.kept), nil, answerTime)
	return p.whileLeased(ctx)
}

func (p *post) hear(data []byte) bool {
	var voices []voice
	if json.Unmarshal(data, &voices) == nil {
		p.echoes.add(voices)
	}
	return true
}

// announce is that of a link's outlet.
func (p *post) announce(_ context.Context, voices []voice) error {
	p.echoes.add(voices)
	return p.conn.Mention(standbyChannel(p.kept), encode(voices))
}

// listen starts to queue the topic's samples, if they are to be kept.
func (p *post) listen() (err error) {
	if p.sub == nil && slices.Contains(p.Keep, p.topic) {
		p.sub, err = ops.NewSubscriber[*codec.Raw](p.participant, p.topic.Name, &ops.SubscriberOptions{
			Name: "opsbroker", QueueSamples: queueSamples, QueueBytes: max(queueBytes, 2*p.topic.SampleMaxSize),
		})
		p.listened = time.Now()
	}
	return err
}

// offer lets other standbys know that this one has a queue, and how old it is.
func (p *post) offer() {
	if p.sub == nil || p.withdraw != nil {
		return
	}
	listened := p.listened
	// If it fails, so does all else on the connection.
	p.withdraw, _ = p.conn.Listen(queueChannel(p.kept), func(data []byte) bool {
		theirs, err := time.ParseDuration(string(data))
		return err == nil && time.Since(listened) > theirs+2*answerTime
	})
}

// outranked reports whether a standby has been listening for much longer, and so has
// samples that would be lost if this program took over.
func (p *post) outranked(ctx context.Context) bool {
	if p.sub == nil {
		return false
	}
	answers, _ := p.conn.Probe(ctx, queueChannel(p.kept), []byte(time.Since(p.listened).String()), answerTime)
	return answers
}

func (p *post) deafen() {
	if p.withdraw != nil {
		p.withdraw()
		p.withdraw = nil
	}
	if p.sub != nil {
		_ = p.sub.Close() // a subscriber has nothing to deliver
		p.sub = nil
	}
}

// serve keeps and fetches the topic, until ctx ends.
func (p *post) serve(ctx context.Context) error {
	defer p.deafen()
	p.beginning.Store(slices.Contains(p.Keep, p.topic))
	stop, err := p.conn.Listen(holderChannel(p.kept), p.vouch)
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
