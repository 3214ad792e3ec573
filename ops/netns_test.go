package ops_test

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/opscast/opscast/internal/kit/kit"
	"github.com/opscast/opscast/internal/netns"
	"github.com/opscast/opscast/ops/config"
)

// guestEnv marks a process that plays another host's part in a test.
const guestEnv = "OPSCAST_TEST_GUEST"

func isGuest() bool { return os.Getenv(guestEnv) != "" }

// lanScene is the same in every process, so it is only for private networks.
func lanScene(t *testing.T, words string) *scene {
	s := newScene(t, words)
	s.domain.Address, s.domain.MetadataPort, s.domain.LocalInterface = "239.9.9.9", 9494, "10.9.0.0/24"
	s.topic.Port, s.topic.Address, s.topic.LocalInterface = min(s.topic.Port, 7000), s.domain.Address, s.domain.LocalInterface
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return s
}

// guest runs the test again on another host. The result waits for its output.
func (s *scene) guest(host *netns.Namespace) (output func() string) {
	cmd := netns.Self(s.T, guestEnv+"=1")
	var out lockedBuffer
	cmd.Stdout, cmd.Stderr = &out, &out
	host.Start(cmd)
	return func() string {
		if err := cmd.Wait(); err != nil {
			s.Errorf("a guest failed: %v\n%s", err, &out)
		}
		return out.String()
	}
}

func hashBlob(h hash.Hash, b *kit.Blob) {
	h.Write(binary.LittleEndian.AppendUint64(nil, uint64(b.Trailer)))
	h.Write(b.Body)
}

// fragmentsMade returns the count of this namespace.
func (s *scene) fragmentsMade() string {
	snmp, err := os.Open("/proc/net/snmp")
	s.ok(err)
	defer snmp.Close()
	lines := bufio.NewReader(snmp)
	names, _ := lines.ReadString('\n')
	values, _ := lines.ReadString('\n')
	for i, name := range strings.Fields(names) {
		if name == "FragCreates" {
			return strings.Fields(values)[i]
		}
	}
	return "unknown"
}

func TestThreeSubscribersOnALossyBridgeGetEverything(t *testing.T) {
	t.Parallel()
	small, large := 100_000, 10
	if *full {
		small, large = 1_000_000, 100
	}
	for _, loss := range []float64{1, 10} {
		for _, offload := range []bool{true, false} {
			t.Run(fmt.Sprintf("loss %v offload %v", loss, offload), func(t *testing.T) {
				netns.Run(t, func(here *netns.Namespace) {
					s, digest := lanScene(t, "reliable large"), sha256.New()
					if isGuest() {
						sub, got := s.subscriber(nil), new(blobSample)
						for n := range small + large {
							if err := sub.NextInto(s.ctx, got); err != nil || got.Lost != 0 {
								s.Fatalf("sample %d: %v, %d lost; %+v", n, err, got.Lost, sub.Stats())
							}
							hashBlob(digest, got.Data)
						}
						s.Logf("digest %x", digest.Sum(nil))
						return
					}

					bridge := netns.NewBridge(t)
					var guests []func() string
					for i, host := range []*netns.Namespace{here, netns.New(t), netns.New(t), netns.New(t)} {
						bridge.Attach(host, "eth0", fmt.Sprintf("10.9.0.%d/24", i+1))
						host.Offload("eth0", offload)
						if host.Loss(loss); host != here {
							guests = append(guests, s.guest(host))
						}
					}
					pub := s.publisher(3, nil)
					start := time.Now()
					for n := range small + large {
						b := blob(n, 64)
						if n >= small {
							b = blob(n, 2_000_000)
						}
						hashBlob(digest, b)
						s.ok(pub.Write(s.ctx, b))
					}
					// A guest that has everything leaves, and its goodbye may be lost.
					for _, output := range guests {
						s.mentions(output(), fmt.Sprintf("digest %x", digest.Sum(nil)))
					}
					s.Logf("took %v, with %d frames resent", time.Since(start), pub.Stats().Resent)
					same(s, "something was resent", pub.Stats().Resent > 0, true)
					same(s, "IP fragments", s.fragmentsMade(), "0")
				})
			})
		}
	}
}

func TestDeliveryResumesWhenALinkComesBack(t *testing.T) {
	for _, words := range []string{"classic", "reliable", "udp-many", "tcp-many"} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			netns.Run(t, func(here *netns.Namespace) {
				s := lanScene(t, words)
				if isGuest() {
					s.opts.Logger = nil
					pub := s.publisher(0, nil)
					for ; s.ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
						_ = pub.Write(s.ctx, &kit.Blob{Trailer: time.Now().UnixNano()}) // it fails while the link is down
					}
					return
				}
				there := netns.New(t)
				link := func() { netns.Veth(here, "eth0", "10.9.0.1/24", there, "eth0", "10.9.0.2/24") }
				link()
				sub := s.subscriber(nil)
				s.guest(there)
				nextOf(s, sub)
				for _, step := range []struct {
					name   string
					change func()
				}{
					{"our link bounces", func() { here.IP("link set eth0 down", "link set eth0 up", "link show eth0") }},
					{"their link bounces", func() { there.IP("link set eth0 down", "link set eth0 up", "link show eth0") }},
					{"the link is made anew", func() { here.IP("link del eth0"); link() }},
					{"our address changes", func() { here.IP("address flush dev eth0", "address add 10.9.0.11/24 dev eth0") }},
					{"their address changes", func() { there.IP("address flush dev eth0", "address add 10.9.0.12/24 dev eth0") }},
				} {
					step.change()
					changed := time.Now()
					s.within(2*time.Second, func() {
						for written := int64(0); written < changed.UnixNano(); {
							written = nextOf(s, sub).Data.Trailer
						}
					})
					s.Logf("%s: resumed after %v", step.name, time.Since(changed))
				}
			})
		})
	}
}

func TestCloseWithTheLinkDown(t *testing.T) {
	t.Parallel()
	netns.Run(t, func(here *netns.Namespace) {
		netns.Veth(here, "eth0", "10.9.0.1/24", netns.New(t), "eth0", "10.9.0.2/24")
		for _, words := range []string{"classic", "stream", "reliable", "useAck", "udp-many", "tcp-many"} {
			here.IP("link set eth0 up", "link show eth0")
			s := lanScene(t, words)
			p := s.join()
			sub, pub := s.subscriber(nil), publisherOf[*kit.Blob](s, p, mainTopic, nil)
			s.ok(pub.WaitForSubscribers(s.ctx, 1))
			here.IP("link set eth0 down")
			writeErr := pub.Write(s.ctx, blob(0, 8))
			var closeErr error
			s.within(time.Second, func() { closeErr = p.Close() })
			if writeErr == nil && closeErr == nil && s.topic.Transport == config.Multicast {
				s.read(sub, 0, 1, 8) // nobody was told of a loss, so there was none
			}
			s.within(time.Second, func() { s.ok(sub.Close()) })
		}
	})
}
