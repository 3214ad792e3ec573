package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/opscast/opscast/examples/foopackage"
	"github.com/opscast/opscast/internal/netns"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/ops"
	"github.com/opscast/opscast/ops/keyfile"
)

// Both sites have this file. Loopback keeps each domain within its namespace.
const siteConfig = `<root><ops_config type="DefaultOPSConfigImpl"><domains><element type="Domain">
<domainID>D</domainID><domainAddress>239.9.9.9</domainAddress><localInterface>127.0.0.1</localInterface>
<topics><element type="Topic"><name>T</name><dataType>foopackage.FooData</dataType><port>7000</port></element></topics>
</element></domains></ops_config></root>`

func TestTwoSitesThroughAPartition(t *testing.T) {
	t.Parallel()
	const fullEnv = "OPSBROKER_TEST_FULL" // flags do not reach the process in the namespace
	if *full {
		check(t, os.Setenv(fullEnv, "1"))
	}
	netns.Run(t, func(here *netns.Namespace) {
		outage := time.Second
		if os.Getenv(fullEnv) != "" {
			outage = 10 * time.Second
		}
		check(t, os.Chdir(t.TempDir())) // this process runs no other test
		check(t, os.WriteFile("ops_config.xml", []byte(siteConfig), 0o600))
		check(t, os.WriteFile("credentials", []byte("ops:secret"), 0o600))
		there := netns.New(t)
		netns.Veth(here, "wan", "10.9.0.1/24", there, "wan", "10.9.0.2/24")
		addresses := []string{"10.9.0.1:4280", "10.9.0.2:4280"}

		samples := int64(outage/time.Millisecond) + 1000
		ctx, cancel := context.WithTimeout(t.Context(), outage+2*opstest.Patience)
		defer cancel()
		group, ctx := errgroup.WithContext(ctx)
		linked := make(chan struct{}, 2)
		var programs []func()
		for i, ns := range []*netns.Namespace{here, there} {
			launchWith(t, ns.Start, "serve", "--listen", addresses[i], "--data", fmt.Sprint(i), "--credentials", "credentials", "--plain", "--keep", "T", "--link", addresses[1-i])
			ns.Do(func() {
				p, err := ops.Join("ops_config.xml", "", nil)
				check(t, err)
				t.Cleanup(func() { check(t, p.Close()) })
				sub, err := ops.NewSubscriber[*foopackage.FooData](p, "T", nil)
				check(t, err)
				pub, err := ops.NewPublisher[*foopackage.FooData](p, "T", nil)
				check(t, err)
				programs = append(programs, func() {
					group.Go(func() error { return tick(ctx, pub, addresses[i], samples) })
					group.Go(func() error { return hearBoth(ctx, sub, samples, linked) })
				})
			})
		}
		for _, start := range programs {
			start()
		}
		for range 2 {
			select {
			case <-linked:
			case <-ctx.Done():
			}
		}
		there.Nft(`add table inet cut; add chain inet cut in { type filter hook input priority 0; }; add rule inet cut in iifname "wan" drop
			add chain inet cut out { type filter hook postrouting priority 0; }; add rule inet cut out oifname "wan" drop`)
		time.Sleep(outage)
		there.Nft("delete table inet cut")
		mended := time.Now()
		check(t, group.Wait())
		t.Logf("%d samples each way, all there %v after the end of a partition of %v", samples, time.Since(mended), outage)
	})
}

// tick publishes numbered samples at 1 kHz.
func tick(ctx context.Context, pub *ops.Publisher[*foopackage.FooData], text string, samples int64) error {
	start := time.Now()
	for i := range samples {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Millisecond)))
		if err := pub.Write(ctx, &foopackage.FooData{Text: text, Count: i}); err != nil {
			return err
		}
	}
	return nil
}

