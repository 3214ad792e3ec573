package netns

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

// IP runs the ip program once for each command, such as "link set eth0 down".
func (ns *Namespace) IP(commands ...string) {
	ns.t.Helper()
	for _, c := range commands {
		ns.Exec("ip", strings.Fields(c)...)
	}
}

// Veth joins two namespaces, which may be the same, with a link that is ready
// when it returns. Each end has a name and an address such as "10.9.0.1/24", or
// "" for none.
func Veth(a *Namespace, aName, aAddr string, b *Namespace, bName, bAddr string) {
	a.t.Helper()
	a.IP(fmt.Sprintf("link add name %s type veth peer name %s netns /proc/%d/fd/%d", aName, bName, os.Getpid(), b.file.Fd()))
	a.bringUp(aName, aAddr)
	b.bringUp(bName, bAddr)
	a.awaitRunning(aName)
	b.awaitRunning(bName)
}

func (ns *Namespace) bringUp(name, addr string) {
	ns.t.Helper()
	if addr != "" {
		ns.IP("address add " + addr + " dev " + name)
	}
	ns.IP("link set dev " + name + " up")
}

// awaitRunning waits out the moment in which a link is up and still drops everything.
func (ns *Namespace) awaitRunning(name string) {
	ns.t.Helper()
	ns.IP("link show dev " + name) // makes newer kernels catch up now, and not within a second
	ns.Do(func() {
		for start := time.Now(); time.Since(start) < 10*time.Second; time.Sleep(5 * time.Millisecond) {
			if link, err := net.InterfaceByName(name); err == nil && link.Flags&net.FlagRunning != 0 {
				return
			}
		}
		ns.t.Fatalf("link %s did not come up", name)
	})
}

// A Bridge is a switch in a namespace of its own, which floods multicast to all its ports.
type Bridge struct {
	ns    *Namespace
	ports int
}

// NewBridge makes a Bridge with nothing attached.
func NewBridge(t testing.TB) *Bridge {
	t.Helper()
	ns := New(t)
	ns.IP("link add name switch up type bridge mcast_snooping 0")
	return &Bridge{ns: ns}
}

// Attach gives host a link to the bridge, with that name and address.
func (b *Bridge) Attach(host *Namespace, name, addr string) {
	host.t.Helper()
	b.ports++
	port := fmt.Sprint("port", b.ports)
	Veth(host, name, addr, b.ns, port, "")
	b.ns.IP("link set dev " + port + " master switch")
}

// Nft runs nft commands, which are separated by newlines or semicolons.
func (ns *Namespace) Nft(commands string) string {
	ns.t.Helper()
	return ns.Exec("nft", commands)
}

// Loss drops that percentage of the UDP packets that arrive in the namespace,
// at random, in place of any earlier Loss. A packet is one IP fragment, or a
// whole batch from a sender whose offload is on.
func (ns *Namespace) Loss(percent float64) {
	ns.t.Helper()
	const scale = 1_000_000
	commands := "add table ip loss; flush table ip loss; add chain ip loss arriving { type filter hook prerouting priority -500; }"
	if percent > 0 {
		commands += fmt.Sprintf("; add rule ip loss arriving ip protocol udp numgen random mod %d <= %d drop", scale, max(int(min(percent, 100)*scale/100)-1, 0))
	}
	ns.Nft(commands)
}

// Offload sets whether a link passes batches of UDP datagrams whole, as it does
// at first, or the kernel cuts them up beforehand.
func (ns *Namespace) Offload(name string, on bool) {
	ns.t.Helper()
	state := "off"
	if on {
		state = "on"
	}
	ns.Exec("ethtool", "-K", name, "tx-udp-segmentation", state)
}
