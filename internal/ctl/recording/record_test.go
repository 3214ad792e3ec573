package recording

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
	"github.com/opscast/opscast/ops/keyfile"
)

// listen subscribes to topics, and returns a function that takes the next n
// samples of one.
func listen(t *testing.T, b *ctltest.Bench, topics ...string) func(topic string, n int) []heard {
	p, subs := b.Join("listener"), map[string]*ops.Subscriber[*codec.Raw]{}
	for _, topic := range topics {
		var err error
		subs[topic], err = ops.NewSubscriber[*codec.Raw](p, topic, nil)
		ctltest.Must(t, err)
	}
	return func(topic string, n int) (all []heard) {
		for range n {
			s, err := subs[topic].Next(opstest.Context(t))
			ctltest.Must(t, err)
			all = append(all, heard{topic, s.Publisher, s.Data.Key, string(s.Data.Data), s.Data.Header})
		}
		return all
	}
}

func ofTopic(all []heard, topic string) []heard {
	return slices.DeleteFunc(slices.Clone(all), func(h heard) bool { return h.topic != topic })
}

func TestRecordAndReplayKeepEverything(t *testing.T) {
	t.Parallel()
	const rounds = 20
	b := newBench(t)
	path, counts := b.Path("run.mcap"), map[string]int{"Scalars": 2 * rounds, "Shapes": rounds, "Blobs": rounds}
	next := listen(t, b, "Scalars", "Shapes", "Blobs")
	job := b.Start("record", path, "--idl", kitIDL, "--json", "--active", "--count", fmt.Sprint(4*rounds))
	p := b.Join("source")
	pubs := []*ops.Publisher[codec.Object]{
		newPublisher(t, p, "Scalars", ops.PublisherOptions{Name: "left \"\\\xff\x1b"}),
		newPublisher(t, p, "Shapes", ops.PublisherOptions{Name: "shapes"}),
		newPublisher(t, p, "Scalars", ops.PublisherOptions{Name: "as stock", NoStamps: true}),
		newPublisher(t, p, "Blobs", ops.PublisherOptions{}),
	}
	ctltest.Must(t, pubs[3].WaitForSubscribers(opstest.Context(t), 2))
	var sent []heard
	for i := range rounds {
		base := codec.Base{Key: fmt.Sprint("key", i%3)}
		shape := []codec.Object{&kit.Shape{Base: base}, &kit.Circle{Shape: kit.Shape{Base: base}, Radius: float64(i)}}[i%2]
		for j, data := range []codec.Object{
			&kit.Scalars{Base: base, Medium: int32(i)}, shape, &kit.Scalars{Text: "x"}, &kit.Blob{Body: bytes.Repeat([]byte{byte(i)}, i*5000)},
		} {
			ctltest.Must(t, pubs[j].Write(t.Context(), data))
			sent = append(sent, next(pubs[j].Stats().Topic, 1)...)
		}
	}
	ctltest.Must(t, job.Wait())
	ctltest.Must(t, p.Close())
	ctltest.Contains(t, job.Stderr.String(), "recorded 80 samples", " 0 lost")
	if sent[0].header.Stamp == "" || sent[2].header.Stamp != "" {
		t.Fatal("the test needs samples with and without stamps")
	}

	recorded := contents(t, path)
	b.Run("replay", path, "--speed", "0", "--wait", "1")
	for topic, n := range counts {
		if !slices.Equal(ofTopic(recorded, topic), ofTopic(sent, topic)) {
			t.Errorf("the recording of %s differs from what was sent", topic)
		}
		if !slices.Equal(next(topic, n), ofTopic(sent, topic)) {
			t.Errorf("the replay of %s differs from what was sent", topic)
		}
	}
	t.Run("the reference reader agrees", func(t *testing.T) { checkWithReference(t, path, sent) })
}

// Sent onto one topic, the samples of several show the order in which they left.
func TestReplayKeepsTheOrderAcrossTopics(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	var want []heard
	path := writeRecording(t, b, func(add func(topic, publisher string, at time.Duration, data codec.Object)) {
		for i := range 300 {
			add(fmt.Sprint("T", i/7%3), fmt.Sprint("p", i/7%3), time.Duration(i/10), &kit.Scalars{Medium: int32(i)})
		}
	})
	for _, h := range contents(t, path) {
		h.topic = "Scalars"
		want = append(want, h)
	}
	next := listen(t, b, "Scalars")
	b.Run("replay", path, "--remap", "T0=Scalars,T1=Scalars", "--remap", "T2=Scalars")
	if len(want) != 300 || !slices.Equal(next("Scalars", len(want)), want) {
		t.Error("the order changed")
	}
}

