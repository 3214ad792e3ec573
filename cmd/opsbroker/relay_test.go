package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
)

type foo = *foopackage.FooData

// newDomain writes the file of a domain D with the one topic T, and joins it.
func newDomain(t testing.TB, topicLines string) (path string, p *ops.Participant) {
	d := opstest.Domain(t)
	path = filepath.Join(t.TempDir(), "ops_config.xml")
	check(t, os.WriteFile(path, fmt.Appendf(nil, `<root><ops_config type="DefaultOPSConfigImpl"><domains><element type="Domain">
<domainID>D</domainID><domainAddress>%s</domainAddress><localInterface>127.0.0.1</localInterface><metaDataMcPort>%d</metaDataMcPort>
<topics><element type="Topic"><name>T</name><dataType>foopackage.FooData</dataType><port>%d</port>%s</element></topics>
</element></domains></ops_config></root>`, d.Address, d.MetadataPort, opstest.Port(t), topicLines), 0o600))
	p, err := ops.Join(path, "", nil)
	check(t, err)
	t.Cleanup(func() { _ = p.Close() }) // its subscribers have been killed
	return path, p
}

// counted adds up the samples in the lines of the log that hold a phrase.
func (p *process) counted(phrase string) (sum int64) {
	for _, m := range regexp.MustCompile(phrase+`.* samples=(\d+)`).FindAllStringSubmatch(p.said(), -1) {
		n, _ := strconv.ParseInt(m[1], 10, 64)
		sum += n
	}
	return sum
}

func TestAKilledLinkRepeatsNothingAndSaysWhatMayBeMissing(t *testing.T) {
	t.Parallel()
	farConfig, far := newDomain(t, "<delivery>reliable</delivery>")
	nearConfig, near := newDomain(t, "<maxRate>400000</maxRate>")
	ctx, address := opstest.Context(t), newAddress(t)
	serve(t, "--listen", address, "--data", t.TempDir(), "--config", farConfig, "--keep", "T")
	pub, err := ops.NewPublisher[foo](far, "T", nil)
	check(t, err)
	check(t, pub.WaitForSubscribers(ctx, 1))
	const samples, kills = 2000, 4
	for i := range int64(samples) {
		check(t, pub.Write(ctx, &foopackage.FooData{Count: i}))
	}
	sub, err := ops.NewSubscriber[foo](near, "T", nil)
	check(t, err)
	args := []string{"--listen", newAddress(t), "--data", t.TempDir(), "--config", nearConfig, "--fetch", "T", "--link", address, "--link-since", "1h"}
	links := []*process{serve(t, args...)}
	var missing, reported int64
	for next := int64(0); next < samples; {
		s, err := sub.Next(ctx)
		if check(t, err); s.Data.Count < next {
			t.Fatalf("got %d again", s.Data.Count)
		}
		missing, next = missing+s.Data.Count-next, s.Data.Count+1
		if len(links) <= kills && next > int64(200*len(links)) {
			links[len(links)-1].kill()
			links = append(links, serve(t, args...))
			check(t, pub.Write(ctx, &foopackage.FooData{Count: samples + int64(len(links))})) // so that the last is never one left out
		}
	}
	for _, link := range links {
		link.kill()
		reported += link.counted("cut short")
	}
	if t.Logf("%d missing, %d reported", missing, reported); missing > reported {
		t.Fail()
	}
}

func TestAKeepThatReplacesAKilledOneListensAtOnce(t *testing.T) {
	t.Parallel()
	config, p := newDomain(t, "")
	ctx, address := opstest.Context(t), newAddress(t)
	serve(t, "--listen", address, "--data", t.TempDir())
	args := []string{"keep", "--server", address, "--config", config, "T"}
	first := launch(t, args...)
	pub, err := ops.NewPublisher[foo](p, "T", nil)
	check(t, err)
	write := func(n int) {
		for range n {
			check(t, pub.Write(ctx, &foopackage.FooData{}))
		}
		check(t, pub.Flush(ctx))
	}
	replayed := func(phrases ...string) {
		eventually(t, phrases[0], func() bool {
			out, err := exec.CommandContext(ctx, "opsbroker", "replay", "--server", address, "--config", config, "--speed", "0", "T").CombinedOutput()
			check(t, err)
			return !slices.ContainsFunc(phrases, func(s string) bool { return !strings.Contains(string(out), s) })
		})
	}
	write(1)
	replayed("replayed 1 sample")
	first.kill()
	write(2)
	second := launch(t, args...)
	write(5)
	eventually(t, "a report", func() bool { return second.counted("could be kept") == 2 })
	replayed("replayed 6 samples", "no keeper ran", "samples=2")
}
