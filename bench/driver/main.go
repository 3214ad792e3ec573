// Command driver is Opscast's side of the benchmarks. It uses generated types and
// the public API, as any program would.
//
//	driver pub|sub|ping|pong SIZE SECONDS
//
// The environment chooses the rest: DELIVERY (classic, stream, reliable),
// TRANSPORT (multicast, udp, tcp), ENCODING (ops, msgpack), IFADDR, and the
// switches BATCH=1 for batch calls, SPIN=1 for busy polling and KEY=1 for
// encryption.
package main

//go:generate go run ../../cmd/opsgen --out . --import github.com/opscast/opscast/bench/driver idl

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/opscast/opscast/bench/driver/bench"
	"github.com/opscast/opscast/bench/internal/harness"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
)

// batchBytes is about what one batch call moves.
const batchBytes = 16 << 10

func main() { harness.Main(open) }

type link struct {
	run         *harness.Run
	participant *ops.Participant
	scratch     string // holds the key file
	pub         *ops.Publisher[*bench.Sample]
	sub         *ops.Subscriber[*bench.Sample]
	out         []*bench.Sample
	in          []ops.Sample[*bench.Sample]
}

func open(r *harness.Run) (harness.Link, error) {
	l := &link{run: r}
	domain, err := l.domain()
	if err != nil {
		return nil, err
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	if l.participant, err = ops.JoinDomain(domain, &ops.Options{Logger: log}); err != nil {
		return nil, err
	}
	if r.Rx != harness.Unused {
		l.sub, err = ops.NewSubscriber[*bench.Sample](l.participant, topicName(r.Rx), &ops.SubscriberOptions{BusyPoll: r.Spin})
	}
	if r.Tx != harness.Unused && err == nil {
		l.pub, err = ops.NewPublisher[*bench.Sample](l.participant, topicName(r.Tx), nil)
	}
	n := 1
	if harness.On("BATCH") {
		n = max(1, batchBytes/r.Size)
	}
	l.in = make([]ops.Sample[*bench.Sample], n)
	for range n {
		l.out = append(l.out, &bench.Sample{Payload: r.NewSample()})
	}
	return l, err
}

func topicName(channel int) string { return fmt.Sprint("ms", channel) }

func (l *link) domain() (*config.Domain, error) {
	d := config.NewDomain("B", "239.255.80.1")
	d.LocalInterface = l.run.IfAddr
	d.Delivery = config.Delivery(harness.Env("DELIVERY", string(config.Classic)))
	d.Encoding = config.Encoding(harness.Env("ENCODING", string(config.EncodingOPS)))
	if harness.On("KEY") {
		var err error
		if l.scratch, err = os.MkdirTemp("", "opscast-bench"); err != nil {
			return nil, err
		}
		// Both processes need the same key, and it guards nothing.
		d.KeyFile = filepath.Join(l.scratch, "key")
		if err := keyfile.Create(d.KeyFile, keyfile.Key{1}); err != nil {
			return nil, err
		}
	}
	for channel := range 2 {
		t := d.AddTopic(topicName(channel), "bench.Sample", 7770+channel)
		t.SampleMaxSize = max(t.SampleMaxSize, l.run.Size+1024)
		if t.Transport = config.Transport(harness.Env("TRANSPORT", string(t.Transport))); t.Transport != config.Multicast {
			t.Address = "127.0.0.1"
		}
	}
	return d, nil
}

func (l *link) Publish(ctx context.Context) error {
	if len(l.out) > 1 {
		return l.publishBatches(ctx)
	}
	for sample := l.out[0]; l.run.Running(); {
		l.run.Stamp(sample.Payload)
		if err := l.pub.Write(ctx, sample); err != nil {
			return err
		}
	}
	return nil
}

func (l *link) publishBatches(ctx context.Context) error {
	for l.run.Running() {
		for _, sample := range l.out {
			l.run.Stamp(sample.Payload)
		}
		if _, err := l.pub.WriteBatch(ctx, l.out); err != nil {
			return err
		}
	}
	return nil
}

func (l *link) Send(ctx context.Context, sample []byte) error {
	l.out[0].Payload = sample
	return l.pub.Write(ctx, l.out[0])
}

func (l *link) Receive(ctx context.Context) error {
	if len(l.in) > 1 {
		return l.receiveBatches(ctx)
	}
	for s := &l.in[0]; ; {
		if err := l.sub.NextInto(ctx, s); err != nil {
			return err
		}
		l.run.Received(s.Data.Payload)
	}
}

func (l *link) receiveBatches(ctx context.Context) error {
	for {
		n, err := l.sub.NextBatch(ctx, l.in)
		if err != nil {
			return err
		}
		for i := range n {
			l.run.Received(l.in[i].Data.Payload)
		}
	}
}

func (l *link) Close() error {
	err := l.participant.Close()
	if errors.Is(err, ops.ErrUnconfirmed) {
		err = nil // the other process ends when it has measured
	}
	if l.scratch != "" {
		err = errors.Join(err, os.RemoveAll(l.scratch))
	}
	return err
}