func TestReplayOfAPartInALoop(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	path := writeRecording(t, b, func(add func(topic, publisher string, at time.Duration, data codec.Object)) {
		for i := range 5 {
			add("Scalars", "", time.Duration(i)*time.Second, &kit.Scalars{Medium: int32(i)})
		}
	})
	all, next := contents(t, path), listen(t, b, "Scalars")
	started := time.Now()
	job := b.Start("replay", path, "--from", "1", "--to", "2.5s", "--speed", "20", "--loop")
	if got := next("Scalars", 4); !slices.Equal(got, []heard{all[1], all[2], all[1], all[2]}) {
		t.Errorf("got %q", got)
	}
	if took := time.Since(started); took < 150*time.Millisecond {
		t.Errorf("three seconds of the recording passed in %v", took)
	}
	job.Interrupt()
}

// Stock OPS may send more than sampleMaxSize, and the recorder takes it.
func TestReplayOfASampleOverSampleMaxSize(t *testing.T) {
	t.Parallel()
	b := newBench(t, ctltest.Topic{Name: "Small", Type: "kit.Blob", XML: "<sampleMaxSize>70000</sampleMaxSize>"})
	path := writeRecording(t, b, func(add func(topic, publisher string, at time.Duration, data codec.Object)) {
		add("Small", "", 0, &kit.Blob{Body: make([]byte, 80_000)})
	})
	job := b.Start("replay", path, "--wait", "1") // it is ready before it has a subscriber
	if next := listen(t, b, "Small"); job.Wait() != nil || !slices.Equal(next("Small", 1), contents(t, path)) {
		t.Errorf("the sample was not replayed: %v", job.Wait())
	}
}

func TestRecordSaysWhatTheFileLacks(t *testing.T) {
	t.Parallel()
	b := newBench(t, ctltest.Topic{Name: "Secret", Type: "kit.Scalars", XML: ctltest.Encrypted})
	job := b.Start("record", b.Path("run.mcap"), "Secret", "--clear-text", "--idl", "../../../examples/idl")
	ctltest.Must(t, os.WriteFile(b.Path("key"), keyfile.Marshal(keyfile.Generate()), 0o600))
	pub, err := ops.NewPublisher[*kit.Scalars](b.Join("stranger"), "Secret", nil)
	ctltest.Must(t, err)
	ctltest.Eventually(t, "a warning", func() bool {
		ctltest.Must(t, pub.Write(t.Context(), &kit.Scalars{}))
		return strings.Contains(job.Stderr.String(), "wrong_key")
	})
	job.Interrupt()
	ctltest.Must(t, job.Wait())
	ctltest.Contains(t, job.Stderr.String(), "kit.Scalars is not in the IDL", "dropped as wrong_key, so more samples may be missing")
}

func TestRecordingOfMetadataCarriesItsTypes(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	b.Join("peer")
	b.Run("record", b.Path("run.mcap"), "ops.bit.ParticipantInfoTopic", "--count", "1")
	ctltest.Contains(t, b.Run("export", b.Path("run.mcap")).Stdout.String(), `"$type":"ops.ParticipantInfoData"`)
}

func TestRecordRefusals(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	path := b.Path("precious.mcap")
	ctltest.Must(t, os.WriteFile(path, []byte("precious"), 0o644))
	b.Fail("--force", "record", path)
	b.Fail("Scalars", "record", path, "Scalar", "--force")
	b.Fail("--idl", "record", path, "--json", "--force")
	b.Fail("name the file first", "record", "Scalars")
	b.Fail("name the file", "record")
	b.Fail("not an MCAP file", "info", path)
	if text, _ := os.ReadFile(path); string(text) != "precious" {
		t.Errorf("the file now holds %q", text)
	}
	b.Run("record", path, "--force", "--duration", "1ms")
	if j := b.Run("info", path); j.Stderr.String() != "" {
		t.Errorf("an empty recording is sound, but: %s", &j.Stderr)
	}
	b.Fail("no samples", "replay", path)
}

func TestEncryptedTopicsStaySecret(t *testing.T) {
	t.Parallel()
	b := newBench(t, ctltest.Topic{Name: "Secret", Type: "kit.Scalars", XML: ctltest.Encrypted})
	b.Fail("--clear-text", "record", b.Path("named.mcap"), "Secret")
	closed := b.Start("record", b.Path("closed.mcap"), "--no-compress")
	asked := b.Start("record", b.Path("asked.mcap"), "Secret", "--no-compress", "--clear-text", "--count", "1")
	pub := newPublisher(t, b.Join("source"), "Secret", ops.PublisherOptions{})
	ctltest.Eventually(t, "a sample", func() bool {
		ctltest.Must(t, pub.Write(t.Context(), &kit.Scalars{Text: "the password"}))
		return strings.Contains(asked.Stderr.String(), "recorded")
	})
	closed.Interrupt()
	ctltest.Must(t, closed.Wait())
	ctltest.Contains(t, closed.Stderr.String(), "skipped topic Secret")
	for name, want := range map[string]bool{"closed.mcap": false, "asked.mcap": true} {
		if file, _ := os.ReadFile(b.Path(name)); bytes.Contains(file, []byte("the password")) != want {
			t.Errorf("%s holds the secret: %v", name, !want)
		}
	}
	if info, err := os.Stat(b.Path("asked.mcap")); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("others may read it: %v, %v", info.Mode(), err)
	}
	b.Fail("--clear-text", "replay", b.Path("asked.mcap"), "--remap", "Secret=Scalars")
}

