package ops_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/ops/keyfile"
)

// fullEnv carries the flag to the processes that tests start.
const fullEnv = "OPSCAST_TEST_FULL"

var full = flag.Bool("full", os.Getenv(fullEnv) != "", "run loads at full size, with exact time limits and no second try; needs an idle machine")

func TestMain(m *testing.M) {
	// Most tests spend their time waiting, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "8") // the flag exists, and the command line comes after
	if flag.Parse(); *full {
		_ = os.Setenv(fullEnv, "1") // the name is valid
		_ = flag.Set("test.parallel", "1")
	}
	goleak.VerifyTestMain(m)
}

const (
	mainTopic = "Main"
	megabytes = 1 << 20
)

// A scene is a domain with one topic of blobs, and the participants that a test
// adds. Change the domain before anyone joins.
type scene struct {
	*testing.T
	ctx    context.Context
	words  string
	domain *config.Domain
	topic  *config.Topic
	opts   ops.Options
	log    lockedBuffer
	only   *ops.Participant // of an inprocess topic
}

// newScene describes its topic by the words of addTopic.
func newScene(t *testing.T, words string) *scene {
	s := &scene{T: t, words: words, ctx: opstest.Context(t), domain: opstest.Domain(t)}
	s.opts.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(&s.log, t.Output()), &slog.HandlerOptions{Level: slog.LevelWarn}))
	s.topic = s.addTopic(mainTopic, "kit.Blob", words)
	return s
}

// scenes runs a story once for each description of its topic.
func scenes(t *testing.T, kinds []string, story func(s *scene)) {
	for _, words := range kinds {
		t.Run(words, func(t *testing.T) { story(newScene(t, words)) })
	}
}

var (
	deliveries = []string{"classic", "stream", "reliable"}
	bestEffort = []string{"classic", "stream"}
)

func (s *scene) addTopic(name, dataType, words string) *config.Topic {
	t := s.domain.AddTopic(name, dataType, opstest.Port(s))
	for word := range strings.FieldsSeq(words) {
		switch word {
		case "multicast", "inprocess":
			t.Transport = config.Transport(word)
		case "udp", "tcp":
			t.Transport, t.Address = config.Transport(word), opstest.Loopback
		case "udp-many", "tcp-many":
			t.Transport, t.Port = config.Transport(word[:3]), 0
		case "ops", "msgpack":
			t.Encoding = config.Encoding(word)
		case "classic", "stream", "reliable":
			t.Delivery = config.Delivery(word)
		case "keyed":
			t.KeyFile = filepath.Join(s.TempDir(), "key")
			s.ok(keyfile.Create(t.KeyFile, keyfile.Generate()))
		case "useAck":
			t.UseAck, t.ResendNum, t.ResendTime = true, 1000, 20*time.Millisecond
		case "large":
			t.SampleMaxSize = 3 * megabytes
		case "portable":
			s.opts.UsePortableSockets()
		default:
			s.Fatalf("unknown word %q", word)
		}
	}
	return t
}

// join stands for another program, except that an inprocess topic has only one.
func (s *scene) join() *ops.Participant {
	if s.only != nil {
		return s.only
	}
	p := opstest.Join(s, s.domain, &s.opts)
	if s.topic.Transport == config.InProcess {
		s.only = p
	}
	return p
}

type (
	blobPublisher  = *ops.Publisher[*kit.Blob]
	blobSubscriber = *ops.Subscriber[*kit.Blob]
	blobSample     = ops.Sample[*kit.Blob]
)

func publisherOf[T ops.Data](s *scene, p *ops.Participant, topic string, opts *ops.PublisherOptions) *ops.Publisher[T] {
	s.Helper()
	pub, err := ops.NewPublisher[T](p, topic, opts)
	s.ok(err)
	return pub
}

func subscriberOf[T ops.Data](s *scene, p *ops.Participant, topic string, opts *ops.SubscriberOptions) *ops.Subscriber[T] {
	s.Helper()
	sub, err := ops.NewSubscriber[T](p, topic, opts)
	s.ok(err)
	return sub
}

func (s *scene) subscriber(opts *ops.SubscriberOptions) blobSubscriber {
	s.Helper()
	return subscriberOf[*kit.Blob](s, s.join(), mainTopic, opts)
}

// publisher returns once it has so many subscribers.
func (s *scene) publisher(subscribers int, opts *ops.PublisherOptions) blobPublisher {
	s.Helper()
	return readyPublisher[*kit.Blob](s, subscribers, opts)
}

func readyPublisher[T ops.Data](s *scene, subscribers int, opts *ops.PublisherOptions) *ops.Publisher[T] {
	s.Helper()
	pub := publisherOf[T](s, s.join(), mainTopic, opts)
	if subscribers > 0 {
		s.ok(pub.WaitForSubscribers(s.ctx, subscribers))
	}
	return pub
}