// hearBoth reads the samples of both sites, which must come once and in order.
func hearBoth(ctx context.Context, sub *ops.Subscriber[*foopackage.FooData], samples int64, linked chan<- struct{}) error {
	next := map[string]int64{}
	for range 2 * samples {
		s, err := sub.Next(ctx)
		if err != nil {
			return fmt.Errorf("after %v: %w", next, err)
		}
		if s.Data.Count != next[s.Data.Text] {
			return fmt.Errorf("got %d of %s after %v", s.Data.Count, s.Data.Text, next)
		}
		if next[s.Data.Text]++; s.Data.Count == 0 && len(next) == 2 {
			linked <- struct{}{}
		}
	}
	return nil
}

func TestKeepFetchesAnEncryptedTopicOverTLS(t *testing.T) {
	t.Parallel()
	netns.Run(t, func(*netns.Namespace) {
		check(t, os.Chdir(t.TempDir())) // this process runs no other test
		farConfig := strings.NewReplacer("239.9.9.9", "239.9.9.8", ">D<", ">far<", "7000</port>", "7001</port><keyFile>far.key</keyFile>").Replace(siteConfig)
		for name, text := range map[string]string{"ops_config.xml": siteConfig, "far.xml": farConfig, "login": "ops:secret"} {
			check(t, os.WriteFile(name, []byte(text), 0o600))
		}
		check(t, keyfile.Create("far.key", keyfile.Generate()))
		certify(t, "tls")
		const far, near = "127.0.0.1:4281", "127.0.0.1:4282"
		serve(t, "--listen", far, "--data", "far", "--credentials", "login", "--tls-cert", "tls.pem", "--tls-key", "tls.key", "--config", "far.xml", "--keep", "T")
		serve(t, "--listen", near, "--data", "near")
		join := func(config string) *ops.Participant {
			p, err := ops.Join(config, "", nil)
			check(t, err)
			t.Cleanup(func() { check(t, p.Close()) })
			return p
		}
		ctx := opstest.Context(t)
		pub, err := ops.NewPublisher[*foopackage.FooData](join("far.xml"), "T", nil)
		check(t, err)
		sub, err := ops.NewSubscriber[*foopackage.FooData](join("ops_config.xml"), "T", nil)
		check(t, err)
		check(t, pub.WaitForSubscribers(ctx, 1))
		check(t, pub.Write(ctx, &foopackage.FooData{Text: "old"}))
		eventually(t, "a kept sample", func() bool {
			table := strings.Fields(run(t, far, "--credentials", "login", "--tls-ca", "tls.pem", "topics"))
			return table[len(table)-3] == "3" // its end, after the keeper's first entry and this one
		})

		launch(t, "keep", "--server", near, "--fetch", "T", "--link", "far="+far, "--link-credentials", "login", "--tls-ca", "tls.pem",
			"--link-since", "0s", "--key", "far.key", "--clear-text")
		check(t, pub.Write(ctx, &foopackage.FooData{Text: "new"}))
		s, err := sub.Next(ctx)
		if check(t, err); s.Data.Text != "new" {
			t.Errorf("got the %s sample", s.Data.Text)
		}
	})
}

func TestBeyondLoopbackNeedsCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	netns.Run(t, func(here *netns.Namespace) {
		here.IP("address add 10.9.0.1/32 dev lo")
		const address = "10.9.0.1:4280"
		dir := t.TempDir()
		credentials := filepath.Join(dir, "credentials")
		check(t, os.WriteFile(credentials, []byte("ops:secret"), 0o600))
		refused := func(want string, args ...string) {
			if out, err := exec.CommandContext(opstest.Context(t), "opsbroker", args...).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
				t.Errorf("%v: got %v, %s", args, err, out)
			}
		}
		refused("needs --credentials", "serve", "--listen", address, "--data", dir, "--plain")
		serve(t, "--listen", address, "--data", dir, "--plain", "--credentials", credentials)
		refused("does not offer TLS", "--server", address, "--credentials", credentials, "topics")
		run(t, address, "--credentials", credentials, "--plain", "topics")
	})
}
