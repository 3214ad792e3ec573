package swarm

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/ops/keyfile"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

func (s *scene) startNodes(id string) (nodes []*process) {
	for i := range 8 {
		nodes = append(nodes, s.start("get", id, "-o", fmt.Sprint("copy", i), "--seed"))
	}
	return nodes
}

func (s *scene) complete(nodes []*process, data []byte) {
	for i, n := range nodes {
		n.says("complete in")
		s.has(fmt.Sprint("copy", i), data)
	}
	for _, n := range nodes {
		must(s.t, n.stop())
	}
}

func TestEightNodesCostTheOriginAtMostTwoCopies(t *testing.T) {
	s, data := newScene(t), random(max(*mebibytes, 32)<<20)
	s.write("file", data)
	s.ready("tracker")
	origin := s.ready("serve", "file", "--listen", "0")
	s.complete(s.startNodes(origin.id()), data)
	copies := origin.sent() / float64(len(data))
	if t.Logf("the origin sent %.2f copies", copies); copies > 2 {
		t.Fail()
	}
}

func TestAFileCompletesWhenProcessesAreKilledHalfWay(t *testing.T) {
	for _, victim := range []string{"three nodes", "the cache", "the tracker"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			s, data := newScene(t), random(*mebibytes<<20)
			tracker := s.ready("tracker")
			var cache *process
			if victim == "the cache" {
				cache = s.ready("cache")
			}
			origin := s.puppet(data, swarmmsg.GreetingRoleOrigin, 75) // so that nobody finishes before the kill
			nodes := s.startNodes(origin.tree.ID.String())
			s.eventually("half the file", func() bool { return origin.Sent() >= int64(len(data)/2) })
			switch victim {
			case "three nodes":
				for _, n := range nodes[5:] {
					n.kill()
				}
				nodes = nodes[:5]
			case "the cache":
				cache.kill()
			default:
				s.eventually("every node", func() bool { return origin.Load() == 8 })
				tracker.kill()
			}
			origin.offer(100)
			s.complete(nodes, data)
			t.Logf("the origin sent %.2f copies", float64(origin.Sent())/float64(len(data)))
		})
	}
}

func TestAPeerThatCorruptsBlocksIsDropped(t *testing.T) {
	t.Parallel()
	s, data := newScene(t), random(*mebibytes<<20)
	s.ready("tracker")
	origin, corrupter := s.puppet(data, swarmmsg.GreetingRoleOrigin, 0), s.puppet(data, swarmmsg.GreetingRoleNode, 100)
	nodes := s.startNodes(origin.tree.ID.String())
	for _, n := range nodes {
		n.says("dropped a peer that sent a bad block.*" + corrupter.Addr().String())
	}
	origin.offer(100)
	s.complete(nodes, data)
	for _, n := range nodes {
		if strings.Count(n.stderr.String(), "dropped a peer") != 1 {
			t.Error("a node went back to the peer")
		}
	}
}

func TestAKilledNodeResumes(t *testing.T) {
	t.Parallel()
	s, data := newScene(t), random(4<<20)
	s.ready("tracker")
	origin := s.puppet(data, swarmmsg.GreetingRoleOrigin, 50)
	id := origin.tree.ID.String()
	first := s.start("get", id, "-o", "copy")
	s.eventually("half the file", func() bool {
		part, _ := os.ReadFile(s.path("copy." + id[:12] + ".part"))
		return bytes.Equal(part, data[:len(data)/2])
	})
	first.kill()
	if _, err := os.Stat(s.path("copy")); err == nil {
		t.Error("half a file has its final name")
	}
	before := origin.Sent()
	origin.offer(100)
	must(t, s.start("get", id, "-o", "copy").wait())
	if s.has("copy", data); origin.Sent()-before > int64(len(data))*3/4 {
		t.Errorf("the second run fetched %d bytes", origin.Sent()-before)
	}
}

func TestAnInterruptWhileTheFileIsCheckedIsAFailure(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.write("old", []byte("something else"))
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	root := Command()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetArgs([]string{"get", strings.Repeat("a", 64), "-o", s.path("old"), "--force", "--config", s.path("ops_config.xml")})
	if err := root.ExecuteContext(ctx); !strings.Contains(fmt.Sprint(err), "stopped before the file was complete") {
		t.Error(err)
	}
}

func TestCachesInARowThatAreSmallerThanTheFile(t *testing.T) {
	t.Parallel()
	s, data := newScene(t), random(20<<20+5)
	s.write("file", data)
	udp := s.ready("tracker", "--listen", "0").addr()
	origin := s.ready("serve", "file", "--listen", "0", "--tracker", udp)
	// The upper cache asks a tracker of its own, so the node hears only of the lower.
	other := newScene(t)
	upper := other.ready("cache", "--size", "16", "--parent", origin.addr())
	lower := s.ready("cache", "--size", "16", "--parent", upper.addr(), "--tracker", udp)
	get := s.start("get", origin.id(), "--tracker", udp)
	if must(t, get.wait()); get.stdout.String() != string(data) || lower.sent() == 0 || upper.sent() == 0 {
		t.Errorf("got %d bytes, or a cache had no part", len(get.stdout.String()))
	}
}

