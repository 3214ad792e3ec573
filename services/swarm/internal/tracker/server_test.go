package tracker

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops/config"
	"github.com/opscast/opscast/services/swarm/internal/content"
	"github.com/opscast/opscast/services/swarm/internal/interval"
	"github.com/opscast/opscast/services/swarm/internal/swarmmsg"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testDomain(t testing.TB) *config.Domain {
	d := opstest.Domain(t)
	AddTopics(d, opstest.Port(t), opstest.Port(t), opstest.Port(t))
	return d
}

func startServer(t *testing.T, d *config.Domain) (s *Server, stop func()) {
	p := opstest.Join(t, d, nil)
	s, err := Listen(p, "", Options{Idle: 2 * time.Second})
	must(t, err)
	must(t, s.ListenMulticast())
	ctx, cancel := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	serving.Go(func() { _ = s.Serve(ctx) })
	stop = func() { cancel(); serving.Wait(); p.Close() }
	t.Cleanup(stop)
	return s, stop
}

type self uint16

func (self) Role() swarmmsg.GreetingRole { return swarmmsg.GreetingRoleNode }
func (s self) Addr() netip.AddrPort      { return netip.AddrPortFrom(netip.Addr{}, uint16(s)) }
func (self) Load() int32                 { return 0 }

func TestARestartedTrackerRecoversFromReports(t *testing.T) {
	t.Parallel()
	ctx, d := opstest.Context(t), testDomain(t)
	server, stop := startServer(t, d)
	holdings := Holdings{}
	for i := range byte(3 * resourcesInList) {
		holdings[content.ID{Bytes: [32]byte{i}}] = interval.Range(0, 9)
	}
	member := func(port self, address string) *Member {
		m, err := NewMember(Contact{opstest.Join(t, d, nil), address}, port, func() Holdings { return holdings }, slog.Default())
		must(t, err)
		return m
	}
	byMulticast, byUDP := member(1, ""), member(2, server.Addr().String())
	for range 2 {
		for server.Stats().Edges != 2*len(holdings) {
			var reports sync.WaitGroup
			reports.Go(func() { _ = byMulticast.Report(ctx) })
			reports.Go(func() { _ = byUDP.Report(ctx) })
			reports.Wait()
			must(t, ctx.Err())
			time.Sleep(10 * time.Millisecond)
		}
		if peers, err := byUDP.Peers(ctx, content.ID{}, 3); err != nil || len(peers.Nodes) != 1 || peers.Nodes[0].Port() != 1 {
			t.Fatalf("got %v, %v", peers, err)
		}
		stop()
		server, stop = startServer(t, d)
	}
}

// datagram returns a request as another program might write it: as short as can be.
func datagram(t testing.TB, class string, data map[string]string) []byte {
	body, err := msgpack.Marshal(struct {
		Topic string            `msgpack:"topic"`
		Type  string            `msgpack:"type"`
		Data  map[string]string `msgpack:"data"`
	}{UDPRequestTopic, class + " swarmmsg.TrackerRequest ", data})
	must(t, err)
	return append([]byte("opsm\x01\x00\x01\x00\x00\x00\x00\x00\x00\x00"), body...)
}

func TestAnUnverifiedAddressGetsNoMoreThanItSent(t *testing.T) {
	server, _ := startServer(t, testDomain(t))
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(opstest.Loopback)})
	must(t, err)
	defer conn.Close()
	padding := strings.Repeat(".", loginPadding)
	answered := datagram(t, "swarmmsg.Login", map[string]string{"requestId": directMark + "answered", "padding": padding})
	requests := [][]byte{
		datagram(t, "swarmmsg.Login", map[string]string{"requestId": directMark, "padding": padding[1:]}),
		datagram(t, "swarmmsg.Login", map[string]string{"requestId": "on the topic", "padding": padding}),
		datagram(t, "swarmmsg.NeedPeers", map[string]string{"requestId": directMark, "channel": channelName}),
		answered,
	}
	for _, request := range requests {
		_, err := conn.WriteToUDPAddrPort(request, server.Addr())
		must(t, err)
	}
	reply := make([]byte, 2000)
	must(t, conn.SetReadDeadline(time.Now().Add(opstest.Patience)))
	n, err := conn.Read(reply)
	if s := server.Stats(); err != nil || n > len(answered) || !strings.Contains(string(reply), "answered") || s.Sessions > 0 || s.Ignored != 2 {
		t.Errorf("%d bytes got %q, %v; %+v", len(answered), reply[:n], err, s)
	}
}

func TestTheBuiltInDomainIsThatOfTheRepository(t *testing.T) {
	file, err := config.Load("../../../../ops_config.xml")
	must(t, err)
	d := file.Domains[0]
	if d.Topics = d.Topics[len(d.Topics)-3:]; !reflect.DeepEqual(d, DefaultDomain()) || len(file.Warnings) > 0 {
		t.Errorf("got %+v, with the warnings %v", d, file.Warnings)
	}
}
