package lab

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/opscast/opscast/bench/internal/suite"
)

// host is a network namespace. It has no name: one thread holds it, so nothing outlives the process.
type host struct {
	device, address string
	thread          int
	calls           chan func()
}

func newHost(device, address string) (*host, error) {
	h := &host{device: device, address: address, calls: make(chan func())}
	entered := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that no other goroutine runs in the namespace
		h.thread = unix.Gettid()
		err := unix.Unshare(unix.CLONE_NEWNET)
		entered <- err
		if err != nil {
			return
		}
		for call := range h.calls {
			call()
		}
	}()
	if err := <-entered; err != nil {
		return nil, fmt.Errorf("making a network namespace: %w", err)
	}
	return h, nil
}

// do calls f inside the namespace. Processes that f starts inherit it.
func (h *host) do(f func() error) error {
	result := make(chan error)
	h.calls <- func() { result <- f() }
	return <-result
}

// run runs command lines, split at spaces, until one fails.
func (h *host) run(lines ...string) error {
	return h.do(func() error {
		for _, line := range lines {
			words := strings.Fields(line)
			if _, err := output(exec.Command(words[0], words[1:]...)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (h *host) configure(n suite.Network) error {
	lines := []string{"ip link set lo up multicast on"}
	if n.Veth {
		lines = append(lines,
			fmt.Sprintf("ip address add %s/24 dev %s", h.address, h.device),
			fmt.Sprintf("ip link set %s mtu 1500 up", h.device))
	}
	lines = append(lines, "ip route add 224.0.0.0/4 dev "+h.device)
	if n.NoOffload {
		lines = append(lines, fmt.Sprintf("ethtool -K %s tx-udp-segmentation off", h.device))
	}
	if n.LossPct > 0 {
		lines = append(lines,
			"nft add table ip bench",
			"nft add chain ip bench in { type filter hook input priority 0 ; }",
			fmt.Sprintf("nft add rule ip bench in meta l4proto udp numgen random mod 100 < %d drop", n.LossPct))
	}
	return h.run(lines...)
}

// network is the hosts of a run: the sender's first and the receiver's last. Loopback has one.
type network []*host

func (w network) sender() *host   { return w[0] }
func (w network) receiver() *host { return w[len(w)-1] }

func (w network) close() {
	for _, h := range w {
		close(h.calls)
	}
}

// build makes the hosts. The network must be closed even if that fails.
func (w *network) build(n suite.Network) error {
	ends := [][2]string{{"lo", "127.0.0.1"}}
	if n.Veth {
		ends = [][2]string{{"veth0", "10.77.0.1"}, {"veth1", "10.77.0.2"}}
	}
	for _, end := range ends {
		h, err := newHost(end[0], end[1])
		if err != nil {
			return err
		}
		*w = append(*w, h)
	}
	if n.Veth {
		if err := w.sender().run(fmt.Sprintf("ip link add veth0 type veth peer name veth1 netns %d", w.receiver().thread)); err != nil {
			return err
		}
	}
	for _, h := range *w {
		if err := h.configure(n); err != nil {
			return err
		}
	}
	return nil
}