func TestAPlayerSeeksInAFile(t *testing.T) {
	t.Parallel()
	s, data := newScene(t), random(1<<20+77)
	s.write("file", data)
	s.ready("tracker")
	get := s.start("get", s.ready("serve", "file", "--listen", "0").id(), "--http", "0")
	url := get.says(`at (http\S+)`)
	for ranges, want := range map[string][]byte{"bytes=-100": data[len(data)-100:], "bytes=262000-600000": data[262000:600001], "": data} {
		if got := fetch(t, url, ranges); !bytes.Equal(got, want) {
			t.Errorf("%q: %d bytes that are not the %d wanted", ranges, len(got), len(want))
		}
	}
	must(t, get.stop())
}

func fetch(t *testing.T, url, ranges string) []byte {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	request.Header.Set("Range", ranges)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return body
}

func TestTheCatalogueOutlivesTheOriginAndNoticesChanges(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	must(t, os.Mkdir(s.path("maps"), 0o700))
	s.write("maps/empty", nil)
	s.write("maps/.hidden", []byte("secret"))
	s.write("maps/talk.key", []byte("-----BEGIN PRIVATE KEY-----\n"))
	s.write("maps/bus.key", keyfile.Marshal(keyfile.Generate()))
	s.write("maps/north", []byte("before"))
	s.ready("tracker")
	first := s.ready("serve", "maps", "--listen", "0", "--data", "maps/data")
	must(t, first.stop())
	second := s.ready("serve", "--listen", "0", "--data", "maps/data")
	s.eventually("the same files", func() bool { return second.stdout.String() == first.stdout.String() })
	lines := strings.Split(strings.TrimSpace(first.stdout.String()), "\n")
	if len(lines) != 2 {
		t.Fatalf("serves %q", lines)
	}
	must(t, s.start("get", lines[0][:64], "-o", "empty").wait())
	s.has("empty", nil)

	s.write("maps/north", []byte("after!"))
	get := s.start("get", lines[1][:64], "-o", "north")
	second.says("no longer the file that was hashed")
	get.says("ready")
	_ = get.stop()
	get.fails("stopped before the file was complete")
}

func TestANamedFileIsHashedThoughItsSizeAndTimeAreAsBefore(t *testing.T) {
	t.Parallel()
	s, ids := newScene(t), map[string]bool{}
	for _, build := range []string{"build 1", "build 2"} {
		s.write("firmware", []byte(build))
		must(t, os.Chtimes(s.path("firmware"), time.Time{}, time.Unix(1e9, 0)))
		origin := s.ready("serve", "firmware", "--listen", "0")
		ids[origin.id()] = true
		origin.kill()
	}
	if len(ids) != 2 {
		t.Error("two builds have one ID")
	}
}

func TestAKilledNodeLeavesNoTemporaryFiles(t *testing.T) {
	t.Parallel()
	s, id := newScene(t), strings.Repeat("a", 64)
	s.ready("get", id).kill()
	s.ready("get", "live:"+id).kill()
	if left, err := os.ReadDir(s.dir); err != nil || len(left) != 1 {
		t.Errorf("beside the configuration: %v, %v", left, err)
	}
}

func TestAVersion1CatalogueOpens(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	must(t, os.CopyFS(s.path("opsswarm-data"), os.DirFS("testdata")))
	s.ready("serve", "--listen", "0").says("a file has gone.*sample")
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	s, id := newScene(t), strings.Repeat("a", 64)
	s.write("mine", []byte("keep"))
	config, err := os.ReadFile(s.path("ops_config.xml"))
	must(t, err)
	s.write("keyed.xml", bytes.ReplaceAll(config, []byte("<name>Swarm"), []byte("<keyFile>key</keyFile><name>Swarm")))
	s.ready("tracker")
	for line, want := range map[string]string{
		"get ../file":                      "not a channel's ID",
		"get " + id + " -o mine":           "mine exists",
		"get " + id + " -o . --force":      "not a regular file",
		"get " + id + " --timeout 1s":      "knows no origin|no tracker answers",
		"get " + id + " --config none.xml": "none.xml",
		"serve none --listen 0":            "none: no such file",
		"serve mine --config keyed.xml":    "cannot encrypt",
		"cache --size 1":                   "at least 16 MiB",
		"tracker --netblock 10.0.0.0":      "--netblock",
		"key mine":                         "not an Ed25519 private key",
	} {
		s.start(strings.Fields(line)...).fails(want)
	}
	s.has("mine", []byte("keep"))
}

func TestDemo(t *testing.T) {
	t.Parallel()
	demo := newScene(t).start("demo")
	if must(t, demo.wait()); strings.Count(demo.stdout.String(), "copies are identical") != 2 {
		t.Error(demo.stdout.String())
	}
}
