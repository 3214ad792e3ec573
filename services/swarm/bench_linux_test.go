package swarm

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
	"github.com/opscast/opscast/services/swarm/internal/tracker"
)

// BenchmarkTracker opens 100,000 sessions at a tracker process, over udp. They then
// take turns to report blocks or to ask for peers, of which each answer lists 16.
func BenchmarkTracker(b *testing.B) {
	const sessions, sockets, callers, channels = 100_000, 8, 256, 100
	s := newScene(b)
	server := s.ready("tracker", "--max-per-host", fmt.Sprint(sessions), "--idle", "1h")
	p := s.join()
	var clients [sockets]*ops.Client[swarmmsg.AnyTrackerRequest, swarmmsg.AnyTrackerReply]
	for i := range clients {
		var err error
		clients[i], err = ops.NewClient[swarmmsg.AnyTrackerRequest, swarmmsg.AnyTrackerReply](p, tracker.UDPRequestTopic, tracker.ReplyTopic, &ops.ClientOptions{Direct: true})
		must(b, err)
	}
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute) // a lost datagram fails the benchmark
	defer cancel()
	each := func(b *testing.B, n int, do func(session int) error) {
		var group errgroup.Group
		var next atomic.Int64
		for range callers {
			group.Go(func() (err error) {
				for i := int(next.Add(1)); i <= n && err == nil; i = int(next.Add(1)) {
					err = do(i % sessions)
				}
				return err
			})
		}
		must(b, group.Wait())
	}
	var tokens [sessions]swarmmsg.TrackerRequest
	var names [channels]string
	for i := range names {
		names[i] = fmt.Sprintf("%064x", i)
	}
	report := func(i int) error {
		_, err := clients[i%sockets].Call(ctx, &swarmmsg.Report{TrackerRequest: tokens[i], Channel: names[i%channels], Add: []int64{0, 500, 510, 520, 530, 540}})
		return err
	}
	needPeers := func(i int) error {
		reply, err := clients[i%sockets].Call(ctx, &swarmmsg.NeedPeers{TrackerRequest: tokens[i], Channel: names[i%channels], Block: 515})
		if err == nil && len(reply.(*swarmmsg.Peers).Nodes) != 16 {
			err = fmt.Errorf("got %v", reply)
		}
		return err
	}
	each(b, sessions, func(i int) error {
		login := &swarmmsg.Login{Port: int32(1 + i/sockets), Padding: strings.Repeat(".", 256)}
		reply, err := clients[i%sockets].Call(ctx, login)
		if err == nil {
			login.Cookie = reply.(*swarmmsg.Challenge).Cookie
			reply, err = clients[i%sockets].Call(ctx, login)
		}
		if err != nil {
			return err
		}
		tokens[i].Token = reply.(*swarmmsg.Welcome).Token
		return report(i)
	})
	for name, request := range map[string]func(int) error{"Report": report, "NeedPeers": needPeers} {
		b.Run(name, func(b *testing.B) {
			each(b, b.N, request)
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "requests/s")
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.cmd.Process.Pid))
			must(b, err)
			kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
			must(b, err)
			b.ReportMetric(kibibytes*1024/1e6, "peak-MB")
		})
	}
}
