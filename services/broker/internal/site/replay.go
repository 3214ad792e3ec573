package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctlenv"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/broker/internal/entry"
	"github.com/opscast/opscast/services/broker/internal/store"
)

// A Replay publishes again what a site has kept of a topic, up to its present end.
type Replay struct {
	Domain *config.Domain
	Topic  *config.Topic
	Site   string
	// Link, if set, is another site, whose samples are published in place of Site's.
	Link *Link
	// From and Since, where set, leave out what came before.
	From  store.Position
	Since time.Time
	// Speed is how many times faster than they arrived; 0 is as fast as possible.
	Speed float64
	// Subscribers is how many to wait for.
	Subscribers int
	Secrecy     Secrecy
	Logger      *slog.Logger

	// Count is how many samples Run has published, and Next where to go on from.
	Count int
	Next  store.Position

	out          *outlet
	first, began time.Time
}

// Run publishes the samples. The site's keeper is told, and does not keep them again.
func (r *Replay) Run(ctx context.Context, conn *store.Conn) (err error) {
	here := TopicName(r.Site, r.Topic.Name)
	source, kept := conn, here
	if r.Link != nil {
		if source, err = store.Dial(r.Link.Servers, r.Link.Options); err != nil {
			return err
		}
		defer source.Close()
		kept = TopicName(r.Link.Site, r.Topic.Name)
	}
	t, err := source.OpenKind(ctx, kept, store.Samples)
	if err != nil {
		return err
	}
	if r.Next = r.From; !r.Since.IsZero() {
		if r.Next, err = t.Seek(ctx, r.Since); err != nil {
			return t.Wrap(err)
		}
	}
	var own echoes
	stop, err := conn.Listen(replayChannel(here), func([]byte) bool { // a keeper is starting
		return conn.Mention(standbyChannel(here), encode(own.recent())) == nil
	})
	if err != nil {
		return err
	}
	defer stop()
	participant, err := join(r.Domain, "opsbroker replay", r.Logger)
	if err != nil {
		return err
	}
	if err := r.checkKeepers(ctx, conn, participant, here); err != nil {
		return errors.Join(err, participant.Close())
	}
	r.out = newOutlet(participant, r.Topic, func(ctx context.Context, voices []voice) error {
		own.add(voices)
		data := encode(voices)
		return cmp.Or(conn.Mention(standbyChannel(here), data), conn.Tell(ctx, holderChannel(here), data))
	})
	r.out.audience = r.Subscribers
	return errors.Join(t.Wrap(r.read(ctx, t)), participant.Close())
}

// checkKeepers fails if the topic is kept on this network, but only by programs that
// cannot be told of the replay. They would keep it again, and links would carry it back.
func (r *Replay) checkKeepers(ctx context.Context, conn *store.Conn, p *ops.Participant, here string) (refusal error) {
	for began := time.Now(); r.Domain.MetadataPort != 0 && time.Since(began) < ctlenv.SettleTime; {
		for _, peer := range p.Peers() {
			if !keeps(peer, r.Topic) {
				continue
			}
			if _, gone := conn.Probe(ctx, presenceChannel(here, peer.ID), nil, answerTime); !gone {
				return nil
			}
			refusal = fmt.Errorf("%q keeps %s on this network through another broker or site name, and would keep the replay too: "+
				"give its own as --server and --site, and the site to replay as --link", peer.ID, r.Topic.Name)
		}
		if err := ctlenv.Sleep(ctx, peersPeriod); err != nil {
			return err
		}
	}
	return refusal
}

func keeps(peer ops.Peer, t *config.Topic) bool {
	return strings.HasPrefix(peer.ID, idPrefix) && slices.ContainsFunc(peer.Subscribes, func(e ops.Endpoint) bool { return e.Topic == t.Name })
}

func (r *Replay) read(ctx context.Context, t *store.Topic) error {
	reader, err := t.Read(ctx, r.Next)
	if err != nil {
		return err
	}
	defer reader.Close()
	var losses tally
	defer losses.report(r.Logger, t.Name, 0)
	for {
		e, err := reader.TryNext(ctx)
		if errors.Is(err, store.ErrEnd) || err == nil && e.Seq > t.Last {
			return nil
		} else if err != nil {
			return err
		}
		if e.Gap {
			r.Logger.Warn("retention has removed some of the samples", "topic", t.Name, "before", e.Seq)
		}
		samples, summary, err := r.Secrecy.unpack(e.Body, t.Name, r.Topic)
		if err == nil {
			reportGap(r.Logger, t.Name, summary)
			losses.lost += summary.Lost
			losses.report(r.Logger, t.Name, reportPeriod)
			err = r.play(ctx, &e, samples)
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", e.Seq, err)
		}
	}
}

func (r *Replay) play(ctx context.Context, e *store.Entry, samples []entry.Sample) error {
	for i, ready := e.Start(r.Next, len(samples)), 0; i < len(samples); {
		if samples[i].Received.Before(r.Since) {
			i++
			continue
		}
		if i >= ready {
			n, err := r.out.prepare(ctx, samples[i:])
			if err != nil {
				return err
			}
			ready = i + n
		}
		if r.first.IsZero() { // the clock starts once the subscribers are there
			r.first, r.began = samples[i].Received, time.Now()
		}
		if wait := r.due(samples[i]) - time.Since(r.began); wait > 0 {
			if err := ctlenv.Sleep(ctx, wait); err != nil {
				return err
			}
		}
		run, elapsed := samples[i:ready], time.Since(r.began)
		if later := slices.IndexFunc(run, func(s entry.Sample) bool { return r.due(s) > elapsed }); later >= 0 {
			run = run[:later]
		}
		n, err := r.out.write(ctx, run)
		i, r.Count = i+n, r.Count+n
		if r.Next = e.At(i, len(samples)); err != nil {
			return err
		}
	}
	return nil
}

// due returns how long after the start a sample is to go out.
func (r *Replay) due(s entry.Sample) time.Duration {
	if r.Speed == 0 {
		return 0
	}
	return time.Duration(min(float64(s.Received.Sub(r.first))/r.Speed, 1<<62))
}
