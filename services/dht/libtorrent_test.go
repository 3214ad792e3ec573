package dht_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/netns"
	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/places"
	"github.com/opscast/opscast/services/dht/internal/server"
	"github.com/opscast/opscast/services/dht/internal/store"
)

const (
	python = "/usr/bin/python3"
	nodes  = 50
)

// A swarm is the nodes from one number up to another.
type swarm struct{ from, to int }

func TestAgainstLibtorrent(t *testing.T) {
	if exec.Command(python, "-c", "import importlib.util as u; assert u.find_spec('libtorrent')").Run() != nil {
		t.Skip("needs python3-libtorrent")
	}
	netns.Run(t, func(*netns.Namespace) {
		network := exec.Command(python, "testdata/network.py", fmt.Sprint(nodes), t.TempDir())
		input, err := network.StdinPipe()
		must(t, err)
		t.Log(start(t, network))
		announce := func(swarms ...swarm) {
			for magnet, s := range swarms {
				for node := s.from; node < s.to; node++ {
					fmt.Fprintln(input, node, dhttest.Hash(magnet))
				}
			}
		}
		// Each node is a city of its own, so the site shows who was seen as well as how many.
		cities := map[string]places.Place{}
		for node := range nodes {
			cities[fmt.Sprintf("127.0.1.%d/32", node+1)] = places.Place{Country: "SE", City: fmt.Sprint(node)}
		}
		flags := []string{"serve", "--key=" + t.TempDir() + "/key", "--interval=1s", "--data=" + t.TempDir(), "--places=" + dhttest.Places(t, cities)}
		serve := exec.Command("opsdht", flags...)
		url := start(t, serve)
		var crawlers [2]*exec.Cmd
		for i := range crawlers {
			crawlers[i] = exec.Command("opsdht", "crawl", "--bootstrap=127.0.1.1:6881")
			start(t, crawlers[i])
		}
		working := func() (n int) {
			for _, c := range get[server.Stats](t, url+"/api/status").Crawlers {
				n += int(min(c.Replies, 1))
			}
			return n
		}
		announce(swarm{1, 4}, swarm{2, 12}, swarm{10, 30})
		for magnet := range 3 {
			response, err := http.Post(url+"/api/magnets", "application/json", strings.NewReader(fmt.Sprintf(`{"magnet": "%s"}`, dhttest.Hash(magnet))))
			must(t, err)
			must(t, response.Body.Close())
		}
		expect(t, url, swarm{1, 30}, 3, 10, 20)
		dhttest.Eventually(t, "crawlers at work", 2, working)

		must(t, crawlers[0].Process.Kill())
		announce(swarm{30, 32}, swarm{32, 35}, swarm{35, 45})
		expect(t, url, swarm{1, 45}, 5, 13, 30)
		dhttest.Eventually(t, "crawlers at work", 1, working)

		stop(t, crawlers[1])
		stop(t, serve)
		expect(t, start(t, exec.Command("opsdht", flags...)), swarm{1, 45}, 5, 13, 30)
	})
}

// expect waits until the site has each magnet's peers, and checks that they are those nodes.
func expect(t *testing.T, url string, all swarm, peers ...int) {
	t.Helper()
	type counts struct{ Peers, Total int }
	for magnet, n := range peers {
		dhttest.Eventually(t, fmt.Sprint("magnet ", magnet), counts{n, n}, func() counts {
			return get[counts](t, fmt.Sprint(url, "/api/magnets/", dhttest.Hash(magnet)))
		})
	}
	seen := map[string]int64{}
	for _, city := range get[[]store.Count](t, url+"/api/places/city?limit=100") {
		seen[city.City] = city.Peers
	}
	for node := all.from; node < all.to; node++ {
		if seen[fmt.Sprint(node)] != 1 {
			t.Errorf("node %d is %d peers", node, seen[fmt.Sprint(node)])
		}
	}
	if total := get[counts](t, url+"/api/status").Peers; total != all.to-all.from || len(seen) != total {
		t.Errorf("%d peers in %d cities, want %v", total, len(seen), all)
	}
}
