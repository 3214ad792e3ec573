package main

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opscast/opscast/internal/netns"
)

func TestEndlessSendersOutlastALinkThatIsDown(t *testing.T) {
	netns.Run(t, func(here *netns.Namespace) {
		there := netns.New(t)
		netns.Veth(here, "eth0", "10.9.0.1/24", there, "eth0", "10.9.0.2/24")
		config := configFlag(t, "domainAddress=239.1.1.1 localInterface=10.9.0.0/24 metaDataMcPort=0", "name=T dataType=kit.Shape port=7000")
		dir := t.TempDir()
		for _, args := range [][]string{
			{"pub", "T", "{}", kitIDL, "--repeat=0", "--rate=100"},
			{"replay", filepath.Join(dir, "pub"), "--loop"}, // what was recorded just above
		} {
			receive := func() {
				recorder := opsctl(t, "record", filepath.Join(dir, args[0]), config, "--count=1", "--duration=1m", "--force")
				var wait func() (string, error)
				there.Do(func() { wait = start(t, recorder) })
				if said, err := wait(); err != nil || !strings.Contains(said, "recorded 1 sample") {
					t.Fatalf("from %s: %v\n%s", args[0], err, said)
				}
			}
			sender := opsctl(t, append(args, config)...)
			stderr, err := sender.StderrPipe()
			must(t, err)
			must(t, sender.Start())
			receive()
			here.IP("link set eth0 down")
			awaitLine(t, stderr, "send_failed")
			here.IP("link set eth0 up")
			receive()
			must(t, sender.Process.Signal(os.Interrupt))
			must(t, sender.Wait())
		}
	})
}

func awaitLine(t *testing.T, in io.Reader, text string) {
	t.Helper()
	var said strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(in, &said)); lines.Scan(); {
		if strings.Contains(lines.Text(), text) {
			return
		}
	}
	t.Fatalf("it ended without saying %q:\n%s", text, &said)
}
