package dht_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/krpc"
	"github.com/opscast/opscast/services/dht/internal/magnet"
	"github.com/opscast/opscast/services/dht/internal/server"
	"github.com/opscast/opscast/services/dht/internal/simdht"
)

// BenchmarkCrawler runs a crawler and a server of 100,000 magnets, as processes, against
// 1,000 made-up nodes on loopback. Each swarm has 40 peers. One operation is a second.
func BenchmarkCrawler(b *testing.B) {
	bootstrap, stopNodes, err := simdht.Listen(1000, func(hash krpc.ID) []krpc.Addr {
		peers := make([]krpc.Addr, 40)
		for i := range peers {
			peers[i] = krpc.ReadAddr(append([]byte{10}, hash[:5]...)) + krpc.Addr(i)
		}
		return peers
	})
	must(b, err)
	defer stopNodes()
	db, config := dhttest.SQLite(b, b.TempDir()), configFlag(b)
	links := make([]magnet.Link, 100_000)
	for i := range links {
		links[i].Hash = dhttest.Hash(i)
	}
	_, err = db.Open(b).Add(b.Context(), time.Now(), links...)
	must(b, err)
	url := start(b, exec.Command("opsdht", "serve", "--listen=0", "--interval=1s", db.Flag, config)) + "/api/status"
	crawler := exec.Command("opsdht", "crawl", "--rate=200000", "--bootstrap="+bootstrap, config)
	start(b, crawler)
	dhttest.Eventually(b, "crawling", true, func() bool { return get[server.Stats](b, url).Crawls > 0 })

	before := get[server.Stats](b, url)
	for b.Loop() {
		time.Sleep(time.Second)
	}
	after := get[server.Stats](b, url)
	for unit, n := range map[string]int64{
		"queries/s": after.Crawlers[0].Queries - before.Crawlers[0].Queries, "replies/s": after.Crawlers[0].Replies - before.Crawlers[0].Replies,
		"lookups/s": after.Crawls - before.Crawls, "sightings/s": after.Sightings - before.Sightings,
	} {
		b.ReportMetric(float64(n)/b.Elapsed().Seconds(), unit)
	}
	// Not the child's rusage, whose peak starts from that of this process.
	if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", crawler.Process.Pid)); err == nil {
		var kilobytes float64
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &kilobytes)
		must(b, err)
		b.ReportMetric(kilobytes*1024/1e6, "peak-MB")
	}
}
