package netns_test

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/netns"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, ns *netns.Namespace, addr string) (conn net.PacketConn) {
	t.Helper()
	var err error
	ns.Do(func() { conn, err = net.ListenPacket("udp4", addr) })
	must(t, err)
	t.Cleanup(func() { must(t, conn.Close()) })
	return conn
}

func TestStartRunsTheTestElsewhere(t *testing.T) {
	netns.Run(t, func(here *netns.Namespace) {
		if addr := os.Getenv("EXPECT_ADDRESS"); addr != "" {
			listen(t, here, addr)
			return
		}
		there := netns.New(t)
		netns.Veth(here, "eth0", "10.9.0.1/24", there, "eth0", "10.9.0.2/24")
		for addr, present := range map[string]bool{"10.9.0.2:0": true, "10.9.0.1:0": false} {
			cmd := netns.Self(t, "EXPECT_ADDRESS="+addr)
			there.Start(cmd)
			if err := cmd.Wait(); (err == nil) != present {
				t.Errorf("binding %s in the other namespace: %v", addr, err)
			}
		}
	})
}

func TestBridgeAndLoss(t *testing.T) {
	bridge, a, b := netns.NewBridge(t), netns.New(t), netns.New(t)
	bridge.Attach(a, "eth0", "10.9.0.1/24")
	bridge.Attach(b, "eth0", "10.9.0.2/24")
	a.Offload("eth0", false)
	from, to := listen(t, a, "10.9.0.1:0"), listen(t, b, "10.9.0.2:0")
	arrives := func(patience time.Duration) bool {
		_, err := from.WriteTo([]byte("x"), to.LocalAddr())
		must(t, err)
		must(t, to.SetReadDeadline(time.Now().Add(patience)))
		_, _, err = to.ReadFrom(make([]byte, 1))
		return err == nil
	}
	if !arrives(10 * time.Second) {
		t.Fatal("nothing crosses the bridge")
	}
	if b.Loss(100); arrives(100 * time.Millisecond) {
		t.Error("a datagram survived total loss")
	}
	if b.Loss(0); !arrives(10 * time.Second) {
		t.Error("the loss did not end")
	}
}
