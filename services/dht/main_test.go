package dht_test

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/opscast/opscast/internal/browsertest"
	"github.com/opscast/opscast/internal/cli"
	"github.com/opscast/opscast/internal/opstest"
	"github.com/opscast/opscast/services/dht"
	"github.com/opscast/opscast/services/dht/internal/dhttest"
	"github.com/opscast/opscast/services/dht/internal/server"
)

var (
	screenshots = flag.String("screenshots", "", "save pictures of the demo's pages in this folder")
	must        = dhttest.Must
)

func TestMain(m *testing.M) {
	_ = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	testscript.Main(m, map[string]func(){"opsdht": func() { cli.Main(dht.Command()) }})
}

// start runs a program until the test ends, and returns what it says when it is ready.
func start(tb testing.TB, cmd *exec.Cmd) (ready string) {
	if cmd.Args[0] == "opsdht" && cmd.Dir == "" {
		cmd.Dir = tb.TempDir()
	}
	stderr, err := cmd.StderrPipe()
	must(tb, err)
	must(tb, cmd.Start())
	tb.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	for lines := bufio.NewScanner(stderr); lines.Scan(); tb.Log(lines.Text()) {
		if ready, ok := strings.CutPrefix(lines.Text(), "ready: "); ok {
			go func() { _, _ = io.Copy(os.Stderr, stderr) }()
			return ready
		}
	}
	tb.Fatalf("%v ended before it was ready", cmd.Args)
	return ""
}

func stop(tb testing.TB, cmd *exec.Cmd) {
	must(tb, cmd.Process.Signal(os.Interrupt))
	must(tb, cmd.Wait())
}

func get[T any](tb testing.TB, url string) (value T) {
	response, err := http.Get(url)
	must(tb, err)
	defer response.Body.Close()
	must(tb, json.NewDecoder(response.Body).Decode(&value))
	return value
}

// configFlag adapts what opsdht config prints to ports of the test's own.
func configFlag(tb testing.TB) string {
	text, err := exec.Command("opsdht", "config").Output()
	must(tb, err)
	var ports []string
	for port := 7680; port <= 7683; port++ {
		ports = append(ports, fmt.Sprint(port), fmt.Sprint(opstest.Port(tb)))
	}
	path := filepath.Join(tb.TempDir(), "dht.xml")
	must(tb, os.WriteFile(path, []byte(strings.NewReplacer(ports...).Replace(string(text))), 0o600))
	return "--config=" + path
}

func TestMistakesAreNamed(t *testing.T) {
	config := configFlag(t)
	for args, want := range map[string]string{
		"crawl":                                  "--bootstrap HOST:PORT",
		"crawl --bootstrap 127.0.0.1":            "is not host:port",
		"crawl --bootstrap 127.0.0.1:1 --rate 0": "the rate must be",
		"serve --interval 0s":                    "the interval must be",
		"serve --submit-rate -1":                 "--submit-rate must be",
		"serve --places missing.mmdb":            "missing.mmdb",
		"serve --redis nonsense":                 "must be a URL",
		"serve --redis nonsense --data here":     "not both",
	} {
		cmd := exec.CommandContext(opstest.Context(t), "opsdht", append(strings.Fields(args), config)...)
		cmd.Dir = t.TempDir()
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %q, %v; want %q", args, out, err, want)
		}
	}
}

// run returns what opsdht prints, after "failed: " if it fails.
func run(t *testing.T, dir, stdin string, args ...string) string {
	cmd := exec.CommandContext(opstest.Context(t), "opsdht", args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "failed: " + string(out)
	}
	return string(out)
}

func has(t *testing.T, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("got %q, want %q", got, pattern)
	}
}

func TestAddressesDoNotLeaveTheMachineAsClearText(t *testing.T) {
	dir := t.TempDir()
	text := strings.Replace(run(t, dir, "", "config"), ">127.0.0.1<", ">192.0.2.0/24<", 1)
	must(t, os.WriteFile(filepath.Join(dir, "lan.xml"), []byte(text), 0o600))
	has(t, run(t, dir, "", "serve", "--config=lan.xml"), "failed: .*<keyFile>")
}

func TestAnOperatorEditsARunningSiteAndLosesItsKey(t *testing.T) {
	dir, a, b := t.TempDir(), dhttest.Hash(1).String(), dhttest.Hash(2).String()
	flags := []string{"serve", "--listen=0", configFlag(t)}
	serve := func() (*exec.Cmd, string) {
		cmd := exec.Command("opsdht", flags...)
		cmd.Dir = dir
		return cmd, start(t, cmd) + "/api/magnets"
	}
	has(t, run(t, dir, "", "remove", a), "failed: .*--data")
	running, url := serve()
	finds := func(words string, want int) {
		dhttest.Eventually(t, words, want, func() int { return get[struct{ Total int }](t, url+"?q="+words).Total })
	}
	has(t, run(t, dir, a+"\nnonsense", "add", "-"), "failed: .*line 2")
	has(t, run(t, dir, "\ufeff"+a+"\r\n\r\nmagnet:?xt=urn:btih:"+b+"&dn=before", "add", "-"), "^2 added, 0 renamed")
	finds("before", 1)
	has(t, run(t, dir, "", "add", "magnet:?xt=urn:btih:"+b+"&dn=after"), "^0 added, 1 renamed")
	finds("after", 1)
	has(t, run(t, dir, "", "remove", a), "^1 removed")
	finds("", 1)
	response, err := http.Post(url, "application/json", strings.NewReader(`{"magnet":"`+a+`"}`))
	must(t, err)
	must(t, response.Body.Close())
	has(t, response.Status, "410")

	stop(t, running)
	must(t, os.Remove(filepath.Join(dir, "opsdht.key")))
	has(t, run(t, dir, "", flags...), "failed: .*opsdht forget")
	has(t, run(t, dir, "", "forget"), "^$")
	_, url = serve()
	finds("after", 1)
}

func TestEveryPageOfTheDemo(t *testing.T) {
	demo := exec.Command("opsdht", "demo", "--listen=0")
	demo.Env = append(os.Environ(), "TMPDIR="+t.TempDir())
	url := start(t, demo)
	page := browsertest.Open(t, url)
	dhttest.Eventually(t, "crawling", true, func() bool { return get[server.Stats](t, url+"/api/status").Sightings > 0 })
	for _, visit := range []struct{ name, click, shows string }{
		{"latest", "nav a[href='/latest']", ".spark .line"},
		{"world", "nav a[href='/world']", ".map .shade5 ~ circle"},
		{"pipeline", "nav a[href='/pipeline']", ".card dd"},
		{"submit", "header .button", "#link"},
		{"top", ".brand", ".figures ~ .magnets"},
		{"detail", ".magnets a", ".split .map .shade5"},
		{"search", "", ".magnets li:nth-child(2):last-child"},
	} {
		if visit.click == "" {
			page.Type("#search input", "harbour linux")
		} else {
			page.Click(visit.click)
		}
		page.Wait(fmt.Sprintf("document.querySelector(%q) && document.body.innerText.includes('made up')", visit.shows))
		for _, width := range []int64{360, 1200} {
			page.Emulate(width, 760, width == 360)
			page.Wait("document.documentElement.scrollWidth <= innerWidth")
			page.Wait("[...document.querySelectorAll('.chart')].every((c) => Math.abs(c.viewBox.baseVal.width - c.clientWidth) < 30)")
			if *screenshots != "" {
				page.Screenshot(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", visit.name, width)))
			}
		}
	}
	if problems := page.Problems(); len(problems) > 0 {
		t.Errorf("the console has %q", problems)
	}
	stop(t, demo)
}
