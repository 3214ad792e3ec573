package recording

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/ctl/ctltest"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/codec"
)

const (
	kitIDL = "../../kit/idl"
	// These are recordings of version 1. They must stay readable, so never remake them.
	stored      = "testdata/version1.mcap"
	storedLossy = "testdata/version1-lost.mcap"
	asOpsctl    = "OPSCAST_TEST_AS_OPSCTL"
)

func TestMain(m *testing.M) {
	if os.Getenv(asOpsctl) != "" {
		cli.Main(ctltest.Root(Commands))
		return
	}
	os.Exit(m.Run())
}

func newBench(t testing.TB, more ...ctltest.Topic) *ctltest.Bench {
	return ctltest.New(t, Commands, append(more,
		ctltest.Topic{Name: "Scalars", Type: "kit.Scalars"},
		ctltest.Topic{Name: "Shapes", Type: "kit.Shape", XML: "<encoding>msgpack</encoding><delivery>stream</delivery>"},
		ctltest.Topic{Name: "Blobs", Type: "kit.Blob", XML: "<delivery>reliable</delivery><sampleMaxSize>300000</sampleMaxSize>"},
	)...)
}

// spawn runs opsctl as a process of its own, by way of wrapper if there is one,
// and returns once it is ready.
func spawn(t testing.TB, b *ctltest.Bench, wrapper []string, args ...string) (*exec.Cmd, *ctltest.Output) {
	self, err := os.Executable()
	ctltest.Must(t, err)
	args = slices.Concat(wrapper, []string{self, "--config", b.Config}, args)
	cmd, stderr := exec.CommandContext(t.Context(), args[0], args[1:]...), new(ctltest.Output)
	cmd.Env, cmd.Stderr = append(os.Environ(), asOpsctl+"=1"), stderr
	ctltest.Must(t, cmd.Start())
	ctltest.Eventually(t, "the ready line", func() bool { return strings.Contains(stderr.String(), "ready:") })
	return cmd, stderr
}

func newPublisher(t testing.TB, p *ops.Participant, topic string, opts ops.PublisherOptions) *ops.Publisher[codec.Object] {
	opts.CountPassive = true
	pub, err := ops.NewPublisher[codec.Object](p, topic, &opts)
	ctltest.Must(t, err)
	ctltest.Must(t, pub.WaitForSubscribers(opstest.Context(t), 1))
	return pub
}

// A heard is all of a sample that a replay must keep.
type heard struct {
	topic, publisher, key, data string
	header                      codec.Header
}

// contents returns what can be read of a recording now, in order.
func contents(t testing.TB, path string) (all []heard) {
	r, err := open(path)
	ctltest.Must(t, err)
	defer r.Close()
	chosen, err := r.choose(nil, &window{})
	if err != nil {
		return nil // it is empty
	}
	for s := range chosen.samples() {
		key, _ := codec.PeekKey(s.format, s.header.TypeString, s.data)
		all = append(all, heard{s.topic, s.publisher, string(key), string(s.data), s.header})
	}
	return all
}