func TestLossIsReported(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	path := b.Path("run.mcap")
	job := b.Start("record", path, "Scalars", "--count", "1")
	// A publisher whose configuration gives the topic another type.
	text, err := os.ReadFile(b.Config)
	ctltest.Must(t, err)
	good := newPublisher(t, b.Join("good"), "Scalars", ops.PublisherOptions{})
	ctltest.Must(t, os.WriteFile(b.Config, bytes.Replace(text, []byte("kit.Scalars"), []byte("kit.Blob"), 1), 0o644))
	bad, err := ops.NewPublisher[*kit.Blob](b.Join("bad"), "Scalars", nil)
	ctltest.Must(t, err)
	ctltest.Must(t, bad.Write(t.Context(), &kit.Blob{}))
	ctltest.Must(t, bad.Flush(t.Context()))
	ctltest.Must(t, good.Write(t.Context(), &kit.Scalars{}))
	ctltest.Contains(t, fmt.Sprint(job.Wait()), "run.mcap is sound, but lacks 1 sample")
	ctltest.Contains(t, job.Stderr.String(), "topic Scalars: lost 1 sample; 1 wrong_type")
	ctltest.Contains(t, b.Run("info", path).Stdout.String(), "1, and 1 lost")
}

func TestKilledRecorder(t *testing.T) {
	t.Parallel()
	b := newBench(t)
	path := b.Path("run.mcap")
	cmd, _ := spawn(t, b, nil, "record", path, "Scalars", "--idl", kitIDL)
	pub := newPublisher(t, b.Join("source"), "Scalars", ops.PublisherOptions{})
	for i := range 100 {
		ctltest.Must(t, pub.Write(t.Context(), &kit.Scalars{Medium: int32(i)}))
	}
	ctltest.Eventually(t, "the samples to reach the file unprompted", func() bool { return len(contents(t, path)) == 100 })
	ctltest.Must(t, cmd.Process.Kill())
	_ = cmd.Wait()
	job := b.Run("export", path)
	ctltest.Contains(t, job.Stdout.String(), `"medium":0`, `"medium":99`)
	ctltest.Contains(t, job.Stderr.String(), "has no index")
}

func TestRecorderFinishesWhenItsTerminalCloses(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" || signal.Ignored(syscall.SIGHUP) {
		t.Skip("needs SIGHUP")
	}
	b := newBench(t)
	cmd, _ := spawn(t, b, nil, "record", b.Path("run.mcap"))
	ctltest.Must(t, cmd.Process.Signal(syscall.SIGHUP))
	ctltest.Must(t, cmd.Wait())
	ctltest.Contains(t, b.Run("info", b.Path("run.mcap"), "--json").Stdout.String(), `"indexed": true`)
}

// A limit on the size of files fails a write partway, as a full disk does.
func TestFullDisk(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("sh"); err != nil || runtime.GOOS == "windows" {
		t.Skip("needs the ulimit of a Unix shell")
	}
	b := newBench(t)
	path := b.Path("run.mcap")
	cmd, stderr := spawn(t, b, []string{"sh", "-c", `ulimit -f 200 && exec "$@"`, "sh"}, "record", path, "Blobs", "--active")
	pub := newPublisher(t, b.Join("source"), "Blobs", ops.PublisherOptions{})
	ctltest.Must(t, pub.Write(t.Context(), &kit.Blob{}))
	ctltest.Eventually(t, "the first sample", func() bool { return len(contents(t, path)) == 1 })
	noise := make([]byte, 250_000)
	rand.Read(noise)
	ctltest.Must(t, pub.Write(t.Context(), &kit.Blob{Body: noise}))
	if cmd.Wait() == nil {
		t.Error("the recorder claimed success")
	}
	ctltest.Contains(t, stderr.String(), "run.mcap: file too large; what was written before can be read")
	job := b.Run("info", path, "--json")
	ctltest.Contains(t, job.Stdout.String(), `"samples": 1,`)
	ctltest.Contains(t, job.Stderr.String(), "cut short")
}
