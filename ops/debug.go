package ops

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/internal/builtin"
)

const debugTopic = "ops.DebugTopic"

// The entities, commands and lists of the debug protocol.
const (
	entityApplication = 0
	entityPublisher   = 2
	entitySubscriber  = 3

	commandResponse = 0
	commandList     = 2 // of the application
	commandEnable   = 2 // of a publisher or subscriber
	commandAddToID  = 3
	commandSkip     = 4
	commandSend     = 5
	commandReplace  = 6

	listKey       = 1
	listPublished = 2
	listRead      = 3
)

type debugData = builtin.DebugRequestResponseData

// A debugger answers the OPS debug protocol. It never touches a topic with a
// key, since its requests are not authenticated.
type debugger struct {
	p       *Participant
	pub     *Publisher[*debugData]
	sub     *Subscriber[*codec.Raw]
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (p *Participant) startDebug() error {
	t, err := p.internalTopic(debugTopic, new(debugData).OPSType(), p.domain.DebugPort)
	if err != nil {
		return err
	}
	d := &debugger{p: p}
	if d.sub, err = newSubscriber[*codec.Raw](p, t, SubscriberOptions{Keys: []string{"*", p.opts.DebugKey}}, inboxExtras{}); err != nil {
		return err
	}
	if d.pub, err = newPublisher[*debugData](p, t, PublisherOptions{Key: p.opts.DebugKey, NoStamps: true}); err != nil {
		d.sub.in.close()
		return err
	}
	var ctx context.Context
	ctx, d.cancel = context.WithCancel(context.Background())
	p.debug = d
	d.running.Go(func() {
		for s, err := range d.sub.All(ctx) {
			if err != nil {
				return
			}
			if err := d.serve(ctx, s.Data); err != nil {
				d.sub.in.drops.add(DropInvalid, 1, s.Source, err)
			}
		}
	})
	return nil
}

func (d *debugger) close() {
	d.cancel()
	d.running.Wait()
	d.sub.in.close()
	_ = d.pub.Close() // its failures are counted
}

func (d *debugger) serve(ctx context.Context, raw *codec.Raw) error {
	writers, inboxes := d.p.members()
	// A request may enclose a sample of any of our publishers.
	packages := slices.Clone(d.p.opts.Types)
	for _, w := range writers {
		packages = append(packages, w.class.Package())
	}
	request := new(debugData)
	dec := codec.NewDecoder(codec.DecoderOptions{Type: request.OPSType(), Packages: packages})
	if err := dec.SetHeader(raw.Header); err != nil {
		return err
	}
	if err := dec.DecodeInto(raw.Data, request); err != nil || request.Command == commandResponse {
		return err
	}
	response := &debugData{Entity: request.Entity, Name: request.Name}
	named := func(t *topic) bool {
		return request.Key != "*" && t.Name == request.Name && !t.internal && t.KeyFile == ""
	}
	w := slices.IndexFunc(writers, func(w *writer) bool { return named(w.topic) })
	in := slices.IndexFunc(inboxes, func(in *inbox) bool { return named(in.topic) })
	switch {
	case request.Entity == entityApplication:
		if request.Command == commandList {
			response.Result1, response.Param3 = request.Param1, d.list(request.Param1, writers, inboxes)
		}
	case request.Entity == entityPublisher && w >= 0:
		if err := writers[w].locked(func() error { return writers[w].obey(ctx, request, response) }); err != nil {
			return err
		}
	case request.Entity == entitySubscriber && in >= 0:
		inboxes[in].obey(request, response)
	default:
		return nil
	}
	return d.pub.Write(ctx, response)
}

func (d *debugger) list(which int64, writers []*writer, inboxes []*inbox) (names []string) {
	switch which {
	case listKey:
		names = append(names, d.p.opts.DebugKey)
	case listPublished:
		for _, w := range writers {
			names = append(names, w.topic.Name)
		}
	case listRead:
		for _, in := range inboxes {
			names = append(names, in.topic.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// orderedSkip returns how many samples to skip after a request.
func orderedSkip(request *debugData, skip int64) int64 {
	switch {
	case request.Command == commandSkip:
		return max(request.Param1, 0)
	case request.Command != commandEnable:
		return skip
	case request.Param1 == 1:
		return 0
	}
	return math.MaxInt64
}

// tampering is what the debug protocol has told a publisher to do to its writes.
type tampering struct {
	skip         int64
	replacements []codec.Object
}

// apply returns what to send in place of obj, or nil for nothing.
func (t *tampering) apply(obj codec.Object) codec.Object {
	switch {
	case t.skip > 0:
		t.skip--
		return nil
	case len(t.replacements) > 0:
		obj, t.replacements = t.replacements[0], t.replacements[1:]
	}
	return obj
}

func (w *writer) obey(ctx context.Context, request, response *debugData) error {
	if w.tamper == nil {
		w.tamper, w.hindered = new(tampering), true
	}
	t := w.tamper
	t.skip = orderedSkip(request, t.skip)
	classic, _ := w.out.(*classicOut)
	switch {
	case request.Command == commandAddToID && classic != nil: // frames count their own samples
		classic.id += request.Param1
	case request.Command == commandReplace:
		// The application's writes must not fail for what it did not write.
		enc := codec.NewEncoder(codec.EncoderOptions{Format: w.topic.format()})
		for _, obj := range request.Objs {
			if _, header, err := enc.Append(nil, obj); err != nil || w.topic.checkHeader(header) != nil {
				return fmt.Errorf("a replacement of class %s does not fit the topic", obj.OPSType())
			}
		}
		t.replacements = request.Objs
	case request.Command == commandSend && len(request.Objs) > 0:
		if err := w.inject(ctx, request.Objs[0]); err != nil {
			return err
		}
	}
	response.Enabled, response.Result2, response.Result3 = t.skip == 0, t.skip, len(t.replacements) > 0
	if classic != nil {
		response.Result1 = classic.id
	} else {
		response.Result1 = int64(w.stream.sender.Stats().Samples)
	}
	return nil
}

// inject sends a sample past any order to skip or replace.
func (w *writer) inject(ctx context.Context, obj codec.Object) error {
	if err := w.admit(ctx); err != nil {
		return err
	}
	if _, err := w.out.add(obj); err != nil {
		return err
	}
	w.added++
	return w.send(ctx, true)
}

func (in *inbox) obey(request, response *debugData) {
	read := in.stats()
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.sieve == nil {
		in.sieve = &sieve{in: in}
	}
	in.sieve.skip = orderedSkip(request, in.sieve.skip)
	response.Enabled, response.Result2 = in.sieve.skip == 0, in.sieve.skip
	response.Result1 = int64(read.Samples) + int64(read.Queued)
}