func (s *scene) pair() (blobPublisher, blobSubscriber) {
	s.Helper()
	sub := s.subscriber(nil)
	return s.publisher(1, nil), sub
}

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 4*megabytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
})

// blob returns sample number n, whose body differs from those of its neighbours.
func blob(n, size int) *kit.Blob {
	return &kit.Blob{Body: noise()[n%65521:][:size], Trailer: int64(n)}
}

func keyedBlob(key string, n int) *kit.Blob {
	b := blob(n, 8)
	b.Key = key
	return b
}

// write publishes the blobs numbered from first up to end.
func (s *scene) write(pub blobPublisher, first, end, size int) {
	s.Helper()
	for n := first; n < end; n++ {
		if err := pub.Write(s.ctx, blob(n, size)); err != nil {
			s.Fatalf("writing blob %d: %v", n, err)
		}
	}
}

// read expects what write published, whole, in order and with no loss reported.
func (s *scene) read(sub blobSubscriber, first, end, size int) (last blobSample) {
	s.Helper()
	for n := first; n < end; n++ {
		if err := sub.NextInto(s.ctx, &last); err != nil {
			s.Fatalf("reading blob %d: %v; %+v", n, err, sub.Stats())
		}
		if d := last.Data; d.Trailer != int64(n) || last.Lost != 0 || !bytes.Equal(d.Body, blob(n, size).Body) {
			s.Fatalf("got blob %d of %d bytes after %d lost, want blob %d of %d", d.Trailer, len(d.Body), last.Lost, n, size)
		}
	}
	return last
}

// queue writes blobs and waits until sub has taken them from the network, a few
// at a time so that no socket buffer overflows on a busy machine.
func (s *scene) queue(pub blobPublisher, sub blobSubscriber, first, end, size int) {
	s.Helper()
	seen := func() uint64 {
		stats := sub.Stats()
		return stats.Samples + uint64(stats.Queued) + stats.Drops[ops.DropQueueFull] + stats.Drops[ops.DropFiltered]
	}
	before := seen()
	for n := first; n < end; {
		stop := min(n+max(100_000/(size+1000), 1), end)
		s.write(pub, n, stop, size)
		n = stop
		s.until("the samples have arrived", func() bool { return seen() >= before+uint64(n-first) })
	}
}

func nextOf[T ops.Data](s *scene, sub *ops.Subscriber[T]) ops.Sample[T] {
	s.Helper()
	sample, err := sub.Next(s.ctx)
	if err != nil {
		s.Fatalf("Next: %v; %+v", err, sub.Stats())
	}
	return sample
}

// event skips events until one of a kind.
func (s *scene) event(events <-chan ops.Event, kind ops.EventKind) ops.Event {
	s.Helper()
	for {
		select {
		case e, open := <-events:
			if !open {
				s.Fatalf("events ended before %q", kind)
			}
			if e.Kind == kind {
				return e
			}
		case <-s.ctx.Done():
			s.Fatalf("no event %q", kind)
		}
	}
}

// until polls for a state that no event announces.
func (s *scene) until(what string, holds func() bool) {
	s.Helper()
	for !holds() {
		if s.ctx.Err() != nil {
			s.Fatalf("timed out waiting until %s", what)
		}
		time.Sleep(time.Millisecond)
	}
}

// background runs f while the test goes on. The result waits for its error.
func (s *scene) background(f func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return func() error {
		s.Helper()
		select {
		case err := <-done:
			return err
		case <-time.After(opstest.Patience + 5*time.Second):
			s.Fatal("a call never returned")
			return nil
		}
	}
}

// within holds f to a promised bound, which is stretched for a busy machine.
func (s *scene) within(bound time.Duration, f func()) {
	s.Helper()
	if !*full {
		bound *= 4
	}
	start := time.Now()
	if f(); time.Since(start) > bound {
		s.Errorf("took %v, and the bound is %v", time.Since(start), bound)
	}
}

// briefly returns a context for a call that is expected to go on waiting.
func (s *scene) briefly() context.Context {
	ctx, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	s.Cleanup(cancel)
	return ctx
}

func (s *scene) ok(err error) {
	if err != nil {
		s.Helper()
		s.Fatal(err)
	}
}

// fails expects an error that wraps target, unless that is nil, and holds the words.
func (s *scene) fails(err, target error, words ...string) {
	s.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		s.Fatalf("got error %v, want %v %q", err, target, words)
	}
	s.mentions(err.Error(), words...)
}

func (s *scene) mentions(text string, words ...string) {
	s.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.Errorf("%q is missing from: %s", word, text)
		}
	}
}

func same[T any](s *scene, what string, got, want T) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// dropped compares counts of drops. Repeats are left out: a reliable topic makes
// some whenever an answer is late.
func (s *scene) dropped(got map[ops.Reason]uint64, reason ops.Reason, n uint64) {
	s.Helper()
	delete(got, ops.DropRepeat)
	same(s, "drops", got, map[ops.Reason]uint64{reason: n})
}
